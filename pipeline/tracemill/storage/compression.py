"""Decompress gzip and zstd streams in bounded pieces, handing over every byte before a cut."""

import re
from collections.abc import Iterator
from typing import IO

from isal import isal_zlib

from tracemill.errors import BadInputError

GZIP_MAGIC = b"\x1f\x8b\x08"
# Traces shrink 10 to 50 times. Only output beyond both limits is refused.
MAX_RATIO = 500
FREE_BYTES = 1 << 30

# A frame, or the skippable one with which pzstd starts.
_ZSTD_MAGIC = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
# zstd's output cannot be capped, but this much input gives at most 64 MiB.
_ZSTD_STEP_BYTES = 2048
_ZSTD_WINDOW_BYTES = 1 << 30


class CutOffError(BadInputError):
    """A compressed stream ends early. All that came before is sound."""


def compression_of(head: bytes) -> str | None:
    return "gzip" if head.startswith(GZIP_MAGIC) else "zstd" if _ZSTD_MAGIC.match(head) else None


def check_expansion(stored_bytes: int, expanded_bytes: int) -> None:
    if expanded_bytes > max(FREE_BYTES, MAX_RATIO * stored_bytes):
        raise BadInputError(
            f"{stored_bytes:,} bytes of it expand to {expanded_bytes:,}, beyond the limit of {MAX_RATIO} times; "
            "if it is a real dump, unpack it first"
        )


def decompressed(file: IO[bytes], size: int) -> Iterator[bytes]:
    """A file's content in pieces of about `size`, whether it is compressed or not."""
    compression = compression_of(file.read(4))
    file.seek(0)
    if compression is None:
        yield from iter(lambda: file.read(size), b"")
        return
    total = 0
    for block in _gunzip(file, size) if compression == "gzip" else _unzstd(file, size):
        total += len(block)
        check_expansion(file.tell(), total)
        yield block


def _gunzip(file: IO[bytes], size: int) -> Iterator[bytes]:
    data = file.read(size)
    while data.startswith(GZIP_MAGIC[:2]):
        member = isal_zlib.decompressobj(wbits=31)
        while not member.eof:
            try:
                block = member.decompress(data, size)
            except isal_zlib.IsalError as error:  # type: ignore[misc]  # Its stub declares an instance.
                raise BadInputError(f"the gzip stream is corrupt before byte {file.tell():,} ({error})") from None
            if block:
                yield block
            data = member.unconsumed_tail or (b"" if member.eof else file.read(size // 4))
            if not (block or data or member.eof):
                raise CutOffError(f"the gzip stream is cut off at byte {file.tell():,}")
        data = member.unused_data + file.read(size // 4)
    # Zeros are padding. Anything else is the tail of a longer file that this one was written over.
    if data.strip(b"\0"):
        raise CutOffError("the gzip stream is followed by other data, which was left")


def _unzstd(file: IO[bytes], size: int) -> Iterator[bytes]:
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW_BYTES)
    frame, data, pending = decompressor.decompressobj(), b"", bytearray()
    while data := data or file.read(_ZSTD_STEP_BYTES):
        if frame.eof:
            frame = decompressor.decompressobj()
        try:
            pending += frame.decompress(data)
        except zstandard.ZstdError as error:
            # The library's errors have no codes.
            if "too much memory" in str(error):
                raise BadInputError(f"its zstd window is over the limit of {_ZSTD_WINDOW_BYTES >> 30} GiB") from None
            raise BadInputError(f"the zstd stream is corrupt before byte {file.tell():,} ({error})") from None
        data = frame.unused_data if frame.eof else b""
        while len(pending) >= size:
            yield bytes(pending[:size])
            del pending[:size]
    if pending:
        yield bytes(pending)
    if not frame.eof:
        raise CutOffError(f"the zstd stream is cut off at byte {file.tell():,}")
