"""List a lake's runs and the views, for the commands and for the prompt."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tracemill.cli.options import OutputFormat
from tracemill.cli.terminal import print_definitions, say
from tracemill.errors import unknown_name
from tracemill.lake.catalog import public_views

if TYPE_CHECKING:
    from tracemill.lake.database import Database


def print_views(name: str | None) -> None:
    catalog = public_views()
    if name is None:
        print_definitions({view.name: view.summary for view in catalog.values()})
    elif name in catalog:
        say(f"{catalog[name].description}\n")
        print_definitions(catalog[name].columns)
    elif meanings := {view.name: view.columns[name] for view in catalog.values() if name in view.columns}:
        say(f"{name} is a column of these views.\n")
        print_definitions(meanings)
    else:
        raise unknown_name("view", name, catalog)


def write_runs(
    database: "Database", tags: Mapping[str, str], format_: OutputFormat | None, output: Path | None
) -> None:
    from tracemill.cli.output import write_query

    # For people, more columns would push the table past a width of 80.
    if format_ or output:
        columns = "*"
    elif any(run.tags for run in database.store.read().runs.values()):
        columns = "* EXCLUDE (roots, sources) REPLACE (nullif(tags, MAP {}) AS tags)"
    else:
        columns = "* EXCLUDE (roots, sources, tags)"
    sql = f"SELECT {columns} FROM runs WHERE {' AND '.join(['true', *['tags[?] = ?'] * len(tags)])}"
    write_query(database, sql, [text for tag in tags.items() for text in tag], format_, output)
