"""Turn pairs of stored tensors into rows of `tensor_pairs`. This is all that a worker does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tracemill.analysis.compare.layout import Shape, channels_first, could_be_channels_last, fits
from tracemill.analysis.compare.logits import divergence
from tracemill.analysis.compare.options import CompareOptions
from tracemill.analysis.compare.pairing import Pair
from tracemill.analysis.compare.parts import Part, covered_share, splits, unpadded
from tracemill.analysis.compare.patterns import patterns_of
from tracemill.analysis.compare.positions import part_for
from tracemill.analysis.compare.resolution import resolution_of
from tracemill.analysis.compare.slices import Slice
from tracemill.analysis.compare.sums import MASK_CEILING, Sums, Tolerance, aligned, reduce_pair, unit_for
from tracemill.execution.workers import stop_if_cancelled
from tracemill.lake.tensors import StoredTensor
from tracemill.lake.values import Array, StoredValues, ValueReader

Row = dict[str, object]

# Shuffled values leave an error as large as the signal. One under this share of its energy is not that.
_RESEMBLES = 0.1
# Float32 rounding, whose form is not worth the time to measure.
_NEGLIGIBLE = 1e-10
# Another reading of the ranks' tensors must leave at most this share of the plainest one's error.
_CLEARLY_BETTER = 0.5
_CODE_TYPES = ("int8", "uint8", "int16", "uint16")


@dataclass(frozen=True)
class MeasureTask:
    number: int
    pairs: list[Pair]
    options: CompareOptions
    scratch: Path


def measure(task: MeasureTask) -> list[Row]:
    """One row for each target of each pair, or for its reference if it has none."""
    readers = ValueReader(), ValueReader()
    rows: list[Row] = []
    for pair in task.pairs:
        common: Row = {"matched_by": pair.matched_by, "note": pair.note} | _ids("reference", pair.reference)
        common |= _parts(pair)
        if pair.reference and pair.targets:
            for target, (row, own) in zip(pair.targets, _measure_ranks(pair, readers, task), strict=True):
                if pair.holds_logits and row["status"] == "compared" and row.get("sharding") != "split":
                    row = row | divergence(own.references(), own.targets(), own.shape[-1])
                rows.append(common | _ids("target", target) | {"rank": target.rank or 0} | row)
        else:
            status = "only_target" if not pair.reference else "not_comparable" if pair.matched_by else "only_reference"
            rows.append(common | _ids("target", next(iter(pair.targets), None)) | {"status": status})
    return rows


def measurements_of(pair: Pair, task: MeasureTask) -> "list[Measurement]":
    """How each of a pair's targets is lined up with its reference."""
    return [own for _, own in _measure_ranks(pair, (ValueReader(), ValueReader()), task)]


def _ids(side: str, tensor: StoredTensor | None) -> Row:
    return {f"{side}_source_id": tensor.source_id, f"{side}_tensor_id": tensor.tensor_id} if tensor else {}


def _parts(pair: Pair) -> Row:
    found: Row = {
        f"{side}_slice": str(cut) for side, cut in zip(("reference", "target"), pair.layout, strict=True) if cut
    }
    if whole := next((tensor for tensor in (pair.reference, *pair.targets) if tensor and tensor.positions), None):
        found |= {"step": whole.step, "call": whole.call, "positions": whole.positions}
    return found | {"has_parts": bool(found)}


def _cuts(tensor: StoredTensor, other: StoredTensor, cut: Slice | None) -> tuple[Part, ...]:
    part = part_for(tensor.shape, tensor.positions, other.shape) if tensor.positions else Part(tensor.shape)
    kept = cut.indices(tensor.shape[-1]) if cut else None
    return (part,) if kept is None else (part, Part(part.shape, {len(part.shape) - 1: kept.tolist()}))


