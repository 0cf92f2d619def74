"""The short summary of each run. Every figure comes from a view."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from tracemill.analysis.memory import MemoryUse, memory_uses
from tracemill.analysis.records import Record, columns_of, records_by_run
from tracemill.display.units import duration, plural
from tracemill.lake.database import Database, Row

MOST_BATCHES = 3
MOST_COLLECTIVES = 3
MOST_INFERENCES = 3
MOST_OPS = 5


@dataclass(frozen=True)
class IterationTime:
    """A row of `iteration_summary`."""

    marker: str
    iteration_ns: float | None
    basis: str
    iterations: int
    stubs: int
    typical_steps: int
    ranks: int
    min_ns: int | None
    max_ns: int | None
    mean_ns: float | None
    median_host_ns: float | None
    median_device_ns: float | None
    batch: str | None = None

    @property
    def kind(self) -> str:
        """The marker, with a server's batch."""
        return ", ".join(filter(None, (self.marker, self.batch)))

    def describe(self) -> str:
        """The iteration time and how it was measured, as text."""
        if self.iteration_ns is None or self.mean_ns is None:
            return "an unknown time"
        steps = plural(self.typical_steps, "step")
        ranks = f" in all, on {self.ranks:,} ranks" if self.ranks > 1 else ""
        mean = f"; mean {duration(self.mean_ns)}" if self.min_ns != self.max_ns else ""
        return f"{duration(self.iteration_ns)}, the {self.basis} of {steps}{ranks}{mean}"


@dataclass(frozen=True)
class ServedBatch:
    """A row of `serving_summary`."""

    marker: str
    requests: int | None
    tokens: int | None
    steps: int
    step_ns: float | None
    token_ns: float | None
    tokens_per_s: float | None
    padding_share: float | None
    time_share: float | None

    @property
    def kind(self) -> str:
        """The marker and the size, such as "decode, 32 requests"."""
        count, noun = (self.requests, "request") if self.marker == "decode" else (self.tokens, "token")
        return self.marker + (f", {plural(count, noun)}" if count else "")


@dataclass(frozen=True)
class CollectiveTime:
    """A row of `collective_summary`."""

    collective: str | None
    size_bytes: int | None
    group_size: int | None
    calls: int
    mean_ns: float | None
    busbw_p50_gb_s: float | None


@dataclass(frozen=True)
class NpuInference:
    """A row of `npu_summary`."""

    timeline_cycles: int | None
    clock_mhz: float | None
    dram_read_bytes: int | None
    dram_write_bytes: int | None
    dram_gb_s: float | None


@dataclass(frozen=True)
class OpTime:
    """A row of `top_ops`."""

    place: str
    op: str | None
    calls: int | None
    self_ns: int | None
    total_cycles: int | None
    share: float | None


@dataclass(frozen=True)
class OperatorTime:
    """A row of `top_operators`."""

    op: str | None
    operator: str | None
    shapes: str | None
    module: str | None
    modules: int
    family: str
    calls: int
    device_ns: int
    share: float | None


@dataclass(frozen=True)
class TensorCounts:
    """How many tensors a run has, how many of them hold NaN or infinity, and their dtypes."""

    tensors: int
    # Tensors that hold NaN or infinity.
    nonfinite: int
    dtypes: list[str]


@dataclass(frozen=True)
class LoggedStatistics:
    """How many layers and steps a run's statistics logs cover, and its anomalies, if any."""

    layers: int
    steps: int
    # The reason that `first_anomaly` gives, if there is one.
    anomaly: str | None
    # The reasons of the next few events in `anomalies`, and of the first with NaN or infinity.
    later_anomalies: list[str] = field(default_factory=list)
    # How many rows `skipped_steps` has.
    skipped_steps: int = 0


@dataclass(frozen=True)
class VerifiedOps:
    """How many of a run's ops passed verification, failed it, or could not be verified."""

    passed: int
    failed: int
    unverified: int


@dataclass(frozen=True)
class RecordedRanks:
    """The ranks that left a flight recorder's dump, and what `hung_ranks` says of the job."""

    ranks: int
    # Ranks with an unfinished call.
    busy: int
    # Rows of `hung_ranks` that are victims.
    waiting: int
    causes: list[int]


