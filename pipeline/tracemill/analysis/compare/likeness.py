"""How alike two tensors are, in dB, going by a few of their rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracemill.analysis.compare.parts import whole_rows
from tracemill.analysis.compare.positions import part_for
from tracemill.analysis.compare.slices import Layout, Slice
from tracemill.analysis.compare.sums import MASK_CEILING
from tracemill.lake.tensors import StoredTensor
from tracemill.lake.values import Array, ValueReader

# What float16 can tell apart.
EQUAL_DB = 60.0
_SAMPLE_VALUES = 2048
_FEWEST_ROWS = 4
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Sketch:
    # Whole rows. Tensors with equally many rows start with the same ones.
    rows: Array

    @property
    def is_telling(self) -> bool:
        """Constants and masks are alike by chance."""
        return len(np.unique(self.rows[:, :_SAMPLE_VALUES])) >= 8


def size_of(tensor: StoredTensor) -> tuple[int, int]:
    """Its rows and channels."""
    shape = part_for(tensor.shape, tensor.positions, None).shape if tensor.positions else tensor.shape
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def sketch_of(tensor: StoredTensor, reader: ValueReader) -> Sketch:
    count, channels = size_of(tensor)
    spread = np.arange(1, max(_FEWEST_ROWS, _SAMPLE_VALUES // channels) + 1) * _GOLDEN_RATIO % 1
    wanted = np.array(list(dict.fromkeys((spread * count).astype(int))))
    blocks = reader.blocks(tensor.values)
    rows, start = np.empty((len(wanted), channels)), 0
    part = tensor.positions and part_for(tensor.shape, tensor.positions, None)
    for block in whole_rows(part.of(blocks) if part else blocks, channels):
        inside = (start <= wanted) & (wanted < start + len(block))
        rows[inside] = block[wanted[inside] - start]
        start += len(block)
    rows[~(np.isfinite(rows) & (rows > MASK_CEILING))] = 0
    # One huge channel would make all the tensors of a residual stream look alike.
    return Sketch((np.sign(rows) * np.sqrt(np.abs(rows)).clip(max=65_504)).astype(np.float16))


def likeness(references: Sequence[Sketch], targets: Sequence[Sketch], layout: Layout) -> Array:
    """For each reference and target. Each side's sketches have one size."""
    rows = min(len(references[0].rows), len(targets[0].rows))
    ours, theirs = _sampled(references, layout[0], rows), _sampled(targets, layout[1], rows)
    energies = [np.einsum("tv,tv->t", side, side) for side in (ours, theirs)]
    both = (energies[0][:, None] + energies[1]) / 2
    share = np.divide(2 * (both - ours @ theirs.T), both, out=np.full_like(both, 2), where=both > 0)
    found: Array = -10 * np.log10(share.clip(10 ** (-EQUAL_DB / 10)))
    return found


def _sampled(sketches: Sequence[Sketch], cut: Slice | None, rows: int) -> Array:
    channels = sketches[0].rows.shape[1]
    kept = cut.indices(channels) if cut else np.arange(channels)
    assert kept is not None
    kept = kept[np.random.default_rng(0).permutation(len(kept))[: _SAMPLE_VALUES // _FEWEST_ROWS]]
    return np.array([sketch.rows[:rows, kept].ravel() for sketch in sketches], np.float64)
