"""The top of the page: each run's headline figures, and its findings with where to see them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tracemill.analysis.comparisons import Comparison
from tracemill.analysis.findings import Finding
from tracemill.analysis.summary import RunSummary
from tracemill.display.units import duration, figure, plural, rate, shortened, size
from tracemill.report.sections import PROBLEMS, SHOWN_BY, Section

_FAULTS = ("divergence", "anomaly", "wrong_op", "hang", "out_of_memory")
_MOST_KINDS = 3


@dataclass(frozen=True)
class Headline:
    value: str
    label: str


@dataclass(frozen=True)
class Linked:
    finding: Finding
    # fault, advice or flaw.
    weight: str
    # The title of each place on the page that shows it, by its id.
    links: dict[str, str]


@dataclass(frozen=True)
class Card:
    run: str
    headlines: list[Headline]
    findings: list[Linked]
    # The id of its first section.
    section: str | None


def card_of(
    summary: RunSummary,
    comparisons: Sequence[Comparison],
    findings: Sequence[Finding],
    sections: Sequence[Section],
) -> Card:
    own = [section for section in sections if section.run == summary.run]
    places = {name: (f"{section.id}-{name}", title) for section in reversed(own) for name, title in section.titles()}
    headlines = [*_of_time(summary), *_of_values(summary, comparisons)]
    if memory := summary.memory:
        headlines.append(Headline(size(memory.size_bytes), f"memory at the {memory.moment} ({memory.device})"))
    headlines += [Headline(f"{summary.ranks:,}", "ranks")] if summary.ranks > 1 else []
    headlines += [] if summary.files else [Headline("0", "files were read")]
    linked = [_linked(finding, places) for finding in findings if finding.run == summary.run]
    return Card(summary.run, headlines, linked, own[0].id if own else None)


def _linked(finding: Finding, places: dict[str, tuple[str, str]]) -> Linked:
    links = dict([places[name] for name in SHOWN_BY.get(finding.kind, ()) if name in places][:2])
    weight = "fault" if finding.kind in _FAULTS else "flaw" if finding.effect is None else "advice"
    if finding.kind == "lost_data":
        links = {PROBLEMS: "What was lost"}
    return Linked(finding, weight, links)


def _of_time(summary: RunSummary) -> Iterator[Headline]:
    for batch in sorted(summary.serving, key=lambda each: -(each.time_share or 0))[:2]:
        if batch.step_ns is not None:
            yield Headline(duration(batch.step_ns), f"per step ({batch.kind})")
        if batch.tokens_per_s:
            yield Headline(figure(batch.tokens_per_s), f"tokens per second ({batch.kind})")
    times = [] if summary.serving else sorted(summary.iterations, key=lambda t: -(t.mean_ns or 0) * t.iterations)
    for time in times[:_MOST_KINDS]:
        if time.iteration_ns is not None and time.mean_ns is not None:
            kind = f" ({shortened(time.kind, 40)})" if len(times) > 1 or time.batch else ""
            label = f"median of {plural(time.typical_steps // max(1, time.ranks) or 1, 'step')}"
            yield Headline(duration(time.iteration_ns), ("one step" if time.iterations == 1 else label) + kind)
            if abs(time.mean_ns - time.iteration_ns) > 0.05 * time.iteration_ns:
                yield Headline(duration(time.mean_ns), f"mean step{kind}")
    for collective in summary.collectives[:1]:
        # A small message measures latency.
        if collective.busbw_p50_gb_s and collective.size_bytes and collective.size_bytes >= 1e6:
            label = f"bus bandwidth ({collective.collective}, {size(collective.size_bytes)})"
            yield Headline(rate(collective.busbw_p50_gb_s), label)
    for inference in summary.npu_inferences[:1]:
        if inference.timeline_cycles:
            yield Headline(f"{inference.timeline_cycles:,}", "NPU cycles")
    for top in summary.operators[:1]:
        if top.op and (top.share or 0) >= 0.1:
            yield Headline(f"{top.share:.0%}", f"of device time in {shortened(top.op, 32)}")


def _of_values(summary: RunSummary, comparisons: Sequence[Comparison]) -> Iterator[Headline]:
    for comparison in [each for each in comparisons if each.target_run == summary.run][:_MOST_KINDS]:
        if (decibels := comparison.output_sqnr_db) is not None:
            value = {math.inf: "exact", -math.inf: "NaN or unrelated"}.get(decibels, f"{decibels:.1f} dB")
            yield Headline(value, f"output against {shortened(comparison.reference_run, 32)}")
        if comparison.output_kl is not None:
            yield Headline(figure(comparison.output_kl, 2), "KL of the logits")
    if summary.tensors:
        yield Headline(f"{summary.tensors.tensors:,}", "tensors")
    if summary.statistics:
        yield Headline(f"{summary.statistics.layers:,}", f"layers at {plural(summary.statistics.steps, 'logged step')}")
    if summary.verification:
        yield Headline(f"{summary.verification.failed:,}", "ops failed verification")
