"""Total and self time by op, on the host and on the device."""

import pytest

import tracemill
from builders import kernel, launch, rows, span, step, write_trace

GEMM = "void gemm<float>(ncclDevComm*)"
TORCH = [
    step(0, 0, 1000),
    span("train.py(3): main", 1, 900, "python_function"),
    span("aten::linear", 10, 100),
    span("aten::addmm", 20, 60),
    launch(1, 30, 10),
    span("[memory]", 40, 5, "cpu_instant_event"),
    span("aten::addmm", 25, 40, tid=200),
    kernel(GEMM, 50, 30, 1),
    kernel(GEMM, 0, 0, 2),
    kernel("ncclDevKernel_Generic", 60, 10, 3, stream=20),
    span("forward", 50, 30, "gpu_user_annotation", 0, 7),
    span("Stream Sync", 50, 90, "cuda_sync", 0, 7),
    span("PyTorch Profiler (0)", 0, 1000, "Trace", "Spans", "PyTorch Profiler"),
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("dumps"), tmp_path_factory.mktemp("lake")
    for rank in range(2):
        write_trace(folder / "torch" / f"{rank}.json", TORCH, rank, baseTimeNanoseconds=10**18)
    node = span("conv1_kernel_time", 1, 7, "Node", args={"op_name": "Conv"})
    write_trace(folder / "onnx" / "0.json", [span("model_run", 0, 20, "Session"), node])
    marks = [("B", "outer", 0), ("B", "inner", 2), ("E", "inner", 5), ("E", "outer", 10), ("B", "open", 11)]
    write_trace(folder / "pairs" / "0.json", [{"ph": ph, "name": name, "pid": 1, "ts": ts} for ph, name, ts in marks])
    tracemill.ingest(sorted(folder.iterdir()), path)
    opened = tracemill.open(path)
    yield opened
    opened.close()


def times(lake, run, place, selected="op, calls, total_ns, self_ns"):
    return rows(lake, f"SELECT {selected} FROM op_times WHERE run = '{run}' AND place = '{place}' ORDER BY op")


def test_self_time_leaves_out_direct_children_on_the_same_thread(lake):
    assert times(lake, "torch", "host") == [
        ("aten::addmm", 4, 2 * (60 + 40) * 1000, 2 * (60 - 10 + 40) * 1000),
        ("aten::linear", 2, 2 * 100 * 1000, 2 * (100 - 60) * 1000),
        ("cudaLaunchKernel", 2, 2 * 10 * 1000, 2 * 10 * 1000),
    ]


def test_only_timed_work_counts_on_the_device(lake):
    assert times(lake, "torch", "device", "op, op_type, calls, total_ns, share") == [
        ("ncclDevKernel_Generic", "communication", 2, 20_000, 0.25),
        (GEMM, "compute", 2, 60_000, 0.75),
    ]


def test_an_onnx_node_has_its_own_name_and_type_and_the_marker_is_no_op(lake):
    assert times(lake, "onnx", "host", "op, op_type, total_ns") == [("conv1", "Conv", 7000)]


def test_a_b_and_e_pair_is_one_call(lake):
    assert times(lake, "pairs", "host") == [("inner", 1, 3000, 3000), ("outer", 1, 10_000, 7000)]
