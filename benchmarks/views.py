"""How long each view of device time and ranks takes, and how that grows with the lake."""

import json

from harness import measure, python

VIEWS = (
    "device_time step_device_time stream_idle kernels launches kernel_times family_times operator_times op_times "
    "memory_timeline memory_peaks collective_waits stragglers communication_time step_op_times findings"
)

# Every column of every row is computed, and none is printed.
TIME_VIEWS = """
import json, sys, time, tracemill
connection, seconds = tracemill.open(sys.argv[1]).connection, {}
for view in sys.argv[3:]:
    started = time.perf_counter()
    connection.execute(f"SELECT max(hash(COLUMNS(*))) FROM {view}").fetchall()
    seconds[view] = time.perf_counter() - started
json.dump(seconds, open(sys.argv[2], "w"))
"""


def views(bench):
    seconds = []
    for megabytes in (128, 1280):
        bench.fill_lake(bench.workload("traces", "--ranks", 4, "--mb", megabytes))
        report = bench.folder / "seconds.json"
        measure(python(TIME_VIEWS, bench.lake, report, *VIEWS.split()))
        seconds.append(json.loads(report.read_text()))
    small, large = seconds
    for view in small:
        growth = f"{large[view] / small[view]:.1f} times as long"
        yield (
            f"`{view}`, 4 x 128 MB",
            f"{small[view]:.2f} s",
            f"itself on 4 x 1,280 MB: {large[view]:.1f} s",
            growth,
            "3 s, 10 times",
        )
