"""Measure tracemill against baselines in the same run, and print a Markdown table."""

import argparse
import tempfile
from pathlib import Path

from etdump_workload import write_etdump
from harness import Bench, python
from views import views

JSON_LOAD = """
import gzip, json, pathlib, sys
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        json.load(file)
"""


def ingest(bench):
    traces = bench.workload("traces", "--ranks", 4, "--mb", 128)
    baseline, ours = bench.side_by_side([python(JSON_LOAD, traces)], [bench.tracemill("ingest", traces)])
    yield (
        "ingest 4 x 128 MB of traces",
        f"{ours.seconds:.2f} s, {ours.largest_mb:.0f} MB a worker",
        f"`json.load` in turn: {baseline.seconds:.1f} s, {baseline.largest_mb:.0f} MB",
        f"{baseline.seconds / ours.seconds:.1f} times as fast",
    )


def etdump(bench):
    path = bench.folder / "large.etdp"
    events = write_etdump(path, 500_000)
    (ours,) = bench.side_by_side([bench.tracemill("ingest", path)])
    yield (
        f"ingest an ETDump of {events:,} events",
        f"{ours.seconds:.2f} s",
        "",
        f"{events / ours.seconds:,.0f} events a second",
    )


BENCHMARKS = {function.__name__: function for function in (ingest, etdump, views)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keep the workloads here between runs")
    default_tool = Path(__file__).resolve().parents[2] / "shared/tools/make_workload.py"
    parser.add_argument("--workload-tool", type=Path, default=default_tool)
    options = parser.parse_args()
    if not options.workload_tool.exists():
        parser.error("make_workload.py is not beside this checkout; give --workload-tool")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.folder or Path(scratch), options.workload_tool, options.repeats)
        bench.folder.mkdir(parents=True, exist_ok=True)
        print("| Work | tracemill | Baseline | Result |\n|---|---|---|---|")
        for name in options.names or BENCHMARKS:
            for row in BENCHMARKS[name](bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
