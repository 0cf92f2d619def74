"""The commands that query, list, check and export what a lake holds."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import tracemill
from tracemill.cli.options import (
    FormatOption,
    LakeOption,
    MemoryLimitOption,
    OutputFormat,
    OutputOption,
    parse_tags,
    run_names,
    split_pair,
    view_names,
)
from tracemill.display.units import plural
from tracemill.errors import UsageError

MOST_RUNS = 5


def query(
    sql: Annotated[
        str | None, Argument(help="DuckDB SQL over the views. [default: read standard input, or prompt on a terminal]")
    ] = None,
    file: Annotated[Path | None, Option("--file", metavar="FILE", help="Read the SQL from this file.")] = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Run SQL on the lake, and print the last result. Without SQL, open a prompt.

    Example: tracemill query "SELECT run, iteration_ns FROM iteration_summary" --format csv
    """
    from tracemill.cli.queries import given_sql, write_typed_query

    text = given_sql(sql, file)
    if text is None and (output or output_format is OutputFormat.PARQUET):
        raise UsageError("The prompt writes no file. Give the SQL as an argument, or with --file.")
    with tracemill.open(lake, memory_limit=memory_limit) as opened:
        if text is None:
            from tracemill.cli.prompt import converse

            converse(opened, output_format)
        else:
            write_typed_query(opened, text, output_format, output)


def show(
    view: Annotated[str, Argument(help="A name from `tracemill views`.", autocompletion=view_names)],
    run: Annotated[str | None, Option(metavar="NAME", help="Only this run.", autocompletion=run_names)] = None,
    rank: Annotated[int | None, Option(metavar="N", help="Only this rank.")] = None,
    step: Annotated[int | None, Option(metavar="N", help="Only this step.")] = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Print a view.

    Example: tracemill show collective_summary --run synthetic_nccl_4rank
    """
    from tracemill.cli.queries import write_query

    with tracemill.open(lake, runs=None if run is None else [run], memory_limit=memory_limit) as opened:
        write_query(opened, *opened.view_query(view, run, rank=rank, step=step), output_format, output)


def runs(
    tags: Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="Only runs with this tag.")] = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    lake: LakeOption = None,
) -> None:
    """List the runs in the lake.

    Example: tracemill runs --format json
    """
    from tracemill.cli.listings import write_runs

    wanted = parse_tags(tags)
    with tracemill.open(lake) as opened:
        write_runs(opened, wanted, output_format, output)


def views(
    name: Annotated[str | None, Argument(help="Describe this view's columns.", autocompletion=view_names)] = None,
    lake: LakeOption = None,
) -> None:
    """List the views, or describe one.

    Example: tracemill views iterations
    """
    from tracemill.cli.listings import print_views

    print_views(name)


def remove(
    names: Annotated[list[str], Argument(metavar="RUN...", help="The runs to remove.", autocompletion=run_names)],
    lake: LakeOption = None,
) -> None:
    """Remove runs and their comparisons from the lake. The dumps are not touched.

    Example: tracemill remove gloo_2rank
    """
    from tracemill.cli.terminal import tell

    with tracemill.open(lake) as opened:
        opened.remove(*names)
    tell(f"Removed {', '.join(names)}.")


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
