"""What changed in speed between two runs. The figures come from the views; this only sets them side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tracemill.analysis.baseline import baseline_of, other_measures, step_gaps
from tracemill.analysis.gaps import source_gaps
from tracemill.analysis.gate import UNKNOWN_SPREAD, Figure, Gate, Measured, gate, measured
from tracemill.analysis.memory import MemoryChange, memory_change
from tracemill.analysis.recounts import recounts_of
from tracemill.display.units import duration, plural, shortened
from tracemill.lake.catalog import query
from tracemill.lake.database import Database, Row
from tracemill.lake.parsing import sql_text

# An op that explains less of a change than this is not named as its cause.
_LEAST_EXPLAINED = 0.25
# Among the many batches of a server, one with fewer steps would be the slowest by chance.
_FEWEST_STEPS = 4
_MEAN_APART_PERCENT = 5


@dataclass(frozen=True)
class Spread:
    """The median, the 10th and 90th percentiles and the mean of a measure, over a run's steps and ranks."""

    count: int
    median: float
    p10: float
    p90: float
    mean: float | None = None
    # 1.48 median absolute deviations, which a few slow steps do not move.
    deviation: float = 0.0
    mean_without_slowest: float | None = None


@dataclass(frozen=True)
class IterationChange:
    """The iteration times of a base run and a new run, for one step marker."""

    marker: str
    measure: str
    unit: str
    base: Spread
    new: Spread
    # Both sides are cold inferences.
    is_cold: bool = False
    # The medians are the runs' `iteration_ns`. If not, those are missing or of different kinds.
    is_headline: bool = True
    # A server's batch, which both runs' steps have.
    batch: str | None = None

    @property
    def kind(self) -> str:
        """The marker, with a server's batch."""
        return ", ".join(filter(None, (self.marker, self.batch)))

    @property
    def slowdown_percent(self) -> float:
        """The change in the median, as a percentage of the base. Negative if the new run is faster."""
        return 100 * (self.new.median - self.base.median) / self.base.median

    @property
    def is_within_spread(self) -> bool:
        """Whether either run's median lies between the other run's 10th and 90th percentiles."""
        return self.base.p10 <= self.new.median <= self.base.p90 or self.new.p10 <= self.base.median <= self.new.p90

    def describe(self, is_gated: bool = False) -> list[str]:
        """The verdict, and an indented line for each run. Beside a gate, noise is left for that to judge."""

        def shown(value: float) -> str:
            return duration(value) if self.unit == "ns" else f"{value:,.0f} cycles"

        percent = self.slowdown_percent
        verdict = "unchanged" if percent == 0 else f"{abs(percent):.1f}% {'slower' if percent > 0 else 'faster'}"
        if min(self.base.count, self.new.count) < 2:
            verdict += "" if is_gated else "; one sample cannot tell that from noise"
        elif percent and self.is_within_spread and not is_gated:
            verdict += ", which is within the spread between steps"
        if self.base.mean and self.new.mean:
            mean = 100 * (self.new.mean / self.base.mean - 1)
            if abs(mean - percent) >= _MEAN_APART_PERCENT:
                verdict += f". The mean is {abs(mean):.1f}% {'slower' if mean > 0 else 'faster'}"
        lines = [f"Iteration ({self.kind}, median {self.measure}): {verdict}."] + [
            f"  {label} {shown(side.median)}; p10 to p90 {shown(side.p10)} to {shown(side.p90)}, "
            f"over {plural(side.count, 'sample')}"
            for label, side in (("base:", self.base), ("new: ", self.new))
        ]
        stand_in = "  This measure stands in, because the runs have no headline times of the same kind."
        return lines if self.is_headline else [*lines, stand_in]


@dataclass(frozen=True)
class MainChange:
    """Whether the host or the device explains most of a change in iteration time. Times are per step."""

    # The side, host or device, whose time on the critical path changed most in the same direction.
    place: str
    change_ns: float
    # The change of the other side's time on the path.
    other_change_ns: float
    # The op at that place whose own time changed most, if it explains enough.
    op: str | None
    op_change_ns: float | None
    # The rank on which that op holds up the others, if it is mostly one.
    rank: int | None = None

    def describe(self) -> str:
        """The main change and the op that changed most, as text."""
        other = "device" if self.place == "host" else "host"
        rest = f" ({other}: {_signed(self.other_change_ns)})" if self.other_change_ns else ""
        cause = "No single op explains much of that."
        if self.op is not None and self.op_change_ns is not None:
            where = "" if self.rank is None else f" on rank {self.rank}"
            cause = f"The largest change there is {shortened(self.op, 100)}{where}: {_signed(self.op_change_ns)}."
        return (
            f"Most of the difference is on the {self.place}: "
            f"{_signed(self.change_ns)} per step on the critical path{rest}. {cause}"
        )


