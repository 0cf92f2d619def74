"""The `check` command."""

from typing import Annotated

from typer import Exit, Option

import tracemill
from tracemill.cli.options import LakeOption
from tracemill.display.units import plural

MOST_RUNS = 5


def check(
    repair: Annotated[
        bool, Option("--repair", help="Rebuild damaged files where possible, and re-ingest damaged sources.")
    ] = False,
    lake: LakeOption = None,
) -> None:
    """Verify the manifest, every stored file and views.sql. Exit with 1 if anything is damaged.

    Example: tracemill check
    """
    from tracemill.cli.terminal import say

    result = tracemill.check(lake, repair=repair)
    for problem in result.repaired:
        say(f"Repaired: {problem.path}: {problem.cause}.", "green")
    for problem in result.problems:
        runs = ", ".join(problem.runs[:MOST_RUNS]) + ", ..." * (len(problem.runs) > MOST_RUNS)
        say(f"Damaged: {problem.path}: {problem.cause}.{f' It affects {runs}.' if runs else ''}", "red")
        if problem.obstacle:
            say(f"  Not repaired: {problem.obstacle.rstrip('.')}.")
    if result.without_checksums:
        folders = plural(result.without_checksums, "data folder")
        say(f"{folders} from an older release had no checksums, so damage could go undetected. --repair adds them.")
    if result.ok:
        say("No damage found.")
        return
    say("Use --run to query the other runs, or `tracemill remove`." if repair else "Try `tracemill check --repair`.")
    raise Exit(1)
