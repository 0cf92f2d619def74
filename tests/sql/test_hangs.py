"""Which ranks are to blame for a hang. Each expected rank is one that a fault was injected into."""

import os
import shutil
import time
from pathlib import Path

import pytest

import tracemill
from builders import SAMPLES
from simulated_hangs import dump, entry, simulate, write

RECORDED = Path(__file__).parents[1] / "data/hangs"
SEEDS = range(int(os.environ.get("HANG_SEEDS", "64")))
FOUR, PAIR = {"0": range(4)}, {"0": range(2)}


def done(count, group="0"):
    return [entry(n, group, n + 1, state="completed") for n in range(count)]


def waiting(count, groups=FOUR, **more):
    """Finished `count` calls, and in the next."""
    return dump(groups, [*done(count), entry(count, "0", count + 1, **more)])


def gloo(count):
    return dump(FOUR, [entry(n, "0", n + 1, profiling_name="gloo:all_reduce", retired=True) for n in range(count)])


def batch(first, seq, *names, state="scheduled"):
    calls = [entry(first + n, "0", 0, name, p2p=seq) for n, name in enumerate(names)]
    return [*calls, entry(first + len(names), "0", 0, "coalesced", state, p2p=seq, is_p2p=True)]


def ring(rank, batches):
    names = f"send {rank}->{(rank + 1) % 4}", f"recv {rank}<-{(rank - 1) % 4}"
    return dump(FOUR, batch(0, 1, *names, state="completed") + batch(3, 2, *names) * (batches - 1))


def looped(step, rest, finished=0, groups=None, backend="nccl"):
    """Three steps with a call in each group of `step`, and then those of `rest`, of which some finished."""
    names, entries = step * 3 + rest, []
    for n, group in enumerate(names):
        state = "completed" if n < 9 + finished else "scheduled"
        more = {"pg_id": (step.index(group) + 1) % 3, "profiling_name": f"{backend}:all_reduce"}
        entries.append(entry(n, group, names[: n + 1].count(group), state=state, **more))
    return dump(GRID if groups is None else groups, entries)