@dataclass(frozen=True)
class RunSummary:
    """The summary that `tracemill run` prints for a run. A field is empty or None if the run has no such data."""

    run: str
    formats: list[str]
    files: int
    size_bytes: int
    ranks: int
    has_timeline: bool
    # One for each kind of step; for a server, for the few batches of each kind that took longest.
    iterations: list[IterationTime]
    # The few that took longest.
    collectives: list[CollectiveTime]
    # The first few.
    npu_inferences: list[NpuInference]
    # The few with the largest share: the device's if there are any, else the host's.
    ops: list[OpTime]
    tensors: TensorCounts | None
    statistics: LoggedStatistics | None
    verification: VerifiedOps | None
    # The few that launched most of a GPU's work, of which `ops` has the kernels.
    operators: list[OperatorTime] = field(default_factory=list)
    # PyTorch operators launched device work, and the profiler did not record their shapes.
    lacks_shapes: bool = False
    # The few sizes of a server's steps that took longest.
    serving: list[ServedBatch] = field(default_factory=list)
    # Some operators in its graphs are inferred.
    has_inferred_operators: bool = False
    memory: MemoryUse | None = None
    flight_recorder: RecordedRanks | None = None

    @property
    def lacks_step_markers(self) -> bool:
        """Whether the run has a timeline but no steps. Ingest it with `step_marker=` to name them."""
        return self.has_timeline and not self.iterations


_RUNS = "SELECT run, formats, files, size_bytes, ranks, run IN (SELECT run FROM timelines) AS has_timeline FROM runs"
# `runs` lacks a run of which no file was read.
_ONLY_SKIPPED: Row = {"formats": [], "files": 0, "size_bytes": 0, "ranks": 0, "has_timeline": False}
_COLLECTIVES = f"""
SELECT run, {columns_of(CollectiveTime)} FROM collective_summary WHERE run IN ?
QUALIFY row_number() OVER (PARTITION BY run ORDER BY total_ns DESC) <= {MOST_COLLECTIVES} ORDER BY total_ns DESC"""
_SERVING = f"""
SELECT run, {columns_of(ServedBatch)} FROM serving_summary WHERE run IN ?
QUALIFY row_number() OVER (PARTITION BY run ORDER BY time_share DESC, marker, tokens) <= {2 * MOST_BATCHES}
ORDER BY marker, requests, tokens"""
_INFERENCES = f"""
SELECT run, {columns_of(NpuInference)} FROM npu_summary WHERE run IN ?
QUALIFY row_number() OVER (PARTITION BY run ORDER BY source_id) <= {MOST_INFERENCES} ORDER BY source_id"""
_OPS = f"""
SELECT run, {columns_of(OpTime)} FROM top_ops WHERE run IN ?
QUALIFY place = min(place) OVER (PARTITION BY run)
    AND row_number() OVER (PARTITION BY run, place ORDER BY share DESC, op) <= {MOST_OPS}
ORDER BY share DESC, op"""
_OPERATORS = f"""
SELECT run, {columns_of(OperatorTime)} FROM top_operators WHERE run IN ?
QUALIFY row_number() OVER (PARTITION BY run ORDER BY share DESC, op, input_shapes) <= {MOST_OPS}
ORDER BY share DESC, op, input_shapes"""
_WITHOUT_SHAPES = """
SELECT run FROM _signatures JOIN timelines USING (source_id) WHERE run IN ?
GROUP BY run HAVING count(input_shapes) = 0"""
_INFERRED = "SELECT DISTINCT run FROM _operator_sums WHERE run IN ? AND is_inferred"
_TENSORS = """
SELECT run, count(*) AS tensors, count(*) FILTER (nan_count + inf_count > 0) AS nonfinite,
    list(DISTINCT dtype ORDER BY dtype) AS dtypes
FROM tensors WHERE run IN ? GROUP BY run"""
_STATISTICS = """
SELECT run, layers, steps, reasons[1] AS anomaly, coalesce(reasons[2:], []) AS later_anomalies,
    coalesce(skipped, 0) AS skipped_steps
FROM (
    SELECT run, count(DISTINCT layer) AS layers, count(DISTINCT step) AS steps
    FROM tensor_stats WHERE run IN $1 GROUP BY run
)
LEFT JOIN (
    SELECT run, list(reason ORDER BY event) AS reasons FROM _told_anomalies WHERE run IN $1 GROUP BY run
) USING (run)
LEFT JOIN (SELECT run, count(*) AS skipped FROM skipped_steps WHERE run IN $1 GROUP BY run) USING (run)"""
_RECORDED = """
SELECT run, count(DISTINCT rank) FILTER (has_dump) AS ranks, count(DISTINCT rank) FILTER (is_busy) AS busy,
    count(DISTINCT rank) FILTER (NOT is_cause) AS waiting,
    coalesce(list(DISTINCT rank ORDER BY rank) FILTER (is_cause), []) AS causes
FROM _rank_states WHERE run IN ? GROUP BY run"""
_VERIFICATION = """
SELECT run, count(*) FILTER (status = 'passed') AS passed, count(*) FILTER (status = 'failed') AS failed,
    count(*) FILTER (status = 'unverified') AS unverified
FROM op_verification WHERE run IN ? GROUP BY run"""


