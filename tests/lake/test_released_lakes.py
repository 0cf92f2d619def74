"""A lake of each released format opens, whole. `data/lakes/record.py` says what went into them."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tracemill
from builders import rows, step, write_trace
from tracemill.lake.catalog import public_views
from tracemill.lake.manifest import FORMAT_VERSION


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def lake(request, lake_path):
    shutil.unpack_archive(Path(__file__).parent.parent / f"data/lakes/format_{request.param}.zip", lake_path)
    with tracemill.open(lake_path) as opened:
        yield opened


def test_every_stored_row_and_every_view_can_be_read(lake):
    manifest = json.loads((lake.path / "lake.json").read_text())
    tables = {
        table
        for record in [*manifest["sources"].values(), *manifest["comparisons"]]
        for table in record.get("tables", ())
    }

    assert len(tables) >= 31
    for table in tables:
        stored = sum(pq.read_metadata(file).num_rows for file in lake.path.rglob(f"{table}.parquet"))
        assert len(rows(lake, f"FROM raw_{table}")) == stored > 0
    for name, view in public_views().items():
        assert lake.show(name).columns == list(view.columns)


def test_it_gives_its_answers_and_takes_new_runs(lake, dumps):
    tracemill.ingest(write_trace(dumps / "new.json", [step(0, 0, 7)]), lake.path)

    steps = rows(lake, "SELECT host_ns, device_ns FROM iterations WHERE run IN ('new', 'steps') ORDER BY run, step")
    assert steps == [(7_000, None), (100_000, 30_000), (120_000, None)]
    # (3, 4) against (3, 5), in six dtypes.
    assert rows(lake, "SELECT mse FROM op_precision") == [(0.5,)] * 6
    assert lake.tensor("target", "float16").tolist() == [3, 5]
    assert rows(lake, "SELECT layer, first_bad_step FROM first_anomaly") == [("fc", 60)]
    assert rows(lake, "SELECT run FROM sources WHERE status = 'failed'") == [("broken",)]
