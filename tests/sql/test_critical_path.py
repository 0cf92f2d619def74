"""The critical path, against a simulation that notes what each piece of work waited for."""

import random
from itertools import groupby

import pytest

import tracemill
from builders import SAMPLES, kernel, launch, rows, span, step, write_trace
from simulated_ranks import write_ranks

US = 1000
LAUNCH, LATENCY = 4, 3
SEEDS = range(40)


def simulate(seed):
    """A host and three streams. Each moment carries its own path: a list of (kind, name, start, end)."""
    chance, events = random.Random(seed), []
    now, host = 0, []
    streams = dict.fromkeys((7, 8, 9), (0, None))
    ends, finish = set(), (0, [])
    is_recorded, link = seed % 2, 0
    for number in range(3):
        began = now
        for _ in range(chance.randrange(3, 25)):
            action, stream, other = chance.random(), *chance.sample(sorted(streams), 2)
            link += 10
            if action < 0.2:
                events.append(span(f"op{link}", now, length := chance.randrange(1, 300)))
                now, host = now + length, [*host, ("host", None, now, now + length)]
            elif action < 0.3:
                free, path = max(streams.values(), key=lambda each: each[0])
                done = max(now, free) + 2
                events.append(span("cudaDeviceSynchronize", now, done - now, "cuda_runtime"))
                now, host = (
                    done,
                    [*path, ("host", None, free, done)] if free > now else [*host, ("host", None, now, done)],
                )
            else:
                ready, path = now + LAUNCH, [*host, ("launch", "cudaLaunchKernel", now, now + LAUNCH + LATENCY)]
                start = ready + LATENCY
                if streams[stream][0] >= ready:
                    ready, path = streams[stream]
                    start, path = ready + 1, [*path, ("gap", None, ready, ready + 1)]
                # Without a record, only a wait that is clearly longer than a launch can be told.
                if action > 0.8 and streams[other][0] > ready + (0 if is_recorded else 20):
                    start, path = streams[other]
                    waited = {"stream": stream, "wait_on_stream": other, "wait_on_cuda_event_record_corr_id": link - 2}
                    events += [
                        kernel("Stream Wait Event", now, 1, link - 1, stream, 0, "cuda_sync", waited)
                    ] * is_recorded
                end = start + chance.randrange(5, 400)
                while end in ends:
                    end += 1
                ends.add(end)
                events += [launch(link, now, LAUNCH), kernel(f"k{link}", start, end - start, link, stream)]
                streams[stream] = end, [*path, ("compute", f"k{link}", start, end)]
                finish = max(finish, streams[stream], key=lambda each: each[0])
                now, host = now + LAUNCH, [*host, ("host", None, now, now + LAUNCH)]
        events.append(step(number, began, now - began))
    return events, host if now > finish[0] else finish[1]


def joined(segments):
    """Without the cuts at steps and operators."""
    result = []
    for key, group in groupby(segments, lambda each: (each[0], None if each[0] == "host" else each[1])):
        group = list(group)
        result.append((*key, group[0][2], group[-1][3]))
    return result


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths")
    for seed in SEEDS:
        write_trace(folder / f"dumps/{seed}.json", simulate(seed)[0])
    tracemill.ingest(folder / "dumps", folder / "lake", batch=True)
    with tracemill.open(folder / "lake") as lake:
        yield lake


@pytest.mark.parametrize("seed", SEEDS)
def test_the_path_is_the_one_that_the_simulation_took(simulated, seed):
    found = rows(
        simulated,
        f"SELECT kind, name, start_ns // 1000, (start_ns + dur_ns) // 1000 FROM critical_path WHERE run = '{seed}'",
    )

    assert joined(found) == joined(simulate(seed)[1])


def test_each_steps_segments_add_up_to_its_period(simulated):
    sums = """SELECT coalesce(period_ns, e2e_ns), path_ns FROM iterations
        JOIN (SELECT source_id, step, sum(dur_ns) AS path_ns FROM critical_path GROUP BY ALL) USING (source_id, step)"""

    assert len(found := rows(simulated, sums)) > 2 * len(SEEDS)
    assert all(period == path for period, path in found)


