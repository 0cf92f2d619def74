"""Options that several commands share. Commands import the library late, so that `--help` is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from tracemill.errors import UsageError


class OutputFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    MARKDOWN = "markdown"
    PARQUET = "parquet"


LakeOption = Annotated[
    Path | None, Option("--lake", metavar="DIR", help="The lake. [default: $TRACEMILL_LAKE, else ./lake]")
]
JobsOption = Annotated[int | None, Option("--jobs", "-j", min=1, help="Worker processes. [default: one a core]")]
SchedulerOption = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, which must see the dumps and the lake."),
]
MemoryLimitOption = Annotated[
    str | None,
    Option(
        "--memory-limit",
        metavar="SIZE",
        help="Queries spill to disk past this, such as 4GB. [default: $TRACEMILL_MEMORY_LIMIT, else 80% of memory]",
    ),
]
FormatOption = Annotated[
    OutputFormat | None,
    Option("--format", "-f", help="table has human units; the others are raw. [default: by --output, else table]"),
]
OutputOption = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")]


def parse_tags(texts: list[str] | None) -> dict[str, str]:
    tags = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise UsageError(f"--tag takes KEY=VALUE, not '{text}'.")
        tags[key] = value
    return tags
