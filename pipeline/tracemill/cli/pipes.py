"""End quietly when the reader of our output has gone, as in `tracemill show events | head`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# What a shell reports for SIGPIPE. Not 0, since the command may have stopped before a gate that would have tripped.
_CLOSED_PIPE_STATUS = 141


@contextmanager
def quiet_when_closed() -> Iterator[None]:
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