def _measure_ranks(pair: Pair, readers: tuple[ValueReader, ValueReader], task: MeasureTask) -> "list[_Measured]":
    """The ranks hold copies of the reference, pieces of it along one axis, or terms that add up to it."""
    reference, targets, options = pair.reference, pair.targets, task.options
    assert reference
    ours = _cuts(reference, targets[0], pair.layout[0])

    def measured(target: StoredTensor, shard: Part | None = None, others: Sequence[StoredTensor] = ()) -> _Measured:
        parts, theirs = (*ours, shard) if shard else ours, _cuts(target, reference, pair.layout[1])
        whole, own = unpadded([parts[-1].shape, theirs[-1].shape], options.padding, options.real_rows)
        found = Measurement(pair, reference, target, tuple(others), (*parts, whole), (*theirs, own), readers, task)
        row, found = found.measured()
        return row | ({"sharding": "split" if shard else "summed"} if shard or others else {}), found

    def errors(rows: Sequence[_Measured]) -> list[float]:
        return [error_share(row) for row, _ in rows]

    rows: list[_Measured] = []
    for cuts in () if pair.layout[1] else splits(ours[-1].shape, targets, may_be_padded=options.padding == "end"):
        if (share := covered_share(cuts)) < 1:
            note = f"the ranks that were dumped hold only {share:.0%} of it; dump the others too"
            return [({"status": "not_comparable", "note": note}, measured(target)[1]) for target in targets]
        tried = [measured(target, cut) for target, cut in zip(targets, cuts, strict=True)]
        if not rows or sum(errors(tried)) < _CLEARLY_BETTER * sum(errors(rows)):
            rows = tried
        if min(errors(rows)) <= _RESEMBLES:
            break
    if rows:
        return rows
    rows = [measured(target) for target in targets]
    best = min(errors(rows))
    # Equal copies at half the right value would add up too.
    are_distinct = len({(row.get("sum_squared_target"), row.get("sum_products")) for row, _ in rows}) > 1
    if not (are_distinct and 0 < best < np.inf and len({target.shape for target in targets}) == 1):
        return rows
    # With data parallelism too, each run of neighbouring ranks has a sum of its own.
    for size in (size for size in range(len(targets), 1, -1) if len(targets) % size == 0):
        groups = (targets[start : start + size] for start in range(0, len(targets), size))
        totals = [measured(first, others=others) for first, *others in groups]
        # A NaN on one rank leaves nothing finite to judge by.
        is_all_nan = best > _RESEMBLES and not any(total.get("finite_count") for total, _ in totals)
        if min(errors(totals)) < _CLEARLY_BETTER * best or is_all_nan:
            return [
                (totals[n // size][0] | _own_nonfinite(row), totals[n // size][1]) for n, (row, _) in enumerate(rows)
            ]
    return rows


def error_share(row: Row) -> float:
    error, signal = row.get("sum_squared_error"), row.get("sum_squared_reference")
    return error / signal if isinstance(error, float) and isinstance(signal, float) and signal else np.inf


def _own_nonfinite(row: Row) -> Row:
    return {key: row.get(key) for key in ("nonfinite_mismatches", "new_nonfinite_count")}


@dataclass(frozen=True)
class Measurement:
    pair: Pair
    reference: StoredTensor
    target: StoredTensor
    # Other ranks' tensors, which are added to the target.
    terms: tuple[StoredTensor, ...]
    # Each is a part of the one before.
    reference_parts: tuple[Part, ...]
    target_parts: tuple[Part, ...]
    readers: tuple[ValueReader, ValueReader]
    task: MeasureTask
    is_permuted: bool = False

    @property
    def shape(self) -> Shape:
        return self.reference_parts[-1].shape

    @property
    def target_shape(self) -> Shape:
        return self.shape if self.is_permuted else self.target_parts[-1].shape

    def references(self) -> Iterable[Array]:
        return _read(self.readers[0], self.reference, self.reference_parts)

    def targets(self) -> Iterable[Array]:
        return self._targets(self.is_permuted)

    def measured(self) -> "_Measured":
        if caveat := self.reference.caveat or self.target.caveat:
            return {"status": "not_comparable", "note": caveat}, self
        shape, target_shape = self.shape, self.target_shape
        can_permute = not self.target.has_known_layout and could_be_channels_last(shape, target_shape)
        permute = can_permute and self.task.options.target_layout == "nhwc"
        if not permute and not fits(shape, target_shape):
            note = f"{list(shape)} against {list(target_shape)}"
            hint = self._layout_hint(False) if can_permute else self._reverse_layout_hint() or self._padding_hint()
            return {"status": "shape_mismatch", "note": f"{note}; {hint}" if hint else note}, self
        return self._row(can_permute, permute), replace(self, is_permuted=permute)

    def _row(self, can_permute: bool, permute: bool) -> Row:
        shape, target_shape = self.shape, self.target_shape
        row: Row = {"status": "compared"}
        if all(shape):
            row |= resolution_of(next(iter(self.references())), next(iter(self._targets(False))))
        sums = self._sums(self.references(), self._targets(permute))
        if (note := self._missing_scale()) and not _resembles(sums):
            return {"status": "not_comparable", "note": note}
        if clipped := self._clipped_sums(permute):
            row |= {"clipped_squared_error": clipped.sum_squared_error}
            row |= {"clipped_squared_reference": clipped.sum_squared_reference}
        if can_permute and fits(shape, target_shape) and not _resembles(clipped or sums):
            row["note"] = self._layout_hint(permute)
        if sums.sum_squared_error > _NEGLIGIBLE * sums.sum_squared_reference:
            is_clipped = clipped and clipped.sum_squared_error < _CLEARLY_BETTER * sums.sum_squared_error
            references = self._clipped_references() if is_clipped else self.references()
            row |= patterns_of(references, self._targets(permute), shape if len(shape) > 1 else target_shape)
        for part in reversed(self.reference_parts):
            if part.kept and sums.worst_index is not None:
                sums = replace(sums, worst_index=part.index_in_whole(sums.worst_index))
        return row | vars(sums)

    def _missing_scale(self) -> str | None:
        for side, own, other in (("target", self.target, self.reference), ("reference", self.reference, self.target)):
            is_real = "float" in other.dtype or other.values.quantisation
            if own.dtype in _CODE_TYPES and not own.values.quantisation and is_real:
                return f"the {side} holds {own.dtype} codes without a scale; dump (code - zero point) * scale instead"
        return None

    def _padding_hint(self) -> str | None:
        if self.pair.shares_target:
            return "the target seems fused, so map this to a slice of it, as NAME[START:STOP]"
        for padding in ("end", "start"):
            whole, own = unpadded([self.reference.shape, self.target.shape], padding, None)
            if whole.shape == own.shape and all(own.shape):
                cut = replace(self, reference_parts=(whole,), target_parts=(own,))
                if _resembles(self._sums(cut.references(), cut._targets(False))):
                    return f"it matches without the padding: use --padding {padding}"
        return None

    def _layout_hint(self, was_permuted: bool) -> str | None:
        targets = self._targets(not was_permuted)
        if not _resembles(self._clipped_sums(not was_permuted) or self._sums(self.references(), targets)):
            return None
        if was_permuted:
            return "it matches as it was dumped, without --target-layout nhwc"
        return "it matches if the target is read as channels-last: use --target-layout nhwc"

    def _reverse_layout_hint(self) -> str | None:
        if could_be_channels_last(self.target.shape, self.reference.shape):
            references = channels_first(self.references(), self.target.shape, self.task.scratch)
            if _resembles(self._sums(references, self._targets(False))):
                return "it matches if the reference is read as channels-last: swap the runs, with --target-layout nhwc"
        return None

    def _clipped_sums(self, permute: bool) -> Sums | None:
        """A quantiser gives a convolution the range of the ReLU or ReLU6 after it, and so clips it early."""
        if not self.reference.lowest < 0 <= self.target.lowest or self.target.highest == 0:
            return None
        return self._sums(self._clipped_references(), self._targets(permute))

    def _clipped_references(self) -> Iterable[Array]:
        ceiling = 6.0 if abs(self.target.highest - 6) < 0.03 else None
        return (np.clip(block, 0, ceiling) for block in self.references())

    def _targets(self, permute: bool) -> Iterable[Array]:
        blocks = _read(self.readers[1], self.target, self.target_parts)
        for term in self.terms:
            blocks = _added(blocks, _read(ValueReader(), term, self.target_parts))
        return channels_first(blocks, self.shape, self.task.scratch) if permute else blocks

    def _sums(self, references: Iterable[Array], targets: Iterable[Array]) -> Sums:
        sides = (self.reference, self.target, *self.terms)
        # float64's lowest value is a mask, and is not in the sums.
        largest = max(max(side.highest, -side.lowest if side.lowest > -1.79e308 else 0) for side in sides)
        is_plain = all(side.is_finite and side.lowest > MASK_CEILING for side in sides)
        tolerance = Tolerance(self.task.options.atol, self.task.options.rtol)
        return reduce_pair(references, targets, tolerance, unit=unit_for(largest), is_plain=is_plain)


_Measured = tuple[Row, Measurement]


def _read(reader: ValueReader, tensor: StoredTensor, parts: Sequence[Part]) -> Iterable[Array]:
    def stored(values: StoredValues) -> Iterator[Array]:
        for block in reader.blocks(values):
            stop_if_cancelled()
            yield block

    narrowed = parts[0].narrowed(tensor.values)
    blocks: Iterable[Array] = stored(narrowed or tensor.values)
    for part in parts[1:] if narrowed else parts:
        blocks = part.of(blocks)
    return blocks


def _added(first: Iterable[Array], second: Iterable[Array]) -> Iterator[Array]:
    return (np.add(one, other, dtype=np.float64) for one, other in aligned(first, second))


def _resembles(sums: Sums) -> bool:
    return sums.sum_squared_error <= _RESEMBLES * sums.sum_squared_reference
