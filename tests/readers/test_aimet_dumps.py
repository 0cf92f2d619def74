"""The dumps here are synthetic: they follow the layout of AIMET's LayerOutputUtil."""

import json

import numpy as np
import pytest

import tracemill
from builders import rows

LAYERS = ["stem", "2_mid", "head"]
ORDER = json.dumps({"layer_output_names": LAYERS})
ORDER_FILES = {
    "whole": ORDER.encode(),
    "bom": ORDER.encode("utf-8-sig"),
    "utf16": ORDER.encode("utf-16"),
    "upper": ORDER.encode(),
    "cut": ORDER[:30].encode(),
    "empty": b"",
    "other": b'{"layer_output_names": 3}',
    "stale": b'{"layer_output_names": ["a"]}',
    "missing": None,
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aimet")
    for run, order in ORDER_FILES.items():
        files = {"layer_output_name_order.json": order, "inputs/input_2.raw": np.float32([7]).tobytes()}
        files |= {f"inputs/input_10/{index}.raw": np.float32([index]).tobytes() for index in (0, 1)}
        for step in (2, 10):
            for index, name in enumerate(LAYERS):
                files[f"outputs/layer_outputs_{step}/{name}.raw"] = np.float32([step, index]).tobytes()
        for name, data in files.items():
            path = folder / run / (name.upper() if run == "upper" else name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if data is not None:
                path.write_bytes(data)
    tracemill.ingest([folder / run for run in ORDER_FILES], folder / "lake", jobs=1)
    with tracemill.open(folder / "lake") as opened:
        yield opened


@pytest.mark.parametrize("run", ["whole", "bom", "utf16", "upper"])
def test_folders_give_the_steps_and_the_order_file_the_order(lake, run):
    found = rows(lake, f"SELECT step, seq, lower(name), mean FROM tensors WHERE run = '{run}' ORDER BY ALL")

    layers = [(step, index + 1, name, (step + index) / 2) for step in (2, 10) for index, name in enumerate(LAYERS)]
    assert found == sorted([(2, 0, "inputs/0", 7), (10, 0, "inputs/0", 0), (10, 0, "inputs/1", 1), *layers])


@pytest.mark.parametrize("run", ["cut", "empty", "other", "stale", "missing"])
def test_without_a_usable_order_file_the_tensors_are_read_and_a_message_names_it(lake, run):
    assert rows(lake, f"SELECT count(*), count(seq) FROM tensors WHERE run = '{run}'") == [(9, 0)]
    assert rows(lake, f"FROM diagnostics WHERE run = '{run}' AND message LIKE '%order.json%no order%'")
