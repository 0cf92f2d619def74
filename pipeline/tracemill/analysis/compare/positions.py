"""Hold a prefill and its decode steps against one pass over all their tokens."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from tracemill.analysis.compare.layout import Shape
from tracemill.analysis.compare.parts import Part
from tracemill.lake.tensors import Positions, StoredTensor


def by_position(whole: Sequence[StoredTensor], pieces: Sequence[StoredTensor]) -> list[StoredTensor] | None:
    """The one pass's tensors, once for each of the other run's passes. None unless those share out its tokens."""
    own, theirs = _first_of_each_pass(whole), _first_of_each_pass(pieces)
    if len(own) != 1 or len(theirs) < 2:
        return None
    size = max(len(tensor.shape) for tensor in (*own, *theirs))
    total, *shapes = (_padded(tensor.shape, size) for tensor in (*own, *theirs))
    axes = {axis for shape in shapes for axis in range(size) if shape[axis] != total[axis]}
    if len(axes) != 1 or shapes[0][min(axes)] >= total[min(axes)]:
        return None
    counts, tokens = [shape[min(axes)] for shape in shapes], total[min(axes)]
    calls = Counter((tensor.name, tensor.rank) for tensor in whole)
    return [
        replace(
            tensor,
            step=first.step,
            call=(first.call or 0) * calls[tensor.name, tensor.rank] + (tensor.call or 0),
            positions=Positions(stop - count, stop, tokens),
        )
        for first, count, stop in zip(theirs, counts, accumulate(counts), strict=True)
        for tensor in whole
        if stop <= tokens
    ]


def part_for(whole: Shape, positions: Positions, piece: Shape | None) -> Part:
    """The tokens that a pass has: its own, more as a cache has, or only its last as logits may."""
    start, stop, total = positions
    axes = [axis for axis, size in enumerate(whole) if size == total]
    if piece is None:
        # Where tokens are as many as something else, they are usually the second-last axis.
        return Part(whole, dict.fromkeys([len(whole) - 2] if len(whole) - 2 in axes else axes[:1], range(start, stop)))
    sizes = _padded(piece, len(whole))[-len(whole) :]
    return Part(whole, {axis: range(stop - sizes[axis], stop) for axis in axes if sizes[axis] <= min(stop, total - 1)})


def _first_of_each_pass(tensors: Sequence[StoredTensor]) -> list[StoredTensor]:
    """The first activation, which has one row of channels for each token, in each step and call."""
    outputs = [t for t in tensors if "float" in t.dtype and t.role in (None, "output") and len(t.shape) > 1]
    if not outputs:
        return []
    first = min(outputs, key=lambda tensor: (tensor.step or 0, tensor.rank or 0, tensor.seq or 0))
    found = (tensor for tensor in outputs if (tensor.name, tensor.rank) == (first.name, first.rank))
    return sorted(found, key=lambda tensor: (tensor.step or 0, tensor.call or 0))


def _padded(shape: Shape, size: int) -> Shape:
    return (1,) * (size - len(shape)) + shape
