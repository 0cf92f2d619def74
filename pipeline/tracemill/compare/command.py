"""The `compare` call."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from tracemill.compare.measure import MeasureTask, Row, measure
from tracemill.compare.options import CompareOptions
from tracemill.compare.pairing import Pair, pair_tensors
from tracemill.compare.sums import Tolerance
from tracemill.errors import LakeError, TracemillError
from tracemill.lake.database import Database
from tracemill.lake.manifest import ComparisonRecord
from tracemill.lake.schema.tensors import TENSOR_PAIRS
from tracemill.lake.tables import TableWriter
from tracemill.lake.tensors import StoredTensor, stored_tensors
from tracemill.workers import WorkerDied, choose_executor

TASK_VALUES = 1 << 24
# Comparing a value costs about a tenth of what reading a byte of a trace does.
_VALUES_A_BYTE = 10


def compare(
    database: Database,
    reference: str,
    target: str,
    options: CompareOptions,
    jobs: int | None,
    scheduler: str | None = None,
) -> None:
    """Compute and commit the comparison, in place of any earlier one of the same two runs."""
    store = database.store
    store.sweep()
    with database.current(), store.workspace() as workspace:
        for run in filter(None, (options.reference_timing, options.target_timing)):
            database.require_run(run)
        versions = {run: database.manifest.run_version(run) for run in (reference, target)}
        sides = [_tensors_of(database, run) for run in (reference, target)]
        pairs = pair_tensors(sides[0], sides[1], options.mapping)
        if not any(pair.reference and pair.target for pair in pairs):
            raise TracemillError(
                f"No tensor of '{reference}' has a partner in '{target}' with the same name, step and rank.\n"
                f"  {reference}: {_examples(sides[0])}\n  {target}: {_examples(sides[1])}\n"
                "If only the names differ, give a file of pairs with --map."
            )
        staged = workspace / "comparison"
        staged.mkdir()
        tables = TableWriter(staged)
        for row in _measure_all(pairs, options, workspace, jobs, scheduler):
            tables.add_row(TENSOR_PAIRS, row)
        record = ComparisonRecord(reference, target, asdict(options), versions, tables.finish())
        with store.transaction() as manifest:
            if not manifest.is_current(record):
                raise LakeError(f"'{reference}' or '{target}' changed during the comparison. Compare them again.")
            store.place(staged, record.folder)
            manifest.comparisons = [c for c in manifest.comparisons if c.comparison_id != record.comparison_id]
            manifest.comparisons.append(record)


def _tensors_of(database: Database, run: str) -> list[StoredTensor]:
    if tensors := stored_tensors(database, run):
        return tensors
    raise TracemillError(f"Run '{run}' has no tensors. `tracemill show sources --run {run}` lists what it holds.")


def _examples(tensors: Sequence[StoredTensor]) -> str:
    return ", ".join(f"'{tensor.name}' (step {tensor.step or 0}, rank {tensor.rank or 0})" for tensor in tensors[:4])


def _measure_all(
    pairs: list[Pair], options: CompareOptions, scratch: Path, jobs: int | None, scheduler: str | None
) -> Iterator[Row]:
    tolerance = Tolerance(options.atol, options.rtol)
    tasks: list[MeasureTask] = []
    total = filled = 0
    for pair_id, pair in enumerate(pairs):
        if not tasks or filled >= TASK_VALUES:
            tasks.append(MeasureTask(pair_id, [], tolerance, options.target_layout, scratch))
            filled = 0
        tasks[-1].pairs.append(pair)
        count = pair.reference.values.count if pair.reference and pair.target else 0
        total, filled = total + count, filled + count
    finished = {}
    with closing(choose_executor(jobs, total // _VALUES_A_BYTE, scheduler, scratch).run(measure, tasks)) as results:
        for task, rows in results:
            if isinstance(rows, WorkerDied):
                raise TracemillError(f"The comparison stopped: {rows.message}.")
            finished[task.first_pair_id] = rows
    return (row for first_pair_id in sorted(finished) for row in finished[first_pair_id])
