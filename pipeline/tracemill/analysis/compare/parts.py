"""Parts of a stored tensor: a rank's shard of it, a slice, some tokens, or its rows without the padding."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from tracemill.analysis.compare.layout import Shape
from tracemill.lake.tensors import StoredTensor
from tracemill.lake.values import Array, StoredValues

# A fused projection is split piece by piece: gate and up, or query, key and value.
_SECTIONS = (1, 2, 3)


@dataclass(frozen=True)
class Part:
    whole: Shape
    # For each axis that is cut, the indices that are kept. Only those of the last axis may be out of order.
    kept: Mapping[int, Sequence[int]] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return tuple(len(self.kept[axis]) if axis in self.kept else size for axis, size in enumerate(self.whole))

    def of(self, blocks: Iterable[Array]) -> Iterable[Array]:
        last = len(self.whole) - 1
        if self.kept.keys() - {last}:
            blocks = self._cut(blocks)
        if last in self.kept and self.whole[last]:
            channels = np.asarray(self.kept[last], np.intp)
            return (rows[:, channels].ravel() for rows in whole_rows(blocks, self.whole[last]))
        return blocks

    def narrowed(self, values: StoredValues) -> StoredValues | None:
        """Where its values lie together, so that the rest need not be read."""
        if len(self.kept) != 1 or values.quantisation:
            return None
        ((axis, kept),) = self.kept.items()
        if not isinstance(kept, range) or math.prod(self.whole[:axis]) != 1:
            return None
        run = math.prod(self.whole[axis + 1 :])
        return replace(values, offset=values.offset + kept.start * run, count=len(kept) * run)

    def index_in_whole(self, index: int) -> int:
        place = [int(each) for each in np.unravel_index(index, self.shape)]
        return int(
            np.ravel_multi_index([self.kept[a][i] if a in self.kept else i for a, i in enumerate(place)], self.whole)
        )

    def _cut(self, blocks: Iterable[Array]) -> Iterator[Array]:
        axes = self.kept.keys() - {len(self.whole) - 1}
        masks = {axis: np.isin(np.arange(self.whole[axis]), self.kept[axis]) for axis in axes}
        start = 0
        for block in blocks:
            positions = np.arange(start, start := start + len(block))
            along = (mask[positions // math.prod(self.whole[axis + 1 :]) % len(mask)] for axis, mask in masks.items())
            if len(kept := block[np.logical_and.reduce(list(along))]):
                yield kept


def whole_rows(blocks: Iterable[Array], channels: int) -> Iterator[Array]:
    """The same values as matrices."""
    rest: list[Array] = []
    for block in blocks:
        rest.append(block)
        if (count := sum(map(len, rest))) >= channels:
            values = np.concatenate(rest) if len(rest) > 1 else block
            yield values[: count - count % channels].reshape(-1, channels)
            rest = [values[count - count % channels :]] if count % channels else []


def splits(whole: Shape, shards: Sequence[StoredTensor], *, may_be_padded: bool) -> list[list[Part]]:
    """The ways in which these ranks' tensors could be cut from the whole along one axis, the plainest first."""
    if len(shards) < 2 or any(len(shard.shape) != len(whole) for shard in shards):
        return []
    axes = {axis for shard in shards for axis, size in enumerate(whole) if shard.shape[axis] != size}
    if len(axes) != 1:
        return []
    (axis,) = axes
    sizes = [shard.shape[axis] for shard in shards]
    ends = list(accumulate(sizes))
    is_padded = may_be_padded and ends[-1] - sizes[-1] < whole[axis] < ends[-1]
    if len(set(sizes)) > 1 or is_padded:
        spans = (range(end - size, min(end, whole[axis])) for end, size in zip(ends, sizes, strict=True))
        return [[Part(whole, {axis: span}) for span in spans]] if is_padded or ends[-1] == whole[axis] else []
    if not sizes[0] or whole[axis] % sizes[0]:
        return []
    # With more ranks than shards, launchers number the tensor-parallel ones fastest.
    count = whole[axis] // sizes[0]
    is_complete = len(shards) == count
    numbers = [place if is_complete else (shard.rank or 0) % count for place, shard in enumerate(shards)]
    grids = (np.arange(whole[axis]).reshape(sections, count, -1) for sections in _SECTIONS if sizes[0] % sections == 0)
    return [[Part(whole, {axis: grid[:, number].ravel().tolist()}) for number in numbers] for grid in grids]


def covered_share(cuts: Sequence[Part]) -> float:
    """How much of the whole some shard holds."""
    (axis,) = cuts[0].kept
    return len({index for cut in cuts for index in cut.kept[axis]}) / cuts[0].whole[axis]


def unpadded(shapes: Sequence[Shape], padding: str | None, real_rows: int | None) -> list[Part]:
    """Cut each axis to the length that all shapes have, and the rows to those that are real."""
    if not (padding or real_rows) or len(set(map(len, shapes))) > 1:
        return [Part(shape) for shape in shapes]
    common = [min(sizes) for sizes in zip(*shapes, strict=True)]
    if real_rows and len(common) > 1:
        common[-2] = min(common[-2], real_rows)

    def kept(size: int, real: int) -> range:
        return range(size - real, size) if padding == "start" else range(real)

    return [
        Part(shape, {axis: kept(size, common[axis]) for axis, size in enumerate(shape) if size > common[axis]})
        for shape in shapes
    ]
