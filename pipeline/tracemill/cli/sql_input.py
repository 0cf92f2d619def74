"""Take a person's SQL from an argument, a file or standard input."""

import os
import sys
from pathlib import Path

from tracemill.api import decoded_sql
from tracemill.errors import UsageError


def given_sql(argument: str | None, file: Path | None) -> str | None:
    """The SQL to run. None if there is none, and someone at a terminal can be asked."""
    if file is not None and argument is not None:
        raise UsageError("Give the SQL as an argument or with --file, not both.")
    if file is not None and str(file) != "-":
        try:
            return decoded_sql(file.read_bytes(), str(file))
        except OSError as error:
            raise UsageError(f"Cannot read {file}: {error.strerror or error}.") from None
    if argument is not None and argument != "-":
        if argument.lower().endswith(".sql") and os.path.isfile(argument):  # noqa: PTH113 (never raises)
            raise UsageError(f"{argument} is a file. Give it with --file.")
        return decoded_sql(argument.encode(errors="surrogateescape"), "The query")
    if sys.stdin is None:
        raise UsageError("Standard input is closed. Give the SQL as an argument, or with --file.")
    if file is None and argument is None and sys.stdin.isatty():
        return None
    return decoded_sql(sys.stdin.buffer.read(), "Standard input")
