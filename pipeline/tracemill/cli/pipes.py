"""Write UTF-8 to pipes, and end quietly when their reader has gone, as in `tracemill show events | head`."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# What a shell reports for SIGPIPE. Not 0, since the command may have stopped before a gate that would have tripped.
_CLOSED_PIPE_STATUS = 141


@contextmanager
def quiet_when_closed() -> Iterator[None]:
    _write_utf8()
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except (BrokenPipeError, SystemExit) as error:
        # Typer and Rich each turn a closed pipe into status 1, which here means that the work failed.
        if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
            raise
        # Python flushes both streams as it exits, and would complain again.
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.exit(_CLOSED_PIPE_STATUS)


def _write_utf8() -> None:
    """A terminal keeps its own encoding, and what that lacks is spelt out."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
