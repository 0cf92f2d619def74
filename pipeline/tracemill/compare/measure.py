"""Turn pairs of stored tensors into rows of `tensor_pairs`. This is all that a worker does."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracemill.compare.layout import channels_first, could_be_channels_last, fits
from tracemill.compare.pairing import Pair
from tracemill.compare.resolution import resolution_of
from tracemill.compare.sums import MASK_CEILING, Sums, Tolerance, reduce_pair, unit_for
from tracemill.lake.tensors import StoredTensor
from tracemill.lake.values import Array, ValueReader

Row = dict[str, object]

# Shuffled values leave an error as large as the signal. One under this share of its energy is not that.
_RESEMBLES = 0.1


@dataclass(frozen=True)
class MeasureTask:
    first_pair_id: int
    pairs: list[Pair]
    tolerance: Tolerance
    target_layout: str | None
    scratch: Path


def measure(task: MeasureTask) -> list[Row]:
    readers = ValueReader(), ValueReader()
    rows = []
    for pair_id, pair in enumerate(task.pairs, task.first_pair_id):
        row: Row = {"pair_id": pair_id, "matched_by": pair.matched_by, "note": pair.note}
        for side, tensor in (("reference", pair.reference), ("target", pair.target)):
            if tensor:
                row |= {f"{side}_source_id": tensor.source_id, f"{side}_tensor_id": tensor.tensor_id}
        if pair.reference and pair.target:
            row |= _Measurement(pair.reference, pair.target, readers, task).row()
        else:
            row["status"] = "only_reference" if pair.reference else "only_target"
        rows.append(row)
    return rows


@dataclass(frozen=True)
class _Measurement:
    reference: StoredTensor
    target: StoredTensor
    readers: tuple[ValueReader, ValueReader]
    task: MeasureTask

    def row(self) -> Row:
        reference, target = self.reference, self.target
        if caveat := reference.caveat or target.caveat:
            return {"status": "not_comparable", "note": caveat}
        can_permute = not target.has_known_layout and could_be_channels_last(reference.shape, target.shape)
        permute = can_permute and self.task.target_layout == "nhwc"
        if not permute and not fits(reference.shape, target.shape):
            note = f"{list(reference.shape)} against {list(target.shape)}"
            hint = self._layout_hint(False) if can_permute else self._reverse_layout_hint()
            return {"status": "shape_mismatch", "note": f"{note}; {hint}" if hint else note}
        row: Row = {"status": "compared"}
        if reference.values.count:
            row |= resolution_of(next(iter(self._references())), next(iter(self._targets(False))))
        sums = self._sums(self._references(), self._targets(permute))
        if clipped := self._clipped_sums(permute):
            row |= {"clipped_squared_error": clipped.sum_squared_error}
            row |= {"clipped_squared_reference": clipped.sum_squared_reference}
        if can_permute and fits(reference.shape, target.shape) and not _resembles(clipped or sums):
            row["note"] = self._layout_hint(permute)
        return row | vars(sums)

    def _layout_hint(self, was_permuted: bool) -> str | None:
        targets = self._targets(not was_permuted)
        if not _resembles(self._clipped_sums(not was_permuted) or self._sums(self._references(), targets)):
            return None
        if was_permuted:
            return "it matches as it was dumped, without --target-layout nhwc"
        return "it matches if the target is read as channels-last: use --target-layout nhwc"

    def _reverse_layout_hint(self) -> str | None:
        if could_be_channels_last(self.target.shape, self.reference.shape):
            references = channels_first(self._references(), self.target.shape, self.task.scratch)
            if _resembles(self._sums(references, self._targets(False))):
                return "it matches if the reference is read as channels-last: swap the runs, with --target-layout nhwc"
        return None

    def _clipped_sums(self, permute: bool) -> Sums | None:
        """A quantiser gives a convolution the range of the ReLU or ReLU6 after it, and so clips it early."""
        if not self.reference.lowest < 0 <= self.target.lowest or self.target.highest == 0:
            return None
        ceiling = 6.0 if abs(self.target.highest - 6) < 0.03 else None
        return self._sums((np.clip(block, 0, ceiling) for block in self._references()), self._targets(permute))

    def _references(self) -> Iterable[Array]:
        return self.readers[0].blocks(self.reference.values)

    def _targets(self, permute: bool) -> Iterable[Array]:
        blocks = self.readers[1].blocks(self.target.values)
        return channels_first(blocks, self.reference.shape, self.task.scratch) if permute else blocks

    def _sums(self, references: Iterable[Array], targets: Iterable[Array]) -> Sums:
        sides = (self.reference, self.target)
        # float64's lowest value is a mask, and is not in the sums.
        largest = max(max(side.highest, -side.lowest if side.lowest > -1.79e308 else 0) for side in sides)
        is_plain = all(side.is_finite and side.lowest > MASK_CEILING for side in sides)
        return reduce_pair(references, targets, self.task.tolerance, unit=unit_for(largest), is_plain=is_plain)


def _resembles(sums: Sums) -> bool:
    return sums.sum_squared_error <= _RESEMBLES * sums.sum_squared_reference
