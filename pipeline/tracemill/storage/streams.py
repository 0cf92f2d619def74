"""Seekable streams over things that are not files: a range of another stream, or a deflated one."""

import errno
import io
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import IO, Any

from tracemill.errors import BadInputError
from tracemill.storage.compression import GZIP_MAGIC, CutOffError, check_expansion

# Given an offset and a count, return at least one byte and at most that many; nothing only at the end.
ReadAt = Callable[[int, int], bytes]

_BLOCK_BYTES = 1 << 18
_INPUT_BYTES = 1 << 14
_CACHED_BLOCKS = 16
# Each takes about 50 KB.
_MAX_CHECKPOINTS = 512


def open_range(read_at: ReadAt, start: int, size: int, close: Callable[[], None] = lambda: None) -> IO[bytes]:
    return io.BufferedReader(_Range(read_at, start, size, close))


def read_at(stream: IO[bytes], offset: int, count: int) -> bytes:
    stream.seek(offset)
    return stream.read(count)


class _Range(io.RawIOBase):
    def __init__(self, read_at: ReadAt, start: int, size: int, close: Callable[[], None]) -> None:
        self._read_at, self._start, self._size, self._close = read_at, start, size, close
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Invalid argument")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        data = self._read_at(self._start + self._position, count) if count > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._close()
        super().close()


@dataclass
class _Cursor:
    # The next block, where its input starts, and the decompressor's state there.
    block: int
    offset: int
    state: "zlib._Decompress"

    def copy(self) -> "_Cursor":
        return replace(self, state=self.state.copy())


class Inflater:
    """Random access to a gzip or bare deflate stream, which resumes from the nearest state seen before.

    It uses zlib, since the faster isal cannot copy a state. indexed_gzip 1.10 is no faster, cannot read a zip's bare
    deflate, and returned a stream that was cut off or had a wrong checksum without an error.
    """

    def __init__(self, *, is_gzip: bool, start: int = 0) -> None:
        self._is_gzip, self._start = is_gzip, start
        self._cursor = _Cursor(0, start, zlib.decompressobj(31 if is_gzip else -15))
        self._checkpoints = [self._cursor.copy()]
        self._spacing = 1
        self._blocks: OrderedDict[int, tuple[bytes, bool]] = OrderedDict()
        self._lock = threading.Lock()

    def read_at(self, stored: IO[bytes], offset: int, count: int) -> bytes:
        number, skip = divmod(offset, _BLOCK_BYTES)
        with self._lock:
            block, is_cut = self._blocks.get(number) or self._advance(stored, number)
        if is_cut and skip >= len(block):
            raise CutOffError("the compressed stream is cut off")
        return block[skip : skip + count]

    def measure(self, stored: IO[bytes]) -> tuple[int, int]:
        """Inflate to the end, which checks a gzip's checksum. Return the stored and the inflated size."""
        size = self._checkpoints[-1].block * _BLOCK_BYTES
        while len(block := self.read_at(stored, size, _BLOCK_BYTES)) == _BLOCK_BYTES:
            size += _BLOCK_BYTES
        self.read_at(stored, size + len(block), 1)
        return self._cursor.offset - self._start, size + len(block)

    def _advance(self, stored: IO[bytes], number: int) -> tuple[bytes, bool]:
        nearest = self._checkpoints[min(number // self._spacing, len(self._checkpoints) - 1)]
        # On a copy, so that an error leaves no cursor in the middle of a block.
        cursor = (self._cursor if nearest.block <= self._cursor.block <= number else nearest).copy()
        while True:
            block, is_cut = self._blocks[cursor.block] = self._inflate(stored, cursor)
            if len(self._blocks) > _CACHED_BLOCKS:
                self._blocks.popitem(last=False)
            if len(block) < _BLOCK_BYTES:
                # Nothing can be resumed from the end, so later reads start at a checkpoint.
                self._cursor = replace(cursor, block=-1)
                return (block if cursor.block == number else b""), is_cut
            cursor.block += 1
            self._remember(cursor)
            if cursor.block > number:
                self._cursor = cursor
                return block, False

    def _remember(self, cursor: _Cursor) -> None:
        if cursor.block == len(self._checkpoints) * self._spacing:
            self._checkpoints.append(cursor.copy())
        if len(self._checkpoints) > _MAX_CHECKPOINTS:
            self._checkpoints, self._spacing = self._checkpoints[::2], self._spacing * 2

    def _inflate(self, stored: IO[bytes], cursor: _Cursor) -> tuple[bytes, bool]:
        """The next block, and whether the stream is cut off in it."""
        check_expansion(cursor.offset - self._start, cursor.block * _BLOCK_BYTES)
        block = bytearray()
        while len(block) < _BLOCK_BYTES:
            data = read_at(stored, cursor.offset, _INPUT_BYTES)
            if cursor.state.eof:
                if not (self._is_gzip and data.startswith(GZIP_MAGIC)):
                    break
                cursor.state = zlib.decompressobj(31)
            try:
                piece = cursor.state.decompress(data, _BLOCK_BYTES - len(block))
            except zlib.error as error:
                raise BadInputError(f"the compressed stream is corrupt ({error})") from None
            block += piece
            cursor.offset += len(data) - len(cursor.state.unused_data or cursor.state.unconsumed_tail)
            if not (data or piece or cursor.state.eof):
                return bytes(block), True
        return bytes(block), False