def test_a_wait_is_called_inferred_only_where_none_was_recorded(simulated):
    assert rows(simulated, "SELECT DISTINCT run::INTEGER % 2 FROM critical_path WHERE is_inferred") == [(0,)]


def test_the_host_is_named_by_its_innermost_span_also_on_autograds_thread(dumps, load):
    events = [step(0, 0, 100), span("backward", 10, 80, "user_annotation"), span("aten::ones", 12, 3)]
    events += [span("autograd::engine::evaluate_function: MmBackward0", 20, 40, tid=2), span("aten::mm", 30, 10, tid=2)]

    found = rows(load(write_trace(dumps / "a.json", events)), "SELECT name[:9], dur_ns // 1000 FROM critical_path")

    assert found == [
        *[(None, 10), ("backward", 2), ("aten::one", 3), ("backward", 5)],
        *[("autograd:", 10), ("aten::mm", 10), ("autograd:", 20), ("backward", 30), (None, 10)],
    ]


def test_a_sync_on_autograds_thread_holds_the_caller_too(dumps, load):
    events = [step(0, 0, 100), launch(1, 5), kernel("gemm", 10, 60, 1)]
    events += [span("MmBackward0", 20, 55, tid=2), span("cudaStreamSynchronize", 21, 50, "cuda_runtime", tid=2)]

    lake = load(write_trace(dumps / "a.json", events))

    assert rows(lake, "SELECT kind, step_ns FROM critical_path_summary") == [
        ("compute", 60 * US),
        ("host", 35 * US),
        ("launch", 5 * US),
    ]


def test_a_sync_of_a_recorded_stream_hands_over_to_that_streams_work(dumps, load):
    events = [step(0, 0, 100), launch(1, 1), kernel("awaited", 5, 60, 1), launch(2, 3), kernel("other", 6, 61, 2, 8)]
    events += [span("cudaStreamSynchronize", 10, 60, "cuda_runtime", args={"correlation": 3})]
    events += [kernel("Stream Sync", 10, 60, 3, category="cuda_sync")]

    lake = load(write_trace(dumps / "a.json", events))

    assert rows(lake, "SELECT name FROM critical_path WHERE kind = 'compute'") == [("awaited",)]


def test_a_trace_without_steps_has_one_path_from_end_to_end(dumps, load):
    lake = load(write_trace(dumps / "a.json", [span("aten::mm", 0, 8), launch(1, 2), kernel("gemm", 10, 60, 1)]))

    assert rows(lake, "SELECT kind, name, dur_ns FROM critical_path") == [
        ("host", "aten::mm", 2 * US),
        ("launch", "cudaLaunchKernel", 8 * US),
        ("compute", "gemm", 60 * US),
    ]
    # What comes before the first launch is start-up, which is not ranked.
    assert rows(lake, "SELECT kind, op, step_ns FROM critical_path_ops") == [
        ("compute", "aten::mm", 60 * US),
        ("launch", "cudaLaunchKernel", 8 * US),
    ]


def test_a_collective_on_the_path_names_the_rank_that_it_waited_for(dumps, load):
    write_ranks(dumps, 3, lambda rank, _: 900 * (rank == 2))

    lake = load(dumps)

    waits = "SELECT DISTINCT rank, late_rank, wait_ns FROM critical_path WHERE kind = 'communication' ORDER BY rank"
    assert rows(lake, waits) == [(0, 2, 900 * US), (1, 2, 900 * US), (2, None, None)]
    assert rows(lake, "SELECT saving_ns FROM findings WHERE kind = 'straggler'") == [(pytest.approx(4 * 900 * US),)]


def test_a_source_that_is_named_in_stretches_has_the_path_of_one_that_is_named_whole(tmp_path, monkeypatch):
    def path_in(lake):
        tracemill.ingest(SAMPLES / "cuda_h200", lake, jobs=1)
        with tracemill.open(lake) as opened:
            return rows(opened, "SELECT kind, name, event_id, start_ns, dur_ns FROM critical_path ORDER BY start_ns")

    whole = path_in(tmp_path / "whole")
    monkeypatch.setattr("tracemill.lake.paths._CHUNK_SPANS", 500)

    assert path_in(tmp_path / "stretches") == whole != []
