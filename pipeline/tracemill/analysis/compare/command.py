"""The `compare` call."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median

from tracemill.analysis.compare.coverage import coverage_of
from tracemill.analysis.compare.logits import logits_in
from tracemill.analysis.compare.mapping import mapping_of, unmatched_entries
from tracemill.analysis.compare.measure import MeasureTask, Row, error_share, measure
from tracemill.analysis.compare.options import CompareOptions
from tracemill.analysis.compare.pairing import Pair, entries_in, pair_tensors
from tracemill.analysis.compare.positions import by_position
from tracemill.errors import LakeError, TracemillError, UsageError
from tracemill.execution.choice import choose_executor, choose_threads, require_jobs
from tracemill.execution.workers import WorkerDied
from tracemill.lake.build import Resources, update
from tracemill.lake.checksums import checksums_of
from tracemill.lake.database import Database
from tracemill.lake.manifest import ComparisonRecord
from tracemill.lake.schema.tensors import PAIR_DETAILS, PAIR_LOGITS, PAIR_PARTS, TENSOR_PAIRS
from tracemill.lake.tables import TableWriter
from tracemill.lake.tensors import StoredTensor, stored_tensors

TASK_VALUES = 1 << 24
# Comparing a value costs about a tenth of what reading a byte of a trace does.
_VALUES_A_BYTE = 10
# Error energies: over the signal's, and over the target's.
_UNRELATED_SHARE = 0.1
_WORSE_BASELINE = 10


def compare(
    database: Database,
    reference: str,
    target: str,
    options: CompareOptions,
    jobs: int | None,
    scheduler: str | None = None,
) -> None:
    """Commit the comparison, and build its tables."""
    commit_comparison(database, reference, target, options, jobs, scheduler)
    if error := update(database.store, Resources(jobs, scheduler, database.memory_limit)).get(target):
        raise error


def commit_comparison(
    database: Database,
    reference: str,
    target: str,
    options: CompareOptions,
    jobs: int | None,
    scheduler: str | None = None,
) -> None:
    """Measure every pair and store the sums, in place of any earlier comparison of the same two runs."""
    require_jobs(jobs)
    if options.baseline in (reference, target):
        raise UsageError("`baseline=` takes a third run: a healthy one in the target's precision.")
    store = database.store
    store.sweep()
    runs = [reference, target, *filter(None, [options.baseline])]
    with database.current(), store.workspace() as workspace:
        for run in filter(None, (options.reference_timing, options.target_timing)):
            database.require_run(run)
        versions = {run: database.manifest.run_version(run) for run in runs}
        tensors = {run: _tensors_of(database, run) for run in runs}

        def paired_with(run: str) -> tuple[list[Pair], dict[str, object]]:
            sides, whole = [tensors[reference], tensors[run]], None
            for number, side in enumerate(() if options.padding else ("reference", "target")):
                if not whole and (repeated := by_position(sides[number], sides[1 - number])):
                    sides[number], whole = repeated, side
            pairs = pair_tensors(sides[0], sides[1], options.mapping)
            if not any(pair.reference and pair.targets for pair in pairs):
                raise TracemillError(
                    f"No tensor of '{reference}' has a partner in '{run}' with the same name, step and rank"
                    f"{'' if options.mapping else ', or with like values'}.\n"
                    f"  {reference}: {_examples(tensors[reference])}\n  {run}: {_examples(tensors[run])}\n"
                    "Did both have the same input? If so, give the pairs with `mapping=`."
                )
            if run != target:
                return pairs, {}
            entries, names = entries_in(pairs), [{tensor.name for tensor in side} for side in sides]
            coverage = coverage_of(database, (reference, run), sides, pairs, by_value=not options.mapping)
            return _with_logits(pairs, sides), coverage | {
                "unmatched_mapping": unmatched_entries(options.mapping, entries),
                "used_mapping": list(mapping_of(entries, *names).items()),
                "whole_side": whole,
            }

        pairs, facts = paired_with(target)
        rows = _measure_all(pairs, options, workspace, jobs, scheduler)
        baseline_rows = []
        if options.baseline:
            baseline_rows = _measure_all(paired_with(options.baseline)[0], options, workspace, jobs, scheduler)
            _require_healthy(options.baseline, baseline_rows, rows)
        stored = asdict(options) | facts
        staged = workspace / "comparison"
        tables = _write(staged, rows, baseline_rows)
        record = ComparisonRecord(reference, target, stored, versions, tables, checksums_of(staged))
        with store.transaction() as manifest:
            if not manifest.is_current(record):
                raise LakeError(f"'{reference}' or '{target}' changed during the comparison. Compare them again.")
            store.place(staged, record)
            manifest.comparisons = [c for c in manifest.comparisons if c.comparison_id != record.comparison_id]
            manifest.comparisons.append(record)


def _with_logits(pairs: list[Pair], sides: Sequence[Sequence[StoredTensor]]) -> list[Pair]:
    ours, theirs = map(logits_in, sides)
    return [
        replace(pair, holds_logits=pair.reference.name in ours or pair.targets[0].name in theirs)
        if pair.reference and pair.targets and pair.reference.shape
        else pair
        for pair in pairs
    ]


def _require_healthy(baseline: str, own: list[Row], target: list[Row]) -> None:
    """A baseline with far larger errors than the target's would excuse anything."""
    if _median_error(own) > max(_UNRELATED_SHARE, _WORSE_BASELINE * _median_error(target)):
        raise TracemillError(
            f"The baseline '{baseline}' is much further from the reference than the target is. "
            "Did it have another input?"
        )


