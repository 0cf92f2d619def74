"""Measure how finely a tensor's values are spaced. A dump's dtype can be wider than what the run computed in."""

import numpy as np

from tracemill.analysis.compare.sums import MASK_CEILING
from tracemill.lake.values import Array

SAMPLE_VALUES = 2048
_FEWEST_VALUES = 8


def resolution_of(reference: Array, target: Array) -> dict[str, object]:
    """From the first values of both sides: the significand bits that they use, and the step of a coarser grid."""
    references, targets = _sample(reference), _sample(target)
    if min(len(references), len(targets)) < _FEWEST_VALUES:
        return {}
    levels = np.unique(references), np.unique(targets)
    found: dict[str, object] = {}
    if min(map(len, levels)) >= _FEWEST_VALUES:
        found["significand_bits"] = min(map(_significand_bits, levels))
    variety = len(levels[0]) / len(references), len(levels[1]) / len(targets)
    coarse, fine = levels if variety[0] < variety[1] else levels[::-1]
    if not (reference if variety[0] < variety[1] else target)[:SAMPLE_VALUES].all():
        coarse = np.union1d(coarse, [0.0])
    # Values that were apart on one side and coincide on the other were rounded.
    if len(coarse) >= 3 and min(variety) <= 0.7 * max(variety):
        found["grid_step"] = float(np.median(np.diff(coarse)[np.searchsorted(coarse[1:-1], fine)]))
    return found


def _sample(values: Array) -> Array:
    sample = values[:SAMPLE_VALUES].astype(np.float64)
    return np.compress((sample != 0) & (sample > MASK_CEILING) & (sample < np.inf), sample)


def _significand_bits(values: Array) -> int:
    used = int(np.bitwise_or.reduce(values.view(np.uint64))) | 1 << 52
    return 54 - (used & -used).bit_length()
