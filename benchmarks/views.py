"""How long the largest views take, and how that grows with the lake."""

from harness import measure, python

VIEWS = ("kernels", "launches", "stream_idle", "findings")

# Every column of every row is computed, and none is printed. Each view makes the derived tables that it needs.
TIME_VIEW = """
import shutil, sys, time, tracemill
lake = tracemill.open(sys.argv[1])
shutil.rmtree(lake.path / "derived", ignore_errors=True)
started = time.perf_counter()
lake.database.rows(f"SELECT max(hash(COLUMNS(*))) FROM {sys.argv[3]}")
open(sys.argv[2], "w").write(str(time.perf_counter() - started))
"""


def views(bench):
    report, sizes = bench.folder / "seconds.txt", []
    for megabytes in (51, 512):
        bench.fill_lake(bench.workload("traces", "--ranks", 4, "--mb", megabytes))
        sizes.append({})
        for view in VIEWS:
            memory = measure(python(TIME_VIEW, bench.lake, report, view)).largest_mb
            sizes[-1][view] = float(report.read_text()), memory
    for view in VIEWS:
        (small, _), (large, memory) = (size[view] for size in sizes)
        ours, growth = f"{large:.1f} s, {memory:.0f} MB", f"{large / small:.1f} times as long"
        yield f"`{view}` on 4 x 512 MB", ours, f"on 4 x 51 MB: {small:.2f} s", growth, "12 times, 1 GB"
