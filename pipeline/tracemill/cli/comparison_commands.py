"""The commands that hold a run against another, or against a changed self: `compare`, `diff` and `what-if`."""

from collections import Counter
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import tracemill
from tracemill import DEFAULT_ATOL, DEFAULT_RTOL, PRECISIONS, CompareOptions
from tracemill.cli.options import (
    JobsOption,
    LakeOption,
    MemoryLimitOption,
    SchedulerOption,
    run_names,
)
from tracemill.display.formats import json_text
from tracemill.display.units import shortened_apart


def compare(
    reference: Annotated[str, Argument(help="The run whose values are trusted.", autocompletion=run_names)],
    target: Annotated[str, Argument(help="The run under test.", autocompletion=run_names)],
    atol: Annotated[
        float, Option(help="Absolute tolerance: a value mismatches if |error| > atol + rtol * |reference|.")
    ] = DEFAULT_ATOL,
    rtol: Annotated[float, Option(help="Relative tolerance; see --atol.")] = DEFAULT_RTOL,
    target_layout: Annotated[
        str | None, Option(metavar="nhwc", help="The target is channels-last, and the reference is channels-first.")
    ] = None,
    precision: Annotated[
        str | None,
        Option(
            metavar="NAME", help=f"The target's precision: {', '.join(PRECISIONS)}. [default: inferred from its values]"
        ),
    ] = None,
    mapping: Annotated[
        Path | None,
        Option("--map", "--mapping", metavar="FILE", help="JSON or CSV that maps names or patterns to the target's."),
    ] = None,
    reference_timing: Annotated[
        str | None,
        Option(
            metavar="RUN",
            help="Take the reference's times from this run, since dumping tensors slows a run.",
            autocompletion=run_names,
        ),
    ] = None,
    target_timing: Annotated[
        str | None, Option(metavar="RUN", help="Take the target's times from this run.", autocompletion=run_names)
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="RUN",
            help="A healthy run in the target's precision. Each op's error is compared with its error in that run.",
            autocompletion=run_names,
        ),
    ] = None,
    padding: Annotated[
        str | None,
        Option(metavar="start|end", help="Where shapes differ, trim padding from this end of the larger tensor."),
    ] = None,
    real_rows: Annotated[
        int | None, Option(metavar="N", help="Compare only N rows of the second-last axis; the rest is padding.")
    ] = None,
    fail_on_divergence: Annotated[
        bool, Option("--fail-on-divergence", help="Exit with 1 on a fault, or if either run was not compared whole.")
    ] = False,
    min_sqnr: Annotated[
        float | None,
        Option(
            metavar="DB",
            help="Exit with 1 if any pair has a lower SQNR or differs in NaN or inf, or a run is not whole.",
        ),
    ] = None,
    max_kl: Annotated[
        float | None,
        Option(metavar="NATS", help="Exit with 1 if the logits' KL divergence is larger, or a run is not whole."),
    ] = None,
    save_map: Annotated[
        Path | None, Option(metavar="FILE", help="Write the pairs that were found by value as JSON, to edit for --map.")
    ] = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Pair two runs' tensors, measure each op's error, and find the op that introduces a fault.

    Example: tracemill compare distilgpt2_fp32 distilgpt2_fault
    """
    from tracemill.cli.results import print_tradeoffs, print_verdict
    from tracemill.cli.terminal import tell

    names = tracemill.read_mapping(mapping) if mapping else {}
    options = CompareOptions(
        atol, rtol, target_layout, precision, names, reference_timing, target_timing, baseline, padding, real_rows
    )
    with tracemill.open(lake, runs=[reference, target, *filter(None, [baseline])], memory_limit=memory_limit) as opened:
        opened.store_comparison(reference, target, options, jobs=jobs, scheduler=scheduler)
        print_verdict(verdict := opened.verdict(reference, target))
        print_tradeoffs(opened.tradeoffs(reference, target))
        if save_map:
            opened.save_mapping(reference, target, save_map)
    if failures := verdict.failures(fail_on_divergence=fail_on_divergence, min_sqnr=min_sqnr, max_kl=max_kl):
        tell(f"Failed: {'; '.join(failure.reason for failure in failures)}.", "red")
        raise Exit(1)


class DiffFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def diff(
    base: Annotated[str, Argument(help="The run before the change.", autocompletion=run_names)],
    new: Annotated[str, Argument(help="The run after the change.", autocompletion=run_names)],
    max_slowdown: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Exit with 1 if iteration time grew by more than this, or a run is not whole."),
    ] = None,
    top: Annotated[int, Option(min=0, help="How many ops to list for the device, and how many for the host.")] = 10,
    output_format: Annotated[
        DiffFormat, Option("--format", "-f", help="json lists every op, with raw values.")
    ] = DiffFormat.TABLE,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
    kernels: Annotated[bool, Option("--kernels", help="List device work by kernel name, not by operator.")] = False,
) -> None:
    """Show what changed between two runs: iteration time, bandwidth, and each op's time per step.

    Example: tracemill diff etdump_fp32 etdump_int8 --max-slowdown 10
    """
    from tracemill.cli.terminal import tell

    with tracemill.open(lake, runs=[base, new], memory_limit=memory_limit) as opened:
        result = opened.diff(base, new)
    slowdown = result.iteration.slowdown_percent if result.iteration else None
    if output_format is DiffFormat.JSON:
        print(json_text(asdict(result) | {"slowdown_percent": slowdown}))
    else:
        _print(result, top, kernels)
    if max_slowdown is not None and not result.passes(max_slowdown):
        causes = [*filter(None, [result.problem]), *result.gaps]
        if slowdown is not None and not slowdown <= max_slowdown:
            causes.append(f"{slowdown:.1f}% slower, and {max_slowdown:g}% is allowed")
        tell(f"Failed: {'; '.join(causes)}.", "red")
        raise Exit(1)


def what_if(
    run: Annotated[str, Argument(help="The run to replay.", autocompletion=run_names)],
    scale: Annotated[
        list[str],
        Option(
            metavar="PATTERN=FACTOR[@RANK]",
            help="Multiply the time of matching ranges, operators, kernels, families and collectives. 0 removes it. "
            "Can be repeated.",
        ),
    ],
    output_format: Annotated[DiffFormat, Option("--format", "-f", help="json gives one row.")] = DiffFormat.TABLE,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Predict the step time after a change, by replaying a run.

    Example: tracemill what-if synthetic_nccl_4rank --scale gemm=0.5 --scale all_reduce=2@0
    """
    from tracemill.cli.terminal import say

    with tracemill.open(lake, runs=[run], memory_limit=memory_limit) as opened:
        result = opened.what_if(run, scale)
    if output_format is DiffFormat.JSON:
        print(json_text([asdict(result)]))
    else:
        say(run, "bold")
        for line in result.describe():
            say(f"  {line}")


