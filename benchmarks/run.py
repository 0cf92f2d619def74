"""Measure tracemill against baselines in the same run, and print a Markdown table."""

import argparse
import compileall
import tempfile
from importlib.util import find_spec
from pathlib import Path

from commands import large_reports, many_comparisons, start_up
from hangs import hangs
from harness import Bench
from memory import memory
from nights import nights
from nsight import nsight
from serving import serving
from tensors import tensors
from traces import etdump, ingest, many_ranks, one_trace, peer
from unsampled_steps import unsampled_steps
from views import stock_duckdb, views

JOBS = (
    *(peer, start_up, ingest, one_trace, many_ranks, large_reports, nsight, serving, nights, memory),
    *(tensors, many_comparisons, etdump, stock_duckdb, views, unsampled_steps, hangs),
)
BENCHMARKS = {job.__name__: job for job in JOBS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="keep the workloads here between runs")
    parser.add_argument(
        "--workload-tool", type=Path, default=Path(__file__).with_name("workload.py"), help="another generator"
    )
    options = parser.parse_args()
    # As installing a wheel does. Where bytecode is not written, every process would compile the checkout again.
    compileall.compile_dir(Path(find_spec("tracemill").origin).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.folder or Path(scratch), options.workload_tool, options.repeats)
        bench.folder.mkdir(parents=True, exist_ok=True)
        print("| Work | tracemill | Baseline | Result |\n|---|---|---|---|")
        for name in options.names or BENCHMARKS:
            for row in BENCHMARKS[name](bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
