"""A lake of many small runs."""

import json
import shutil

from harness import measure
from serving import event

RUNS = 2000


def write_night(folder, night):
    step_us = 1000 + night % 7 + 100 * (night > 0.7 * RUNS)
    events = []
    for step in range(10):
        at = 1.7e15 + 8.64e10 * night + step_us * step
        events.append(event(f"ProfilerStep#{step}", "user_annotation", at, step_us))
        events += [event(f"aten::op{n}", "cpu_op", at + 40 * n, 30 + (step_us - 1000) * (n == 19)) for n in range(20)]
    (own := folder / f"night{night:04d}").mkdir(parents=True, exist_ok=True)
    (own / "trace.json").write_text(json.dumps({"traceEvents": events}))


def nights(bench):
    folder = bench.folder / "nights"
    shutil.rmtree(folder, ignore_errors=True)
    for night in range(RUNS):
        write_night(folder / ("last" if night == RUNS - 1 else "earlier"), night)
    shutil.rmtree(bench.lake, ignore_errors=True)
    first = measure(bench.tracemill("ingest", "--batch", folder / "last"))
    bench.fill_lake("--batch", folder / "earlier")
    for work, arguments in (("add the 2,000th run", ("ingest", "--batch", folder / "last")), ("`trend`", ("trend",))):
        own = measure(bench.tracemill(*arguments))
        yield (
            f"{work}, in a lake of 2,000 small runs",
            f"{own.seconds:.1f} s, {own.largest_mb:.0f} MB",
            f"adding the first run: {first.seconds:.1f} s",
            f"{own.seconds / first.seconds:.1f} times as long",
        )
