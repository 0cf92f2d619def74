"""Reduce two streams of values to sums, maxima and counts, in float64."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tracemill.lake.values import Array

# Three float64 blocks of this size stay in the processor's cache, and threads seldom meet at the GIL.
BLOCK_VALUES = 1 << 17
# BLAS gives a long product to threads of its own, which fight ours. NumPy releases the GIL for over 500 short ones.
_DOT_VALUES = 256

# Attention masks are written as -inf or as the lowest value of whichever type the run computed in.
_BFLOAT16_MIN = -(2 - 2.0**-7) * 2.0**127
_MASK_VALUES = [-math.inf, _BFLOAT16_MIN, *(float(np.finfo(name).min) for name in ("float16", "float32", "float64"))]
# A score added to float16's lowest value moves it a little.
MASK_CEILING = -65_000.0
_CERTAIN_MASK = -1e38


@dataclass(frozen=True)
class Tolerance:
    """A value is outside it when |target - reference| > atol + rtol * |reference|."""

    atol: float
    rtol: float


@dataclass
class Sums:
    unit: float = 1.0
    finite_count: int = 0
    masked_count: int = 0
    nonfinite_mismatches: int = 0
    new_nonfinite_count: int = 0
    outside_count: int = 0
    worst_index: int | None = None
    worst_reference: float | None = None
    worst_target: float | None = None
    max_abs_error: float = 0.0
    sum_abs_error: float = 0.0
    sum_squared_error: float = 0.0
    sum_squared_reference: float = 0.0
    sum_squared_target: float = 0.0
    sum_products: float = 0.0


def unit_for(largest_magnitude: float) -> float:
    """A power of two by which to divide values whose squares would leave the range of float64."""
    if largest_magnitude == 0 or 1e-100 < largest_magnitude < 1e100:
        return 1.0
    return 2.0 ** (math.frexp(largest_magnitude)[1] - 1)


def dot(first: Array, second: Array) -> float:
    if len(first) <= 32 * _DOT_VALUES:
        return float(first @ second)
    whole = len(first) - len(first) % _DOT_VALUES
    rows = np.vecdot(first[:whole].reshape(-1, _DOT_VALUES), second[:whole].reshape(-1, _DOT_VALUES))
    return float(rows.sum() + first[whole:] @ second[whole:])


def reduce_pair(
    references: Iterable[Array], targets: Iterable[Array], tolerance: Tolerance, *, unit: float, is_plain: bool
) -> Sums:
    """`is_plain` promises that both sides are finite and hold no masks, which saves looking."""
    sums = Sums(unit)
    buffers = np.empty((3, BLOCK_VALUES))
    start = 0
    with np.errstate(all="ignore"):
        for stored_reference, stored_target in aligned(references, targets):
            reference, target, error = buffers[:, : len(stored_reference)]
            reference[:], target[:] = stored_reference, stored_target
            kept = None if is_plain else set_aside(reference, target, sums)
            if kept is not None:
                reference, target, error = reference[kept], target[kept], error[: len(kept)]
            if len(reference) and (worst := _add_block(reference, target, error, tolerance, sums)) is not None:
                position = worst if kept is None else int(kept[worst])
                sums.worst_index = start + position
                sums.worst_reference = float(stored_reference[position])
                sums.worst_target = float(stored_target[position])
            start += len(stored_reference)
    return sums


def _add_block(reference: Array, target: Array, error: Array, tolerance: Tolerance, sums: Sums) -> int | None:
    """Add finite values, overwriting them. Return the place of the worst, if it is the worst so far."""
    if sums.unit != 1:
        reference /= sums.unit
        target /= sums.unit
    np.abs(np.subtract(target, reference, out=error), out=error)
    sums.finite_count += len(error)
    sums.sum_abs_error += float(error.sum())
    sums.sum_squared_error += dot(error, error)
    sums.sum_squared_reference += dot(reference, reference)
    sums.sum_squared_target += dot(target, target)
    sums.sum_products += dot(reference, target)
    worst = int(error.argmax())
    if error[worst] > tolerance.atol / sums.unit:
        allowed = np.abs(reference, out=reference)
        allowed *= tolerance.rtol
        allowed += tolerance.atol / sums.unit
        sums.outside_count += int(np.count_nonzero(error > allowed))
    if error[worst] <= sums.max_abs_error:
        return None
    sums.max_abs_error = float(error[worst])
    return worst


def set_aside(reference: Array, target: Array, sums: Sums) -> Array | None:
    """Count masked and non-finite positions, and return the others; None if that is all of them."""
    reference_is_finite, target_is_finite = np.isfinite(reference), np.isfinite(target)
    is_masked = (reference <= MASK_CEILING) & (target <= MASK_CEILING)
    if is_masked.any():
        # A large finite reference against -inf or -65504 is an overflow, not a mask.
        is_masked &= (reference <= _CERTAIN_MASK) & np.isin(reference, _MASK_VALUES) | (
            np.isin(reference, _MASK_VALUES) & np.isin(target, _MASK_VALUES)
        )
    is_special = ~(reference_is_finite & target_is_finite) | is_masked
    if not is_special.any():
        return None
    differs = is_special & ~is_masked & (reference != target) & ~(np.isnan(reference) & np.isnan(target))
    sums.masked_count += int(np.count_nonzero(is_masked))
    sums.nonfinite_mismatches += int(np.count_nonzero(differs))
    sums.new_nonfinite_count += int(np.count_nonzero(differs & ~target_is_finite))
    return np.flatnonzero(~is_special)


def aligned(references: Iterable[Array], targets: Iterable[Array]) -> Iterator[tuple[Array, Array]]:
    """Cut two streams of equal length into blocks of equal size."""
    remaining_targets = iter(targets)
    target: Array = np.empty(0)
    for reference in references:
        while len(reference):
            while not len(target):
                target = next(remaining_targets)
            size = min(len(reference), len(target), BLOCK_VALUES)
            yield reference[:size], target[:size]
            reference, target = reference[size:], target[size:]
