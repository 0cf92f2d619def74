"""Synthetic Cloud AI 100 profiles, written to the layouts in docs/formats/qaic.md."""

import json

HEADER = "core  ucycles  ucycles(%)  pcycles  pcycles(%)  count  out KB  ucycles/KB  pcycles/KB  stddev  opdetails\n"
SAMPLE = "aic-profiling-program-0-activation-0-inf-"
LATENCY = """a preamble
of four lines,
whose content
is not public
hostRoundTripUs, totalRoundtripTimeUs, devExecUs, devInfPerSec
900.5, 1000.25, 800, 1250
1900, 2000, N/A, N/A
"""
RUNNER = """loading
InferenceCnt 500 TotalDuration 2000000us BatchSize 4 Inf/Sec 1000.000
Metric,          Avg,     Min,     Max,     Std
ExecTimeUs,      7000.5,  6000.0,  9000.0,  12.25
OutputWaitTimeUs,0.125,   0.1,     2.0,     0.01
"""
VERIFIER = "callbacks:\n  qaic_op_by_op_verifier_callback: {start_step: 1}\n"


def statistics(total=1920):
    """192 ucycles are 10 us."""
    cores = "".join(
        f"""{HEADER}c{core}  960  50.00%  N/A  N/A  7  N/A  N/A  N/A  N/A  sync HMX
c{core}  384  20.00%  24000  20.00%  3  8.00  1.00  1.00  0.00  aicsoftmax  HVX TCM (float16, i8)
c{core}  192  10.00%  100  0.10%  2  50.00  1.00  1.00  0.00  aiccopytovtcm DMAIssue DDR
c{core}  0  0.00%  1  0.00%  1  999.00  1.00  1.00  0.00  aicendcyclestats HMX DDR (i8)

c{core} total:  1920 ucycles  120000 pcycles (thread max)
c{core}  t0 HVX  1920 ucycles [0, 1920]  120000 pcycles  25.00% utilization
c{core}  t5 DMAIssue  1920 ucycles [0, 1920]  120000 pcycles  0.50% utilization
c0{core}t0 batch ucycles:  1920 [0,1920]  pcycles:  120000
c{core}: Effective frequency is 1200.00MHz
"""
        for core in range(2)
    )
    return f"{cores}total batch ucycles:  {total} [0, {total}]\n[net] Device instance inf/s: (2/0.0001): 20000\n"


def trace(cards, starts=(0,), instances=1):
    """On each card, an inference of 100 us with two tiles of /fc/MatMul (10 and 20 us), a wait and a 5 us op."""
    events = []
    for pid, card in enumerate(cards * instances):
        for tid, suffix in enumerate(("", "_HMX", "_HVX")):
            name = f"QAicGraph_slice{card:02}_Core_0{suffix}"
            events.append({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}})
        for start in starts:
            for tid, ts, dur, name, kind in (
                (0, 0, 100, "whole", "execution"),
                (1, 0, 10, "/fc/MatMul/__1", "aicconvolutiond32  "),
                (1, 10, 20, "/fc/MatMul__2_tile_0", "aicconvolutiond32"),
                (1, 30, 60, "sync HMX", ""),
                (2, 0, 5, "Transpose__12", "aictranspose"),
            ):
                arguments = {"opName": name, "opKind": kind, "opUCycle": str(dur * 19), "opPCycle": str(dur * 1000)}
                span = {"ph": "X", "cat": "aic", "name": name, "pid": pid, "tid": tid, "ts": start + ts, "dur": dur}
                events.append(span | {"args": arguments})
    return json.dumps({"traceEvents": events})
