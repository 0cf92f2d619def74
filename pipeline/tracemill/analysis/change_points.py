"""Where a series changes its level, judged against its own noise.

This is seeded binary segmentation (Kovács, Bühlmann, Li and Munk, 2023) with the largest two-sample t statistic, whose
p-value is Worsley's improved Bonferroni bound (1982).
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tracemill.lake.values import Array

# Of a series without any change. Leaving out odd values adds a little to it.
_FALSE_ALARMS = 0.035
# The part of that which goes to shorter stretches, where a change that is soon undone shows.
_STRETCHES_SHARE = 0.1
_SHORTEST_STRETCH = 5
# One value is no level.
_SHORTEST_LEVEL = 2
# In standard deviations from each of its neighbours, and more in a short series, whose noise is uncertain.
_ODD = 5.0
MAD_TO_DEVIATION = 1.4826


def changes_in(series: Sequence[float], least_noise: float) -> tuple[list[int], list[int]]:
    """The first place of each new level, and the places of lone odd values."""
    values = np.asarray(series, float)
    is_odd = _odd(values, least_noise)
    places = np.flatnonzero(~is_odd)
    found, pending = [], [(0, len(places))]
    while pending:
        start, stop = pending.pop()
        p_value, split = min(_tests(values[places[start:stop]], least_noise), default=(1.0, 0))
        if p_value < _FALSE_ALARMS * (stop - start) / max(1, len(places)):
            found.append(int(places[start + split]))
            pending += [(start, start + split), (start + split, stop)]
    return sorted(found), np.flatnonzero(is_odd).tolist()


def _odd(values: Array, least_noise: float) -> Array:
    if len(values) < _SHORTEST_STRETCH:
        return np.zeros(len(values), bool)
    noise = max(MAD_TO_DEVIATION * float(np.median(np.abs(np.diff(values)))) / math.sqrt(2), least_noise)
    padded = np.pad(values, 1, "reflect")
    rises = values - padded[:-2], values - padded[2:]
    is_odd: Array = (rises[0] * rises[1] > 0) & (np.minimum(*np.abs(rises)) > _ODD * noise * (1 + _ODD / len(values)))
    # The end of a series only seems odd beside an odd neighbour.
    is_odd[[0, -1]] &= ~is_odd[[1, -2]]
    return is_odd


def _tests(values: Array, least_noise: float) -> Iterator[tuple[float, int]]:
    """The best split of the whole and of stretches of each length, with a p-value that allows for all those tried."""
    if len(values) < 2 * _SHORTEST_LEVEL:
        return
    lengths = [len(values)]
    while (shorter := int(lengths[-1] / math.sqrt(2))) >= _SHORTEST_STRETCH:
        lengths.append(shorter)
    for length in lengths:
        starts = np.unique(np.linspace(0, len(values) - length, 4 * len(values) // length - 3).round().astype(int))
        stretches = sliding_window_view(values, length)[starts]
        statistic, row, split = _best_split(stretches, least_noise)
        share = 1 - _STRETCHES_SHARE if length == len(values) else _STRETCHES_SHARE / (len(lengths) - 1) / len(starts)
        if _holds_without_one(stretches[row, :split], stretches[row, split:]):
            yield _p_value(statistic, length) / share, int(starts[row]) + split


def _best_split(stretches: Array, least_noise: float) -> tuple[float, int, int]:
    count = stretches.shape[1]
    centred = stretches - stretches.mean(1, keepdims=True)
    sizes = np.arange(_SHORTEST_LEVEL, count - _SHORTEST_LEVEL + 1)
    between = centred.cumsum(1)[:, sizes - 1] ** 2 * count / (sizes * (count - sizes))
    within = ((centred**2).sum(1, keepdims=True) - between) / (count - 2)
    squares = between / np.maximum(within, least_noise**2)
    row, column = np.unravel_index(squares.argmax(), squares.shape)
    return math.sqrt(squares[row, column]), int(row), int(sizes[column])


def _holds_without_one(before: Array, after: Array) -> bool:
    """Whether half the change is left without the most extreme value of the shorter side."""
    shorter, longer = sorted((before, after), key=len)
    shifts = (shorter - longer.mean()) * np.sign(shorter.mean() - longer.mean())
    return bool(np.sort(shifts)[:-1].mean() > shifts.mean() / 2)


def _p_value(statistic: float, count: int) -> float:
    freedom = count - 2
    sizes = np.arange(_SHORTEST_LEVEL, count - _SHORTEST_LEVEL)
    angles = np.arccos(np.sqrt(sizes * (count - sizes - 1) / ((sizes + 1) * (count - sizes)))).sum()
    growth = math.log1p(statistic**2 / freedom)
    # Wallace's normal approximation to Student's t.
    one_split = math.erfc(math.sqrt((freedom - 0.5) * growth / 2))
    return one_split + math.exp(-freedom / 2 * growth) * float(angles) / math.pi
