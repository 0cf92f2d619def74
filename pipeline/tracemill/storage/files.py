"""Input files: their bytes, however they were compressed or encoded, and a cheap look at how they start."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import IO, ClassVar
from zipfile import BadZipFile

from tracemill.errors import BadInputError
from tracemill.storage.compression import CutOffError as CutOffError
from tracemill.storage.compression import compression_of, decompressed
from tracemill.storage.text import as_utf8, without_colours
from tracemill.storage.zips import indexed

BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 14
MAX_DOCUMENT_BYTES = 256 << 20
MAX_LINE_BYTES = 16 << 20


class LongLineError(BadInputError):
    """The lines before it are sound."""


@dataclass(frozen=True)
class InputFile:
    """A file as it was when it was found. Readers reach its bytes through these methods, never by path."""

    path: PurePath
    size: int
    stamp: str
    modified_ns: int | None = field(default=None, kw_only=True, compare=False)
    # Whether `open()` reaches any position without reading all that comes before it.
    seeks_cheaply: ClassVar[bool] = True

    @classmethod
    def at(cls, path: Path) -> "InputFile":
        return cls.of(path, path.stat())

    @classmethod
    def of(cls, path: Path, status: os.stat_result) -> "InputFile":
        # ctime too, since `cp -p` and `rsync` can put new content under an old mtime.
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        return cls(path, status.st_size, stamp, modified_ns=status.st_mtime_ns)

    def open(self) -> IO[bytes]:
        """The bytes as they are stored; seekable."""
        return Path(self.path).open("rb")

    def has_changed(self) -> bool:
        try:
            return self.at(Path(self.path)).stamp != self.stamp
        except OSError:
            return True

    def verify(self) -> None:
        """Raise BadInputError if the bytes do not match a checksum that is kept beside them."""

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The content in pieces of about `size`, decompressed if it is gzip or zstd."""
        with self.open() as file:
            yield from decompressed(file, size)

    def text_blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """Like `blocks`, for text: as UTF-8, without a byte-order mark."""
        yield from as_utf8(self.blocks(size))

    def line_blocks(self, size: int = BLOCK_BYTES) -> Iterator[str]:
        """The text in pieces that hold whole lines, each ended by `\\n` but for the file's last."""
        rest = b""
        try:
            for block in self.text_blocks(size):
                data = rest + block
                # Only the first line can be longer than a block.
                if len(data) > MAX_LINE_BYTES and all(data.find(end, 0, MAX_LINE_BYTES + 1) < 0 for end in b"\r\n"):
                    raise LongLineError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
                # A final CR may be the first half of a CRLF.
                end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
                rest = data[end:]
                yield _with_newlines(data[:end])
        except CutOffError:
            yield _with_newlines(rest)
            raise
        yield _with_newlines(rest)

    def lines(self) -> Iterator[str]:
        """The lines of a text file, whatever ends them. A last line that was cut off has no `\\n`."""
        for text in self.line_blocks():
            yield from io.StringIO(text)

    def document(self) -> bytes:
        """The whole text, as UTF-8, of a file that cannot be streamed."""
        text = bytearray()
        for block in self.text_blocks():
            text += block
            if len(text) > MAX_DOCUMENT_BYTES:
                raise BadInputError(f"it is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for this format")
        return bytes(text)


class Probe:
    """What a format's `matches` may look at. Each part is read when it is first asked for."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self.name = file.path.name
        # Set if a compressed stream ends within `text`. What came before may still be recognised, and read.
        self.cut: CutOffError | None = None

    @cached_property
    def head(self) -> bytes:
        """The first bytes, as they are stored."""
        with self.file.open() as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def text(self) -> bytes:
        """The first bytes as UTF-8, decompressed, without colour codes and leading white space."""
        if not compression_of(self.head):
            return without_colours(b"".join(as_utf8([self.head]))).lstrip()
        text = b""
        try:
            for block in self.file.text_blocks(HEAD_BYTES):
                text += block
                if len(text) >= HEAD_BYTES // 4:
                    break
        except CutOffError as error:
            self.cut = error
        return without_colours(text).lstrip()

    @cached_property
    def zip_members(self) -> list[str]:
        """The names inside a zip file; empty for any other file."""
        if self.head.startswith(b"PK"):
            with suppress(BadZipFile, NotImplementedError, ValueError), self.file.open() as file, indexed(file) as zip_:
                return zip_.namelist()
        return []

    def holds(self, pattern: re.Pattern[bytes], within: int) -> bool:
        """Search beyond the head, for a short signature that can come late."""
        if pattern.search(self.text):
            return True
        seen, tail = 0, b""
        for block in self.file.text_blocks():
            if pattern.search(without_colours(tail + block)):
                return True
            seen, tail = seen + len(block), block[-256:]
            if seen > within:
                break
        return False


def _with_newlines(data: bytes) -> str:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return without_colours(data).decode(errors="replace")
