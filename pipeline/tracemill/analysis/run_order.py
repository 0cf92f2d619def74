"""The order in which runs are followed, and which of them are of one job."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from tracemill.errors import UsageError
from tracemill.lake.database import Database, Row

# Files that were written so soon after each other were copied together, in any order.
_COPIED_WITHIN = timedelta(seconds=1)
# The share of their ops that two runs of the same code have in common.
_ALIKE = 0.6
# A change, its revert and its return take three turns. Two jobs take five in three nights.
_TURNS_OF_JOBS = 5
# With more unlike sets of ops than this, their names depend on the run.
_MOST_KINDS = 40
_RUNS = """
SELECT run, time, tags, ranks, problems,
    epoch_us(time) IN (SELECT modified_ns // 1000 FROM raw_sources) IS TRUE AS is_files_time
FROM runs"""
_OPS = """
WITH chosen AS (SELECT unnest(?::VARCHAR[]) AS run)
SELECT ops, markers, list(run) AS runs
FROM (SELECT run, list_sort(list(DISTINCT op)) AS ops FROM _run_ops SEMI JOIN chosen USING (run) GROUP BY run)
LEFT JOIN (SELECT run, list_sort(list(DISTINCT marker)) AS markers FROM iterations GROUP BY run) USING (run)
GROUP BY ops, markers"""


def in_time_order(database: Database, runs: Collection[str]) -> list[Row]:
    """Their rows of `runs`. Those without a time come first, and names decide where times cannot."""
    rows = sorted((row for row in database.rows(_RUNS) if row["run"] in runs), key=lambda r: r["time"] or datetime.min)
    times = {row["run"]: row["time"] or datetime.min for row in rows}
    for earlier, row in pairwise(row for row in rows if row["is_files_time"]):
        if row["time"] - earlier["time"] < _COPIED_WITHIN:
            times[row["run"]] = times[earlier["run"]]
    return sorted(rows, key=lambda row: (times[row["run"]], _natural(row["run"])))


def in_tag_order(rows: Sequence[Row], tag: str) -> list[Row]:
    if lacking := [row["run"] for row in rows if tag not in row["tags"]]:
        raise UsageError(f"'{lacking[0]}' has no tag '{tag}' to order by. Tag it, or choose other runs.")
    values = [row["tags"][tag] for row in rows]
    are_numbers = all(re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?", value) for value in values)
    # As versions, 2.9 and 0.9 come before 2.11 and 0.10.
    are_versions = all(re.fullmatch(r"[1-9][0-9]*(\.(0|[1-9][0-9]*))?", value) for value in values)
    are_versions |= any(re.fullmatch(r"[0-9]+\.[1-9]0", value) for value in values)
    if are_numbers and not are_versions:
        return sorted(rows, key=lambda row: float(row["tags"][tag]))
    return sorted(rows, key=lambda row: _natural(row["tags"][tag]))


def _natural(text: str) -> list[object]:
    """So that 9 comes before 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,30})", text))]


def jobs_of(database: Database, rows: Sequence[Row]) -> tuple[dict[str, str], list[str]]:
    """The first run of each run's job, and the runs from which a job has mostly other ops, or other ranks.

    Unlike runs that keep taking turns are of two jobs, as are those with no step marker in common. If one kind
    just follows another, the job may have changed.
    """
    names = [row["run"] for row in rows]
    found = database.rows(_OPS, names, runs=names)
    ops = {run: own for row in found for own in [frozenset(row["ops"])] for run in row["runs"]}
    markers = {run: set(row["markers"] or [None]) for row in found for run in row["runs"]}
    kinds: defaultdict[tuple[int, frozenset[str]], list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        if (own := ops.get(row["run"])) and not row["problems"] and len(kinds) <= _MOST_KINDS:
            alike = (kind for kind in kinds if kind[0] == row["ranks"] and _shared(kind[1], own) >= _ALIKE)
            kinds[next(alike, (row["ranks"], own))].append(place)
    jobs: list[list[int]] = []
    breaks = []
    for (_, own), places in kinds.items() if len(kinds) <= _MOST_KINDS else ():
        marked = (job for job in jobs if markers[names[job[-1]]] & markers[names[places[0]]])
        if fitting := [job for job in marked if _turns(job, places) < _TURNS_OF_JOBS]:
            max(fitting, key=lambda job: _shared(ops[names[job[-1]]], own)).extend(places)
            breaks.append(names[places[0]])
        else:
            jobs.append(places)
    return {names[place]: names[job[0]] for job in jobs for place in job} if jobs[1:] else {}, breaks


def _shared(some: frozenset[str], others: frozenset[str]) -> float:
    return len(some & others) / max(len(some), len(others))


def _turns(some: list[int], others: list[int]) -> int:
    own = set(some)
    return sum((earlier in own) != (later in own) for earlier, later in pairwise(sorted(some + others)))
