"""Synthetic QNN profiles: optraces, QHAS, runtraces, profiling logs and AI Hub profiles."""

import json

from builders import rows

OWNERS = {"conv": 0x11, "relu": 0x12}
# QNN op, HTP op's number, thread, start and cycles. The two slices of relu share an id.
SLICES = [("conv", 1, 256, 0, 600), ("relu", 2, 512, 500, 300), ("relu", 2, 513, 700, 300)]
# 1,000 bytes, then 500 more while the first op runs, then 200.
LEVELS = [(0, 1000), (500, 1500), (600, 500), (700, 0), (700, 200), (1000, 0)]


def label(pid, name, **args):
    return {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name, **args}}


def optrace(minor):
    origin = 0 if minor else 2**53 + 1
    events = []
    for op, number, tid, ts, dur in SLICES:
        op_id = f"{number << 32 | OWNERS[op]:#018x}"
        args = {"opid": op_id, "flags": {"flags": ["uses_hvx"]}, "cyc/pkt": "N/A"}
        if minor:
            args = {"ID": op_id, "Flags": ["uses_hvx"], "Duration (cycles)": 9999, "Cycles per Packet": 1.5}
            args |= {"QNN Op Name": f"{op}:OpId_{OWNERS[op]}", "QNN Op Type": op.title()}
        event = {"ph": "X", "name": f"q::{op}", "tid": tid, "ts": origin + ts, "dur": dur, "args": args}
        events += [event | {"pid": 0}, event | {"pid": OWNERS[op]}]
    counters = [(name, *level) for name in ("DRAM read", "VTCM alloc") for level in LEVELS] + [("DRAM write", 5, 300)]
    events += [{"ph": "C", "name": name, "pid": 0, "ts": origin + ts, "args": {"": n}} for name, ts, n in counters]
    if minor:
        events.append({"ph": "X", "name": "$Const", "pid": 0, "tid": 1, "ts": 5000, "dur": 5})
    else:
        # 96 ticks at 19.2 MHz are 5 us, so 2,500 cycles make 500 MHz.
        phase = {"ph": "X", "name": "Inference", "pid": 0, "tid": 100000, "ts": origin, "dur": 2500}
        events.append(phase | {"args": {"start_ticks": 1000, "end_ticks": 1096}})
    events += [label(0, "Core 0 Overview"), *(label(n, f"QNN::{op}", opid=f"{n:#018x}") for op, n in OWNERS.items())]
    return {"header": {"version": {"major": 1, "minor": minor}, "artifact_type": "OP_TRACE"}, "traceEvents": events}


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


def of_run(lake, run, selected, view):
    return rows(lake, f"SELECT {selected} FROM {view} WHERE run = '{run}' ORDER BY ALL")
