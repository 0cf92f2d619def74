import json
import random

import pytest

from builders import SAMPLES, kernel, launch, rows, span, step, write_trace
from simulated_ranks import TRANSFER, write_ranks


def test_planted_stragglers_are_found_despite_skewed_clocks_and_even_runs_raise_no_alarm(dumps, load):
    planted = {}
    for seed in range(12):
        rng = random.Random(seed)
        ranks = rng.choice([2, 4, 8])
        slow, delay = rng.randrange(ranks), rng.choice([60, 200, 900])
        write_ranks(dumps / f"slow{seed}", ranks, lambda r, _, s=slow, d=delay: d * (r == s), jitter=20, seed=seed)
        write_ranks(dumps / f"even{seed}", ranks, lambda *_: 0, jitter=rng.choice([0, 20, 300]), seed=seed)
        planted[f"slow{seed}"] = [slow]
    write_ranks(dumps / "taking_turns", 3, lambda rank, number: 500 * (rank == number % 3))
    write_ranks(dumps / "one_hiccup", 4, lambda rank, number: 5000 * (rank == 1 and number == 2), jitter=20)
    write_ranks(dumps / "too_slight", 4, lambda rank, _: 5 * (rank == 1))
    write_ranks(dumps / "two", 8, lambda rank, _: 400 * (rank in (2, 5)), jitter=20)

    lake = load(dumps, batch=True)

    found = rows(lake, "SELECT run, list(rank ORDER BY rank) FROM stragglers WHERE is_straggler GROUP BY run")
    assert dict(found) == planted | {"two": [2, 5]}


def test_a_collective_is_split_into_waiting_and_transfer(dumps, load):
    skews = write_ranks(dumps, 4, lambda rank, _: 300 * (rank == 3), steps=2, calls=1)

    lake = load(dumps)

    columns = "rank, last_rank, wait_ns, transfer_ns, transfer_busbw_gb_s"
    # 4 MB times 2 * 3 / 4, in 100 us.
    assert rows(lake, f"SELECT {columns} FROM collective_waits WHERE step = 0") == [
        (rank, 3, 300_000 * (rank != 3), 1000 * TRANSFER, 60) for rank in range(4)
    ]
    assert rows(lake, "SELECT wait_caused_ns FROM stragglers") == [(0,), (0,), (0,), (2 * 3 * 300_000,)]
    assert rows(lake, "SELECT offset_ns FROM clock_offsets") == [(1000 * (skew - skews[0]),) for skew in skews]
    assert rows(lake, "SELECT wait_ns, transfer_ns, unmatched_ns FROM communication_time") == [(1_800_000, 800_000, 0)]


def test_groups_are_matched_apart(dumps, load):
    write_ranks(dumps, 4, lambda rank, _: 300 * (rank == 3), steps=1, calls=1, groups=2)

    assert rows(load(dumps), "SELECT rank, wait_ns FROM collective_waits ORDER BY rank") == [
        (0, 0),
        (1, 0),
        (2, 300_000),
        (3, 0),
    ]


def test_a_late_root_is_blamed_for_a_broadcast_and_an_early_one_is_not(dumps, load):
    def trace(rank, skew, broadcasts):
        calls = [("allreduce", 10, 10), *(("broadcast", *times) for times in broadcasts)]
        events = [
            kernel("ncclDevKernel_X", skew + ts, dur, args={"Collective name": name, "Group size": 2})
            for name, ts, dur in calls
        ]
        write_trace(dumps / f"{rank}.json", events, rank=rank)

    trace(0, 0, [(180, 5), (300, 5)])
    trace(1, 7000, [(100, 85), (380, 6)])

    assert rows(load(dumps), "SELECT last_rank, wait_ns FROM collective_waits WHERE collective = 'broadcast'") == [
        (0, 0),
        (0, 80_000),
        (1, 0),
        (1, 0),
    ]


def test_unequal_counts_stay_unmatched_and_missing_ranks_are_reported(dumps, load):
    write_ranks(dumps, 4, lambda *_: 0, steps=2, calls=2)
    (dumps / "2.json").unlink()
    trace = json.loads((dumps / "1.json").read_text())
    trace["traceEvents"].remove(next(event for event in trace["traceEvents"] if "nccl" in event["name"]))
    (dumps / "1.json").write_text(json.dumps(trace))

    lake = load(dumps)

    assert rows(lake, "SELECT DISTINCT step, ranks FROM collective_waits") == [(1, 3)]
    assert rows(lake, "SELECT rank, code, count FROM diagnostics") == [
        (rank, "unmatched_collectives", count) for rank, count in [(0, 2), (1, 1), (3, 2)]
    ]
    assert rows(lake, "SELECT rank, world_size FROM missing_ranks") == [(2, 4)]


def test_an_old_trace_gets_its_sizes_from_the_nccl_ranges(dumps, load):
    events = [step(1, 0, 1000)]
    for link, (name, shape) in enumerate([("all_reduce", [10, 100]), ("_all_gather_base", [50])], 1):
        args = {"Input Dims": [shape], "Input type": ["c10::Half"]}
        events += [span(f"nccl:{name}", 10 * link, 5, "user_annotation", args=args), launch(link, 10 * link + 1)]
    events += [launch(3, 40), *(kernel("ncclKernel_SendRecv", 100 * link, 10 * link, link) for link in (1, 2, 3))]

    lake = load(write_trace(dumps / "t.json", events, rank=0, distributedInfo={"world_size": 16}))

    assert rows(lake, "SELECT collective, input_bytes, size_bytes, algbw_gb_s, busbw_gb_s FROM collectives") == [
        ("all_reduce", 2000, 2000, 0.2, None),
        ("all_gather", 100, None, None, None),
        (None, None, None, None, None),
    ]
    assert rows(lake, "SELECT unknown_size_share FROM communication_time") == [(pytest.approx(50 / 60),)]


def test_the_rank_that_slept_in_a_real_gloo_run_is_named(load):
    assert rows(load(SAMPLES / "gloo_2rank"), "SELECT rank, is_straggler FROM stragglers") == [(0, False), (1, True)]


def test_a_slow_host_is_named_but_not_chance_or_a_jittery_group(dumps, load):
    write_ranks(dumps / "host", 4, lambda rank, _: 900 * (rank >= 2), jitter=50)
    write_ranks(dumps / "turns", 8, lambda rank, step: 900 * (rank == step % 2), groups=4)
    # Last at three collectives in a row, which one of two even ranks is in a quarter of all runs.
    write_ranks(dumps / "chance", 2, lambda rank, _: 80 * rank, steps=3, calls=1)
    write_ranks(dumps / "steady", 2, lambda rank, _: 80 * rank)

    found = rows(load(dumps, batch=True), "SELECT run, rank FROM stragglers WHERE is_straggler")

    assert found == [("host", 2), ("host", 3), ("steady", 1)]
