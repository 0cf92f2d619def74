"""The commands for finding one's way in a lake."""

from typing import Annotated

from typer import Argument, Option

from tracemill.cli.options import FormatOption, LakeOption, MemoryLimitOption, OutputOption, parse_tags
from tracemill.errors import unknown_name


def query(
    sql: Annotated[str, Argument(help="DuckDB SQL over the views.")],
    output_format: FormatOption = None,
    output: OutputOption = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Run SQL on the lake.

    Example: tracemill query "SELECT run, iteration_ns FROM iteration_summary" --format csv
    """
    from tracemill.api import Lake
    from tracemill.cli.output import write_query

    with Lake(lake, memory_limit=memory_limit) as opened:
        write_query(opened.database, sql, [], output_format, output)


def show(
    view: Annotated[str, Argument(help="A name from `tracemill views`.")],
    run: Annotated[str | None, Option(metavar="NAME", help="Only this run.")] = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Print a view.

    Example: tracemill show collective_summary --run synthetic_nccl_4rank
    """
    from tracemill.api import Lake
    from tracemill.cli.output import write_query

    with Lake(lake, runs=None if run is None else [run], memory_limit=memory_limit) as opened:
        write_query(opened.database, *opened.view_query(view, run), output_format, output)


def runs(
    tags: Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="Only runs with this tag.")] = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    lake: LakeOption = None,
) -> None:
    """List the runs in the lake.

    Example: tracemill runs --format json
    """
    from tracemill.api import Lake
    from tracemill.cli.output import write_query

    wanted = parse_tags(tags)
    # For people, the roots would push the table past 80 columns.
    columns = "*" if output_format or output else "* EXCLUDE (roots) REPLACE (nullif(tags, MAP {}) AS tags)"
    sql = f"SELECT {columns} FROM runs WHERE {' AND '.join(['true', *['tags[?] = ?'] * len(wanted)])}"
    with Lake(lake) as opened:
        write_query(opened.database, sql, [text for tag in wanted.items() for text in tag], output_format, output)


def views(
    name: Annotated[str | None, Argument(help="Describe this view's columns.")] = None, lake: LakeOption = None
) -> None:
    """List the views, or describe one.

    Example: tracemill views iterations
    """
    from tracemill.cli.terminal import print_definitions, say
    from tracemill.lake.catalog import public_views

    catalog = public_views()
    if name is None:
        print_definitions({view.name: view.summary for view in catalog.values()})
    elif name in catalog:
        say(f"{catalog[name].description}\n")
        print_definitions(catalog[name].columns)
    else:
        raise unknown_name("view", name, catalog)


def remove(names: Annotated[list[str], Argument(metavar="RUN...")], lake: LakeOption = None) -> None:
    """Forget runs, with their comparisons. The dumps are not touched.

    Example: tracemill remove gloo_2rank
    """
    from tracemill.cli.terminal import tell
    from tracemill.lake.store import Store

    Store(lake).remove_runs(names)
    tell(f"Removed {', '.join(names)}.")
