"""Hold a prefill and its decode steps against one pass over all their tokens."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from tracemill.analysis.compare.layout import Shape
from tracemill.analysis.compare.parts import Part
from tracemill.lake.tensors import Positions, StoredTensor


def by_position(whole: Sequence[StoredTensor], pieces: Sequence[StoredTensor]) -> list[StoredTensor] | None:
    """The one pass's tensors, once for each of the other run's passes. None unless those share out its tokens."""
    own, theirs = _first_of_each_pass(whole), _first_of_each_pass(pieces)
    if len(own) != 1 or len(theirs) < 2:
        return None
    if any((t.step or 0, t.call or 0, t.shape) == (own[0].step or 0, own[0].call or 0, own[0].shape) for t in theirs):
        return None  # The other run has this very pass, among others of other sizes.
    size = max(len(tensor.shape) for tensor in (*own, *theirs))
    total = (1,) * (size - len(own[0].shape)) + own[0].shape
    shapes = [_with_axes_of(total, tensor.shape) for tensor in theirs]
    axes = {axis for shape in shapes for axis in range(size) if shape[axis] != total[axis]}
    if len(axes) != 1 or shapes[0][min(axes)] >= total[min(axes)]:
        return None
    counts, tokens = [shape[min(axes)] for shape in shapes], total[min(axes)]
    # Without a cache, each pass starts again and is one token longer.
    stops = counts if all(after == before + 1 for before, after in pairwise(counts)) else list(accumulate(counts))
    calls = Counter((tensor.name, tensor.rank) for tensor in whole)
    return [
        replace(
            tensor,
            step=first.step,
            call=(first.call or 0) * calls[tensor.name, tensor.rank] + (tensor.call or 0),
            positions=Positions(stop - count, stop, tokens),
        )
        for first, count, stop in zip(theirs, counts, stops, strict=True)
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
    sizes = _with_axes_of(whole, piece)[-len(whole) :]
    return Part(whole, {axis: range(stop - sizes[axis], stop) for axis in axes if sizes[axis] <= min(stop, total - 1)})


def _first_of_each_pass(tensors: Sequence[StoredTensor]) -> list[StoredTensor]:
    """The first activation, which has one row of channels for each token, in each step and call."""
    outputs = [t for t in tensors if "float" in t.dtype and t.role in (None, "output") and len(t.shape) > 1]
    if not outputs:
        return []
    first = min(outputs, key=lambda tensor: (tensor.step or 0, tensor.rank or 0, tensor.seq or 0))
    found = (tensor for tensor in outputs if (tensor.name, tensor.rank) == (first.name, first.rank))
    return sorted(found, key=lambda tensor: (tensor.step or 0, tensor.call or 0))


def _with_axes_of(whole: Shape, piece: Shape) -> Shape:
    """A piece may lack the axis of a lone sequence or, in a batch, that of a lone token."""
    if (len(whole), len(piece)) == (3, 2) and whole[0] == piece[0] > 1:
        return piece[0], 1, piece[1]
    return (1,) * (len(whole) - len(piece)) + piece
