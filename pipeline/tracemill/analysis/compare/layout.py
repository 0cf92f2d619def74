"""Which shapes hold the same values in the same order, and how to undo channels-last."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from tracemill.lake.values import Array
from tracemill.readers.tensors.blocks import transposed

Shape = tuple[int, ...]


def fits(first: Shape, second: Shape) -> bool:
    """Axes of length 1 change no value's place. A flat dump, or a matrix of rows, is taken to be row-major."""
    if [size for size in first if size != 1] == [size for size in second if size != 1]:
        return True
    fewer, more = sorted((len(first), len(second)))
    is_flat = 1 in (fewer, more) or (fewer == 2 < more and first[-1] == second[-1])
    return is_flat and math.prod(first) == math.prod(second)


def could_be_channels_last(reference: Shape, target: Shape) -> bool:
    return len(reference) >= 3 and fits(_channels_last(reference), target)


def channels_first(blocks: Iterable[Array], reference: Shape, scratch: Path) -> Iterator[Array]:
    """Put a channels-last tensor's values in the order of the reference's."""
    last = len(reference) - 1
    return transposed(blocks, _channels_last(reference), (0, last, *range(1, last)), scratch)


def _channels_last(shape: Shape) -> Shape:
    return (shape[0], *shape[2:], shape[1])
