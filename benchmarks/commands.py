"""Whole commands on small inputs, and on lakes with many runs, ranks or comparisons."""

import shutil
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path

from harness import measure, median_of, python
from traces import four_traces

ROOT = Path(__file__).resolve().parents[1]
IMPORTS = python("import duckdb, pyarrow.parquet, typer")
FIRST_RELEASE = "4e008fa"


def start_up(bench):
    def row(work, ours, baseline, target):
        imports = f"importing DuckDB, PyArrow and Typer: {baseline.seconds:.2f} s"
        return work, f"{ours.seconds:.2f} s", imports, f"{ours.seconds / baseline.seconds:.1f} times as long", target

    small = bench.tracemill("run", ROOT / "sample_traces/gloo_2rank")
    yield row("`run` on 42 kB", *bench.side_by_side([small], [IMPORTS]), "5 times")
    shutil.rmtree(bench.lake)
    measure(again := bench.tracemill("run", four_traces(bench)))
    findings = bench.tracemill("show", "findings")
    repeated, shown, imports = bench.side_by_side([again], [findings], [IMPORTS], fresh_lake=False)
    yield row("`run` on 4 x 128 MB again", repeated, imports, "")
    yield row("`show findings` after that", shown, imports, "2.5 times")


def first_release(bench):
    """The start of a command that runs it."""
    home = bench.folder / "first-release"
    if not home.exists():
        archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(home, filter="data")
        (home / "sql").rename(home / "pipeline/tracemill/sql")
    script = "import sys; sys.path.insert(0, sys.argv.pop(1)); from tracemill.cli.main import main; main()"
    return python(script, home / "pipeline")


def large_reports(bench):
    pair, runs = bench.workload("traces", "--ranks", 2, "--small"), bench.folder / "300-runs"
    for number in range(300):
        shutil.copytree(pair, runs / f"run{number}", dirs_exist_ok=True)
    ranks = bench.workload("traces", "--ranks", 2000, "--small")
    for work, inputs in (("300 runs", ["--batch", runs]), ("2,000 ranks", [ranks])):
        bench.fill_lake(*inputs)
        ours = measure(bench.tracemill("report"))
        shutil.rmtree(bench.lake)
        measure([*first_release(bench), "ingest", *inputs, "--lake", bench.lake])
        theirs = measure([*first_release(bench), "report", "--lake", bench.lake])
        yield (
            f"the first `report` on {work}",
            f"{ours.cpu_seconds:.1f} CPU-s",
            f"release 0.1: {theirs.cpu_seconds:.0f} CPU-s",
            f"1/{theirs.cpu_seconds / ours.cpu_seconds:.1f}",
            "1/5",
        )


def many_comparisons(bench):
    samples, targets = ROOT / "sample_traces", bench.folder / "targets"
    for number in range(30):
        shutil.copytree(samples / "distilgpt2_fault", targets / f"t{number}", dirs_exist_ok=True)
    bench.fill_lake(samples / "distilgpt2_fp32", *targets.iterdir())
    times = [measure(bench.tracemill("compare", "distilgpt2_fp32", f"t{number}")) for number in range(30)]
    first, last = median_of(times[:3]).seconds, median_of(times[-3:]).seconds
    ratio = f"{last / first:.2f} times as long"
    yield (
        "the 28th to 30th `compare` into a lake",
        f"{last:.2f} s",
        f"the first three: {first:.2f} s",
        ratio,
        "1.3 times",
    )
