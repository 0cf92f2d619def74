"""The function of the model `_rank_states`: which ranks of a flight recorder's dump hang, and because of whom."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from tracemill.lake.hangs.causes import Diagnosis
from tracemill.lake.hangs.dumps import Call, Dump, Job, job_names, jobs_among

# Half of a job can wait for the other half, and whole lists would grow with the square of its size.
MOST_AWAITED = 16

_SCHEMA = pa.schema(
    dict.fromkeys(("run", "dump", "reason", "collective", "group_name", "site", "what", "evidence"), pa.string())
    | dict.fromkeys(("is_cause", "has_dump", "is_busy"), pa.bool_())
    | {"rank": pa.int32(), "seq": pa.int64(), "waits_for": pa.list_(pa.int32())}
)


def rank_states(
    files: duckdb.DuckDBPyRelation,
    groups: duckdb.DuckDBPyRelation,
    calls: duckdb.DuckDBPyRelation,
    routines: duckdb.DuckDBPyRelation,
) -> Iterator[Any]:
    runs: defaultdict[str, dict[tuple[str, int], Dump]] = defaultdict(dict)
    by_file, least_wait_ns = {}, 0
    for row in _rows(files):
        counters = {each["pg_id"]: (each["enqueued"] or 0, each["completed"] or 0) for each in row["counters"]}
        dump = Dump(row["rank"], row["series"], row["written_ns"], row["is_readable"], counters)
        by_file[row["source_id"], row["file"]], least_wait_ns = dump, row["least_wait_ns"]
        # Of a pickle and a JSON file of one name, the later.
        if dump.is_readable or (dump.series, dump.rank) not in runs[row["run"]]:
            runs[row["run"]][dump.series, dump.rank] = dump
    listed: defaultdict[tuple[str, str], dict[str, list[int]]] = defaultdict(dict)
    for row in _rows(groups):
        listed[row["run"], row["series"]][row["group_name"]] = row["ranks"]
    for row in _rows(calls):
        by_file[row.pop("source_id"), row.pop("file")].calls.append(Call(**row))
    routine_calls = cache(lambda: {by_file[row["source_id"], row["file"]]: row["calls"] for row in _rows(routines)})
    for run, dumps in runs.items():
        jobs = list(jobs_among(list(dumps.values())))
        for name, own in zip(job_names(jobs), jobs, strict=True):
            members = {group: ranks for path in {d.series for d in own} for group, ranks in listed[run, path].items()}
            states = _states(Job(own, members, routine_calls), least_wait_ns)
            yield pa.Table.from_pylist([{"run": run, "dump": name, **state} for state in states], _SCHEMA)


def _rows(relation: duckdb.DuckDBPyRelation) -> Iterator[dict[str, Any]]:
    for batch in relation.to_arrow_reader(4096):
        yield from batch.to_pylist()


def _states(job: Job, least_wait_ns: float) -> Iterator[dict[str, Any]]:
    found = Diagnosis(job, least_wait_ns)
    faults = found.causes | found.suspects if found.is_hang else {}
    awaited = {wait: sorted({*wait.late, *wait.missing})[: MOST_AWAITED + 1] for wait in set(found.waits.values())}
    for rank in sorted({*job.dumps, *faults}):
        dump, wait = job.dumps.get(rank), found.waits.get(rank)
        state: dict[str, Any] = {"rank": rank, "has_dump": bool(dump), "is_busy": bool(dump and dump.unfinished)}
        if fault := faults.get(rank):
            call = fault.call
            is_cause = rank in found.causes or None
            state |= {"is_cause": is_cause, "reason": fault.reason, "what": fault.what, "evidence": fault.evidence}
        elif wait and found.is_hang:
            call = found.heads[rank]
            state |= {"is_cause": False, "reason": "waiting", "what": f"got no further than {call}"}
        else:
            yield state
            continue
        peers = awaited[wait] if wait and state["reason"] in ("waiting", "cycle") else []
        state["waits_for"] = [peer for peer in peers if peer != rank][:MOST_AWAITED]
        yield state | {"collective": call.collective, "group_name": call.group_name, "seq": call.seq, "site": call.site}
