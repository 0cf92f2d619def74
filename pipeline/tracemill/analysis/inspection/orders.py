"""Find the right values in the wrong places, from samples that are spread over the whole tensor."""

import math
from itertools import permutations

import numpy as np

from tracemill.analysis.compare.layout import Shape, fits
from tracemill.analysis.inspection.result import Cause
from tracemill.analysis.inspection.tally import AxisSums, Stream, gathered
from tracemill.lake.values import Array

_SAMPLE_VALUES = 2048
_MOST_AXES = 5
# Fewer values could match by chance.
_FEWEST_VALUES = 6
# Fewer will do where the matches also close into a cycle, as chance ones do not.
_FEWEST_SWAPPED = 3
# The right order leaves at most this share of the error.
_LEFT = 0.02
_MOST_TRIED = 128
_DEPTH, _MOST_GATHERED = 64, 1 << 21


def axis_order(references: Stream, targets: Stream, shape: Shape, target_shape: Shape) -> Cause | None:
    dims = [dim for dim, size in enumerate(shape) if size > 1]
    sizes, count = [shape[dim] for dim in dims], math.prod(shape)
    if count != math.prod(target_shape) or count < _FEWEST_VALUES or len(dims) > _MOST_AXES:
        return None
    flat = np.random.default_rng(0).integers(count, size=_SAMPLE_VALUES) if count > _SAMPLE_VALUES else np.arange(count)
    index, orders = np.unravel_index(flat, sizes), list(permutations(range(len(dims))))
    places = [np.ravel_multi_index([index[n] for n in order], [sizes[n] for n in order]) for order in orders]
    reference = gathered(references(), flat)
    errors = gathered(targets(), np.array(places)) - reference
    left = np.mean(errors**2, axis=1)
    best = int(left.argmin())
    # By the median too, since an outlier channel alone could carry the mean.
    is_close = np.median(np.abs(errors[best])) <= 0.2 * np.median(np.abs(reference - np.median(reference)))
    if not best and fits(shape, target_shape):
        return None
    if not (is_close and left[best] < _LEFT * min(np.var(reference), left[0] if best else np.inf)):
        return None
    fit = "exactly" if not left[best] else f"at {10 * np.log10(np.mean(reference**2) / left[best]):.1f} dB"
    if not best:
        return Cause("reshaped", f"The target is the reference in another shape: a sample matches in order, {fit}.")
    order = list(range(len(shape)))
    for dim, source in zip(dims, orders[best], strict=True):
        order[dim] = dims[source]
    moved = [dim for dim, source in enumerate(order) if dim != source]
    what = f"Axes {moved[0]} and {moved[1]} are transposed" if len(moved) == 2 else "The axes are permuted"
    is_reshaped = [shape[dim] for dim in order if shape[dim] > 1] != [size for size in target_shape if size > 1]
    code = f"reference.transpose{tuple(order)}" + (f".reshape{target_shape}" if is_reshaped else "")
    return Cause("permuted_axes", f"{what}: a sample of the target matches {code} {fit}.")


def index_order(references: Stream, targets: Stream, sums: AxisSums, count: int) -> Cause | None:
    """Look for each of the worst channels or rows among all the reference's."""
    axis, others = sums.axis, count // sums.axis.size
    depth = min(others, _DEPTH, _MOST_GATHERED // axis.size)
    if sums.width > 1 or depth < _FEWEST_SWAPPED:
        return None
    outer, inner = np.divmod(np.random.default_rng(0).choice(others, depth, replace=False), axis.stride)
    tried = np.argsort(-sums.noise, kind="stable")[:_MOST_TRIED]

    def sample(stream: Stream, indices: Array) -> Array:
        return gathered(stream(), (outer * axis.size + indices[:, None]) * axis.stride + inner)

    reference, target = sample(references, np.arange(axis.size)), sample(targets, tried)
    squares = np.sum(reference**2, axis=1)
    sources = np.array([np.argmin(squares - 2 * (reference @ row)) for row in target])
    before, after = (np.sum((target - reference[each]) ** 2, axis=1) for each in (tried, sources))
    is_moved = after < _LEFT * np.minimum(before, depth * np.var(reference[sources], axis=1))
    moved, sources = tried[is_moved], sources[is_moved]
    # A copy leaves its source in place, and is no permutation.
    is_permutation = len(set(sources)) == len(moved) > 1 and all(sums.noise[sources] > _LEFT * sums.signal[sources])
    is_permutation &= depth >= _FEWEST_VALUES or set(sources) == set(moved)
    if not is_permutation or sums.noise[moved].sum() < 0.9 * sums.noise[tried].sum():
        return None
    pairs = sorted(zip(moved.tolist(), sources.tolist(), strict=True))
    examples = ", ".join(f"{own} holds {source}" for own, source in pairs[:3])
    extent = f"of the {len(tried)} worst" if len(tried) < axis.size and is_moved[-1] else f"of {axis.size:,}"
    reason = f"The {axis.name}s are permuted: {len(moved)} {extent} hold another {axis.name}'s values ({examples})."
    return Cause("permuted_indices", reason)
