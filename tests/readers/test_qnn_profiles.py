"""QHAS, runtraces, profiling logs and AI Hub profiles, alone and merged. The files are synthetic."""

import json

import pytest
from test_optrace import optrace

import tracemill
from builders import rows

HEADINGS = "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier\n"
LOADING = "0,FINALIZE,900,US,BACKEND,ROOT,QNN (finalize) time\n0,UNKNOWN,800,US,BACKEND,SUB-EVENT,Optimizations\n"
# Host us, graph us and the cycles of conv and relu. The first is the inference that `optrace` shows.
RUNS = [(90, 5, 600, 600), (40, 10, 500, 300)]
OTHER_RUNS = [(70, 15, 50, 20)]
ORIGIN = 2**53 + 1


def figures(host, graph, conv, relu):
    return [
        ("Number of HVX threads used", 2, "count"),
        ("Time for initial VTCM acquire", 48, "us"),
        ("Accelerator (execute) time (cycles)", conv + relu, "cycles"),
        ("conv:OpId_17 (cycles)", conv, "cycles"),
        ("relu OpId_18 (cycles)", relu, "cycles"),
        ("Accelerator (execute excluding wait) time", graph, "us"),
        ("QNN (execute) time", host, "us"),
    ]


def ort_rows(runs, *, ops=True):
    return LOADING + "".join(
        f"0,NODE,{value},CYCLES,BACKEND,SUB-EVENT,{name}\n"
        if "OpId" in name
        else f"0,BACKEND,{value},{unit.upper()},BACKEND,ROOT,{name}\n"
        for run in runs
        for name, value, unit in figures(*run)
        if ops or unit != "cycles"
    )


def viewer_csv(graphs):
    text = "Log File Created: today\n\n" + HEADINGS.replace(",", ", ")
    for graph, run in graphs:
        text += f"1, EXECUTE, 999, US, NETRUN, ROOT, Graph 0: {graph}\n"
        for name, value, unit in figures(*run):
            text += (
                f"1, EXECUTE, {value}, {unit.upper()}, BACKEND, {'SUB-EVENT' if 'OpId' in name else 'ROOT'}, {name}\n"
            )
    return text + "2, EXECUTE IPS, 1.5, INF/SEC, NETRUN, ROOT, numInferences: 2\n"


def viewer_text(runs):
    return "".join(
        f"Execute Stat {number}\n\n"
        + "".join(f"{'    ' * ('OpId' in name)}{name} : {value}  {unit}\n" for name, value, unit in figures(*run))
        for number, run in enumerate(runs, start=1)
    )


def report(host):
    return "".join(
        f"Execute Stats ({statistic}):\n---\nGraph 0 (net):\n    NetRun: 999 us\n"
        "    Backend (Accelerator (critical path execute) time (cycles)): 70  cycles\n"
        f"        conv:OpId_17 (cycles): {70 * factor}  cycles\n            Wait (Scheduler) time: 3  cycles\n"
        "            Overlap time: 4  cycles\n                relu:OpId_18\n            Resources: HMX\n"
        f"    Backend (QNN (execute) time): {host * factor} us\n"
        for statistic, factor in (("Average", 1), ("Max", 2))
    )


