"""What `run` and `compare` print: summaries, verdicts and trade-offs."""

import math
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tracemill import (
    CollectiveTime,
    IterationTime,
    Lake,
    NpuInference,
    RecordedRanks,
    RunSummary,
    TensorPair,
    Tradeoff,
    Verdict,
)
from tracemill.cli.ending import IN_FULL, MOST_HEADLINES, in_turn, print_findings, print_headlines
from tracemill.cli.terminal import complain, console, print_rows, say, tell
from tracemill.display.formats import plain
from tracemill.display.units import duration, figure, plural, rate, shortened_apart, size
from tracemill.errors import TracemillError, with_flags

MOST_RUNS = 30

Pair = tuple[str, str]

NEIGHBOURS = 3
EXAMPLES = 3
LARGEST_ERRORS = 6

_LEFT_OUT = {
    "shape_mismatch": "Shapes differ",
    "not_comparable": "Not comparable",
    "only_reference": "Only in the reference",
    "only_target": "Only in the target",
}

MOST_OPS = 6


def compare_all(lake: Lake, pairs: list[Pair], jobs: int | None, scheduler: str | None) -> list[Pair]:
    """The pairs that could be compared."""
    compared = []
    for reference, target in pairs:
        try:
            lake.store_comparison(reference, target, jobs=jobs, scheduler=scheduler)
            compared.append((reference, target))
        except TracemillError as error:
            complain(with_flags(error))
    return compared


def print_results(
    lake: Lake,
    runs: list[str],
    compared: list[Pair],
    output: Path | None,
    problems: Sequence[str],
    *,
    has_report: bool,
    is_brief: bool,
) -> None:
    """Print the summaries, the verdicts and the ending, and write the report from those same results."""
    subjects = list(dict.fromkeys([*runs, *(target for _, target in compared)]))
    summaries = [] if is_brief else lake.summaries(runs[:MOST_RUNS])
    findings = lake.findings(subjects)
    in_full = in_turn(findings)[:IN_FULL]
    for summary in summaries:
        say()
        print_summary(summary, [finding.claim for finding in in_full if finding.run == summary.run])
    if summaries and len(runs) > MOST_RUNS:
        tell(f"\n{len(runs) - MOST_RUNS:,} more runs are in the lake; see `tracemill runs`.")
    verdicts = []
    for pair in () if is_brief else compared:
        say()
        print_verdict(verdict := lake.verdict(*pair))
        print_tradeoffs(lake.tradeoffs(*pair))
        verdicts.append(verdict)
    if not is_brief:
        say()
    if findings:
        print_findings(findings, subjects)
    else:
        # The targets come first, since a comparison is what was asked for.
        shown = list(dict.fromkeys([*(target for _, target in compared), *runs]))[:MOST_HEADLINES]
        known = {summary.run: summary for summary in summaries}
        known |= {summary.run: summary for summary in lake.summaries([run for run in shown if run not in known])}
        judged = verdicts or [lake.verdict(*pair) for pair in compared]
        print_headlines([known[run] for run in shown if run in known], judged, len(subjects))
    for problem in problems:
        tell(problem, "red")
    if has_report:
        comparisons = [verdict.comparison for verdict in verdicts]
        path = lake.report(output, runs=subjects, summaries=summaries, comparisons=comparisons, findings=findings)
        # Not wrapped, so that the path can be copied.
        console(sys.stderr).print(plain(f"\nReport: {path}"), soft_wrap=True)


