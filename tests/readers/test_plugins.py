"""Readers of other packages, found through real entry points by the real command."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

import tracemill
from builders import SAMPLES, rows, span, write_trace

EXAMPLE = SAMPLES.parent / "examples/span_csv_reader"
DECLARATION = "from tracemill.readers.plugin import Format\nFORMAT = "


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a package's metadata, and its one module, on the path of the commands that the test runs."""
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(EXAMPLE)]), prepend=os.pathsep)

    def install(name, code=None, points=None):
        (folder := site / f"{name}-1.0.dist-info").mkdir(parents=True)
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (folder / "entry_points.txt").write_text(f"[tracemill.readers]\n{points or f'{name} = {name}:FORMAT'}\n")
        if code:
            (site / f"{name}.py").write_text(code)
        return folder

    return install


@pytest.fixture
def example(install, dumps):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    [(name, target)] = project["entry-points"]["tracemill.readers"].items()
    shutil.copy(EXAMPLE / "rank0.csv", dumps)
    return install("example", points=f"{name} = {target}")


def query(lake_path, sql):
    with tracemill.open(lake_path) as lake:
        return rows(lake, sql)


def test_the_example_is_read_by_workers_and_understood_by_the_views(example, dumps, process, lake_path):
    shutil.copy(dumps / "rank0.csv", dumps / "rank1.csv")
    with (dumps / "rank1.csv").open("a") as file:
        file.write("extra,loader,3000000,1000\ncut,ma")

    assert process("ingest", dumps, "--jobs", 2).returncode == 0

    assert query(lake_path, "SELECT format, rank, status FROM sources") == [
        ("span_csv", 0, "ok"),
        ("span_csv", 1, "partial"),
    ]
    assert query(lake_path, "SELECT step, host_ns FROM iterations WHERE rank = 0") == [(0, 900_000), (1, 700_000)]
    times = "SELECT op, calls, total_ns, self_ns FROM op_times WHERE op IN ('forward', 'matmul') ORDER BY op"
    assert query(lake_path, times) == [
        ("forward", 4, 2 * (600_000 + 500_000), 2 * (200_000 + 150_000)),
        ("matmul", 4, 2 * (400_000 + 350_000), 2 * (400_000 + 350_000)),
    ]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import a_missing_sdk", "ModuleNotFoundError: No module named 'a_missing_sdk'"),
        ("raise SystemExit('no licence')", "SystemExit: no licence"),
        ("FORMAT = 3", "not a Format"),
        (DECLARATION + "Format('npy', bool, 'x:y')", "another format is named 'npy'"),
        (DECLARATION + "Format('odd', lambda probe: 1 / 0, 'x:y')", "ZeroDivisionError"),
    ],
)
def test_a_broken_plugin_is_named_once_and_costs_only_itself(example, install, dumps, process, lake_path, code, cause):
    install("broken", code)
    write_trace(dumps / "trace.json", [span("add", 1, 2)])
    (dumps / "notes.txt").write_text("notes")

    done = process("ingest", dumps)

    assert done.returncode == 0
    [line] = [line for line in done.stderr.splitlines() if cause in line]
    assert "package broken" in line or "bug in broken" in line
    assert query(lake_path, "SELECT format FROM sources WHERE status = 'ok'") == [("span_csv",), ("chrome_trace",)]


@pytest.mark.parametrize("fault", ["'absent:read'", "'x:y', bundle=lambda files, around: [][0]"])
def test_a_plugin_that_breaks_on_its_files_fails_only_those(install, dumps, process, lake_path, fault):
    install("greedy", DECLARATION + f"Format('greedy', lambda probe: True, {fault})")
    write_trace(dumps / "a.json", [span("add", 1, 2)])
    (dumps / "b.nsys-rep").write_text("would be refused")

    assert process("ingest", dumps).returncode == 1

    found = query(lake_path, "SELECT format, status, message LIKE '%a bug in greedy%' FROM sources")
    assert found == [("chrome_trace", "ok", None), ("greedy", "failed", True)]


def test_what_a_plugin_read_outlasts_it(example, dumps, process, lake_path):
    process("ingest", dumps)
    shutil.rmtree(example)

    process("ingest", dumps, "--mirror")

    assert query(lake_path, "SELECT count(*) FROM iterations") == [(2,)]


def test_unreadable_metadata_costs_only_the_plugins(install, dumps, process):
    install("garbled", points="no equals sign")
    write_trace(dumps / "a.json", [span("add", 1, 2)])

    assert process("ingest", dumps).returncode == 0


def test_declaring_a_format_imports_nothing_heavy():
    code = "import sys, span_csv; assert not {'numpy', 'pyarrow', 'duckdb'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-B", "-c", code], cwd=EXAMPLE, check=True)