@dataclass(frozen=True)
class Diff:
    """The change in speed between two runs, as `Lake.diff` returns it."""

    base: str
    new: str
    # Of several graphs or methods, the one that slowed most.
    # None if the runs have no measure of an iteration in common; `problem` then says why.
    iteration: IterationChange | None
    problem: str | None
    other_iterations: list[IterationChange]
    bandwidth: list[Row]
    # For one step, by the size of their change.
    ops: list[Row]
    # The device's work as in `ops`, but by operator and shapes. Empty unless both runs record operators.
    operators: list[Row] = field(default_factory=list)
    # None if the change is within the spread between steps, or if the runs have no critical path.
    main_change: MainChange | None = None
    # What either run lacks: ranks, steps, or part of a file. Each fails the gate.
    gaps: list[str] = field(default_factory=list)
    # All the baseline's runs. `base` is the one with their median iteration time.
    baseline: list[str] = field(default_factory=list)
    # What the gate judges, against all of them.
    measures: list[Measured] = field(default_factory=list)
    # The ops that came or went, or are called more often or on other shapes, since the baseline's latest run.
    recounts: list[str] = field(default_factory=list)
    # None unless both runs record memory.
    memory: MemoryChange | None = None
    # Why runs that a pattern matches are not in the baseline.
    left_out: list[str] = field(default_factory=list)
    # Why a limit cannot be judged, by its keyword in `gate`. That fails the gate.
    unmeasured: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        verdict = self.iteration.describe()[0] if self.iteration else f"Cannot be compared: {self.problem}."
        return f"<Diff of {self.new} against {self.base}, with {plural(len(self.ops), 'op')}. {verdict}>"

    def gate(
        self,
        max_slowdown: float | None = None,
        max_memory_growth: float | None = None,
        max_bandwidth_drop: float | None = None,
    ) -> Gate:
        """Hold the new run against these limits, in percent. It fails unless all runs were seen whole."""
        limits = {"max_slowdown": max_slowdown, "max_memory_growth": max_memory_growth}
        return gate(self.measures, limits | {"max_bandwidth_drop": max_bandwidth_drop}, self.gaps, self.unmeasured)

    def passes(self, max_slowdown: float) -> bool:
        """Whether `gate` passes with this limit. A run that is too noisy to tell does not."""
        return self.gate(max_slowdown).outcome == "passed"


