"""Take a person's SQL from an argument, a file or standard input, and find where its statements end."""

import os
import sys
from pathlib import Path

import duckdb

from tracemill.errors import UsageError
from tracemill.storage.text import decoded


def given_sql(argument: str | None, file: Path | None) -> str | None:
    """The SQL to run. None if there is none, and someone at a terminal can be asked."""
    if file is not None and argument is not None:
        raise UsageError("Give the SQL as an argument or with --file, not both.")
    if file is not None and str(file) != "-":
        try:
            return _decoded(file.read_bytes(), str(file))
        except OSError as error:
            raise UsageError(f"Cannot read {file}: {error.strerror or error}.") from None
    if argument is not None and argument != "-":
        if argument.lower().endswith(".sql") and os.path.isfile(argument):  # noqa: PTH113 (never raises)
            raise UsageError(f"{argument} is a file. Give it with --file.")
        return _decoded(argument.encode(errors="surrogateescape"), "The query")
    if sys.stdin is None:
        raise UsageError("Standard input is closed. Give the SQL as an argument, or with --file.")
    if file is None and argument is None and sys.stdin.isatty():
        return None
    return _decoded(sys.stdin.buffer.read(), "Standard input")


def statements(sql: str) -> list[str]:
    """Each statement that holds more than comments, without its `;`."""
    data = sql.encode()
    found, start = [], None
    for place in _token_starts(sql):
        if not data.startswith(b";", place):
            start = place if start is None else start
        elif start is not None:
            found.append(data[start:place].decode())
            start = None
    return found if start is None else [*found, data[start:].decode()]


def is_complete(sql: str) -> bool:
    """Whether no statement is left open. A `;` in a string or a comment ends nothing."""
    # A further word shows whether a quote or comment is still open, as it then starts no token.
    *starts, last = [-1, *_token_starts(f"{sql}\nx")]
    data = sql.encode()
    return last == len(data) + 1 and (starts[-1] < 0 or data.startswith(b";", starts[-1]))


def _token_starts(sql: str) -> list[int]:
    """In bytes of UTF-8."""
    return [place for place, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment]


def _decoded(data: bytes, origin: str) -> str:
    try:
        return decoded(data).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UsageError(f"{origin} is not UTF-8 or UTF-16 text: see byte {error.start:,}.") from None
