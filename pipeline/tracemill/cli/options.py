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
    Path | None, Option("--lake", metavar="DIR", help="The lake's folder. [default: $TRACEMILL_LAKE, else ./lake]")
]
JobsOption = Annotated[int | None, Option("--jobs", "-j", min=1, help="Worker processes. [default: one per core]")]
SchedulerOption = Annotated[
    str | None,
    Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run on this Dask cluster. Its workers need access to the dumps and the lake.",
    ),
]
MemoryLimitOption = Annotated[
    str | None,
    Option(
        "--memory-limit",
        metavar="SIZE",
        help="Spill queries to disk above this size, such as 4GB. [default: $TRACEMILL_MEMORY_LIMIT, else 80% of RAM]",
    ),
]
FormatOption = Annotated[
    OutputFormat | None,
    Option(
        "--format",
        "-f",
        help="table has readable units; the others have raw values. [default: from --output's extension, else table]",
    ),
]
OutputOption = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file instead of stdout.")
]


def parse_tags(texts: list[str] | None) -> dict[str, str]:
    tags = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise UsageError(f"--tag takes KEY=VALUE, not '{text}'.")
        tags[key] = value
    return tags