GRID = {"0": range(4), "1": [0, 1], "2": [2, 3], "3": [0, 2], "4": [1, 3]}
GLOO_STYLE = {"groups": {}, "backend": "gloo"}
TRIANGLE = {"0": range(4), "1": [0, 1], "2": [1, 2], "3": [0, 2]}
EIGHT, LARGE = {"0": range(8)}, {"0": range(4096), "1": range(8)}
HELD = {"0": range(4), "1": [0, 1], "2": [2, 3]}
# Each case's dumps, and its causes; None if it is no hang.
BUILT = {
    "in_flight": ({rank: waiting(5) for rank in range(4)}, None),
    "some_have_finished": ({0: waiting(5), 1: waiting(5), 2: dump(FOUR, done(6)), 3: dump(FOUR, done(6))}, None),
    "dumped_in_turn": ({0: waiting(2), 1: waiting(4), 2: dump(FOUR, done(5)), 3: waiting(5)}, None),
    "healthy_without_a_file": ({rank: dump(FOUR, done(5)) for rank in range(3)}, None),
    "uneven_all_to_all": ({rank: waiting(5, name="all_to_all", size=rank) for rank in range(4)}, None),
    "finished_batches": ({rank: ring(rank, 1) for rank in range(4)}, None),
    "batches_in_flight": ({rank: ring(rank, 2) for rank in range(4)}, None),
    "batch_lacks_a_rank": ({rank: ring(rank, 1 if rank == 2 else 2) for rank in range(4)}, {2: "never_arrived"}),
    "one_dumped_early": (
        {rank: waiting(5, EIGHT) for rank in range(6)} | {6: waiting(2, EIGHT), 7: dump(EIGHT, done(5))},
        {7: "never_arrived"},
    ),
    "root_ran_ahead": (
        {0: dump(FOUR, [*done(5), entry(5, "0", 6, "broadcast", "completed")]), 3: dump(FOUR, done(5))}
        | {rank: waiting(5, name="broadcast") for rank in (1, 2)},
        {3: "never_arrived"},
    ),
    "tie": ({0: waiting(0, PAIR), 1: waiting(0, PAIR, name="broadcast")}, dict.fromkeys((0, 1), "disagreement")),
    "tie_after_a_routine": ({0: waiting(5, PAIR, size=4), 1: waiting(5, PAIR)}, {0: "other_size"}),
    "skipped_in_a_subgroup": (
        {0: looped("130", "1"), 1: looped("140", "40", 1), 2: looped("230", "23", 1), 3: looped("240", "240", 2)},
        {1: "cycle"},
    ),
    # Rank 0 posted a receive and stopped. Rank 2 would send it after a call with rank 1, which waits for rank 0.
    "stopped_with_a_receive_open": (
        {0: dump(TRIANGLE, [entry(0, "3", 0, "recv 0<-1", p2p=1)]), 3: dump(TRIANGLE, [])}
        | {rank: dump(TRIANGLE, [entry(0, str(rank), 1)]) for rank in (1, 2)},
        {0: "never_arrived"},
    ),
    "device_stalled": (
        {rank: waiting(5, state="scheduled" if rank == 2 else "started") for rank in range(4)},
        {2: "never_started"},
    ),
    "one_device_is_early": ({rank: waiting(5, state="scheduled" if rank else "started") for rank in range(4)}, None),
    "most_were_dumped_earlier": (
        {rank: dump(FOUR, [*done(3), *(entry(n, "0", n + 1) for n in range(3, 6))]) for rank in range(3)}
        | {3: waiting(5)},
        None,
    ),
    "victim_killed_while_dumping": (
        {0: dump(GRID, [entry(0, "1", 1)]), 1: b"", 2: dump(GRID, [entry(0, "2", 1)]), 3: dump(GRID, [])},
        {3: "never_arrived"},
    ),
    "a_group_of_one": ({rank: looped(step, "", **GLOO_STYLE) for rank, step in enumerate(("001", "001", "002"))}, None),
    "half_died": ({rank: gloo(6) for rank in (0, 2)}, dict.fromkeys((1, 3), "no_file")),
    # The calls of ranks 1 and 2 with rank 3 failed, and gloo lists no members.
    "highest_died": (
        {0: looped("130", "13", 1, **GLOO_STYLE), 1: looped("140", "14", 2, **GLOO_STYLE)}
        | {2: looped("230", "2", 1, **GLOO_STYLE)},
        {3: "no_file"},
    ),
    "cycle": (
        {rank: dump(TRIANGLE, [entry(0, str(rank + 1), 1)]) for rank in range(3)} | {3: waiting(0, TRIANGLE)},
        dict.fromkeys(range(3), "cycle"),
    ),
    "both_receive": (
        {rank: dump(PAIR, [entry(0, "0", 0, f"recv {rank}<-{1 - rank}", p2p=1)]) for rank in range(2)},
        dict.fromkeys(range(2), "cycle"),
    ),
    # Rank 2 has issued all that rank 3 did, but holds a call that rank 3 finished.
    "stuck_behind_another": (
        {0: dump(HELD, []), 2: dump(HELD, [entry(8, "2", 9), entry(9, "0", 4)], {0: (4, 3), 2: (9, 8)})}
        | {rank: dump(HELD, [entry(9, "0", 4)], {0: (4, 3), 1 + rank // 2: (9, 9)}) for rank in (1, 3)},
        {0: "never_arrived", 2: "stuck"},
    ),
    "gloo_timed_out": ({rank: gloo(5 if rank == 1 else 6) for rank in range(4)}, {1: "never_arrived"}),
    "gloo_dumped_early": ({rank: gloo(3 if rank == 1 else 6) for rank in range(4)}, None),
    "old_file": ({rank: waiting(5, retired=True) for rank in range(3)} | {3: waiting(1)}, {3: "old_file"}),
    # The others have gone on issuing until their rings lost the call that they wait in.
    "ring_overran": (
        {rank: dump(FOUR, [entry(n, "0", n + 1) for n in range(20, 30)], {0: (30, 5)}) for rank in range(3)}
        | {3: dump(FOUR, done(5))},
        {3: "never_arrived"},
    ),
    "all_timed_out": ({rank: waiting(5, retired=True) for rank in range(4)}, {}),
    "few_files": ({rank: waiting(5, LARGE) for rank in range(8)}, {}),
}
GLOO = {
    "healthy": None,
    "gloo_hang": {2: "other_call"},
    "mismatch": {3: "other_size"},
    "dead": {1: "no_file"},
    "subgroup": {3: "never_arrived"},
    "receive": {0: "never_arrived"},
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hangs")
    shutil.copytree(RECORDED, runs := folder / "runs", copy_function=shutil.copyfile)
    shutil.copytree(SAMPLES / "gloo_hang", runs / "gloo_hang")
    for name, (dumps, _) in BUILT.items():
        write(runs / name, dumps)
    for seed in SEEDS:
        write(runs / f"seed{seed}", simulate(seed)[0])
    for rank, content in BUILT["one_dumped_early"][0].items():
        write(runs / f"nodes/node{rank // 4}", {rank: content})
    write(runs / "restarts/first", BUILT["batch_lacks_a_rank"][0])
    write(runs / "restarts/second", BUILT["in_flight"][0])
    now = time.time_ns()
    # The host is far ahead of its device, and made its last call just now.
    ahead = [*done(5), entry(5, "0", 6, time_created_ns=now - 2 * 10**9), entry(6, "0", 7, time_created_ns=now)]
    write(runs / "fresh", {0: dump(PAIR, ahead), 1: dump(PAIR, done(5))})
    os.utime(runs / "fresh/trace_0", ns=(now + 10**7, now + 10**7))
    tracemill.ingest(sorted(runs.iterdir()), folder / "lake")
    with tracemill.open(folder / "lake") as opened:
        yield opened


def rows(lake, sql):
    return lake.connection.execute(sql).fetchall()


@pytest.fixture(scope="module")
def causes(lake):
    found = {run: {} for (run,) in rows(lake, "SELECT run FROM findings WHERE kind = 'hang'")}
    for run, rank, reason in rows(lake, "SELECT run, rank, reason FROM hung_ranks WHERE is_cause"):
        found[run][rank] = reason
    return found


def test_simulated_jobs(causes):
    expected = {seed: simulate(seed)[1] or None for seed in SEEDS}

    assert {s: (causes.get(f"seed{s}"), want) for s, want in expected.items() if causes.get(f"seed{s}") != want} == {}


@pytest.mark.parametrize("name", [*BUILT, *GLOO])
def test_exactly_the_faulty_ranks_are_named(causes, name):
    assert causes.get(name) == (GLOO[name] if name in GLOO else BUILT[name][1])


def test_files_written_just_after_the_call_show_work_in_flight(causes):
    assert "fresh" not in causes


def test_folders_are_one_job_unless_they_repeat_ranks(lake, causes):
    assert causes["nodes"] == {7: "never_arrived"}
    assert rows(lake, "SELECT DISTINCT dump FROM hung_ranks WHERE run = 'restarts'") == [("first/trace_*",)]


def test_waits_are_followed_across_groups(lake):
    found = rows(lake, "SELECT rank, waits_for, group_name FROM hung_ranks WHERE run = 'subgroup' ORDER BY rank")

    assert found == [(0, [2, 3], "0"), (1, [2, 3], "0"), (2, [3], "2"), (3, [], "2")]


def test_the_finding_names_the_rank_the_call_and_the_users_line(lake):
    [finding] = lake.findings(["one_dumped_early"])

    assert finding.claim == "The job hangs because rank 7 never called all_reduce 6 of group 0 at train.py:42."
    assert finding.evidence.startswith("6 ranks wait in it") and "py-spy" in finding.remedy


def test_ranks_that_were_not_collected_are_not_accused(lake):
    [finding] = lake.findings(["few_files"])

    assert "do not show which rank" in finding.claim and "(4,088 in all) left no file" in finding.evidence


def test_the_summary(lake):
    hung, healthy = lake.summaries(["gloo_hang", "in_flight"])

    assert hung.flight_recorder == tracemill.RecordedRanks(4, 4, 3, [2])
    assert healthy.flight_recorder == tracemill.RecordedRanks(4, 4, 0, [])
