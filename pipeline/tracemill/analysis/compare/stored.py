"""Read a stored pair's values again, lined up as `compare` had them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tracemill.analysis.compare.layout import Shape
from tracemill.analysis.compare.measure import MeasureTask, measurements_of
from tracemill.analysis.compare.options import CompareOptions
from tracemill.analysis.compare.pairing import Pair
from tracemill.analysis.compare.slices import split_name
from tracemill.analysis.comparisons import stored_comparison
from tracemill.errors import UsageError, unknown_name
from tracemill.lake.database import Database, Row
from tracemill.lake.tensors import Positions, StoredTensor, stored_tensors
from tracemill.lake.values import Array

_ROWS = """
    SELECT pairs.*, parts.* EXCLUDE (comparison_id, pair_id, step, call)
    FROM tensor_pairs AS pairs LEFT JOIN raw_pair_parts AS parts USING (comparison_id, pair_id)
    WHERE reference_run = $1 AND target_run = $2 AND reference_source_id IS NOT NULL AND target_source_id IS NOT NULL
        AND $3 IN (op, target_name)
    ORDER BY pairs.step, pairs.call, rank"""
_OPS = "SELECT DISTINCT op FROM tensor_pairs WHERE reference_run = $1 AND target_run = $2 AND matched_by IS NOT NULL"


@dataclass(frozen=True)
class PairValues:
    # Its row of `tensor_pairs`.
    row: Row
    # After any slice, shard, padding or positions are cut. The two differ only if the pair was not compared.
    shape: Shape
    target_shape: Shape
    # Each call reads the values again, in flat row-major blocks.
    references: Callable[[], Iterable[Array]]
    targets: Callable[[], Iterable[Array]]


@contextmanager
def pair_values(
    database: Database, reference: str, target: str, op: str, wanted: dict[str, int | None]
) -> Iterator[PairValues]:
    """`op` is either side's name. Of the pairs with the `wanted` step, rank and call, this gives the worst."""
    with database.current(), TemporaryDirectory() as scratch:
        stored = stored_comparison(database, reference, target).options
        options = CompareOptions(**{f.name: stored[f.name] for f in fields(CompareOptions) if f.name in stored})
        rows = database.rows(_ROWS, reference, target, op, runs=[reference, target])
        named = [row for row in rows if row["op"] == op] or rows
        if not named:
            known = [row["op"] for row in database.rows(_OPS, reference, target, runs=[reference, target])]
            raise unknown_name(f"paired op of '{reference}' and '{target}'", op, known)
        found = [row for row in named if all(value in (None, row[key] or 0) for key, value in wanted.items())]
        if not found:
            places = ", ".join(f"{key} {value}" for key, value in wanted.items() if value is not None)
            raise UsageError(f"'{op}' has no pair at {places}. See `op_precision` for its steps, ranks and calls.")
        row = min(found, key=lambda row: (not row["new_nonfinite_count"], row["sqnr_db"] is None, row["sqnr_db"]))
        key = ("reference_source_id", "reference_tensor_id", "op", "step", "call")
        # The ranks may spell the target's name differently.
        rows = rows if row["op"] == op else database.rows(_ROWS, reference, target, row["op"], runs=[reference, target])
        ranks = [other for other in rows if all(other[name] == row[name] for name in key)]
        tensors = {(t.source_id, t.tensor_id): t for run in (reference, target) for t in stored_tensors(database, run)}

        def tensor_of(own: Row, side: str) -> StoredTensor:
            tensor = tensors[own[f"{side}_source_id"], own[f"{side}_tensor_id"]]
            is_whole = stored.get("whole_side") == side
            return replace(tensor, positions=Positions(*own["positions"])) if is_whole else tensor

        layout = split_name(row["reference_slice"] or "")[1], split_name(row["target_slice"] or "")[1]
        pair = Pair(tensor_of(row, "reference"), tuple(tensor_of(each, "target") for each in ranks), layout=layout)
        lined_up = measurements_of(pair, MeasureTask(0, [], options, Path(scratch)))
        own = lined_up[[each["pair_id"] for each in ranks].index(row["pair_id"])]
        yield PairValues(row, own.shape, own.target_shape, own.references, own.targets)
