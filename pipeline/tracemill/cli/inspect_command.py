"""The command `inspect`."""

import math
from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

import tracemill
from tracemill.cli.comparison_commands import RowFormat
from tracemill.cli.options import LakeOption, MemoryLimitOption, run_names
from tracemill.display.formats import json_text
from tracemill.display.units import figure

_BARS = " ▁▂▃▄▅▆▇█"


def inspect(
    reference: Annotated[str, Argument(help="The run whose values are trusted.", autocompletion=run_names)],
    target: Annotated[str, Argument(help="The run under test.", autocompletion=run_names)],
    op: Annotated[str | None, Argument(help="The tensor's name in either run. [default: the fault]")] = None,
    step: Annotated[int | None, Option(help="Its step. [default: the fault's, else the worst]")] = None,
    rank: Annotated[int | None, Option(help="Its rank. [default: the fault's, else the worst]")] = None,
    call: Annotated[int | None, Option(help="Its call within the step. [default: the worst]")] = None,
    output_format: Annotated[
        RowFormat, Option("--format", "-f", help="table is for people; json has every bin.")
    ] = RowFormat.TABLE,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Show where one tensor's error lies, by channel and by token, and name its cause.

    Example: tracemill inspect distilgpt2_fp32 distilgpt2_fault h.3.mlp.c_fc
    """
    with tracemill.open(lake, runs=[reference, target], memory_limit=memory_limit) as opened:
        found = opened.inspect(reference, target, op, step=step, rank=rank, call=call)
    if output_format == RowFormat.JSON:
        print(json_text(asdict(found)))
    else:
        _print(found)


def _print(found: "tracemill.Inspection") -> None:
    from tracemill.cli.terminal import print_rows, say

    pair, *causes = found.describe()
    say(pair)
    for cause in causes:
        say(cause, "bold")
    for axis in (axis for axis in found.axes if axis.worst):
        say(f"\nError by {axis.describe()}, from 0 to {axis.size - 1:,}, and the worst:")
        errors = [math.inf if each.nonfinite_mismatches else each.rms_error or 0 for each in axis.bins]
        width = -(-len(errors) // 64)
        pooled = [max(errors[start : start + width]) for start in range(0, len(errors), width)]
        say(f"    |{_bars(pooled, max(filter(math.isfinite, errors), default=0))}|")
        print_rows(
            [
                {axis.name: each.start if each.stop == each.start + 1 else f"{each.start}-{each.stop - 1}"}
                | {key: getattr(each, key) for key in ("error_share", "sqnr_db", "rms_error", "rms_reference")}
                | {"nonfinite": each.nonfinite_mismatches or None}
                for each in axis.worst
            ]
        )
    if edges := found.histograms.edges:
        say(f"\nValues from {figure(edges[0])} to {figure(edges[-1])}, counted on a logarithmic scale:")
        sides = {"reference": found.histograms.reference, "target": found.histograms.target}
        most = math.log1p(max(map(max, sides.values())))
        for side, counts in sides.items():
            say(f"    {side:9} |{_bars([math.log1p(count) for count in counts], most)}|")
    if found.worst:
        say("\nThe worst elements:")
        print_rows(
            [
                asdict(each) | {"index": str(list(each.index)), "error": each.target - each.reference}
                for each in found.worst
            ]
        )


def _bars(heights: list[float], most: float) -> str:
    return "".join(_BARS[math.ceil(8 * (h / (most or 1)))] if math.isfinite(h) else "!" for h in heights)