def runtrace(minor, runs, origin=ORIGIN):
    """The clock is 500 MHz."""
    events = []
    for number, (_, graph_us, _, _) in enumerate(runs):
        for name, ticks in (("VTCM Acquire", 48), ("Graph Execute" if minor else "Inference", graph_us * 96 // 5)):
            start = origin + number * 10**6
            args = {
                "start_ticks": 7,
                "end_ticks": 7 + ticks,
                "start_cycles": start,
                "end_cycles": start + graph_us * 500,
            }
            args = {"stat_" * minor + key: value for key, value in args.items()}
            events.append({"name": name, "ph": "X", "pid": 0, "tid": 0, "ts": 0, "dur": 1, "args": args})
    text = json.dumps({"header": {"artifact_type": "RUN_TRACE"}, "traceEvents": events})
    return text if minor else text[:-2] + ",\n]}"


def qhas(origin=ORIGIN, **times):
    threads = [
        {"type": unit, "tid": tid, "start_cycle": origin, "cycles_used": cycles}
        for unit, tid, cycles in (("HMX", 256, 600), ("HVX", 512, 300), ("HVX", 513, 300))
    ]
    core = {"timeline_cycles": "1000", "total_dram_read": 1900, "total_dram_write": 600, **times}
    ops = [
        {"cycles": 600, "num_dominant_path_cycles_htp_0": cycles, "percent_dominant_path_cycles_htp_0": cycles / 10}
        | {"qnn_op": name, "op": f"q::{name}"}
        for name, cycles in (("conv", 600), ("relu", 400))
    ]
    tables = {"htp_overall_summary": [core | {"htp_resources": {"data": threads}}]}
    tables |= {"qnn_op_instances_nodes": ops, "htp_op_types": ops}
    return json.dumps({"header": {"artifact_type": "QHAS"}, "data": {key: {"data": tables[key]} for key in tables}})


AI_HUB = {
    "execution_summary": {"estimated_inference_time": 30, "all_inference_times": [80, 30]},
    "execution_detail": [
        {"name": "conv", "type": "CONV_2D", "compute_unit": "NPU", "execution_time": 20, "execution_cycles": 9000},
        {"name": "nms", "type": "NMS", "compute_unit": "CPU", "execution_time": 7, "execution_cycles": 0},
    ],
}
CSV = HEADINGS + ort_rows(RUNS)
FILES = {
    "ort/a.csv": CSV,
    "viewer/a.csv": viewer_csv([("net", run) for run in RUNS]),
    "text/a.txt": viewer_text(RUNS),
    "sheet/a.csv": "Title;;\r\n\r\n" + "\r\n".join(";".join(reversed(line.split(","))) for line in CSV.splitlines()),
    "all/a.json": json.dumps(optrace(0)),
    "all/b.json": qhas(graph_execute_us=5),
    "all/c.json": runtrace(0, RUNS),
    "all/d.txt": viewer_text(RUNS),
    "all/e.csv": CSV,
    "all/f.txt": report(65),
    "all/qnn-profiling-data_0.log": "\1\0\0\0",
    "apart/optrace_0_qhas.json": qhas(graph_execute_us=5),
    "apart/optrace_0_runtrace.json": runtrace(1, RUNS),
    "apart/optrace_1_qhas.json": qhas(10**9, graph_execute_us=5),
    "apart/optrace_1_runtrace.json": runtrace(1, RUNS, 10**9),
    "apart/other.csv": HEADINGS + ort_rows(OTHER_RUNS),
    "graphs/a.csv": viewer_csv([("x", RUNS[0]), ("y", OTHER_RUNS[0]), ("x", RUNS[1])]),
    "sessions/a.csv": HEADINGS + ort_rows(RUNS, ops=False) + ort_rows(OTHER_RUNS, ops=False),
    "old/a.json": qhas(time_us=3),
    "linting/a.txt": report(65),
    "hub/a.json": json.dumps(AI_HUB),
    "cut/a.csv": CSV[: CSV.rindex("0,NODE")],
    "cut/b/a.txt": viewer_text(RUNS)[:-60],
    "bad/sorted.csv": HEADINGS + "".join(sorted(ort_rows(RUNS).splitlines(keepends=True))),
    "bad/rounded.csv": CSV.replace(",1200,", ",1.2E+03,"),
    "bad/cut.json": qhas()[:-9],
    "bad/hub.json": '{"execution_summary": {}}',
}
GIVEN_CLOCK = {"given/a.json": json.dumps(optrace(1)), "kept/a.json": json.dumps(optrace(0)), "warm/a.csv": CSV}
GIVEN_CLOCK["warm/b.json"] = qhas(graph_execute_us=5)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    path = tmp_path_factory.mktemp("lake")
    for files, clock_mhz in ((FILES, None), (GIVEN_CLOCK, 100)):
        folder = tmp_path_factory.mktemp("dumps")
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        tracemill.ingest(sorted(folder.iterdir()), path, clock_mhz=clock_mhz)
    opened = tracemill.open(path)
    yield opened
    opened.close()


def of_run(lake, run, selected, view):
    return rows(lake, f"SELECT {selected} FROM {view} WHERE run = '{run}' ORDER BY ALL")


@pytest.mark.parametrize("run", ["ort", "viewer", "text", "sheet", "all"])
def test_every_form_of_a_capture_and_all_together_say_the_same(lake, run):
    assert of_run(lake, run, "step, is_cold, host_ns, device_ns", "iterations") == [
        (0, True, 90_000, 5000),
        (1, False, 40_000, 10_000),
    ]
    assert of_run(lake, run, "op, calls, total_cycles", "op_times") == [("conv", 2, 1100), ("relu", 2, 900)]


def test_merged_files_each_give_what_they_know_best(lake):
    selected = "work_cycles, clock_mhz, dram_gb_s, peak_vtcm_bytes, hmx_utilisation, hvx_utilisation"

    assert of_run(lake, "all", selected, "npu_summary") == [(1200, pytest.approx(500), 2500 / 5000, 1500, 0.6, 0.3)]
    assert of_run(lake, "all", "total_ns", "op_times") == [(900 * 2,), (1100 * 2,)]
    # 48 ticks are 2.5 us.
    assert of_run(lake, "all", "len(source_ids), time_source, vtcm_acquire_ns", "npu_inferences") == [
        (3, "graph phase", 2500),
        (5, "graph phase", 2500),
    ]
    assert of_run(lake, "all", "kind, op, work_share, dominant_path_share", "npu_op_cycles") == [
        ("htp", "q::conv", 0.5, 0.6),
        ("htp", "q::relu", 0.5, 0.4),
        ("qnn", "conv", 0.5, 0.6),
        ("qnn", "relu", 0.5, 0.4),
    ]
    assert of_run(lake, "all", "thread, utilisation", "npu_threads") == [(256, 0.6), (512, 0.3), (513, 0.3)]


def test_captures_in_one_folder_stay_apart_even_if_their_times_are_equal(lake):
    assert of_run(lake, "apart", "device_ns, len(source_ids)", "npu_inferences") == [
        *[(5000, 2)] * 2,
        *[(10_000, 1)] * 2,
        (15_000, 1),
    ]


def test_each_graph_and_session_has_its_own_cold_run(lake):
    assert of_run(lake, "graphs", "step, marker, is_cold", "iterations") == [
        (0, "QNN graph x", True),
        (1, "QNN graph y", True),
        (2, "QNN graph x", False),
    ]
    assert of_run(lake, "sessions", "step, is_cold", "iterations") == [(0, True), (1, False), (2, True)]


def test_the_time_of_an_older_qhas_gives_no_clock_and_no_bandwidth(lake):
    assert of_run(lake, "old", "device_ns, time_source", "npu_inferences") == [(3000, "QHAS time_us")]
    assert of_run(lake, "old", "clock_mhz, dram_gb_s", "npu_summary") == [(None, None)]


def test_a_given_clock_fills_only_the_gaps(lake):
    assert of_run(lake, "given", "clock_source, graph_ns", "npu_summary") == [("given", 10_000)]
    assert of_run(lake, "kept", "clock_source, graph_ns", "npu_summary") == [("measured", 5000)]
    # The first inference has 1,000 cycles in 5 us, and the second no clock of its own.
    assert of_run(lake, "warm", "op, total_ns", "op_times") == [("conv", 600 * 5 + 5000), ("relu", 600 * 5 + 3000)]


def test_a_report_of_averages_is_one_row_and_keeps_its_linting_figures(lake):
    assert of_run(lake, "linting", "marker, host_ns, is_cold", "iterations") == [("QNN graph (average)", 65_000, False)]
    assert of_run(lake, "linting", "op, total_cycles", "op_times") == [("conv", 70)]
    assert ("max", 140, 3, 4, "HMX") in of_run(
        lake, "linting", "statistic, value, wait_cycles, overlap_cycles, resources", "npu_log_events"
    )


def test_ai_hub(lake):
    assert of_run(lake, "hub", "step, e2e_ns", "iterations") == [(0, 80_000), (1, 30_000)]
    assert of_run(lake, "hub", "place, op, total_ns, total_cycles", "op_times") == [
        ("device", "conv", 20_000, 9000),
        ("host", "nms", 7000, None),
    ]


def test_levels(lake):
    levels = dict(rows(lake, "SELECT run, properties ->> 'profiling_level' FROM sources"))

    assert [levels[run] for run in ("sessions", "ort", "linting", "old")] == ["basic", "detailed", "linting", "optrace"]


def test_half_an_inference_is_left_out(lake):
    assert of_run(lake, "cut", "status", "sources") == [("partial",)] * 2
    assert of_run(lake, "cut", "op, calls, total_cycles", "op_times") == [("conv", 2, 1200), ("relu", 2, 1200)]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("sorted.csv", "failed", "sorted or filtered"),
        ("rounded.csv", "failed", "line 6: '1.2E+03' may have been rounded"),
        ("cut.json", "failed", "cut off"),
        ("hub.json", "failed", "no inference time"),
        ("qnn-profiling-data_0.log", "skipped", "qnn-profile-viewer --input_log"),
    ],
)
def test_refusals_name_the_cause(lake, path, status, cause):
    [(found, message)] = rows(lake, f"SELECT status, message FROM sources WHERE path LIKE '%{path}'")

    assert found == status
    assert cause in message
