"""How a job's figures move over many runs, where their level changed, and why."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise, product
from statistics import median

from tracemill.analysis.change_points import LEAST_NOISE, changes_in, with_drifts_joined
from tracemill.analysis.diff import main_change_of
from tracemill.analysis.gaps import listed
from tracemill.analysis.recounts import in_brief, recounts_of
from tracemill.analysis.run_order import in_tag_order, in_time_order, jobs_of
from tracemill.analysis.runs import runs_matching
from tracemill.display.units import for_people, plural, shortened
from tracemill.errors import UsageError
from tracemill.lake.catalog import query
from tracemill.lake.database import Database, Row

# Each measure's name for people, and its unit as a column's name ends.
MEASURES = {
    "step_time": ("step time", "ns"),
    "mean_step_time": ("mean step time", "ns"),
    "bandwidth": ("bus bandwidth", "gb_s"),
    "peak_memory": ("peak memory", "bytes"),
    "output_sqnr": ("output SQNR", "db"),
    "op_counts": ("ops per step", "calls"),
}
_MOST_SERIES = 4
# SQNR can repeat exactly, which would make any difference a change.
_LEAST_NOISE_DB = 0.1
# An exact output, and one with NaN.
_DB_RANGE = -100.0, 200.0
# Each cause takes a query, so a series gets them for its latest changes.
_MOST_EXPLAINED = 8
_RUNS_A_SIDE = 10
# With fewer runs, only a very large change stands out from their noise.
_ENOUGH_RUNS = 6
_IS_MIXED = "SELECT 1 FROM iterations WHERE run = ? HAVING count(DISTINCT (rank, marker, batch)) > 1"


@dataclass(frozen=True)
class TrendPoint:
    """One run's value of one measure."""

    run: str
    time: datetime | None
    # step_time, mean_step_time, bandwidth, peak_memory, output_sqnr or op_counts.
    measure: str
    # What tells a measure's series apart: the kind of step, or the collective.
    series: str | None
    value: float
    # ns, gb_s, bytes, db or calls.
    unit: str
    # The median of the runs since the last change and until the next.
    level: float
    # This run is the first of a new level.
    is_change: bool = False
    # It stands out alone, which is no change.
    is_odd: bool = False
    earlier_level: float | None = None
    cause: str | None = None
    # The change is a drift, and this run is only its middle.
    is_gradual: bool = False
    # Where the runs are of several jobs, the first run of this one's.
    job: str | None = None

    def shown(self, value: float) -> str:
        """A value of this measure, with its unit."""
        return for_people(f"value_{self.unit}", value)

    def describe(self) -> str:
        """What happened at this run, as text."""
        name = MEASURES[self.measure][0] + (f" ({self.series})" if self.series else "")
        if self.measure == "op_counts":
            return f"{self.run}: {self.cause}."
        if self.earlier_level is None:
            return f"{self.run}: {name} stands out, at {self.shown(self.value)} against {self.shown(self.level)}."
        verb = "rose" if self.level > self.earlier_level else "fell"
        share = "" if self.unit == "db" else f" ({self.level / self.earlier_level - 1:+.1%})"
        verb += " gradually, in the runs around this one," * self.is_gradual
        change = f"{name} {verb} from {self.shown(self.earlier_level)} to {self.shown(self.level)}{share}"
        label = "At the peak" if self.measure == "peak_memory" else "Cause"
        return f"{self.run}: {change}." + (f" {label}: {self.cause}." if self.cause else "")


@dataclass(frozen=True, repr=False)
class Trend:
    """The figures of several runs, as `Lake.trend` returns them."""

    # In order.
    runs: list[str]
    # By job, measure and series, and then in the runs' order.
    points: list[TrendPoint]
    # The runs that have mostly other ops than those before, or other ranks.
    unlike_runs: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Trend of {plural(len(self.runs), 'run')}, with {plural(len(self.changes), 'change')}>"

    @property
    def changes(self) -> list[TrendPoint]:
        """The points at which a level or a count changed, in the runs' order."""
        places = {run: place for place, run in enumerate(self.runs)}
        return sorted((point for point in self.points if point.is_change), key=lambda point: places[point.run])

    def describe(self) -> list[str]:
        """The changes, and the odd runs at either end. The mean is left out where the median says the same."""
        if not self.points:
            return [
                "These runs have no step time, bandwidth or peak memory, and `compare` has stored no SQNR for them."
            ]
        changes, by_job = self.changes, defaultdict(list)
        measured = {point.run: point.job for point in self.points}
        for run in filter(measured.__contains__, self.runs):
            by_job[measured[run]].append(run)
        lines = [point.describe() for point in _without_repeats(changes)]
        if not any(point.measure != "op_counts" for point in changes):
            lines.append("No level changed beyond the noise between runs.")
            if (count := max(map(len, by_job.values()))) < _ENOUGH_RUNS:
                lines[-1] = f"No change of level can be shown in {plural(count, 'run')}. Use `diff` to compare two."
        ends = {
            own[0]: "It is the first run, so it may be odd, or the level changed with the second."
            for own in by_job.values()
        }
        ends |= {own[-1]: "The next run will tell whether that lasts." for own in by_job.values()}
        odd = _without_repeats([point for point in self.points if point.is_odd and point.run in ends])
        lines += [f"{point.describe()} {ends[point.run]}" for point in odd]
        if jobs := [job for job in by_job if job]:
            lines.append(f"These runs are of {len(jobs)} jobs, which are followed apart: those of {listed(jobs)}.")
        if self.unlike_runs:
            lines.append(
                f"Many ops, or the ranks, are different in {listed(self.unlike_runs)}. "
                "If that is another job, choose one job's runs by a pattern or a tag."
            )
        return lines