def print_summary(summary: RunSummary, told_below: Sequence[str]) -> None:
    """`told_below` has the claims that the ending gives in full, which are not repeated here."""
    parts = [", ".join(summary.formats), plural(summary.files, "file"), size(summary.size_bytes)]
    say(f"{summary.run} ({', '.join(parts + ([plural(summary.ranks, 'rank')] if summary.ranks else []))})", "bold")
    # A server's table says the same, unless there is only one line.
    for iteration in summary.iterations if len(summary.serving) < 2 else ():
        say(f"  Iteration: {_iteration(iteration)}")
    if summary.serving:
        say("  Steps by kind and batch size, those that took longest (serving_summary):")
        print_rows([asdict(batch) for batch in summary.serving])
    if summary.lacks_step_markers:
        say("  Iteration: no steps are marked. Name a span with --step-marker.")
    if summary.memory:
        say(f"  Memory: {summary.memory.describe()}")
    for inference in summary.npu_inferences:
        say(f"  NPU: {_npu(inference)}")
    if counts := summary.tensors:
        nonfinite = f"; {counts.nonfinite:,} with NaN or infinity" if counts.nonfinite else ""
        say(f"  Tensors: {counts.tensors:,} ({', '.join(counts.dtypes)}){nonfinite}")
    if logged := summary.statistics:
        verdict = "It has an anomaly: see the findings." if logged.anomaly in told_below else logged.anomaly
        verdict = verdict or "No anomaly."
        say(f"  Statistics: {plural(logged.layers, 'layer')} at {plural(logged.steps, 'step')}. {verdict}")
        for reason in logged.later_anomalies:
            if not any(claim.endswith(reason) for claim in told_below):
                say(f"  Then, in a separate event: {reason}")
        if logged.skipped_steps:
            say(f"  Gradients overflowed at {plural(logged.skipped_steps, 'sampled step')}, which a loss scaler skips.")
    if verified := summary.verification:
        say(f"  Verified ops: {', '.join(f'{count:,} {status}' for status, count in asdict(verified).items())}")
    if recorded := summary.flight_recorder:
        say(f"  Flight recorder: {plural(recorded.ranks, 'rank')}. {_hang(recorded)}")
    if summary.collectives:
        say("  Collectives that took longest:")
        print_rows([_collective(collective) for collective in summary.collectives])
    if any(op.operator for op in summary.operators):
        say("  Top device ops, summed over the steady state of all ranks:")
        print_rows(_operators(summary))
    elif summary.ops:
        say(f"  Top {summary.ops[0].place} ops, summed over the steady state of all ranks:")
        names = shortened_apart(op.op or "" for op in summary.ops)
        print_rows([asdict(op) | {"place": None, "op": names[op.op or ""]} for op in summary.ops])
    if summary.has_inferred_operators:
        say("  Operators inside graphs are inferred from an eager run, or from a capture that fits in part.")
    if summary.lacks_shapes:
        say("  No shapes were recorded. For FLOP rates and a roofline, profile with record_shapes=True.")


def _operators(summary: RunSummary) -> list[dict[str, object]]:
    names = shortened_apart(op.op or "" for op in summary.operators)
    return [
        {
            "op": names[op.op or ""],
            "shapes": op.shapes,
            "module": f"{op.module} +{op.modules - 1}" if op.modules > 1 else op.module,
            "calls": op.calls,
            "device_ns": op.device_ns,
            "share": op.share,
        }
        for op in summary.operators
    ]


def _iteration(time: IterationTime) -> str:
    figures = (("host", time.median_host_ns), ("device", time.median_device_ns))
    details = [f"{label} {duration(value)}" for label, value in figures if value is not None]
    return f"{time.describe()} ({time.kind}{'; ' if details else ''}{', '.join(details)})"


def _collective(time: CollectiveTime) -> dict[str, object]:
    row = asdict(time) | {"collective": time.collective or "unknown"}
    row["median_bus_bandwidth_gb_s"] = row.pop("busbw_p50_gb_s")
    return row


def _hang(recorded: RecordedRanks) -> str:
    if causes := [str(rank) for rank in recorded.causes]:
        return f"A hang, caused by rank{'s' * (len(causes) > 1)} {_examples(causes, len(causes))} (hung_ranks)."
    if recorded.waiting:
        return f"A hang of {plural(recorded.waiting, 'rank')}, whose cause the dumps do not show (hung_ranks)."
    return f"No sign of a hang{f'; calls were in flight on {recorded.busy:,}' if recorded.busy else ''}."


def _npu(inference: NpuInference) -> str:
    parts = []
    if inference.timeline_cycles is not None:
        parts.append(f"{inference.timeline_cycles:,} cycles")
        parts.append(f"{figure(inference.clock_mhz)} MHz" if inference.clock_mhz else "no clock in the capture")
    if inference.dram_read_bytes is not None and inference.dram_write_bytes is not None:
        speed = f" at {rate(inference.dram_gb_s)}" if inference.dram_gb_s is not None else ""
        parts.append(
            f"DRAM {size(inference.dram_read_bytes)} read and {size(inference.dram_write_bytes)} written{speed}"
        )
    return ", ".join(parts)


def print_verdict(verdict: Verdict) -> None:
    about, fault = verdict.comparison, verdict.fault
    say(f"{about.target_run} against {about.reference_run}", "bold")
    matched = ", ".join(f"{count:,} by {rule}" for rule, count in verdict.matched_by.items())
    say(f"  Compared {plural(about.compared, 'pair')}{f': {matched}' if matched else ''}.")
    for sharding, count in verdict.sharded.items():
        say(f"  Treated as {sharding} across ranks: {plural(count, 'tensor')}.")
    if verdict.matched_by.keys() & {"value", "order", "pattern"}:
        say("  --save-map FILE writes the pairs that names did not give, to check and edit for --map.")
    _print_left_out(verdict)
    if fault:
        say(f"  Fault ({fault.confidence} confidence): {fault.reason}", "red")
    elif about.compared:
        scope, colour = (" in the pairs compared", "yellow") if about.not_compared or verdict.gaps else ("", "green")
        say(f"  No fault found{scope}. The run's precision: {about.precision}.", colour)
        if about.is_precision_assumed:
            say("  That is a guess, and a fault that looks like it would go undetected. Give --precision.", "yellow")
    _print_output(verdict)
    if fault and (chain := verdict.around_fault(NEIGHBOURS)):
        print_rows([{" ": ">" * ((pair.seq, pair.op) == (fault.seq, fault.op))} | _pair_row(pair) for pair in chain])
    elif about.compared:
        say("  Largest errors:")
        print_rows([_pair_row(pair) for pair in verdict.largest_errors(LARGEST_ERRORS)])
    _print_suspects(verdict)