def iteration_times(database: Database, runs: Collection[str]) -> dict[str, list[IterationTime]]:
    sql = f"SELECT run, {columns_of(IterationTime)} FROM iteration_summary WHERE run IN ?"
    order = "marker, mean_ns * iterations DESC, batch"
    sql += f" QUALIFY row_number() OVER (PARTITION BY run, marker ORDER BY {order}) <= {MOST_BATCHES} ORDER BY {order}"
    return records_by_run(database, IterationTime, sql, runs)


def summaries_of(database: Database, runs: Sequence[str] | None) -> list[RunSummary]:
    """Of these runs, or of all. Each view is asked once, however many they are."""
    with database.current():
        for run in runs or ():
            database.require_run(run)
        about: dict[str, Row] = {run: _ONLY_SKIPPED | {"run": run} for run in runs or ()}
        about |= {row["run"]: row for row in database.rows(_RUNS, runs=runs or None)}
        chosen = list(about if runs is None else runs)

        def asked(kind: type[Record], sql: str) -> dict[str, list[Record]]:
            return records_by_run(database, kind, sql, chosen)

        iterations = iteration_times(database, chosen)
        collectives, inferences = asked(CollectiveTime, _COLLECTIVES), asked(NpuInference, _INFERENCES)
        ops, tensors = asked(OpTime, _OPS), asked(TensorCounts, _TENSORS)
        statistics, verification = asked(LoggedStatistics, _STATISTICS), asked(VerifiedOps, _VERIFICATION)
        operators, memory = asked(OperatorTime, _OPERATORS), memory_uses(database, chosen)
        has_batches = any(time.batch for own in iterations.values() for time in own)
        serving = asked(ServedBatch, _SERVING) if has_batches else {}
        has_dumps = any("flight_recorder" in about[run]["formats"] for run in chosen)
        recorded = asked(RecordedRanks, _RECORDED) if has_dumps else {}
        launching = [run for run in chosen if operators[run]]
        inferred = {row["run"] for row in database.rows(_INFERRED, launching, runs=chosen)}
        without_shapes = {row["run"] for row in database.rows(_WITHOUT_SHAPES, launching, runs=chosen)}
    return [
        RunSummary(
            **about[run],
            iterations=iterations[run],
            collectives=collectives[run],
            npu_inferences=inferences[run],
            ops=ops[run],
            tensors=next(iter(tensors[run]), None),
            statistics=next(iter(statistics[run]), None),
            verification=next(iter(verification[run]), None),
            operators=operators[run],
            lacks_shapes=run in without_shapes,
            serving=serving.get(run, []),
            has_inferred_operators=run in inferred,
            memory=next(iter(memory[run]), None),
            flight_recorder=next(iter(recorded.get(run, ())), None),
        )
        for run in chosen
    ]
