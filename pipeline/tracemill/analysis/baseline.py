"""The runs that a new one is held against, what they lack, and their memory and bandwidth."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tracemill.analysis.gaps import is_scheduled, listed, scopes_of
from tracemill.analysis.gate import UNKNOWN_SPREAD, Figure, Limit, Measured, measured
from tracemill.analysis.run_order import in_time_order
from tracemill.analysis.runs import runs_matching
from tracemill.errors import UsageError
from tracemill.lake.catalog import query
from tracemill.lake.database import Database, Row

# A larger world size is a damaged header.
_MOST_RANKS = 1 << 22
_MOST_RUNS = 30
_LIMITS: dict[str, Limit] = {"peak_memory": "max_memory_growth", "bandwidth": "max_bandwidth_drop"}


def baseline_of(database: Database, patterns: Sequence[str], new: str, last: int | None) -> list[str]:
    """In order of time. A pattern that matches the new run stands for the runs before it."""
    if len(patterns) == 1 and patterns[0] in database.manifest.runs:
        return list(patterns)
    matches = [runs_matching(database.manifest.runs, [pattern]) for pattern in patterns]
    order = [row["run"] for row in in_time_order(database, {run for own in matches for run in own})]
    earlier = set(order[: order.index(new)] if new in order else order)
    chosen = {run for own in matches for run in (earlier.intersection(own) if new in own else own)}
    if not (runs := [run for run in order if run in chosen]):
        raise UsageError(f"The baseline has no run from before '{new}'. `tracemill runs` lists the runs' times.")
    return runs[-(last or _MOST_RUNS) :]


def other_measures(
    database: Database, baseline: list[str], new: str, bandwidth: list[Row]
) -> tuple[list[Measured], dict[str, str]]:
    """Memory and bandwidth, and why a limit cannot be judged: a lesser figure does not stand in for the main one."""
    series: defaultdict[tuple[str, str | None], dict[str, Figure]] = defaultdict(dict)
    sql = "FROM run_measures WHERE run IN ? AND measure IN ?"
    for row in database.rows(sql, runs := [*baseline, new], list(_LIMITS), runs=runs):
        spread = UNKNOWN_SPREAD if row["spread"] is None else row["spread"]
        series[row["measure"], row["series"]][row["run"]] = Figure(row["value"], spread, row["samples"])
    measures, missing = [], {}
    for (measure, label), figures in series.items():
        if new in figures and (own := [figures[run] for run in baseline if run in figures]):
            name = measure.replace("_", " ") + (f" ({label})" if label else "")
            measures.append(measured(_LIMITS[measure], name, own, figures[new]))
        elif (measure, label) == ("peak_memory", None):
            lacking = "the baseline" if new in figures else f"'{new}'"
            missing["max_memory_growth"] = f"{lacking} has no record of the device's memory"
    collectives = [row for row in bandwidth if row["size_bytes"] and row["base_gb_s"]]
    if collectives and not (largest := max(collectives, key=lambda row: row["size_bytes"]))["new_gb_s"]:
        name = f"{largest['traffic']} of {largest['size_bytes']:,} bytes"
        missing["max_bandwidth_drop"] = f"'{new}' has no bandwidth for the baseline's largest collective, {name}"
    return measures, missing


def step_gaps(database: Database, base: str, new: str, counts: Mapping[str, int]) -> Iterator[str]:
    """The ranks and steps that a run should have, going by its own records and by the other run."""
    steps: dict[str, dict[int, set[int]]] = {base: {}, new: {}}
    for row in database.rows(query("diff_numbered_steps"), base, new):
        steps[row["run"]][row["rank"]] = set(row["steps"] or ())
    scopes = {run: scopes_of(database.manifest, run, "chrome_trace") for run in steps}
    others, absent = {base: new, new: base}, {}
    for run, other in others.items():
        sizes = [source.properties.get("world_size") for source in database.manifest.sources_of(run)]
        size = max(filter(None, [*sizes, *(scope.world_size for scope in scopes[run])]), default=0)
        expected = range(min(size, _MOST_RANKS)) or steps[other]
        absent[run] = [rank for rank in expected if rank not in steps[run] and is_scheduled(scopes[run], rank=rank)]
    for run, other in others.items():
        # Jobs are often profiled on a few ranks only, and then both runs have the same few.
        is_sampled = absent[other] and steps[run].keys() == steps[other].keys() and not scopes[run]
        if absent[run] and not is_sampled:
            yield f"'{run}' has no steps on rank {listed(sorted(absent[run]))}"
        # The format allows a trace to end without its bracket, so only its length can show a cut.
        notes = (note for source in database.manifest.sources_of(run) for note in source.diagnostics)
        if counts[run] < counts[other] and any(note.code == "unclosed_list" for note in notes):
            yield f"'{run}' has a trace that is not closed, and fewer steps than '{other}'"
        # Without a recorded schedule, the other run's may have been longer.
        due = [step for own in steps[other].values() for step in own if any(s.has(step, None) for s in scopes[run])]
        last = max([*due, *(step for own in steps[run].values() for step in own)], default=0)
        if behind := sorted(rank for rank, own in steps[run].items() if own and max(own) < last):
            yield f"'{run}' does not reach step {last} on rank {listed(behind)}"
