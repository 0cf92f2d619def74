"""Small Chrome traces for tests. Times are in microseconds."""

import json
from pathlib import Path

SAMPLES = Path(__file__).parent.parent / "sample_traces"


def span(name, ts, dur, category="cpu_op", pid=100, tid=100, args=None):
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args or {}}


def step(number, ts, dur):
    return span(f"ProfilerStep#{number}", ts, dur, "user_annotation")


def launch(correlation, ts, dur=1, tid=100):
    return span("cudaLaunchKernel", ts, dur, "cuda_runtime", tid=tid, args={"correlation": correlation})


def kernel(name, ts, dur, correlation=None, stream=7, device=0, category="kernel", args=None):
    link = {} if correlation is None else {"correlation": correlation}
    return span(name, ts, dur, category, device, stream, {"device": device, "stream": stream} | link | (args or {}))


def write_trace(path, events, rank=None, **header):
    if rank is not None:
        header["distributedInfo"] = {"rank": rank} | header.get("distributedInfo", {})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, **header, "traceEvents": events}))
    return path


def rows(lake, sql):
    with lake.database.current(sql) as connection:
        return connection.execute(sql).fetchall()
