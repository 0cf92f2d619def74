"""The few lines that `run` ends with: the findings that matter most, or each run's headline if there are none."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from tracemill import Finding, RunSummary, Verdict
from tracemill.cli.terminal import say, say_on_one_line
from tracemill.display.units import duration, plural, size

# Together they fill about one screen of 80 by 24.
IN_FULL = 3
ON_ONE_LINE = 5
MOST_HEADLINES = 5
# How many findings a run may have before every other run has had its worst.
_FIRST_TURN = 2


def in_turn(findings: Sequence[Finding]) -> list[Finding]:
    """In their order of importance, except that one run cannot crowd out the others."""
    seen: Counter[str] = Counter()
    first: list[Finding] = []
    later: list[Finding] = []
    for finding in findings:
        seen[finding.run] += 1
        (first if seen[finding.run] <= _FIRST_TURN else later).append(finding)
    return first + later


def print_findings(findings: Sequence[Finding], runs: Sequence[str]) -> None:
    shown = in_turn(findings)[: IN_FULL + ON_ONE_LINE]
    say("Findings, the most important first", "bold")
    for number, finding in enumerate(shown[:IN_FULL], 1):
        gain = f" Predicted gain: {finding.saving_text}." if finding.saving_text else ""
        say(f"{finding.run}: {finding.claim}{gain}", "bold", label=f"{number}. ")
        if finding.evidence:
            say(f"   {finding.evidence}")
        if finding.remedy:
            say(f"   Fix: {finding.remedy}")
    for number, finding in enumerate(shown[IN_FULL:], IN_FULL + 1):
        gain = "" if finding.saving_share is None else f" Gain: {finding.saving_share:.0%}."
        say_on_one_line(f"{number}. {finding.run}: {finding.claim}", gain)
    if rest := len(findings) - len(shown):
        say(f"{plural(rest, 'more finding')}: `tracemill show findings` lists them all.")
    troubled = {finding.run for finding in findings}
    if others := [run for run in runs if run not in troubled]:
        names = ", ".join(others[:MOST_HEADLINES]) + (", ..." if len(others) > MOST_HEADLINES else ".")
        say_on_one_line(f"No findings in {plural(len(others), 'run')}: {names}")


def print_headlines(summaries: Sequence[RunSummary], verdicts: Sequence[Verdict], runs: int) -> None:
    """For a command without findings, of whose `runs` these are the first few."""
    for summary in summaries:
        own = [verdict for verdict in verdicts if verdict.comparison.target_run == summary.run]
        figures = "; ".join([*_figures(summary), *map(_agreement, own)]) or plural(summary.files, "file")
        # These are no findings, but nor are they a clean bill of health.
        is_doubtful = (summary.tensors and summary.tensors.nonfinite) or any(
            each.is_output_poor or each.gaps or each.comparison.not_compared or not each.comparison.compared
            for each in own
        )
        ending, colour = ("No findings.", "yellow") if is_doubtful else ("Nothing stands out.", "green")
        say(f"{summary.run}: {figures}. {ending}", colour)
    if rest := runs - len(summaries):
        say(f"No findings in {plural(rest, 'more run')}.")


def _figures(summary: RunSummary) -> Iterator[str]:
    timed = next((time for time in summary.iterations if time.iteration_ns is not None), None)
    batch = max(summary.serving, key=lambda each: each.time_share or 0, default=None)
    if batch and batch.step_ns is not None:
        yield f"{duration(batch.step_ns)} per step ({batch.kind})"
    elif timed and timed.iteration_ns is not None:
        yield f"{duration(timed.iteration_ns)} per step" + (f" ({timed.kind})" if len(summary.iterations) > 1 else "")
    elif summary.npu_inferences and (cycles := summary.npu_inferences[0].timeline_cycles):
        yield f"{plural(cycles, 'cycle')} per inference"
    elif summary.memory:
        yield f"{size(summary.memory.size_bytes)} in use at the {summary.memory.moment}"
    elif summary.lacks_step_markers:
        yield "no steps are marked"
    if counts := summary.tensors:
        nonfinite = f", {counts.nonfinite:,} with NaN or infinity" if counts.nonfinite else ""
        yield plural(counts.tensors, "tensor") + nonfinite
    if logged := summary.statistics:
        yield f"statistics of {plural(logged.layers, 'layer')} at {plural(logged.steps, 'step')}"


def _agreement(verdict: Verdict) -> str:
    about = verdict.comparison
    text = f"{plural(about.compared, 'pair')} compared with {about.reference_run}"
    text += f", {about.not_compared:,} not compared" if about.not_compared else ""
    if (decibels := about.output_sqnr_db) is None:
        return text
    quality = "is exact" if decibels == math.inf else f"has an SQNR of {decibels:.1f} dB"
    return f"{text}, and the output {quality}{', which is a large error' if verdict.is_output_poor else ''}"