def diff(database: Database, bases: str | Sequence[str], new: str, last: int | None = None) -> Diff:
    with database.current():
        database.require_run(new)
        patterns = [bases] if isinstance(bases, str) else bases
        by_base = {run: _iteration_changes(database, run, new) for run in baseline_of(database, patterns, new, last)}
        flaws = {run: list(source_gaps(database.manifest, run)) for run in by_base}
        for run in (run for run, own in by_base.items() if not own and any(by_base.values())):
            flaws[run].append(f"'{run}' has no step like those of '{new}'")
        # One broken night is not to fail all the nights after it.
        broken = [run for run in flaws if flaws[run] and run not in patterns and not all(flaws.values())]
        by_base = {run: own for run, own in by_base.items() if run not in broken}
        baseline = list(by_base)
        ranked = sorted((own[0].slowdown_percent, run) for run, own in by_base.items() if own)
        base = ranked[len(ranked) // 2][1] if ranked else baseline[-1]
        changes = by_base[base]
        iteration = changes[0] if changes else None
        markers = {run: _markers(database, run) for run in (base, new)} if iteration is None else {}
        shared = set.intersection(*map(set, markers.values())) if markers else set()
        other_load = f"no step of theirs is of the same kind, batch size and context ({', '.join(sorted(shared))})"
        problem = (
            other_load
            if shared & _served(database, new).keys()
            else "; ".join(
                f"'{run}' has steps marked by {', '.join(found)}" if found else f"'{run}' has no marked steps"
                for run, found in markers.items()
            )
        )
        # One step is not to be held against a whole trace.
        is_unlike = len(set(map(bool, markers.values()))) > 1 or problem == other_load
        ops = [] if is_unlike else database.rows(ops_sql(base, new, iteration))
        # A run that has warm inferences has operators for those alone.
        is_cold_stand_in = iteration is not None and iteration.is_cold and not iteration.is_headline
        operators = database.rows(operators_sql(base, new, iteration)) if ops and not is_cold_stand_in else []
        main = _main_change(database, base, new, iteration, ops) if iteration else None
        bandwidth = database.rows(query("diff_bandwidth"), base, new)
        gaps = [gap for run in baseline if run != new for gap in flaws[run]] + list(source_gaps(database.manifest, new))
        if iteration and iteration.unit == "ns":
            gaps += step_gaps(database, base, new, {base: iteration.base.count, new: iteration.new.count})
        served, compared = _served(database, new), {change.marker for change in changes}
        if iteration and sum(served[marker] for marker in served.keys() - compared) > sum(served.values()) / 2:
            gaps.append(f"most of the time of '{new}' is in steps of a kind or batch size that '{base}' does not have")
        measures, unmeasured = other_measures(database, baseline, new, bandwidth)
        measures = [*_step_measures(changes, by_base), *measures]
        unmeasured |= {"max_slowdown": problem} if problem else {}
        recounts = recounts_of(database, [*baseline, new]).get(new, []) if not served else []
        return Diff(
            base, new, iteration, problem or None, changes[1:], bandwidth, ops, operators, main, gaps, baseline,
            measures, recounts, memory_change(database, base, new), [flaws[run][0] for run in broken], unmeasured,
        )  # fmt: skip


def main_change_of(database: Database, base: str, new: str, kind: str) -> MainChange | None:
    """What explains the change in one kind of step."""
    for change in _iteration_changes(database, base, new):
        if change.kind == kind:
            return _main_change(database, base, new, change, database.rows(ops_sql(base, new, change)))
    return None


def _step_measures(changes: list[IterationChange], by_base: dict[str, list[IterationChange]]) -> Iterator[Measured]:
    def figures(side: Spread, unit: str) -> tuple[Figure, Figure]:
        spread = side.deviation / side.median if side.count > 1 else UNKNOWN_SPREAD * (unit == "ns")
        mean = Figure(side.mean or side.median, spread, side.count, side.mean_without_slowest)
        return Figure(side.median, spread, side.count), mean

    for change in changes:
        alike = (c for own in by_base.values() for c in own if (c.kind, c.measure) == (change.kind, change.measure))
        bases = zip(*(figures(each.base, change.unit) for each in alike), strict=True)
        for word, own, new in zip(("median", "mean"), bases, figures(change.new, change.unit), strict=True):
            if word == "median" or max(change.base.count, change.new.count) > 2:
                yield measured("max_slowdown", f"the {word} step ({change.kind})", own, new)


def _served(database: Database, run: str) -> dict[str, float]:
    rows = database.rows("SELECT marker, sum(time_share) AS share FROM serving_summary WHERE run = ? GROUP BY ALL", run)
    return {row["marker"]: row["share"] or 0 for row in rows}


def ops_sql(base: str, new: str, iteration: IterationChange | None) -> str:
    """The query behind `Diff.ops`. Where the iterations that are compared are cold, so are the ops."""
    times = f"({query('diff_cold_times')})" if iteration and iteration.is_cold else "step_op_times"
    return _side_by_side(times, base, new, iteration)


def operators_sql(base: str, new: str, iteration: IterationChange | None, by_shape: bool = True) -> str:
    """The query behind `Diff.operators`."""
    times = query(
        "diff_operator_times", base=sql_text(base), new=sql_text(new), by_shape=by_shape, runs=len({base, new})
    )
    return _side_by_side(f"({times})", base, new, iteration)


def _side_by_side(times: str, base: str, new: str, iteration: IterationChange | None) -> str:
    marker = sql_text(iteration.marker) if iteration else "NULL"
    batch = sql_text(iteration.batch) if iteration and iteration.batch else "NULL"
    return query("diff_ops", times=times, base=sql_text(base), new=sql_text(new), marker=marker, batch=batch)


def _main_change(
    database: Database, base: str, new: str, iteration: IterationChange, ops: list[Row]
) -> MainChange | None:
    """Across ranks, the job's path tells a cause from the waiting that it causes."""
    if not iteration.is_headline or iteration.is_within_spread:
        return None
    on_path = database.rows(query("diff_job_paths"), base, new, iteration.marker, iteration.batch)
    places = ("host", "device")
    if on_path:
        changes = {place: sum(op["change_ns"] for op in on_path if op["place"] == place) for place in places}
    elif len(paths := database.rows(query("diff_path_times"), base, new, iteration.marker, iteration.batch)) == 2:
        changes = {place: sum(row[place] * (1 if row["run"] == new else -1) for row in paths) for place in places}
    else:
        return None
    sign = 1 if iteration.slowdown_percent > 0 else -1
    other, place = sorted(changes, key=lambda place: sign * changes[place])
    if sign * changes[place] <= 0:
        return None
    candidates = [op for op in on_path if op["place"] == place and op["op"]]
    candidates = candidates or _changed_ops(database, base, new, iteration, ops, place)
    least_ns = _LEAST_EXPLAINED * abs(iteration.new.median - iteration.base.median)
    cause = next((op for op in candidates if sign * (op["change_ns"] or 0) >= least_ns), {})
    op, op_change_ns, rank = cause.get("op"), cause.get("change_ns"), cause.get("rank")
    return MainChange(place, changes[place], changes[other], op, op_change_ns, rank)


def _changed_ops(
    database: Database, base: str, new: str, iteration: IterationChange, ops: list[Row], place: str
) -> list[Row]:
    """A trace's own path gives the place, but not the op: one that joins the path need not have changed at all."""
    activities = {row["op"]: row["activity"] for row in database.rows(query("diff_activities"), base, new)}
    candidates = [op for op in ops if op["place"] == place and _can_be_cause(op, activities.get(op["op"]))]
    if place == "device":
        # Over all shapes, since a larger batch replaces each shape with another.
        candidates = database.rows(operators_sql(base, new, iteration, by_shape=False)) or candidates
    return [op for op in candidates if op["change"] != "same"]


def _can_be_cause(op: Row, activity: str | None) -> bool:
    """A call that waits only follows the device. A launch that comes or goes has another vendor's name."""
    is_renamed = activity in ("launch", "graph launch") and op["change"] in ("added", "removed")
    return activity not in ("sync", "copy") and not is_renamed


def _signed(ns: float) -> str:
    return f"{'+' if ns > 0 else '-'}{duration(abs(ns))}"


def _markers(database: Database, run: str) -> list[str]:
    return [row["marker"] for row in database.rows("SELECT DISTINCT marker FROM iterations WHERE run = ?", run)]


def _iteration_changes(database: Database, base: str, new: str) -> list[IterationChange]:
    """One for each marker and batch that both have, by the best measure that it allows; the greatest slowdown first."""
    rows = database.rows(query("diff_measures"), base, new)
    spreads: defaultdict[tuple[int, str, str, str | None, str, bool], dict[str, Spread]] = defaultdict(dict)
    for row in rows:
        kind = row["place"], row["unit"], row["marker"], row["batch"], row["measure"], row["is_cold"]
        spreads[kind][row["run"]] = Spread(row["count"], *row["quantiles"], *row["means"])
    changes: defaultdict[str, dict[str | None, IterationChange]] = defaultdict(dict)
    for (place, unit, marker, batch, measure, is_cold), sides in spreads.items():
        label = f"cold {measure}" if is_cold else measure
        # Cycles only stand in for a time, which also shows a change of clock.
        if sides.keys() == {base, new} and (unit == "ns" or not changes):
            change = IterationChange(marker, label, unit, sides[base], sides[new], is_cold, place == 0, batch)
            changes[marker].setdefault(batch, change)

    def samples(change: IterationChange) -> int:
        return min(change.base.count, change.new.count)

    kept = [
        change
        for own in changes.values()
        for change in [each for each in own.values() if samples(each) >= _FEWEST_STEPS]
        or [max(own.values(), key=samples)]
    ]
    return sorted(kept, key=lambda change: -change.slowdown_percent)
