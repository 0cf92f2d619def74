"""Reading traces. Each benchmark yields rows: the work, tracemill's figure, the baseline's, and the result."""

import subprocess
import sys

from etdump_workload import write_etdump
from harness import measure, python

JSON_LOAD = """
import gzip, json, pathlib, sys
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        json.load(file)
"""

PEER = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
"""


def four_traces(bench, *options):
    return bench.workload("traces", "--ranks", 4, "--mb", 128, *options)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def ingest(bench):
    for label, options in (("", ()), (", gzipped", ("--gzip",))):
        traces = four_traces(bench, *options)
        baseline, ours = bench.side_by_side([python(JSON_LOAD, traces)], [bench.tracemill("ingest", traces)])
        yield (
            f"ingest 4 x 128 MB of traces{label}",
            f"{ours.seconds:.2f} s, {ours.largest_mb:.0f} MB per worker",
            f"`json.load` in turn: {baseline.seconds:.1f} s",
            f"{baseline.seconds / ours.seconds:.1f} times as fast",
        )
    lake, plain = size_of(bench.lake), size_of(four_traces(bench))
    yield (
        "their lake, with its stored tables",
        f"{lake / 1e6:.1f} MB",
        f"the JSON: {plain / 1e6:.0f} MB",
        f"1/{plain / lake:.1f}",
    )


def peer(bench):
    interpreter = bench.peer / "bin/python"
    if not interpreter.exists() or subprocess.run([interpreter, "-c", "import hta"], check=False).returncode:
        subprocess.run([sys.executable, "-m", "venv", bench.peer], check=True)
        packages = ["HolisticTraceAnalysis==0.5.0", "pandas>=2,<3"]
        subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *packages], check=True)
    traces = four_traces(bench)
    theirs, ours = bench.side_by_side([[interpreter, "-c", PEER, traces]], [bench.tracemill("run", traces)])
    yield (
        "`run` on 4 x 128 MB, with its report",
        f"{ours.seconds:.2f} s, {ours.largest_mb:.0f} MB per process",
        f"HolisticTraceAnalysis 0.5.0: {theirs.seconds:.1f} s, {theirs.largest_mb:.0f} MB",
        f"{theirs.seconds / ours.seconds:.1f} times as fast",
    )


def one_trace(bench):
    small, large = (bench.workload("traces", "--ranks", 1, "--mb", mb) for mb in (512, 2048))
    one, longer = bench.side_by_side(*([bench.tracemill("ingest", traces)] for traces in (small, large)))
    yield (
        "ingest one 2 GB trace",
        f"{longer.seconds:.1f} s, {longer.together_mb:.0f} MB in all processes",
        f"one of 512 MB: {one.seconds:.2f} s",
        f"{longer.seconds / one.seconds:.1f} times as long",
    )


def many_ranks(bench):
    fewer, traces = (bench.workload("traces", "--ranks", ranks, "--small") for ranks in (128, 1024))
    replays = []
    for workload in (fewer, traces):
        bench.fill_lake(workload)
        replays.append(measure(bench.tracemill("what-if", workload.name, "--scale", "communication=0.5")))
    few, many = replays
    ours, growth = f"{many.seconds:.1f} s, {many.largest_mb:.0f} MB", many.seconds / few.seconds
    yield "`what-if` on 1,024 ranks", ours, f"on 128: {few.seconds:.2f} s", f"{growth:.1f} times as long"
    again, summary = bench.side_by_side(
        [bench.tracemill("ingest", traces)], [bench.tracemill("show", "iteration_summary")], fresh_lake=False
    )
    yield "ingest 1,024 unchanged files again", f"{again.seconds:.2f} s", "", ""
    yield "`iteration_summary` of 1,024 ranks", f"{summary.seconds:.2f} s", "", ""


def etdump(bench):
    path = bench.folder / "large.etdp"
    events = write_etdump(path, 500_000)
    (ours,) = bench.side_by_side([bench.tracemill("ingest", path)])
    rate = f"{round(events / ours.seconds, -3):,.0f} events per second"
    yield f"ingest an ETDump of {events:,} events", f"{ours.seconds:.2f} s", "", rate