def _median_error(rows: list[Row]) -> float:
    return median([share for share in map(error_share, rows) if math.isfinite(share)] or [0.0])


def _write(folder: Path, rows: list[Row], baseline_rows: list[Row]) -> dict[str, list[str]]:
    def tensor_of(row: Row) -> object:
        return tuple(map(row.get, ("reference_source_id", "reference_tensor_id", "reference_slice", "positions")))

    healthy: dict[object, dict[object, Row]] = {}
    for row in baseline_rows:
        if row["status"] == "compared":
            healthy.setdefault(tensor_of(row), {})[row["rank"]] = row
    folder.mkdir()
    tables = TableWriter(folder)
    for pair_id, row in enumerate(rows):
        tables.add_row(TENSOR_PAIRS, row | {"pair_id": pair_id})
        for table, key in ((PAIR_PARTS, "has_parts"), (PAIR_LOGITS, "rows")):
            if row.get(key):
                tables.add_row(table, row | {"pair_id": pair_id})
        if row["status"] == "compared":
            tables.add_row(PAIR_DETAILS, row | {"pair_id": pair_id, "is_baseline": False})
            # A baseline of one rank stands for every rank, unless the target holds only a piece.
            ranks = healthy.get(tensor_of(row), {})
            own = ranks.get(row["rank"], next(iter(ranks.values()), None))
            if own and own["finite_count"] == row["finite_count"]:
                tables.add_row(PAIR_DETAILS, own | {"pair_id": pair_id, "is_baseline": True})
    return tables.finish()


def _tensors_of(database: Database, run: str) -> list[StoredTensor]:
    if tensors := stored_tensors(database, run):
        return tensors
    raise TracemillError(f"Run '{run}' has no tensors. The view `sources` lists what it holds.")


def _examples(tensors: Sequence[StoredTensor]) -> str:
    return ", ".join(f"'{tensor.name}' (step {tensor.step or 0}, rank {tensor.rank or 0})" for tensor in tensors[:4])


def _measure_all(
    pairs: list[Pair], options: CompareOptions, scratch: Path, jobs: int | None, scheduler: str | None
) -> list[Row]:
    tasks: list[MeasureTask] = []
    total = filled = 0
    for pair in pairs:
        if not tasks or filled >= TASK_VALUES:
            tasks.append(MeasureTask(len(tasks), [], options, scratch))
            filled = 0
        tasks[-1].pairs.append(pair)
        count = pair.reference.values.count * len(pair.targets) if pair.reference else 0
        total, filled = total + count, filled + count
    finished = {}
    # Threads start at once, but the time for small tensors is spent in Python, where they would take turns.
    mean_values = total / max(1, sum(len(pair.targets) for pair in pairs if pair.reference))
    if scheduler is None and mean_values >= 250_000:
        executor = choose_threads(jobs)
    else:
        executor = choose_executor(jobs, total // _VALUES_A_BYTE, scheduler, scratch)
    with closing(executor.run(measure, tasks)) as results:
        for task, rows in results:
            if isinstance(rows, WorkerDied):
                raise TracemillError(f"The comparison stopped: {rows.message}.")
            finished[task.number] = rows
    if len(finished) < len(tasks):
        raise TracemillError("The comparison stopped before it had measured every pair. Nothing was stored.")
    return [row for number in sorted(finished) for row in finished[number]]
