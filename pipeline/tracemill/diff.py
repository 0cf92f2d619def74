"""What changed in speed between two runs. The figures come from the views; this only sets them side by side."""

from dataclasses import dataclass

from tracemill.lake.database import Database, Row

_OPS = """
WITH ops AS MATERIALIZED (SELECT * FROM step_op_times WHERE run IN ($1, $2)),
sides AS (
    SELECT
        place, op,
        base.calls_per_step AS base_calls, new.calls_per_step AS new_calls,
        base.mean_ns AS base_ns, new.mean_ns AS new_ns,
        base.mean_cycles AS base_cycles, new.mean_cycles AS new_cycles,
        -- Twice the standard error of the difference between the two means.
        2 * sqrt(base.stddev_ns ** 2 / base.steps + new.stddev_ns ** 2 / new.steps) AS noise_ns,
        if(base_calls IS NULL, 0, base_ns) AS from_ns, if(new_calls IS NULL, 0, new_ns) - from_ns AS change_ns,
        if(base_calls IS NULL, 0, base_cycles) AS from_cycles,
        if(new_calls IS NULL, 0, new_cycles) - from_cycles AS change_cycles
    FROM (SELECT * FROM ops WHERE run = $1) AS base
    FULL JOIN (SELECT * FROM ops WHERE run = $2) AS new USING (place, op)
)
SELECT
    place, op,
    CASE
        WHEN base_calls IS NULL THEN 'added'
        WHEN new_calls IS NULL THEN 'removed'
        WHEN coalesce(change_ns, change_cycles) IS NULL THEN 'unknown'
        WHEN coalesce(abs(change_ns) <= greatest(noise_ns, from_ns / 100), abs(change_cycles) <= from_cycles / 100)
            THEN 'same'
        WHEN coalesce(change_ns, change_cycles) > 0 THEN 'slower'
        ELSE 'faster'
    END AS change,
    base_calls, new_calls, base_ns, new_ns, change_ns, noise_ns, base_cycles, new_cycles, change_cycles
FROM sides
ORDER BY change = 'same', abs(change_ns) DESC NULLS LAST, abs(change_cycles) DESC NULLS LAST, place, op
"""

_BANDWIDTH = """
WITH rates AS (
    SELECT run, collective AS traffic, size_bytes, group_size, median(busbw_gb_s) AS gb_s
    FROM collectives WHERE busbw_gb_s IS NOT NULL GROUP BY ALL
    UNION ALL SELECT run, 'copy ' || kind, NULL, NULL, gb_s FROM copy_summary WHERE kind <> 'fill'
    UNION ALL SELECT run, 'NPU DRAM', NULL, NULL, median(dram_gb_s) FROM npu_summary GROUP BY run
)
SELECT
    traffic, size_bytes, group_size,
    any_value(gb_s) FILTER (run = $1) AS base_gb_s,
    any_value(gb_s) FILTER (run = $2) AS new_gb_s,
    new_gb_s / nullif(base_gb_s, 0) - 1 AS change_share
FROM rates
WHERE run IN ($1, $2) AND gb_s IS NOT NULL
GROUP BY traffic, size_bytes, group_size
ORDER BY size_bytes DESC NULLS LAST, traffic
"""

# What can stand for an iteration, best first: a label, the unit, and each step's figure by run and marker.
_STEPS = "FROM iterations WHERE NOT is_stub"
_MEASURES = (
    ("period", "ns", f"SELECT run, marker, period_ns AS figure {_STEPS} AND is_training"),
    ("end-to-end time", "ns", f"SELECT run, marker, e2e_ns AS figure {_STEPS} AND host_ns IS NOT NULL"),
    ("device time", "ns", f"SELECT run, marker, device_ns AS figure {_STEPS}"),
    ("NPU timeline", "cycles", "SELECT run, 'NPU' AS marker, timeline_cycles AS figure FROM npu_summary"),
)


@dataclass(frozen=True)
class Spread:
    """A figure over a run's steps and ranks."""

    count: int
    median: float
    p10: float
    p90: float


@dataclass(frozen=True)
class IterationChange:
    marker: str
    measure: str
    unit: str
    base: Spread
    new: Spread

    @property
    def slowdown_percent(self) -> float:
        return 100 * (self.new.median - self.base.median) / self.base.median

    @property
    def is_within_spread(self) -> bool:
        """Either median lies among the middle eight tenths of the other run's steps."""
        return self.base.p10 <= self.new.median <= self.base.p90 or self.new.p10 <= self.base.median <= self.new.p90


@dataclass(frozen=True)
class Diff:
    base: str
    new: str
    # None if the runs have no measure of an iteration in common; `problem` then says why.
    iteration: IterationChange | None
    problem: str | None
    bandwidth: list[Row]
    # For one step, by the size of their change.
    ops: list[Row]

    def passes(self, max_slowdown: float) -> bool:
        """Runs that cannot be compared have not passed."""
        return self.iteration is not None and self.iteration.slowdown_percent <= max_slowdown


def diff(database: Database, base: str, new: str) -> Diff:
    with database.current():
        for run in (base, new):
            database.require_run(run)
        iteration = _iteration_change(database, base, new)
        markers = {run: _markers(database, run) for run in (base, new)} if iteration is None else {}
        problem = "; ".join(
            f"'{run}' has steps marked by {', '.join(found)}" if found else f"'{run}' has no marked steps"
            for run, found in markers.items()
        )
        # One step is not to be held against a whole trace.
        ops = [] if len(set(map(bool, markers.values()))) > 1 else database.rows(_OPS, base, new)
        return Diff(base, new, iteration, problem or None, database.rows(_BANDWIDTH, base, new), ops)


def _markers(database: Database, run: str) -> list[str]:
    return [row["marker"] for row in database.rows("SELECT DISTINCT marker FROM iterations WHERE run = ?", run)]


def _iteration_change(database: Database, base: str, new: str) -> IterationChange | None:
    for measure, unit, figures in _MEASURES:
        rows = database.rows(
            f"""SELECT run, marker, count(*) AS count, quantile_cont(figure, [0.5, 0.1, 0.9]) AS quantiles
                FROM ({figures}) WHERE run IN ($1, $2) AND figure > 0 GROUP BY ALL ORDER BY count DESC, marker""",
            base,
            new,
        )
        spreads = {(row["run"], row["marker"]): Spread(row["count"], *row["quantiles"]) for row in rows}
        for run, marker in spreads:
            if run == base and (new, marker) in spreads:
                return IterationChange(marker, measure, unit, spreads[base, marker], spreads[new, marker])
    return None
