"""Stream a pair's values into sums along each axis, histograms and the worst elements."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tracemill.analysis.compare.sums import BLOCK_VALUES, Sums, aligned, set_aside
from tracemill.analysis.inspection.axes import Axis
from tracemill.lake.values import Array

Stream = Callable[[], Iterable[Array]]
Range = tuple[float, float]

# Longer axes, such as a large vocabulary, are pooled.
MOST_BINS = 1 << 18
WORST_ELEMENTS = 10
# What rounds to infinity in float16, less what an error upstream may have added.
_NEAR_OVERFLOW = 0.98 * 65504
_MASK = -1e38


class AxisSums:
    """Sums for each run of `width` indices, over the positions at which both sides are finite and unmasked."""

    def __init__(self, axis: Axis, most_bins: int) -> None:
        self.axis, self.width = axis, -(-axis.size // most_bins)
        sums = np.zeros((8, -(-axis.size // self.width)))
        self.count, self.reference, self.error, self.signal, self.noise, self.products, self.peak, self.nonfinite = sums

    def bins(self, flat: Array) -> Array:
        return self.axis.indices(flat) // self.width if self.width > 1 else self.axis.indices(flat)

    def add(self, flat: Array, reference: Array, error: Array) -> None:
        bins = self.bins(flat)
        totals = self.count, self.reference, self.error, self.signal, self.noise, self.products
        for total, terms in zip(
            totals, (None, reference, error, reference**2, error**2, reference * error), strict=True
        ):
            total += np.bincount(bins, terms, len(total))
        np.maximum.at(self.peak, bins, np.abs(reference))


@dataclass
class End:
    """What happens at the target's lowest or highest value."""

    limit: float
    # Reference values beyond the limit, those of them that the target has at the limit, and the error of the latter.
    beyond: int = 0
    clipped: int = 0
    noise: float = 0.0


@dataclass
class Tally:
    axes: list[AxisSums]
    ends: tuple[End, End]
    count: int = 0
    signal: float = 0.0
    noise: float = 0.0
    products: float = 0.0
    nonfinite: int = 0
    # Infinities in the target alone, and those where the reference is too large for float16.
    infinities: int = 0
    overflows: int = 0
    # The smallest reference value that became infinite; negative if its sign changed.
    least_infinite: float = math.inf
    # The size of the error, the flat index, and the two values.
    worst: list[tuple[float, int, float, float]] = field(default_factory=list)


def tally_of(
    references: Iterable[Array], targets: Iterable[Array], axes: Sequence[Axis], limits: Range, bins: int = MOST_BINS
) -> Tally:
    """`limits` are the target's extremes."""
    tally, start = Tally([AxisSums(axis, bins) for axis in axes], (End(limits[0]), End(limits[1]))), 0
    for blocks in aligned(references, targets):
        reference, target = (block.astype(np.float64) for block in blocks)
        flat = np.arange(start, start := start + len(reference))
        if (kept := set_aside(reference, target, Sums())) is not None:
            _add_nonfinite(tally, *(np.delete(values, kept) for values in (flat, reference, target)))
            flat, reference, target = flat[kept], reference[kept], target[kept]
        error = target - reference
        tally.count += len(error)
        tally.signal += float(np.sum(reference**2))
        tally.noise += float(np.sum(error**2))
        tally.products += float(np.sum(reference * error))
        for sums in tally.axes:
            sums.add(flat, reference, error)
        for end, is_beyond in zip(tally.ends, (reference < limits[0], reference > limits[1]), strict=True):
            cut = error[is_beyond & (target == end.limit)]
            end.beyond += int(np.count_nonzero(is_beyond))
            end.clipped += len(cut)
            end.noise += float(np.sum(cut**2))
        _keep_worst(tally, np.abs(error), flat, reference, target)
    return tally


def _add_nonfinite(tally: Tally, flat: Array, reference: Array, target: Array) -> None:
    # Of these positions, the others are masks or agree.
    is_mask = np.isfinite(reference) & np.isfinite(target) | (reference <= _MASK) & (target < 0)
    is_mask |= (reference == -65504) & (target == -np.inf) | (reference == -np.inf) & (target == -65504)
    differs = ~is_mask & (reference != target) & ~(np.isnan(reference) & np.isnan(target))
    flat, reference, target = flat[differs], reference[differs], target[differs]
    is_new = np.isinf(target) & np.isfinite(reference)
    tally.nonfinite += len(flat)
    tally.infinities += int(np.count_nonzero(is_new))
    sizes = reference[is_new] * np.sign(target[is_new])
    tally.overflows += int(np.count_nonzero(sizes > _NEAR_OVERFLOW))
    tally.least_infinite = float(sizes.min(initial=tally.least_infinite))
    for sums in tally.axes:
        sums.nonfinite += np.bincount(sums.bins(flat), minlength=len(sums.nonfinite))
    _keep_worst(tally, np.full(len(flat), np.inf), flat, reference, target)


def _keep_worst(tally: Tally, sizes: Array, flat: Array, reference: Array, target: Array) -> None:
    found = np.flatnonzero(sizes > (tally.worst[-1][0] if len(tally.worst) == WORST_ELEMENTS else 0))
    found = found[np.argsort(-sizes[found], kind="stable")[:WORST_ELEMENTS]]
    tally.worst += zip(*(values[found].tolist() for values in (sizes, flat, reference, target)), strict=True)
    tally.worst = sorted(tally.worst, key=lambda element: (-element[0], element[1]))[:WORST_ELEMENTS]


def range_of(blocks: Iterable[Array]) -> Range:
    """Infinite and reversed if no value is ordinary."""
    low, high = math.inf, -math.inf
    for values in _ordinary(blocks):
        low, high = min(low, float(values.min())), max(high, float(values.max()))
    return low, high


def histogram_of(blocks: Iterable[Array], edges: Array) -> Array:
    counts = np.zeros(len(edges) - 1, np.int64)
    for values in _ordinary(blocks):
        # Halved, so that the widest range does not overflow.
        places = (values / 2 - edges[0] / 2) / (edges[-1] / 2 - edges[0] / 2) * len(counts)
        counts += np.bincount(places.astype(np.intp).clip(0, len(counts) - 1), minlength=len(counts))
    return counts


def gathered(blocks: Iterable[Array], flat: Array) -> Array:
    """The values at some flat indices, with 0 for those that are not ordinary."""
    wanted, places = np.unique(flat, return_inverse=True)
    values, start = np.zeros(len(wanted)), 0
    for block in blocks:
        first, stop = np.searchsorted(wanted, (start, start + len(block)))
        values[first:stop] = block[wanted[first:stop] - start]
        if (start := start + len(block)) > wanted[-1]:
            break
    return np.where(np.isfinite(values) & (values > _MASK), values, 0)[places].reshape(flat.shape)


def _ordinary(blocks: Iterable[Array]) -> Iterator[Array]:
    for block in blocks:
        for start in range(0, len(block), BLOCK_VALUES):
            values = block[start : start + BLOCK_VALUES].astype(np.float64)
            if len(values := values[(values > _MASK) & (values < np.inf)]):
                yield values
