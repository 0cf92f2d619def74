"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import tracemill
from tracemill.cli.completion import run_names
from tracemill.cli.options import LakeOption, MemoryLimitOption
from tracemill.cli.run_pairs import split_pair


def report(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The HTML file. [default: report.html in the lake]")
    ] = None,
    runs: Annotated[
        list[str] | None,
        Option("--run", metavar="NAME", autocompletion=run_names, help="Only this run. May be repeated."),
    ] = None,
    diffs: Annotated[
        list[str] | None,
        Option("--diff", metavar="BASE:NEW", help="Add a speed comparison of two runs. May be repeated."),
    ] = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Write the findings and charts as one HTML file, which works offline.

    Example: tracemill report --run gloo_2rank --output gloo.html
    """
    from tracemill.cli.terminal import tell

    pairs = [split_pair("--diff", "BASE:NEW", text, tracemill.run_names(lake)) for text in diffs or ()]
    needed = [*runs, *(run for pair in pairs for run in pair)] if runs else None
    with tracemill.open(lake, runs=needed, memory_limit=memory_limit) as opened:
        tell(f"Report: {opened.report(output, runs=runs, diffs=pairs)}")
