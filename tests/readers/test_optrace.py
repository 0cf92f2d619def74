"""QNN optraces in both dialects. The files are synthetic."""

import json

import pytest

import tracemill
from builders import rows
from qnn_files import of_run, optrace


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("dumps"), tmp_path_factory.mktemp("lake")
    whole = json.dumps(optrace(1))
    texts = {
        "v0/a.json": json.dumps(optrace(0)),
        "v1/a.json": whole,
        "twice/a.json": whole,
        "twice/b.json": json.dumps(optrace(1), indent=1),
        "future/a.json": json.dumps(optrace(7)),
        "headless/a.json": json.dumps(optrace(1)["traceEvents"]),
        "cut/a.json": whole[: whole.index("process_name")],
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    tracemill.ingest(sorted(folder.iterdir()), path)
    opened = tracemill.open(path)
    yield opened
    opened.close()


@pytest.mark.parametrize("run", ["v0", "v1", "future", "headless", "cut"])
def test_each_slice_counts_once_and_traffic_is_the_sum_of_upward_steps(lake, run):
    selected = "timeline_cycles, work_cycles, dram_read_bytes, dram_write_bytes, vtcm_read_bytes, peak_vtcm_bytes"

    assert of_run(lake, run, selected, "npu_summary") == [(1000, 1200, 1700, 300, None, 1500)]


def test_cycles_become_time_only_with_a_clock(lake):
    selected = "op, op_type, calls, total_cycles, total_ns"

    assert of_run(lake, "v0", selected, "op_times") == [("conv", None, 1, 600, 1200), ("relu", None, 1, 600, 1200)]
    assert of_run(lake, "v1", selected, "op_times") == [("conv", "Conv", 1, 600, None), ("relu", "Relu", 1, 600, None)]
    assert of_run(lake, "v0", "clock_mhz, dram_gb_s", "npu_summary") == [(pytest.approx(500), 2000 / 5000)]
    assert rows(lake, "SELECT run, host_ns, device_ns, e2e_ns FROM iterations") == [("v0", None, 5000, 5000)]


def test_an_op_is_called_once_an_inference(lake):
    assert of_run(lake, "twice", "op, calls, total_cycles", "op_times") == [("conv", 2, 1200), ("relu", 2, 1200)]


def test_slices_keep_their_unit_flags_and_exact_cycle(lake):
    assert of_run(lake, "v0", f"start_cycle - {2**53 + 1}, unit, flags", "npu_ops") == [
        (0, "HMX", ["uses_hvx"]),
        (500, "HVX", ["uses_hvx"]),
        (700, "HVX", ["uses_hvx"]),
    ]


def test_cycles_never_pass_for_microseconds(lake):
    assert rows(lake, "SELECT count(*) FROM events") == [(0,)]


def test_what_was_assumed_or_lost_is_reported(lake):
    assert rows(lake, "SELECT run, code FROM diagnostics ORDER BY ALL") == [
        ("cut", "cut_off"),
        ("future", "unknown_dialect"),
        ("headless", "unknown_dialect"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("Core 0 Overview", "Something new"),
        lambda text: text.replace('"tid": 256', '"tid": "HMX"').replace('"tid": 51', '"tid": 10000'),
        lambda text: text[: text.index("[")] + "[]}",
    ],
    ids=["process", "threads", "empty"],
)
def test_an_optrace_that_yields_no_ops_says_so(dumps, load, change):
    (dumps / "a.json").write_text(change(json.dumps(optrace(1))))

    lake = load(dumps)

    assert rows(lake, "SELECT count(*) FROM npu_ops") == [(0,)]
    assert rows(lake, "SELECT status, message LIKE '%yields no ops%' FROM sources") == [("partial", True)]
