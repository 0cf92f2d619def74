"""Parents and B/E pairs, against brute force."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tracemill.readers.chrome import nesting
from tracemill.readers.chrome.nesting import Nesting, Shape

EVENTS = st.lists(
    st.tuples(st.integers(1, 2), st.sampled_from([*Shape, Shape.SPAN]), st.integers(-3, 20), st.integers(0, 12)),
    min_size=1,
    max_size=40,
)


def nest(events, batch=1000, window=1000):
    """Each (thread, shape, start, duration)'s parent and duration, and the counts of unmatched B and E events."""
    table = np.array([(thread, shape, ts, ts + dur * (shape == Shape.SPAN)) for thread, shape, ts, dur in events])
    with tempfile.TemporaryDirectory() as scratch, patch.multiple(nesting, WINDOW_EVENTS=window, _SAMPLE_EVERY=1):
        resolver = Nesting(Path(scratch))
        for first in range(0, len(table), batch):
            resolver.add(*table[first : first + batch].T.copy())
        resolver.resolve()
        parents, durations = (np.concatenate(parts).tolist() for parts in zip(*resolver.results(), strict=True))
    return parents, durations, (resolver.unmatched_begins, resolver.unmatched_ends)


def durations_by_stack(events):
    durations = [dur if shape == Shape.SPAN else -1 for _, shape, _, dur in events]
    stacks, lone_ends = {1: [], 2: []}, 0
    for index, (thread, shape, ts, _) in sorted(enumerate(events), key=lambda item: item[1][2]):
        if shape == Shape.BEGIN:
            stacks[thread].append(index)
        elif shape == Shape.END and stacks[thread]:
            begin = stacks[thread].pop()
            durations[begin] = ts - events[begin][2]
        elif shape == Shape.END:
            lone_ends += 1
    return durations, (len(stacks[1]) + len(stacks[2]), lone_ends)


def innermost(events, durations, child):
    """Of the spans that hold the child: the last to start, then the shortest, then the last in the file."""
    thread, shape, start, _ = events[child]
    holders = [
        (ts, -dur, index)
        for index, ((other_thread, _, ts, _), dur) in enumerate(zip(events, durations, strict=True))
        if other_thread == thread and dur >= 0 and ts <= start and start + max(durations[child], 0) <= ts + dur
        if (ts, dur) != (start, durations[child]) or index < child
    ]
    return max(holders)[2] if holders and shape not in (Shape.APART, Shape.END) else -1


@settings(max_examples=150)
@given(events=EVENTS, batch=st.sampled_from([3, 1000]), window=st.sampled_from([2, 7, 1000]))
def test_parents_and_durations_are_those_of_brute_force(events, batch, window):
    durations, unmatched = durations_by_stack(events)
    parents = [innermost(events, durations, child) for child in range(len(events))]

    assert nest(events, batch, window) == (parents, durations, unmatched)


def test_a_span_that_has_ended_or_only_overlaps_is_no_parent():
    spans = [(1, Shape.SPAN, ts, dur) for ts, dur in [(0, 100), (10, 10), (30, 20), (40, 20)]]

    assert nest(spans)[0] == [-1, 0, 0, 0]


def test_a_deep_stack_written_innermost_first_is_a_chain():
    spans = [(1, Shape.SPAN, 500 - depth, 2 * depth) for depth in range(500)]

    assert nest(spans, batch=64, window=50)[0] == [*range(1, 500), -1]
