"""Write a user's output file whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracemill.errors import TracemillError


@contextmanager
def drafted(output: Path) -> Iterator[Path]:
    """Lend a name to write under, so that work that fails half-way leaves no file that looks whole."""
    try:
        if output.is_symlink() or (output.exists() and not output.is_file()):
            yield output  # /dev/stdout and the like must not be replaced.
            return
        draft = output.with_name(f".tracemill-{uuid.uuid4().hex}")
        try:
            yield draft
            draft.replace(output)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise TracemillError(f"Cannot write {output}: {error.strerror or error}.") from None
