"""Who waits for whom, what a trace does not show, and remedies that fit the job. Times are in microseconds."""

import pytest

import tracemill
from builders import kernel, launch, rows, span, step, write_trace
from simulated_jobs import MAIN, NCCL, simulate

TRACES = {}


def trace(build):
    TRACES[build.__name__] = build()


def call(name, ts, dur, correlation=None, category="cuda_runtime"):
    return span(name, ts, dur, category, args={"correlation": correlation} if correlation else None)


def steps(period, events_at, count=4):
    return [event for n in range(count) for event in (step(n, period * n, period), *events_at(period * n, n + 1))]


@trace
def slow_launch():
    return steps(7000, lambda at, n: [launch(n, at, 5000), kernel("gemm", at + 5000, 2000, n)])


def queue_of(depth):
    """1,100 kernels of 100 us. A launch takes 2 us, or returns when the kernel `depth` places ahead has ended."""
    events, now = [], 0
    for n in range(1100):
        done = max(now + 2, 5 + 100 * (n - depth + 1))
        events += [launch(n + 1, now, done - now), kernel("gemm", 5 + 100 * n, 100, n + 1)]
        now = done
    return [*events, span("write", now, 200_000, "user_annotation"), step(0, 0, now + 200_000)]


TRACES["full_queue"] = queue_of(1024)
TRACES["reported_queue"] = [*queue_of(900), span("Command Buffer Full", 1800, 18_205, "overhead", pid=-1, tid=0)]


@trace
def driver_copy():
    def events(at, n):
        yield from (launch(2 * n, at), kernel("gemm", at + 3, 900, 2 * n))
        yield call("cuMemcpyDtoH_v2", at + 5, 920, 2 * n + 1, "cuda_driver")
        yield kernel("Memcpy DtoH (Device -> Pinned)", at + 903, 20, 2 * n + 1, category="gpu_memcpy")

    return steps(1500, events)


@trace
def event_sync():
    def job(rank, number):
        rank.kernel("gemm", 300)
        rank.wait(NCCL, MAIN)
        rank.all_reduce(900, stream=NCCL)
        rank.wait(MAIN, NCCL)
        rank.sync(MAIN)

    return simulate(job, steps=4)[0].events


@trace
def dependent_launch():
    def events(at, n):
        yield from (launch(2 * n, at), kernel("flash_fwd_kernel", at + 3, 400, 2 * n))
        yield from (launch(2 * n + 1, at + 2), kernel("gemm", at + 13, 450, 2 * n + 1))
        yield call("cudaDeviceSynchronize", at + 4, 461)

    return steps(470, events)


@trace
def earlier_work():
    waiting = [span("aten::item", 19, 30_092), call("cudaStreamSynchronize", 20, 30_090)]
    first = [launch(50, 10), kernel("gemm", 30_000, 100, 50)]
    return [step(0, 0, 30_400), *first, *waiting, launch(52, 30_120), kernel("gemm", 30_125, 200, 52)]


@trace
def earlier_work_alone():
    """The sync comes before any launch of the recording."""
    return [
        step(0, 0, 30_400),
        call("cudaDeviceSynchronize", 5, 30_000),
        launch(9, 30_010),
        kernel("gemm", 30_015, 300, 9),
    ]


def tail(recorded, *more):
    launches = [launch(n, 10 * n) for n in range(1, 41)]
    return [step(0, 0, 500), *launches, *(kernel("gemm", 15 + 300 * i, 300, n) for i, n in enumerate(recorded)), *more]


TRACES["queued_tail"] = tail(range(1, 21))
TRACES["lost_between"] = tail(range(2, 41, 2))
TRACES["lost_before_a_sync"] = tail(range(1, 21), call("cudaDeviceSynchronize", 450, 12_000))


@trace
def graph_holes():
    def events(at, n):
        yield from (call("cudaGraphLaunch", at, 10, n), call("cudaDeviceSynchronize", at + 12, 4988))
        yield from (kernel("gemm", at + 10, 990, n), kernel("gemm", at + 4000, 998, n))

    return steps(5000, events)


@trace
def zero_correlation():
    def events(at, n):
        yield from (launch(100 + n, at), kernel("gemm", at + 5, 500, 100 + n), call("cudaGetDevice", at + 2, 1))
        yield span("cudaLaunchKernel", at + 4, 1, "cuda_runtime", args={"correlation": 0})
        yield kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", at + 505, 1500, 0, stream=NCCL)

    return steps(2100, events)


def short_kernels(name="gemm", operator=None, start=0, launcher="cudaLaunchKernel", pieces=1):
    """100 launches, one every 100 us, of kernels that take 5."""
    events = []
    for n in range(1, 101):
        at = start + 100 * n
        events += [call(launcher, at + 1, 4, n), *(kernel(name, at + 6 + 5 * i, 5, n) for i in range(pieces))]
        events += [span(operator[0], at, 10, operator[1])] if operator else []
    return events


TRACES["start_up"] = [call("cudaMalloc", 0, 500_000), *short_kernels(operator=("aten::mm", "cpu_op"), start=500_000)]
TRACES["eager"] = short_kernels(operator=("aten::mm", "cpu_op"))
TRACES["compiled"] = short_kernels("triton_poi_fused_add_0", ("Torch-Compiled Region: 0/0", "cpu_op"))
TRACES["graphs"] = short_kernels(operator=("aten::copy_", "cpu_op"), launcher="cudaGraphLaunch", pieces=2)
TRACES["jax"] = short_kernels("loop_add_fusion", ("PjitFunction(add)", "cpu_op"))
TRACES["onnx"] = short_kernels(operator=("MatMul_0_kernel_time", "Node"))
TRACES["plain"] = short_kernels()


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waits")
    for name, events in TRACES.items():
        write_trace(folder / "dumps" / name / "trace.json", events)
    tracemill.ingest([folder / "dumps"], folder / "lake", batch=True)
    with tracemill.open(folder / "lake") as lake:
        yield lake