def _without_repeats(points: list[TrendPoint]) -> list[TrendPoint]:
    medians = {(point.run, point.series) for point in points if point.measure == "step_time"}
    return [point for point in points if point.measure != "mean_step_time" or (point.run, point.series) not in medians]


def trend(database: Database, runs: Sequence[str], tags: Mapping[str, str], order_by: str | None) -> Trend:
    with database.current():
        ordered = _in_order(database, runs, tags, order_by)
        about = {row["run"]: row | {"place": place} for place, row in enumerate(ordered)}
        names, (jobs, unlike) = list(about), jobs_of(database, ordered)
        series: defaultdict[tuple[str | None, str], dict[str | None, list[Row]]] = defaultdict(dict)
        rows = database.rows("FROM run_measures WHERE run IN (SELECT unnest(?::VARCHAR[]))", names, runs=names)
        for row in sorted(rows, key=lambda row: about[row["run"]]["place"]):
            # What a cut file lacks is not gone from the job.
            if row["measure"] != "op_counts" or not about[row["run"]]["problems"]:
                job = jobs.get(row["run"])
                series[job, row["measure"]].setdefault(row["series"], []).append(row | {"job": job})
        points: list[TrendPoint] = []
        for job, measure in product(dict.fromkeys(job for job, _ in series), MEASURES):
            ranked = sorted(series[job, measure].values(), key=lambda own: (-len(own), -sum(r["samples"] for r in own)))
            for own in ranked[:_MOST_SERIES]:
                points += _counts(database, own) if measure == "op_counts" else _levels(database, own)
    return Trend(names, points, unlike)


def _in_order(database: Database, patterns: Sequence[str], tags: Mapping[str, str], order_by: str | None) -> list[Row]:
    chosen = set(runs_matching(database.manifest.runs, patterns)) if patterns else database.manifest.runs.keys()
    if not (rows := [row for row in in_time_order(database, chosen) if tags.items() <= row["tags"].items()]):
        raise UsageError("No run has those tags." if tags else "The lake has no runs.")
    return in_tag_order(rows, order_by) if order_by else rows


def _point(row: Row, level: float) -> TrendPoint:
    unit = MEASURES[row["measure"]][1]
    return TrendPoint(row["run"], row["time"], row["measure"], row["series"], row["value"], unit, level, job=row["job"])


def _levels(database: Database, rows: list[Row]) -> Iterator[TrendPoint]:
    values = [row["value"] for row in rows]
    if rows[0]["measure"] == "output_sqnr":
        scaled, least = [min(max(value, _DB_RANGE[0]), _DB_RANGE[1]) for value in values], _LEAST_NOISE_DB
    else:
        scaled, least = [math.log(value) for value in values], LEAST_NOISE
    starts, odd = changes_in(scaled, least)
    starts = list(is_gradual := with_drifts_joined(scaled, starts, odd))
    earlier: list[Row] = []
    for start, stop in pairwise([0, *starts, len(rows)]):
        own, level = rows[start:stop], median(values[start:stop])
        points = [replace(_point(row, level), is_odd=place in odd) for place, row in enumerate(own, start)]
        if earlier:
            cause = _cause(database, earlier, own) if start in starts[-_MOST_EXPLAINED:] else None
            points[0] = replace(
                points[0], is_change=True, earlier_level=_level(earlier), cause=cause, is_gradual=is_gradual[start]
            )
        yield from points
        earlier = own


def _level(rows: Sequence[Row]) -> float:
    level: float = median(row["value"] for row in rows)
    return level


def _cause(database: Database, before: list[Row], after: list[Row]) -> str | None:
    sides = before[-_RUNS_A_SIDE:], after[:_RUNS_A_SIDE]
    usual = [min(side, key=lambda row: abs(row["value"] - _level(side))) for side in sides]
    if not after[0]["measure"].endswith("step_time"):
        is_mended = after[0]["measure"] == "output_sqnr" and _level(after) > _level(before)
        op: str | None = usual[not is_mended]["op"]
        return op
    base, new = (row["run"] for row in usual)
    # Across ranks, or kinds of step, sums over a run mix a cause with the waiting that it causes.
    if database.rows(_IS_MIXED, new, runs=[new]):
        main = main_change_of(database, base, new, after[0]["series"])
        if not main or not main.op or (main.change_ns > 0) != (_level(after) > _level(before)):
            return None
        return shortened(main.op, 100) + ("" if main.rank is None else f" on rank {main.rank}")
    names = [[row["run"] for row in side] for side in sides]
    change = _level(sides[1]) - _level(sides[0])
    found = database.rows(query("trend_cause"), *names, change, runs=[*names[0], *names[1]])
    return shortened(found[0]["op"], 100) if found else None


def _counts(database: Database, rows: list[Row]) -> Iterator[TrendPoint]:
    recounts = recounts_of(database, [row["run"] for row in rows])
    for row in rows:
        own = recounts.get(row["run"])
        yield replace(_point(row, row["value"]), is_change=bool(own), cause=in_brief(own) if own else None)
