"""Memory from snapshots and from traces: totals, lifetimes, holders and findings."""

import gzip
import pickle
import random
import zipfile
from collections import Counter

import pytest

import tracemill
from builders import rows, span, step, write_trace
from memory_snapshots import EPOCH_US, MB, Allocator

SEEDS = range(25)


def random_job(seed):
    """The allocator, where its history starts, the totals after each event, and each block's life."""
    chance, job, lives, open_lives, totals = random.Random(seed), Allocator(), [], {}, {0: 0}
    for _ in range(60):
        if job.live and chance.random() < 0.45:
            job.free(address := chance.choice(list(job.live)))
            open_lives.pop(address)["end"] = len(job.events)
        else:
            size, line = chance.randint(1, 999), chance.randint(1, 4)
            address = job.alloc(size, line)
            lives.append({"size": size, "line": line, "start": len(job.events), "end": None})
            open_lives[address] = lives[-1]
        totals[len(job.events)] = job.used
    return job, chance.choice(list(totals)[:40]), totals, lives


def training(leak):
    job, held = Allocator(), None
    job.alloc(100 * MB, None)
    for number in range(6):
        activation = job.alloc(50 * MB, 10)
        # The last output is kept until the next one is there, and it gets longer.
        held, previous = job.alloc((number + 1) * MB, 11), held
        if previous:
            job.free(previous)
        if leak:
            job.alloc(leak, 12)
        if number == 0:
            job.alloc(200 * MB, 13)
        job.free(activation)
        job.end_step()
        yield job


def unmarked(leak):
    """Six layers keep an activation each until the backward pass, and Adam's state comes after the first."""
    job = Allocator()
    for number in range(8):
        activations = [job.alloc(10 * MB, 10) for _ in range(6)]
        if leak:
            job.alloc(leak, 12)
        job.backward()
        for block in activations:
            job.free(block)
        for _ in range(6 * (number == 0)):
            job.alloc(20 * MB, 13)
    return job


def failure(reserved, free):
    job = Allocator(reserved)
    blocks = [job.alloc(600 * MB, 20), job.alloc(100 * MB, 21)]
    job.fail(200 * MB, 22, free)
    for block in blocks:
        job.free(block)
    return job


def traced(ts, size, total, address=None, name="[memory]"):
    args = {"Bytes": size, "Device Type": 1, "Device Id": 0, "Total Allocated": total, "Addr": address}
    return {"ph": "i", "name": name, "pid": 100, "tid": 100, "ts": ts, "args": args | {"Total Reserved": 50 * MB}}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    dumps = tmp_path_factory.mktemp("dumps")
    for seed in SEEDS:
        job, first, _, _ = random_job(seed)
        job.dump(dumps / f"random/rank{seed}.bin", protocol=2 + seed % 4, first=first)
    for name, leak in (("healthy", 0), ("leak", 8 * MB)):
        *_, job = training(leak)
        job.dump(dumps / name / "snapshot", first=2)
    for number, job in enumerate(training(8 * MB)):
        job.dump(dumps / f"whole/rank_3/step_{number}/s.pickle", first=2)
        job.dump(dumps / f"ring/rank_3/step_{number}/s.pickle", first=max(2, len(job.events) - 20))
    failure(1000 * MB, 5 * MB).dump(dumps / "fragmented/s.pickle")
    failure(1000 * MB, 5 * MB).dump(dumps / "expandable/s.pickle", is_expandable=True)
    failure(1000 * MB, 5 * MB).dump(dumps / "pooled/s.pickle", pool=(0, 1))
    (job := Allocator()).fail(200 * MB, 22, 100 * MB)
    job.dump(dumps / "at_once/s.pickle")
    unmarked(0).dump(dumps / "unmarked/s.pickle")
    unmarked(8 * MB).dump(dumps / "unmarked_leak/s.pickle")
    failure(720 * MB, 5 * MB).dump(dumps / "full/s.pickle")
    failure(720 * MB, 900 * MB).dump(dumps / "capped/s.pickle")
    job = Allocator(5000 * MB)
    job.free(job.alloc(1000 * MB, 30))
    job.alloc(400 * MB, 31)
    job.dump(dumps / "reserve/s.pickle")
    job.dump(dumps / "graphs/s.pickle", pool=(1, 0))
    job.dump(dumps / "state/s.pickle", first=len(job.events) - 1)
    (dumps / "packed").mkdir()
    (dumps / "packed/rank0.gz").write_bytes(gzip.compress(pickle.dumps(job.snapshot())))
    with zipfile.ZipFile(dumps / "packed/job.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rank1.pickle", pickle.dumps(job.snapshot()))
    job.live.clear()
    job.dump(dumps / "unsound/s.pickle")

    events = []
    for number in range(4):
        at = 100 * number
        events += [step(number, at, 99), span("job.py(7): main", at + 1, 90, "python_function")]
        events += [span("torch/nn/linear.py(9): forward", at + 2, 50, "python_function")]
        events += [span("aten::mm", at + 10, 20), span("aten::empty", at + 11, 5)]
        events.append(traced(at + 12, 2 * MB, 30 * MB + 2 * MB * (number + 1), number + 1))
    updates = [span("Optimizer.step#Adam.step", 100 * number + 80, 5, "user_annotation") for number in range(4)]
    write_trace(dumps / "unmarked_trace/t.json", [e for e in events if "ProfilerStep" not in e["name"]] + updates)
    events += [span("aten::cat", 500, 10), traced(505, 40 * MB, 38 * MB, name="[OutOfMemory]")]
    write_trace(dumps / "trace/t.json", events)

    tracemill.ingest([dumps], path := tmp_path_factory.mktemp("lake"), batch=True)
    with tracemill.open(path) as opened:
        yield opened