@pytest.fixture(scope="module")
def findings(lake):
    found = {run: {} for run in TRACES}
    for run, kind, saving, remedy in rows(lake, "SELECT run, kind, saving_ns / 1000, remedy FROM findings"):
        found[run][kind] = {"saving": saving, "remedy": remedy}
    return found


def path(lake, run, by="kind", condition="true"):
    sql = f"SELECT {by}, sum(dur_ns) / 1000 FROM critical_path WHERE run = '{run}' AND {condition} GROUP BY ALL"
    return dict(rows(lake, sql))


def test_the_device_waits_during_a_slow_launch(lake, findings):
    assert rows(lake, "SELECT sum(wait_ns) / 1000 FROM host_waits WHERE run = 'slow_launch'") == [(4 * 5000,)]
    assert findings["slow_launch"].keys() == {"host_bound"}


@pytest.mark.parametrize(("run", "depth"), [("full_queue", 1024), ("reported_queue", 900)])
def test_the_host_waits_in_a_full_queue(lake, findings, run, depth):
    assert path(lake, run)["compute"] == (1100 - depth) * 100
    assert path(lake, run, "name")["write"] == 200_000
    assert rows(lake, f"SELECT DISTINCT waits_for FROM syncs WHERE run = '{run}'") == [("queue",)]
    assert not findings[run].keys() & {"sync_in_loop", "launch_bound"}


def test_faster_kernels_make_room_in_a_full_queue_sooner(lake):
    assert lake.what_if("full_queue", {"gemm": 0.5}).saving_ns == pytest.approx(76 * 50_000, rel=0.01)


def test_the_host_waits_in_a_copy_of_the_driver(lake):
    sql = "SELECT name, sum(blocked_ns) / 1000 FROM syncs WHERE run = 'driver_copy' GROUP BY ALL"

    assert rows(lake, sql) == [("cuMemcpyDtoH_v2", 4 * 918)]
    assert path(lake, "driver_copy")["compute"] == 4 * 900


def test_a_stream_sync_reaches_a_collective_through_an_event(lake):
    times = path(lake, "event_sync")

    assert (times["compute"], times["communication"]) == (4 * 300, 4 * 900)


def test_a_kernel_that_starts_early_is_waiting(lake):
    assert path(lake, "dependent_launch", "name", "kind = 'compute'") == {"flash_fwd_kernel": 4 * 400, "gemm": 4 * 60}
    assert lake.what_if("dependent_launch", {"gemm": 0}).saving_ns == pytest.approx(60_000)


@pytest.mark.parametrize("run", ["earlier_work", "earlier_work_alone"])
def test_no_advice_claims_a_wait_for_work_from_before_the_recording(lake, findings, run):
    assert path(lake, run)["unknown"] == pytest.approx(30_000, abs=30)
    assert findings[run].keys() == {"unexplained_time"}
    assert lake.what_if(run, {"*": 0}).predicted_ns >= 29_900_000


def test_launches_that_were_still_queued_are_not_lost(findings):
    runs = ("queued_tail", "lost_between", "lost_before_a_sync")

    assert ["lost_kernels" in findings[run] for run in runs] == [False, True, True]


def test_holes_in_the_replay_of_a_graph_are_unknown(lake, findings):
    assert path(lake, "graph_holes")["unknown"] == 4 * 3000
    assert findings["graph_holes"].keys() == {"unexplained_time", "unknown_graphs"}
    assert lake.what_if("graph_holes", {"gemm": 0}).saving_ns == pytest.approx(1_988_000)


def test_correlation_zero_is_no_link(lake, findings):
    sql = """SELECT count(*), count(launch_id), bool_or(is_queued_before), bool_and(is_ranked) FROM device_work
        WHERE run = 'zero_correlation' AND kind = 'communication'"""

    assert rows(lake, sql) == [(4, 0, False, True)]
    assert not findings["zero_correlation"].keys() & {"lost_launches", "lost_kernels"}


def test_no_advice_claims_start_up(findings):
    # The 99 stretches between launches take 9,900 us, of which the kernels need 495.
    assert findings["start_up"].keys() == {"launch_bound"}
    assert findings["start_up"]["launch_bound"]["saving"] == pytest.approx(9900 - 495, rel=0.02)


@pytest.mark.parametrize(
    ("run", "named", "unnamed"),
    [
        ("eager", ["CUDA graphs", "torch.compile"], []),
        ("compiled", ["CUDA graphs"], ["torch.compile"]),
        ("graphs", ["larger batch"], ["graph"]),
        ("jax", ["jit"], ["torch"]),
        ("onnx", ["enable_cuda_graph"], ["torch", "jit"]),
        ("plain", ["graph"], ["torch", "jit"]),
    ],
)
def test_a_remedy_fits_the_framework_and_what_the_job_already_uses(findings, run, named, unnamed):
    remedy = findings[run]["launch_bound"]["remedy"]

    assert [word for word in (*named, *unnamed) if word in remedy] == named
    assert "host_bound" not in findings[run]
