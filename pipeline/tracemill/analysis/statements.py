"""Decode a person's SQL, and find where its statements end."""

import duckdb

from tracemill.errors import UsageError
from tracemill.storage.text import decoded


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


def decoded_sql(data: bytes, origin: str) -> str:
    try:
        return decoded(data).replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise UsageError(f"{origin} is not UTF-8 or UTF-16 text: see byte {error.start:,}.") from None
