"""Find each event's parent, and each B event's end, in memory that does not grow with the trace.

Events come in any order. Their times go to disk, and are swept in windows of time; only the spans that are still
open pass from one window to the next.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

WINDOW_EVENTS = 1 << 19
# A small window stays in the processor's cache, and reuses memory. But in a shuffled trace each window reads every
# batch, so the windows of a long trace grow, up to the size above.
_SMALL_WINDOW_EVENTS = 1 << 16
_MOST_SMALL_WINDOWS = 32
_SAMPLE_EVERY = 256
_NEVER = np.iinfo(np.int64).min


class Shape(IntEnum):
    APART = 0  # Has no place on a thread's stack: metadata, counters, async events.
    POINT = 1  # Can have a parent, and cannot be one.
    SPAN = 2
    BEGIN = 3  # Becomes a span when its end is found.
    END = 4


# The rows of a batch's table on disk.
_THREAD, _SHAPE, _START, _END, _ID, _PARENT = range(6)


@dataclass(frozen=True)
class _Batch:
    path: Path
    first_id: int
    count: int
    earliest: int
    latest: int

    def mapped(self) -> Array:
        return np.memmap(self.path, np.int64, "r+", shape=(6, self.count))


class Nesting:
    """Call `add` for each batch of events in file order, then `resolve`, then `results`."""

    def __init__(self, scratch: Path) -> None:
        self.unmatched_begins = self.unmatched_ends = 0
        self._scratch = scratch
        self._batches: list[_Batch] = []
        self._samples: list[Array] = []
        self._count = 0
        self._has_pairs = False

    def add(self, threads: Array, shapes: Array, starts: Array, ends: Array) -> None:
        ids = np.arange(self._count, self._count + len(shapes))
        placed = starts[shapes != Shape.APART]
        earliest, latest = (int(placed.min()), int(placed.max())) if len(placed) else (0, _NEVER)
        batch = _Batch(self._scratch / f"times-{len(self._batches)}", self._count, len(ids), earliest, latest)
        with batch.path.open("wb") as file:
            for row in (threads, shapes, starts, ends, ids, np.full(len(ids), -1)):
                file.write(row.astype(np.int64, copy=False).data)
        self._batches.append(batch)
        self._samples.append(placed[::_SAMPLE_EVERY].copy())
        self._count += len(ids)
        self._has_pairs |= bool((shapes >= Shape.BEGIN).any())

    def resolve(self) -> None:
        if self._has_pairs:
            self._match_pairs()
        still_open = np.empty((_PARENT, 0), np.int64)
        for window, until in self._windows(Shape.POINT, Shape.BEGIN):
            events = np.concatenate((still_open, window), axis=1)
            # Points sort after the spans that start with them, and longer spans before shorter ones.
            reach = np.where(events[_SHAPE] == Shape.SPAN, events[_END], _NEVER)
            order = np.lexsort((~reach, events[_START], events[_THREAD]))
            events, reach = events.take(order, axis=1), reach[order]
            parents = _nearest_enclosing(events[_THREAD], reach, events[_END])
            is_new_child = (parents >= 0) & (order >= still_open.shape[1])
            self._store(_PARENT, events[_ID][is_new_child], events[_ID][parents[is_new_child]])
            still_open = events[:, reach >= until]

    def results(self, numbers: range | None = None) -> Iterator[tuple[Array, Array]]:
        """For each batch, or those with these numbers: the parents' ids and the spans' durations, or -1."""
        for batch in self._batches if numbers is None else self._batches[numbers.start : numbers.stop]:
            table = batch.mapped()
            yield np.array(table[_PARENT]), np.where(table[_SHAPE] == Shape.SPAN, table[_END] - table[_START], -1)

    def _match_pairs(self) -> None:
        stacks: defaultdict[int, list[int]] = defaultdict(list)
        for window, _ in self._windows(Shape.BEGIN, Shape.END):
            ordered = window[:, np.argsort(window[_START], kind="stable")]
            ids, ends = [], []
            for thread, shape, time, event_id in zip(*ordered[[_THREAD, _SHAPE, _START, _ID]].tolist(), strict=True):
                if shape == Shape.BEGIN:
                    stacks[thread].append(event_id)
                elif stacks[thread]:
                    ids.append(stacks[thread].pop())
                    ends.append(time)
                else:
                    self.unmatched_ends += 1
            self._store(_END, np.array(ids, np.int64), np.array(ends, np.int64))
            self._store(_SHAPE, np.array(ids, np.int64), np.full(len(ids), Shape.SPAN))
        self.unmatched_begins = sum(map(len, stacks.values()))

    def _windows(self, lowest: Shape, highest: Shape) -> Iterator[tuple[Array, int]]:
        """Yield the events of these shapes that start in each window, in file order, and the window's end."""
        samples = np.sort(np.concatenate([np.empty(0, np.int64), *self._samples]))
        size = min(WINDOW_EVENTS, max(_SMALL_WINDOW_EVENTS, self._count // _MOST_SMALL_WINDOWS))
        stride = max(1, size // _SAMPLE_EVERY)
        edges = [_NEVER, *np.unique(samples[stride::stride]).tolist(), np.iinfo(np.int64).max]
        for since, until in pairwise(edges):
            parts = [np.empty((_PARENT, 0), np.int64)]
            for batch in self._batches:
                if batch.earliest < until and batch.latest >= since:
                    table = batch.mapped()
                    is_inside = (table[_START] >= since) & (table[_START] < until)
                    is_wanted = is_inside & (table[_SHAPE] >= lowest) & (table[_SHAPE] <= highest)
                    parts.append(np.compress(is_wanted, table[:_PARENT], axis=1))
            yield np.concatenate(parts, axis=1), until

    def _store(self, row: int, ids: Array, values: Array) -> None:
        order = np.argsort(ids, kind="stable")
        ids, values = ids[order], values[order]
        edges = np.searchsorted(ids, [*(batch.first_id for batch in self._batches), self._count])
        for batch, (first, stop) in zip(self._batches, pairwise(edges), strict=True):
            if first < stop:
                batch.mapped()[row, ids[first:stop] - batch.first_id] = values[first:stop]


def _nearest_enclosing(threads: Array, reach: Array, ends: Array) -> Array:
    """For each event, the nearest earlier one on its thread that reaches its end; -1 if none does.

    Every event starts from its neighbour, and jumps on to that one's candidate: what did not reach the
    neighbour's end cannot reach a later one.
    """
    candidates = np.arange(-1, len(threads) - 1)
    candidates[1:][threads[1:] != threads[:-1]] = -1
    searching = np.flatnonzero(candidates >= 0)
    while len(searching):
        searching = searching[reach[candidates[searching]] < ends[searching]]
        candidates[searching] = candidates[candidates[searching]]
        searching = searching[candidates[searching] >= 0]
    return candidates