def holders(lake, run, moment):
    return rows(lake, f"SELECT site, size_bytes FROM memory_holders WHERE run = '{run}' AND moment = '{moment}'")


def test_totals_lifetimes_and_holders_agree_with_the_allocators_own_accounts(lake):
    def by_rank(sql):
        found = rows(lake, sql)
        return {seed: [row[1:] for row in found if row[0] == seed] for seed in SEEDS}

    since = f"// 1000 - {EPOCH_US}"
    timeline = by_rank(f"SELECT rank, ts_ns {since}, allocated_bytes FROM memory_timeline WHERE run = 'random'")
    blocks = by_rank(
        f"SELECT rank, size_bytes, start_ns {since}, end_ns {since} FROM memory_allocations WHERE run = 'random'"
    )
    peaks = by_rank("SELECT rank, peak_allocated_bytes, peak_reserved_bytes FROM memory_peaks WHERE run = 'random'")
    held = by_rank("SELECT rank, site, size_bytes FROM memory_holders WHERE run = 'random' AND moment = 'peak'")
    for seed in SEEDS:
        job, first, totals, lives = random_job(seed)
        peak = max((at for at in totals if at >= first), key=totals.get)
        lives = [life for life in lives if life["end"] is None or life["end"] > first]
        assert dict(timeline[seed]) == {at: total for at, total in totals.items() if at > first}
        assert peaks[seed] == [(totals[peak], job.reserved)]
        assert Counter(blocks[seed]) == Counter(
            (life["size"], life["start"] if life["start"] > first else None, life["end"]) for life in lives
        )
        expected, found = Counter(), Counter()
        for life in lives:
            if life["start"] <= peak < (life["end"] or 10**9):
                is_known = life["start"] > first or life["end"] is None
                expected[f"train.py:{life['line']}" if is_known else "(older than the history)"] += life["size"]
        for site, size in held[seed]:
            found[site] += size
        assert found == expected


def test_only_the_faulty_runs_have_findings_and_failures_come_first(lake):
    found = rows(lake, "SELECT run, kind FROM findings WHERE kind SIMILAR TO '.*(memory|reserve).*'")

    failed = "at_once", "capped", "expandable", "fragmented", "full", "pooled", "trace"
    leaking = "leak", "trace", "whole", "unmarked_leak", "unmarked_trace"
    assert found[:7] == [(run, "out_of_memory") for run in failed]
    assert set(found[7:]) == {(run, "memory_growth") for run in leaking} | {
        ("packed", "unused_reserve"),
        ("reserve", "unused_reserve"),
    }


def test_a_failure_is_judged_at_its_event(lake):
    found = {finding.run: finding for finding in lake.findings() if finding.kind == "out_of_memory"}

    assert found["full"].claim == "Out of memory on gpu:0: a request for 200 MB by aten::mm at train.py:22 failed."
    assert "700 MB was in use, 20 MB more was reserved and unused" in found["full"].evidence
    assert "was full" in found["full"].evidence
    assert "600 MB by train.py:20, 100 MB by train.py:21" in found["full"].evidence
    assert "is fragmentation" in found["fragmented"].evidence
    assert "expandable_segments:True" in found["fragmented"].remedy
    assert "already on" in found["expandable"].remedy
    assert "private pools" in found["pooled"].evidence and "fragmentation" not in found["pooled"].evidence
    assert "even with every tensor released" in found["at_once"].evidence
    assert "limit" in found["capped"].evidence
    assert "30 MB (older than the history), 8 MB by aten::mm at job.py:7" in found["trace"].evidence


