"""Walk many FlatBuffer tables at once, checking every position against the file's length.

A position of 0 stands for an absent table, whose fields all take their defaults.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracemill.errors import BadInputError

Positions = NDArray[np.int64]

MAX_STRING_BYTES = 1 << 16


class DamagedError(BadInputError):
    """A count or a distance leads outside the file."""


class Buffer:
    def __init__(self, data: bytes) -> None:
        self.data = data

    def numbers(self, positions: Positions, dtype: str) -> NDArray[Any]:
        size = np.dtype(dtype).itemsize
        self._check(positions, size)
        at_every_byte: NDArray[Any] = np.ndarray((len(self.data) - size + 1,), dtype, self.data, strides=(1,))
        return at_every_byte[positions]

    def follow(self, positions: Positions) -> Positions:
        targets: Positions = positions + self.numbers(positions, "<u4")
        self._check(targets, 4)
        return np.where(positions > 0, targets, 0)

    def elements(self, vectors: Positions, size: int) -> tuple[Positions, Positions]:
        """Where the elements of these vectors lie, end to end, and how many each vector has."""
        counts = self._counts(vectors, size)
        # Shared vectors could otherwise make a small file describe billions of elements.
        if counts.sum() * size > len(self.data):
            raise DamagedError(f"its vectors claim {counts.sum():,} elements, more than the file can hold")
        firsts = np.cumsum(counts) - counts
        return np.repeat(vectors + 4 - firsts * size, counts) + np.arange(counts.sum()) * size, counts

    def strings(self, positions: Positions) -> tuple[list[str], Positions]:
        """The distinct strings, and each position's index among them; -1 where there is none."""
        starts, inverse = np.unique(positions, return_inverse=True)
        lengths = self._counts(starts, 1)
        if lengths.max(initial=0) > MAX_STRING_BYTES:
            raise DamagedError(f"a name claims {lengths.max():,} bytes, over the limit of {MAX_STRING_BYTES:,}")
        if lengths.sum() > len(self.data):
            raise DamagedError(f"its names claim {lengths.sum():,} bytes, more than the file can hold")
        data = self.data
        spans = zip((starts + 4).tolist(), (starts + 4 + lengths).tolist(), strict=True)
        known: dict[bytes, int] = {}
        codes = [known.setdefault(data[start:end], len(known)) if end > start else -1 for start, end in spans]
        return [text.decode(errors="replace") for text in known], np.array(codes, np.int64)[inverse]

    def _counts(self, vectors: Positions, size: int) -> Positions:
        counts = np.where(vectors > 0, self.numbers(vectors, "<u4"), 0).astype(np.int64)
        if (is_outside := vectors + 4 + counts * size > len(self.data)).any():
            first = is_outside.argmax()
            raise DamagedError(f"the vector at byte {vectors[first]:,} claims {counts[first]:,} elements")
        return counts

    def _check(self, positions: Positions, size: int) -> None:
        if (is_outside := (positions < 0) | (positions + size > len(self.data))).any():
            raise DamagedError(f"an offset leads to byte {positions[is_outside.argmax()]:,} of {len(self.data):,}")


class Tables:
    """Tables of one type."""

    def __init__(self, buffer: Buffer, positions: Positions) -> None:
        self.buffer = buffer
        self.positions = positions
        self._vtables = np.where(positions > 0, positions - buffer.numbers(positions, "<i4"), 0)
        self._vtable_sizes = np.where(positions > 0, buffer.numbers(self._vtables, "<u2"), 0)

    def present(self) -> "Tables":
        return Tables(self.buffer, self.positions[self.positions > 0])

    def number(self, slot: int, dtype: str, default: int = 0) -> NDArray[Any]:
        fields = self._fields(slot)
        values = self.buffer.numbers(fields, dtype)
        values[fields == 0] = default
        return values

    def table(self, slot: int) -> "Tables":
        return Tables(self.buffer, self._target(slot))

    def string(self, slot: int) -> tuple[list[str], Positions]:
        return self.buffer.strings(self._target(slot))

    def tables(self, slot: int) -> tuple["Tables", Positions]:
        """The members of a vector of tables, and for each the index of its owner."""
        elements, counts = self.buffer.elements(self._target(slot), 4)
        return Tables(self.buffer, self.buffer.follow(elements)), np.repeat(np.arange(len(counts)), counts)

    def int64_lists(self, slot: int) -> list[list[int]]:
        elements, counts = self.buffer.elements(self._target(slot), 8)
        values = self.buffer.numbers(elements, "<i8").tolist()
        return [values[end - count : end] for end, count in zip(counts.cumsum().tolist(), counts.tolist(), strict=True)]

    def _target(self, slot: int) -> Positions:
        return self.buffer.follow(self._fields(slot))

    def _fields(self, slot: int) -> Positions:
        has_entry = self._vtable_sizes >= 6 + 2 * slot
        entries = self.buffer.numbers(np.where(has_entry, self._vtables + 4 + 2 * slot, 0), "<u2")
        return np.where(has_entry & (entries > 0), self.positions + entries, 0)
