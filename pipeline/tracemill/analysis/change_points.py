"""Where a series changes its level, judged against its own noise.

This is seeded binary segmentation (Kovács, Bühlmann, Li and Munk, 2023) with the largest two-sample t statistic, whose
p-value is Worsley's improved Bonferroni bound (1982).
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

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
# A lone change is gradual if a straight line leaves under this share of the variance that a step leaves.
_GRADUAL = 0.5
MAD_TO_DEVIATION = 1.4826
# Memory can repeat exactly, which would make any difference a change. As a share.
LEAST_NOISE = 0.001


def changes_in(series: Sequence[float], least_noise: float) -> tuple[list[int], list[int]]:
    """The first place of each new level, and the places of lone odd values."""
    values = np.asarray(series, float)
    far = _far(values, least_noise)
    is_odd = _odd(values, far)
    places = np.flatnonzero(~is_odd)
    found, pending = [], [(0, len(places))]
    while pending:
        start, stop = pending.pop()
        own = values[places[start:stop]]
        p_value, split = min(_tests(own, least_noise), default=(1.0, 0))
        if p_value < _FALSE_ALARMS * (stop - start) / max(1, len(places)) or (split := _jump(own, far)):
            found.append(int(places[start + split]))
            pending += [(start, start + split), (start + split, stop)]
    return sorted(found), np.flatnonzero(is_odd).tolist()


def with_drifts_joined(series: Sequence[float], starts: Sequence[int], odd: Sequence[int]) -> dict[int, bool]:
    """Whether each change is gradual. A drift is found as a staircase, of which only the middle step is kept."""
    places = np.setdiff1d(np.arange(len(series)), odd)
    values = np.asarray(series, float)
    levels = np.split(places, np.searchsorted(places, starts))
    kept: dict[int, bool] = {}
    for _, group in groupby(range(len(starts)), lambda n: values[levels[n + 1]].mean() > values[levels[n]].mean()):
        steps = list(group)
        stairs = levels[steps[0] : steps[-1] + 2]
        own = np.concatenate(stairs)
        around_line = ((values[own] - np.polyval(np.polyfit(own, values[own], 1), own)) ** 2).sum()
        around_stairs = sum(values[level].var() * len(level) for level in stairs)
        if around_line < around_stairs * (1 if steps[1:] else _GRADUAL):
            kept[starts[steps[len(steps) // 2]]] = True
        else:
            kept |= {starts[step]: False for step in steps}
    return kept


def _far(values: Array, least_noise: float) -> float:
    """The distance between neighbours that is surely no noise."""
    if len(values) < _SHORTEST_STRETCH:
        return math.inf
    noise = max(MAD_TO_DEVIATION * float(np.median(np.abs(np.diff(values)))) / math.sqrt(2), least_noise)
    return _ODD * noise * (1 + _ODD / len(values))


def _jump(values: Array, far: float) -> int:
    """Where two like values lie far from the two before, or 0. So short a level leaves a t-test too little to go on."""
    if len(values) < 2 * _SHORTEST_LEVEL:
        return 0
    pairs = np.sort(sliding_window_view(values, 2))
    before, after = pairs[:-2], pairs[2:]
    gaps = np.maximum(after[:, 0] - before[:, 1], before[:, 0] - after[:, 1])
    gaps *= gaps > 2 * np.maximum(np.ptp(before, axis=1), np.ptp(after, axis=1))
    return int(gaps.argmax()) + 2 if gaps.max() > far else 0


def _odd(values: Array, far: float) -> Array:
    if len(values) < _SHORTEST_STRETCH:
        return np.zeros(len(values), bool)
    padded = np.pad(values, 1, "reflect")
    rises = values - padded[:-2], values - padded[2:]
    is_odd: Array = (rises[0] * rises[1] > 0) & (np.minimum(*np.abs(rises)) > far)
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