def test_a_leak_is_named_with_its_rate(lake):
    claims = dict(rows(lake, "SELECT run, claim FROM findings WHERE kind = 'memory_growth'"))

    # 8 MB leak, and the output gets 1 MB longer.
    assert "by 9 MB per step: what aten::mm at train.py:12" in claims["leak"]
    assert "by 2 MB per step: what aten::mm at job.py:7" in claims["trace"]
    assert claims["unmarked_trace"] == claims["trace"]
    assert "by 8 MB per backward pass: what aten::mm at train.py:12" in claims["unmarked_leak"]


@pytest.mark.parametrize("run", ["whole", "ring"])
def test_a_schedules_snapshots_are_counted_once(lake, run):
    steps = f"SELECT count(*) FROM memory_allocations WHERE run = '{run}' AND site = 'train.py:12'"

    assert rows(lake, steps) == [(6,)]
    # Each step allocates three blocks and releases two. The first makes optimizer state, and has no output to release.
    assert rows(lake, f"SELECT rank, count(*) FROM memory_timeline WHERE run = '{run}' GROUP BY ALL") == [(3, 6 * 5)]
    assert sum(size for _, size in holders(lake, run, "end")) == (100 + 200 + 6 + 6 * 8) * MB


def test_an_allocation_has_its_step_and_stack(lake):
    assert rows(lake, "SELECT step, stack FROM memory_allocations WHERE run = 'trace' ORDER BY step") == [
        (number, ["job.py(7): main", "torch/nn/linear.py(9): forward", "aten::mm", "aten::empty"])
        for number in range(4)
    ]
    kept = "SELECT list(step ORDER BY step) FROM memory_allocations WHERE run = 'leak' AND site = 'train.py:12'"
    assert rows(lake, kept) == [([0, 1, 2, 3, 4, 5],)]


def test_there_is_no_peak_without_a_history_that_leads_to_the_final_state(lake):
    peaks = "SELECT peak_allocated_bytes, peak_reserved_bytes FROM memory_peaks WHERE run IN ('state', 'unsound')"

    assert rows(lake, peaks) == [(None, None)] * 2
    assert holders(lake, "state", "peak") == []
    assert holders(lake, "state", "end") == [("train.py:31", 400 * MB)]


def test_compressed_and_archived_snapshots_are_read(lake):
    assert rows(lake, "SELECT rank, peak_allocated_bytes FROM memory_peaks WHERE run = 'packed'") == [
        (0, 1000 * MB),
        (1, 1000 * MB),
    ]


def test_the_summary_diff_and_report_show_memory_and_no_path(lake, tmp_path):
    # The last step holds two outputs.
    peak = (100 + 200 + 50 + 5 + 6) * MB
    change = lake.diff("healthy", "leak").memory
    assert lake.summaries(["healthy"])[0].memory.size_bytes == change.base.size_bytes == peak
    assert change.sites["train.py:12"] >= 5 * 8 * MB

    totals = Counter()
    for row in lake.chart("memory", "healthy").rows:
        totals[row["position"]] += row["size_bytes"]
    assert max(totals.values()) == peak
    page = lake.report(tmp_path / "report.html", runs=["leak", "full"]).read_text("utf-8")
    assert "train.py:12" in page
    assert "/secret" not in page


def test_inductors_files_are_not_the_users_and_memory_that_hardly_changes_gets_no_chart(dumps, load):
    job = Allocator()
    job.alloc(1000 * MB, None)
    first = len(job.events)
    address = job.alloc(MB, 7)
    job.events[-1]["frames"].insert(2, {"filename": f"/cache/ys/cys{'3k' * 24}l.py", "line": 232, "name": "call"})
    job.free(address)

    lake = load(job.dump(dumps / "flat.pickle", first=first))

    assert rows(lake, "SELECT site FROM memory_allocations WHERE is_released") == [("train.py:7",)]
    assert 'data-chart="memory"' not in lake.report().read_text("utf-8")
