import gc
import io
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

import tracemill
from tracemill.cli.main import execute

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Collections search every imported module and collected test.
gc.set_threshold(100_000)


@pytest.fixture
def dumps(tmp_path):
    """An empty folder, which is ingested as the run `dumps`."""
    (tmp_path / "dumps").mkdir()
    return tmp_path / "dumps"


@pytest.fixture
def lake_path(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def load(lake_path):
    """Ingest paths and open the lake."""
    opened = []

    def ingest_and_open(*paths, **options):
        tracemill.ingest(paths, lake_path, **options)
        opened.append(tracemill.open(lake_path))
        return opened[-1]

    yield ingest_and_open
    for lake in opened:
        lake.close()


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command line in `tmp_path`, where its default lake is `lake_path`. It shares this process's imports."""

    def run(*arguments):
        output, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
            patch.chdir(tmp_path)
            for name, stream in {"stdin": io.TextIOWrapper(io.BytesIO()), "stdout": output, "stderr": errors}.items():
                patch.setattr(sys, name, stream)
            execute([*map(str, arguments)])
        texts = (stream.buffer.getvalue().decode() for stream in (output, errors))
        return subprocess.CompletedProcess(arguments, ending.value.code, *texts)

    return run


@pytest.fixture
def process(tmp_path):
    """As `command`, in a process of its own."""

    def run(*arguments, **options):
        done = subprocess.run(
            [sys.executable, "-m", "tracemill", *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment(monkeypatch):
    for name in ("TRACEMILL_LAKE", "TRACEMILL_RULES", "TRACEMILL_VIEWS"):
        monkeypatch.delenv(name, raising=False)
