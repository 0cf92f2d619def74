"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tracemill
from tracemill.cli.completion import run_names
from tracemill.cli.options import LakeOption, MemoryLimitOption


def export(
    run: Annotated[str, Argument(help="The run whose traces to export.", autocompletion=run_names)],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="PATH", help="A .json or .json.gz file; for several traces, a folder."),
    ] = None,
    merge: Annotated[bool, Option("--merge", help="Put all ranks in one file, with their clocks aligned.")] = False,
    rank: Annotated[int | None, Option(metavar="N", help="Only this rank.")] = None,
    step: Annotated[int | None, Option(metavar="N", help="Only this step, with the device work it launched.")] = None,
    critical_path: Annotated[
        bool, Option("--critical-path", help="Add a track with the critical path of each trace.")
    ] = False,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Write a repaired Chrome trace for Perfetto, with each collective's bandwidth in its arguments.

    Example: tracemill export synthetic_nccl_4rank --merge --step 3 --output step3.json
    """
    from tracemill.cli.terminal import say

    with tracemill.open(lake, runs=[run], memory_limit=memory_limit) as opened:
        for path in opened.export(run, output, merge=merge, rank=rank, step=step, critical_path=critical_path):
            say(str(path))
