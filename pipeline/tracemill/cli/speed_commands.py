"""The commands that hold runs' speeds against each other: `diff` and `trend`."""

from collections import Counter, defaultdict
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import tracemill
from tracemill.cli.options import LakeOption, MemoryLimitOption, parse_tags, run_names
from tracemill.display.formats import json_text
from tracemill.display.units import plural, shortened_apart
from tracemill.errors import UsageError

if TYPE_CHECKING:
    from tracemill.cli.terminal import Page

_STATUSES = {"passed": (0, "green"), "failed": (1, "red"), "too_noisy": (3, "yellow")}
_MOST_BATCHES = 8


class PageFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    MARKDOWN = "markdown"


PageFormatOption = Annotated[
    PageFormat, Option("--format", "-f", help="json has every row, with raw values. markdown is for a pull request.")
]


def diff(
    runs: Annotated[
        list[str],
        Argument(
            metavar="BASE... NEW",
            help="The runs before the change, by name or by a pattern with *, and then the run after it.",
            autocompletion=run_names,
        ),
    ],
    max_slowdown: Annotated[
        float | None,
        Option(
            metavar="PERCENT",
            help="Exit with 1 if the median or mean step grew by more or a run is not whole; 3 if noise hides it.",
        ),
    ] = None,
    max_memory_growth: Annotated[float | None, Option(metavar="PERCENT", help="The same for peak memory.")] = None,
    max_bandwidth_drop: Annotated[
        float | None, Option(metavar="PERCENT", help="The same for a fall in the collectives' bus bandwidth.")
    ] = None,
    last: Annotated[int | None, Option(metavar="N", min=1, help="Take only the latest N runs of the baseline.")] = None,
    top: Annotated[int, Option(min=0, help="How many ops to list for the device, and how many for the host.")] = 10,
    output_format: PageFormatOption = PageFormat.TABLE,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
    kernels: Annotated[bool, Option("--kernels", help="List device work by kernel name, not by operator.")] = False,
) -> None:
    """Show what changed from a baseline to a new run: iteration time, bandwidth, and each op's time per step.

    Example: tracemill diff etdump_fp32 etdump_int8
    """
    from tracemill.cli.terminal import Page, tell

    if len(runs) < 2:
        raise UsageError("Give the baseline's runs, and then the new run.")
    has_pattern = any("*" in run for run in runs)
    with tracemill.open(lake, runs=None if has_pattern else runs, memory_limit=memory_limit) as opened:
        result = opened.diff(runs[:-1], runs[-1], last=last)
    limits = max_slowdown, max_memory_growth, max_bandwidth_drop
    gate = result.gate(*limits) if limits != (None, None, None) else None
    if output_format is PageFormat.JSON:
        slowdown = result.iteration.slowdown_percent if result.iteration else None
        print(json_text(asdict(result) | {"slowdown_percent": slowdown, "gate": gate and asdict(gate)}))
    else:
        _write_diff(Page(output_format is PageFormat.MARKDOWN), result, gate, top, kernels)
    if gate:
        status, colour = _STATUSES[gate.outcome]
        tell(gate.describe(), colour)
        raise Exit(status)


