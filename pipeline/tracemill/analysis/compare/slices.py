"""Channels of a tensor's last axis, as a fused projection holds its parts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tracemill.lake.values import Array

_WRITTEN = re.compile(r"\[(\d{1,9}):(\d{1,9})(?: +of +(\d{1,9}))?(?: +interleaved +(\d{1,9}))?\]$")
_HEAD_SIZES = (8, 16, 32, 48, 64, 80, 96, 112, 128, 256)


@dataclass(frozen=True)
class Slice:
    start: int
    stop: int
    # It takes start:stop of each run of this many channels, as where each head has its query, key and value together.
    period: int | None = None
    # In each head of this size, the two halves that RoPE rotates are stored in turns.
    interleaved: int | None = None

    def __str__(self) -> str:
        words = [f" {word} {size}" for word, size in (("of", self.period), ("interleaved", self.interleaved)) if size]
        return f"[{self.start}:{self.stop}{''.join(words)}]"

    def indices(self, channels: int) -> Array | None:
        """None if a tensor with this many channels has no such slice."""
        period = self.period or channels
        if not self.start < self.stop <= period <= channels or channels % period:
            return None
        kept = np.arange(channels).reshape(-1, period)[:, self.start : self.stop].ravel()
        if not (head := self.interleaved):
            return kept
        return None if head % 2 or len(kept) % head else kept.reshape(-1, head // 2, 2).swapaxes(1, 2).ravel()


# How the reference and the target are cut.
Layout = tuple[Slice | None, Slice | None]
WHOLE: Layout = None, None


def split_name(text: str) -> tuple[str, Slice | None]:
    if not (found := _WRITTEN.search(text)):
        return text, None
    start, stop, period, head = (int(number or 0) for number in found.groups())
    return text[: found.start()], Slice(start, stop, period or None, head or None)


def layouts(reference_channels: int, target_channels: int) -> Iterator[Layout]:
    """The ways in which one side may hold the other's channels, the plainest first."""
    part, whole = sorted((reference_channels, target_channels))
    heads = [size for size in _HEAD_SIZES if part % size == 0]
    # With grouped queries, key and value are the last two sections, and narrower than the first.
    starts = dict.fromkeys(start for start in (0, part, whole - 2 * part, whole - part) if 0 <= start <= whole - part)
    sections = [Slice(start, start + part) for start in starts]
    if whole in (2 * part, 3 * part):
        count = whole // part
        sizes = heads if count == 3 else [1]
        sections += [Slice(n * size, (n + 1) * size, count * size) for size in sizes for n in range(count)]
    found: list[Layout] = [(None, None if part == whole else section) for section in sections]
    for head in heads:
        found += [(None, replace(section, interleaved=head)) for section in sections if not section.period]
        rotated = Slice(0, part, interleaved=head)
        found += [(rotated, None if part == whole else section) for section in sections if not section.period]
    return iter(found if reference_channels <= target_channels else [(wide, narrow) for narrow, wide in found])
