import pytest

from builders import kernel, rows, span, step, write_trace


def process(pid, name):
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


def uncategorised(name, ts, dur, pid, tid=3, **args):
    return {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": str(ts), "dur": dur, "args": args}


def flow(category, number, start, pid, end):
    common = {"cat": category, "name": category, "id": number}
    return [
        common | {"ph": "s", "pid": pid, "tid": 100, "ts": start},
        common | {"ph": "f", "pid": 800, "tid": 3, "ts": end},
    ]


def test_ascend_tasks_are_device_work_and_what_restates_them_is_not(dumps, load):
    titles = {100: "Python", 700: "CANN", 800: "Ascend Hardware", 801: "HCCL", 802: "Overlap Analysis"}
    events = [process(pid, name) for pid, name in titles.items()]
    events += [{"ph": "M", "name": "thread_name", "pid": 801, "tid": 1, "args": {"name": "Plane 0"}}]
    events += [step(1, 1000, 1000), span("aten::mm", 1010, 10)]
    events += flow("async_npu", 2**64, 1010, 100, 1100) + flow("HostToDevice", "77", 1090, 700, 1100)
    events += [
        uncategorised("aclnnMm_MatMulCommon_MatMulV2", 1100, 400, 800, **{"Task Type": "AI_CORE"}),
        uncategorised("wait", 1500, 300, 800, **{"Task Type": "EVENT_WAIT"}),
        uncategorised("hcom_allReduce__1_0_1", 1400, 300, 801, tid=0),
        uncategorised("AivKernel", 1400, 300, 800, tid=4, **{"Task Type": "COMMUNICATION"}),
        uncategorised("Reduce_Inline", 1400, 100, 801, tid=1),
        uncategorised("Computing", 1100, 400, 802),
    ]

    lake = load(write_trace(dumps / "trace_view.json", events))

    assert rows(lake, "SELECT compute_ns, comm_ns, overlap_ns FROM device_time") == [(400_000, 300_000, 100_000)]
    assert rows(lake, "SELECT operator, step FROM kernels WHERE family = 'gemm'") == [("aten::mm", 1)]
    assert rows(lake, "SELECT op FROM op_times WHERE place = 'host'") == [("aten::mm",)]
    assert rows(lake, "SELECT wait_ns FROM host_waits") == [(90_000,)]
    assert rows(lake, "SELECT * FROM unknown_tracks") == []


def test_onnx_runtimes_kernels_belong_to_the_run_around_them(dumps, load):
    events = [span("session_initialization", 1, 50, "Session"), span("model_run", 100, 100, "Session")]
    events += [
        span("Conv_0_kernel_time", 120, 5, "Node"),
        span("MemcpyHostToDevice", 110, 10, "Kernel", -1, -1, {"stream": "7"}),
        span(
            "sm80_xmma_fprop_implicit_gemm",
            130,
            40,
            "Kernel",
            -1,
            -1,
            {"stream": "8", "parent_name": "Conv_0_kernel_time"},
        ),
    ]

    lake = load(write_trace(dumps / "t.json", events))

    found = rows(lake, "SELECT stream, family, operator, step FROM kernels ORDER BY start_ns")
    assert found == [("7", "copy", None, 0), ("8", "convolution", "Conv_0", 0)]
    assert rows(lake, "SELECT kind FROM copies") == [("HtoD",)]
    assert rows(lake, "SELECT op FROM op_times WHERE place = 'host'") == [("Conv_0",)]
    assert rows(lake, "SELECT kind FROM findings WHERE kind LIKE 'lost%'") == []


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Memcpy M2D (MEMORY -> DEVICE)", "HtoD"), ("Memcpy D2H (DEVICE -> HOST)", "DtoH"), ("Memcpy S2D (SHARED)", None)],
)
def test_intels_copies(dumps, load, name, kind):
    lake = load(write_trace(dumps / "t.json", [kernel(name, 1, 5, category="gpu_memcpy")]))

    assert rows(lake, "SELECT kind FROM copies") == [(kind,)]