def trend(
    runs: Annotated[
        list[str] | None, Argument(help="Names, or patterns with *. [default: all runs]", autocompletion=run_names)
    ] = None,
    tags: Annotated[
        list[str] | None, Option("--tag", metavar="KEY=VALUE", help="Only runs with this tag. Can be repeated.")
    ] = None,
    order_by: Annotated[
        str | None, Option(metavar="KEY", help="Order the runs by this tag's value. [default: by time]")
    ] = None,
    top: Annotated[int, Option(min=0, help="How many of the latest runs to list, beside those with a change.")] = 15,
    output_format: PageFormatOption = PageFormat.TABLE,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Follow step time, bandwidth, peak memory and output SQNR over many runs, and mark where they changed.

    Example: tracemill trend 'etdump_*'
    """
    from tracemill.cli.terminal import Page

    with tracemill.open(lake, memory_limit=memory_limit) as opened:
        result = opened.trend(runs, tags=parse_tags(tags), order_by=order_by)
    if output_format is PageFormat.JSON:
        print("[" + ",\n ".join(json_text(vars(point)) for point in result.points) + "]")
        return
    page = Page(output_format is PageFormat.MARKDOWN)
    page.title(f"Trend of {plural(len(result.runs), 'run')}")
    for line in result.describe():
        page.line(line)
    listed = {*result.runs[max(0, len(result.runs) - top) :], *(point.run for point in result.changes)}
    series = Counter(measure for measure, _ in {(point.measure, point.series) for point in result.points})
    cells: defaultdict[str, dict[str, object]] = defaultdict(dict)
    for point in (point for point in result.points if point.run in listed):
        column = f"{point.measure} ({point.series})" if series[point.measure] > 1 else point.measure
        cells[point.run] |= {"job": point.job, "time": point.time and f"{point.time:%Y-%m-%d %H:%M}"}
        cells[point.run][column] = point.shown(point.value) + " <" * point.is_change + " ?" * point.is_odd
    blank = dict.fromkeys(column for own in cells.values() for column in own)
    page.rows([{"run": run} | blank | cells[run] for run in result.runs if run in cells])
    if any(point.is_change or point.is_odd for point in result.points if point.run in listed):
        page.line("In the table, < marks a change, and ? a lone odd run.")


def _write_diff(page: "Page", result: "tracemill.Diff", gate: "tracemill.Gate | None", top: int, kernels: bool) -> None:
    others = f" and {plural(len(result.baseline) - 1, 'other run')}" if len(result.baseline) > 1 else ""
    page.title(f"{result.new} against {result.base}{others}")
    if gate and page.is_markdown:
        page.line(gate.describe())
    # A gate has its own word on noise.
    is_gated = gate is not None
    for line in result.iteration.describe(is_gated) if result.iteration else [f"Cannot be compared: {result.problem}."]:
        page.line(line)
    for gap in result.gaps:
        page.line(f"Incomplete: {gap}.", "yellow")
    for flaw in result.left_out:
        page.line(f"Left out of the baseline: {flaw}.", "yellow")
    if result.main_change:
        page.line(result.main_change.describe())
    for line in (line for other in result.other_iterations[:_MOST_BATCHES] for line in other.describe(is_gated)):
        page.line(line)
    if recounts := result.recounts[:top]:
        more = len(result.recounts) - len(recounts)
        since = f" since {result.baseline[-1]}" * bool(others)
        page.line(f"Calls{since}: {'; '.join(recounts)}{f'; and {more:,} more' * bool(more)}.")
    if result.memory:
        page.line(result.memory.describe())
    if result.bandwidth:
        page.line("Bandwidth (for collectives, the median bus bandwidth):")
        page.rows(result.bandwidth[:top])
    host_leads = result.main_change is not None and result.main_change.place == "host"
    for place in ("host", "device") if host_leads else ("device", "host"):
        by_operator = place == "device" and not kernels and bool(result.operators)
        if ops := result.operators if by_operator else [op for op in result.ops if op["place"] == place]:
            changed = [op for op in ops if op["change"] != "same"]
            scope = "per step" if result.iteration else "per trace"
            if result.iteration and result.other_iterations:
                scope += f" ({result.iteration.kind})"
            subject = "Device time by operator" if by_operator else f"Self time of {place} ops"
            page.line(f"{subject} {scope}: {_op_verdict(ops)}")
            columns = ("base_ns", "new_ns", "change_ns", "noise_ns")
            if changed and changed[0]["change_ns"] is None:
                columns = ("base_cycles", "new_cycles", "change_cycles", "noise_ns")
            names = shortened_apart(op["op"] or "" for op in changed[:top])
            page.rows(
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