def _print(result: "tracemill.Diff", top: int, kernels: bool) -> None:
    from tracemill.cli.terminal import print_rows, say

    say(f"{result.new} against {result.base}", "bold")
    for line in result.iteration.describe() if result.iteration else [f"Cannot be compared: {result.problem}."]:
        say(f"  {line}")
    for gap in result.gaps:
        say(f"  Incomplete: {gap}.", "yellow")
    if result.main_change:
        say(f"  {result.main_change.describe()}")
    for other in result.other_iterations:
        for line in other.describe():
            say(f"  {line}")
    if result.memory:
        say(f"  {result.memory.describe()}")
    if result.bandwidth:
        say("  Bandwidth (for collectives, the median bus bandwidth):")
        print_rows(result.bandwidth[:top])
    host_leads = result.main_change is not None and result.main_change.place == "host"
    for place in ("host", "device") if host_leads else ("device", "host"):
        by_operator = place == "device" and not kernels and bool(result.operators)
        if ops := result.operators if by_operator else [op for op in result.ops if op["place"] == place]:
            changed = [op for op in ops if op["change"] != "same"]
            scope = "per step" if result.iteration else "per trace"
            if result.iteration and result.other_iterations:
                scope += f" ({result.iteration.marker})"
            subject = "Device time by operator" if by_operator else f"Self time of {place} ops"
            say(f"  {subject} {scope}: {_op_verdict(ops)}")
            columns = ("base_ns", "new_ns", "change_ns", "noise_ns")
            if changed and changed[0]["change_ns"] is None:
                columns = ("base_cycles", "new_cycles", "change_cycles", "noise_ns")
            names = shortened_apart(op["op"] or "" for op in changed[:top])
            print_rows(
                [
                    {"op": names[op["op"] or ""], "is": op["change"]} | {name: op[name] for name in columns}
                    for op in changed[:top]
                ]
            )


def _op_verdict(ops: list[dict[str, Any]]) -> str:
    counts = Counter(op["change"] for op in ops)
    kinds = ("slower", "faster", "added", "removed", "unknown", "same")
    verdict = ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds if counts[kind]) + "."
    if counts["added"] and counts["removed"] and counts["added"] + counts["removed"] == len(ops):
        return f"{verdict} No op has the same name in both runs."
    if any(op["change"] in ("slower", "faster") and op["noise_ns"] is None for op in ops):
        return f"{verdict} The spread between steps is unknown, so a change may be noise."
    return verdict