def _print_left_out(verdict: Verdict) -> None:
    if entries := verdict.comparison.unmatched_mapping:
        say(f"  Mapping entries that matched nothing: {len(entries):,}: {_examples(entries, len(entries))}", "yellow")
    if ranks := verdict.comparison.unexamined_ranks:
        say(f"  Little or nothing was compared on rank {', '.join(map(str, ranks[:8]))}", "yellow")
    groups = {"Layout": [pair for pair in verdict.pairs if pair.has_wrong_layout]}
    groups |= {_LEFT_OUT[status]: pairs for status, pairs in verdict.left_out.items()}
    for title, pairs in groups.items():
        if pairs:
            names = _examples(sorted({pair.op for pair in pairs}), len(pairs))
            note = max((pair.note or "" for pair in pairs), key=len)
            say(f"  {title}: {len(pairs):,}: {names}{f' ({note})' if note else ''}", "yellow")
    for gap in verdict.gaps:
        say(f"  Incomplete: {gap}.", "yellow")


def _print_output(verdict: Verdict) -> None:
    about = verdict.comparison
    if (decibels := about.output_sqnr_db) is not None:
        quality = "is exact" if decibels == math.inf else f"has an SQNR of {decibels:.1f} dB"
        if decibels == -math.inf:
            quality = "has NaN, infinity or values where the reference is zero"
        is_poor = verdict.is_output_poor
        cause = " No single op is to blame, but that is a large error." if is_poor and not verdict.fault else ""
        if verdict.is_output_summed:
            cause += " That is the sum over the ranks: no rank holds it. Is an all-reduce missing?"
        say(f"  The final output, '{about.output}', {quality}.{cause}", "yellow" if is_poor else "")
    elif any(pair.seq is not None for pair in verdict.compared):
        say("  The final output was not compared.", "yellow")
    elif about.compared:
        say("  The final output cannot be identified, because neither dump records the execution order.")
    if about.output_kl is not None:
        kl = figure(about.output_kl, 3)
        say(f"  Logits: KL {kl} nats per position, and {about.top1_agreement:.1%} top-1 agreement.")


def _print_suspects(verdict: Verdict) -> None:
    suspects = verdict.suspects
    faults = sum(suspect.is_fault for suspect in suspects)
    if len(shown := suspects[: max(faults, EXAMPLES)]) > 1 and faults:
        say("  Suspects, the likeliest first (later ones may only inherit its error):")
        columns = ("op", "step", "rank", "sqnr_db", "score_db", "confidence")
        print_rows([{column: getattr(suspect, column) for column in columns} for suspect in shown])
    elif not faults and suspects and suspects[0].limit_db is not None:
        say(f"  Nearest to a fault: {suspects[0].reason}")


def _pair_row(pair: TensorPair) -> dict[str, object]:
    columns = ("op", "step", "rank", "sqnr_db", "added_error_db", "cosine", "max_abs_err")
    return {column: getattr(pair, column) for column in columns} | {"nonfinite": pair.nonfinite_mismatches or None}


def _examples(names: Sequence[str], total: int) -> str:
    shown = names[:EXAMPLES]
    return ", ".join(shown) + ", ..." * (total > len(shown))


def print_tradeoffs(tradeoffs: Sequence[Tradeoff]) -> None:
    if tradeoffs:
        say("  Time against error, for the ops that add most noise (op_tradeoffs):")
        print_rows([_tradeoff_row(tradeoff) for tradeoff in tradeoffs[:MOST_OPS]])
        if tradeoffs[0].noise_share is None:
            say("  No sensitivities were measured, so this does not say which layers to keep in high precision.")
        else:
            say("  `tracemill plan` chooses the layers to keep in high precision.")


def _tradeoff_row(tradeoff: Tradeoff) -> dict[str, object]:
    """A name that only repeats another is left out."""
    op, module, timed_op = tradeoff.op, tradeoff.module, tradeoff.timed_op
    names = {
        "op": op,
        "module": None if module == op else module,
        "timed_as": None if timed_op in (op, f"nn.Module: {module}") else timed_op,
    }
    figures = ("time_share", "saved_ns", "saved_cycles", "sqnr_db", "added_error_db", "noise_share")
    return names | {column: getattr(tradeoff, column) for column in figures}
