"""How a job's figures move over many runs, where their level changed, and why."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from statistics import median

from tracemill.analysis.change_points import changes_in
from tracemill.analysis.diff import diff
from tracemill.analysis.recounts import in_brief, recounts_of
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
# Memory and SQNR can repeat exactly, and would make any difference a change. A share, and dB.
_LEAST_NOISE, _LEAST_NOISE_DB = 0.001, 0.1
# An exact output, and one with NaN.
_DB_RANGE = -100.0, 200.0
# Each cause takes a query, so a series gets them for its latest changes.
_MOST_EXPLAINED = 8
_RUNS_A_SIDE = 10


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
        change = f"{name} {verb} from {self.shown(self.earlier_level)} to {self.shown(self.level)}{share}"
        return f"{self.run}: {change}." + (f" Cause: {self.cause}." if self.cause else "")


@dataclass(frozen=True, repr=False)
class Trend:
    """The figures of several runs, as `Lake.trend` returns them."""

    # In order.
    runs: list[str]
    # By measure and series, and then in the runs' order.
    points: list[TrendPoint]

    def __repr__(self) -> str:
        return f"<Trend of {plural(len(self.runs), 'run')}, with {plural(len(self.changes), 'change')}>"

    @property
    def changes(self) -> list[TrendPoint]:
        """The points at which a level or a count changed, in the runs' order."""
        places = {run: place for place, run in enumerate(self.runs)}
        return sorted((point for point in self.points if point.is_change), key=lambda point: places[point.run])

    def describe(self) -> list[str]:
        """The changes, and whether the latest run stands out. The mean is left out where the median says the same."""
        changes = self.changes
        medians = {(point.run, point.series) for point in changes if point.measure == "step_time"}
        lines = [p.describe() for p in changes if p.measure != "mean_step_time" or (p.run, p.series) not in medians]
        if not any(point.measure != "op_counts" for point in changes):
            is_short = len(self.runs) < 6
            lines.append("No level changed beyond the noise between runs." + " So few runs can show little." * is_short)
        odd = (point for point in self.points if point.is_odd and point.run == self.runs[-1])
        return lines + [f"{point.describe()} The next run will tell whether that lasts." for point in odd]


def trend(database: Database, runs: Sequence[str], tags: Mapping[str, str], order_by: str | None) -> Trend:
    with database.current():
        times = _in_order(database, runs, tags, order_by)
        names, places = list(times), {run: place for place, run in enumerate(times)}
        series: defaultdict[str, defaultdict[str | None, list[Row]]] = defaultdict(lambda: defaultdict(list))
        rows = database.rows("FROM run_measures WHERE run IN (SELECT unnest(?::VARCHAR[]))", names, runs=names)
        for row in sorted(rows, key=lambda row: places[row["run"]]):
            series[row["measure"]][row["series"]].append(row | {"time": times[row["run"]]})
        points: list[TrendPoint] = []
        for measure in MEASURES:
            ranked = sorted(series[measure].values(), key=lambda own: (-len(own), -sum(row["samples"] for row in own)))
            for own in ranked[:_MOST_SERIES]:
                points += _counts(database, own) if measure == "op_counts" else _levels(database, own)
    return Trend(names, points)


def _in_order(
    database: Database, patterns: Sequence[str], tags: Mapping[str, str], order_by: str | None
) -> dict[str, datetime | None]:
    chosen = set(runs_matching(database.manifest.runs, patterns)) if patterns else database.manifest.runs.keys()
    rows = [row for row in database.rows("SELECT run, time, tags FROM runs") if row["run"] in chosen]
    if not (rows := [row for row in rows if tags.items() <= row["tags"].items()]):
        raise UsageError("No run has those tags." if tags else "The lake has no runs.")
    if lacking := [row["run"] for row in rows if order_by and order_by not in row["tags"]]:
        raise UsageError(f"'{lacking[0]}' has no tag '{order_by}' to order by. Tag it, or choose other runs.")
    rows.sort(
        key=lambda row: (_natural(row["tags"].get(order_by, "")), row["time"] or datetime.min, _natural(row["run"]))
    )
    return {row["run"]: row["time"] for row in rows}


def _natural(text: str) -> list[object]:
    """So that 9 comes before 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,30})", text))]


def _point(row: Row, level: float) -> TrendPoint:
    unit = MEASURES[row["measure"]][1]
    return TrendPoint(row["run"], row["time"], row["measure"], row["series"], row["value"], unit, level)


def _levels(database: Database, rows: list[Row]) -> Iterator[TrendPoint]:
    values = [row["value"] for row in rows]
    if rows[0]["measure"] == "output_sqnr":
        starts, odd = changes_in([min(max(value, _DB_RANGE[0]), _DB_RANGE[1]) for value in values], _LEAST_NOISE_DB)
    else:
        starts, odd = changes_in([math.log(value) for value in values], _LEAST_NOISE)
    earlier: list[Row] = []
    for start, stop in pairwise([0, *starts, len(rows)]):
        own, level = rows[start:stop], median(values[start:stop])
        points = [replace(_point(row, level), is_odd=place in odd) for place, row in enumerate(own, start)]
        if earlier:
            cause = _cause(database, earlier, own) if start in starts[-_MOST_EXPLAINED:] else None
            points[0] = replace(points[0], is_change=True, earlier_level=_level(earlier), cause=cause)
        yield from points
        earlier = own


def _level(rows: Sequence[Row]) -> float:
    level: float = median(row["value"] for row in rows)
    return level


def _cause(database: Database, before: list[Row], after: list[Row]) -> str | None:
    if not after[0]["measure"].endswith("step_time"):
        op: str | None = after[0]["op"]
        return op
    sides = before[-_RUNS_A_SIDE:], after[:_RUNS_A_SIDE]
    base, new = (min(side, key=lambda row: abs(row["value"] - _level(side)))["run"] for side in sides)
    # Across ranks, or kinds of step, sums over a run mix a cause with the waiting that it causes.
    if database.rows("FROM iteration_summary WHERE run = ? QUALIFY ranks > 1 OR count(*) OVER () > 1", new, runs=[new]):
        main = diff(database, base, new).main_change
        if not main or not main.op:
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
