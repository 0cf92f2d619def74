from pathlib import PurePath

import pytest

from builders import kernel, launch, rows, span, step, write_trace
from tracemill.readers.ranks import ranks_in_paths

KERNELS = "SELECT rank, operator, count(*), sum(dur_ns) FROM kernels GROUP BY ALL ORDER BY operator"


def rank_events(rank, start=1000):
    """Three steps of 100 us. Correlations and the device's number are the same on every rank."""
    events = []
    for n in range(3):
        at = start + 100 * n
        host = [step(n, at, 100), span(f"op{rank}", at + 1, 5), launch(n + 1, at + 2)]
        events += [event | {"pid": 100 + rank} for event in host] + [kernel("k", at + 10, 20 + rank, n + 1)]
    return events


def by_pid_label(rank, label="[TP0{}]"):
    return [event | {"pid": f"{label.format(rank)} {event['pid']}"} for event in rank_events(rank)]


def by_process_name(rank):
    events = [event | {"pid": event["pid"] + 1000 * rank} for event in rank_events(rank)]
    names = [{"ph": "M", "name": "process_name", "pid": pid, "args": {"name": f"RANK {rank} - GPU"}}
             for pid in {event["pid"] for event in events}]  # fmt: skip
    return events + names


def by_arguments(rank):
    return [
        event | {"pid": event["pid"] + 1000 * rank, "args": event["args"] | {"rank": rank, "pid_raw": event["pid"]}}
        for event in rank_events(rank)
    ]


@pytest.mark.parametrize(
    "labelled", [by_pid_label, lambda rank: by_pid_label(rank, "[TP00-PP0{}]"), by_process_name, by_arguments]
)
def test_each_rank_of_a_merged_trace_is_linked_and_timed_apart(dumps, load, labelled):
    events = sorted(labelled(0) + labelled(1), key=lambda event: event.get("ts", 0))

    lake = load(write_trace(dumps / "merged.json", events, rank=0, distributedInfo={"world_size": 2}))

    assert rows(lake, KERNELS) == [(0, "op0", 3, 60_000), (1, "op1", 3, 63_000)]
    assert rows(lake, "SELECT iteration_ns, ranks FROM iteration_summary") == [(100_000, 2)]
    assert rows(lake, "SELECT sources, files, ranks FROM runs") == [(2, 1, 2)]
    assert rows(lake, "SELECT * FROM missing_ranks") == []


def test_traces_joined_without_labels_are_told_apart_by_their_order(dumps, load):
    lake = load(write_trace(dumps / "merged.json", rank_events(0) + rank_events(1), rank=0))

    assert rows(lake, KERNELS) == [(None, "op0", 3, 60_000), (None, "op1", 3, 63_000)]


def test_shuffled_traces_without_labels_are_not_linked_at_random(dumps, load):
    lake = load(write_trace(dumps / "merged.json", sorted(rank_events(0) + rank_events(1), key=lambda e: e["ts"])))

    assert rows(lake, "SELECT count(operator) FROM kernels") == [(0,)]
    assert rows(lake, "SELECT code FROM diagnostics") == [("mixed_processes",)]


def test_work_counts_once_beside_the_per_rank_files(dumps, load):
    write_trace(dumps / "merged.json", by_pid_label(0) + by_pid_label(1))
    write_trace(dumps / "a.json", rank_events(0), rank=0, baseTimeNanoseconds=10**18)
    write_trace(dumps / "later.json", rank_events(1, start=9000), rank=1)

    lake = load(dumps)

    # Rank 0 is in two files. Rank 1 was traced twice, at different times.
    assert rows(lake, KERNELS) == [(0, "op0", 3, 60_000), (1, "op1", 6, 126_000)]
    ((message,),) = rows(lake, "SELECT message FROM sources WHERE status = 'skipped'")
    assert "a.json" in message


def test_the_merged_copy_counts_where_the_per_rank_file_is_cut(dumps, load):
    write_trace(dumps / "merged.json", by_pid_label(0) + by_pid_label(1))
    cut = write_trace(dumps / "a.json", rank_events(0), rank=0)
    cut.write_text(cut.read_text()[:700])

    assert rows(load(dumps), KERNELS) == [(0, "op0", 3, 60_000), (1, "op1", 3, 63_000)]


def test_a_merged_export_reads_back_as_its_ranks(dumps, load, tmp_path):
    for rank in (0, 1):
        write_trace(dumps / f"{rank}.json", rank_events(rank), rank=rank)
    (merged,) = load(dumps).export("dumps", tmp_path / "again.json", merge=True)

    found = rows(load(merged), KERNELS.replace("GROUP", "WHERE run = 'again' GROUP"))

    assert found == [(0, "op0", 3, 60_000), (1, "op1", 3, 63_000)]


@pytest.mark.parametrize(
    "ranks",
    [
        {"trace-rank-1.json": 1, "iter_10/rank12_trace.json.gz": 12, "Rank_3/trace.json": 3, "front_end.json": None},
        {"trace.rank.0.json": 0, "globalRank5.json": 5},
        {"1.5-TP-0-DP-0.json": 0, "1.5-TP-1-DP-1.json": 1, "2.5-TP-1-DP-1.json": 1},
        {"TP-0-PP-0.json": 0, "TP-1-PP-0.json": 1, "TP-0-PP-1.json": 2, "TP-1-PP-1.json": 3},
        {"dp0_tp0_rank0.json": 0, "dp1_tp0_rank0.json": 1},
        {"node_rank0_local_rank1.json": 0, "node_rank1_local_rank0.json": 1},
        {"llama_tp8.json": None, "lora_rank_8.json": None, "frank2.json": None, "rank0_vs_rank1.json": None},
    ],
)
def test_ranks_in_names(ranks):
    found = ranks_in_paths([PurePath(name) for name in ranks])

    assert {name: found.get(PurePath(name)) for name in ranks} == ranks


def test_a_merge_of_one_rank_counts_once_too(dumps, load):
    write_trace(dumps / "merged.json", by_pid_label(0))
    write_trace(dumps / "a.json", rank_events(0), rank=0)

    assert rows(load(dumps), KERNELS) == [(0, "op0", 3, 60_000)]


def test_a_name_gives_the_rank_only_where_the_header_does_not(dumps, load):
    write_trace(dumps / "rank5.json", rank_events(0))
    write_trace(dumps / "rank6.json", rank_events(1), rank=1)

    lake = load(dumps)

    assert rows(lake, "SELECT rank FROM sources ORDER BY path") == [(5,), (1,)]
    assert rows(lake, "SELECT rank, code FROM diagnostics") == [(5, "assumed_rank")]
