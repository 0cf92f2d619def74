"""Turn pairs of stored tensors into rows of `tensor_pairs`. This is all that a worker does."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tracemill.compare.pairing import Pair
from tracemill.compare.sums import MASK_CEILING, Tolerance, reduce_pair, unit_for
from tracemill.lake.tensors import StoredTensor
from tracemill.lake.values import Array, ValueReader
from tracemill.readers.tensors.blocks import transposed

Row = dict[str, object]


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
        row: Row = {"pair_id": pair_id, "matched_by": pair.matched_by}
        for side, tensor in (("reference", pair.reference), ("target", pair.target)):
            if tensor:
                row |= {f"{side}_source_id": tensor.source_id, f"{side}_tensor_id": tensor.tensor_id}
        if pair.reference and pair.target:
            row |= _measure_pair(pair.reference, pair.target, readers, task)
        else:
            row["status"] = "only_reference" if pair.reference else "only_target"
        rows.append(row)
    return rows


def _measure_pair(
    reference: StoredTensor, target: StoredTensor, readers: tuple[ValueReader, ValueReader], task: MeasureTask
) -> Row:
    targets: Iterable[Array] = readers[1].blocks(target.values)
    if task.target_layout == "nhwc" and len(reference.shape) >= 3 and _fits(_channels_last(reference), target.shape):
        axes = (0, len(reference.shape) - 1, *range(1, len(reference.shape) - 1))
        targets = transposed(targets, _channels_last(reference), axes, task.scratch)
    elif not _fits(reference.shape, target.shape):
        return {"status": "shape_mismatch", "note": f"{list(reference.shape)} against {list(target.shape)}"}
    sides = (reference, target)
    sums = reduce_pair(
        readers[0].blocks(reference.values),
        targets,
        task.tolerance,
        # float64's lowest value is a mask, and is not in the sums.
        unit=unit_for(max(max(side.highest, -side.lowest if side.lowest > -1.79e308 else 0) for side in sides)),
        is_plain=all(side.is_finite and side.lowest > MASK_CEILING for side in sides),
    )
    return {"status": "compared"} | vars(sums)


def _channels_last(tensor: StoredTensor) -> tuple[int, ...]:
    return (tensor.shape[0], *tensor.shape[2:], tensor.shape[1])


def _fits(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Axes of length 1 change no value's place, and a flat dump is taken to be row-major."""
    if [size for size in first if size != 1] == [size for size in second if size != 1]:
        return True
    return 1 in (len(first), len(second)) and math.prod(first) == math.prod(second)
