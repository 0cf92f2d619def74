"""The folders here are synthetic: the tools' file names around small NumPy arrays."""

import json
import pickle
import zipfile

import numpy as np
import pytest

import tracemill

ONES = np.ones(2, np.float32)


def save(path, value=ONES):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(value, 2))


def test_both_versions_of_sglang_give_the_same_labels(load, tmp_path):
    for index, name, layer in [(2, "ffn.up", 0), (9, "ffn.up", 1), (10, "ffn.up", 1), (11, "gate_", 1)]:
        save(tmp_path / f"old/forward_pass_id=1___rank=3___name={name}___dump_index={index}___layer_id={layer}.pt")
        stem = f"step=0___rank=3___dump_index={index}___name={name}___recompute_status=disabled___layer_id={layer}"
        save(tmp_path / f"new/{stem}.pt", {"value": ONES, "meta": {"name": name}})
    lake = load(tmp_path / "old", tmp_path / "new")

    for run in ("old", "new"):
        assert lake.sql(f"SELECT name, step, rank, call, seq FROM tensors WHERE run = '{run}' ORDER BY seq").rows() == [
            ("ffn.up[layer_id=0]", 0, 3, 0, 2),
            ("ffn.up[layer_id=1]", 0, 3, 0, 9),
            ("ffn.up[layer_id=1]", 0, 3, 1, 10),
            ("gate_[layer_id=1]", 0, 3, 0, 11),
        ]


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [((0, 1), [("x", 0), ("x", 1)]), ((0, 0), [("x[pp_rank=0]", 0), ("x[pp_rank=1]", 0)])],
)
def test_sglangs_rank_tags_are_in_a_name_only_where_the_rank_is_not_enough(load, dumps, ranks, expected):
    for stage, rank in enumerate(ranks):
        save(dumps / f"step=0___rank={rank}___dump_index=1___name=x___pp_rank={stage}___tp_rank=0___etp_rank=0.pt")

    assert load(dumps).sql("SELECT name, rank FROM tensors ORDER BY ALL").rows() == expected


def write_msprobe(folder, slots, task="tensor"):
    data = {key: {slot: [{"data_name": f"{key}.{slot}.pt", "Max": np.nan}] for slot in slots[key]} for key in slots}
    folder.mkdir(parents=True)
    (folder / "dump.json").write_text(json.dumps({"task": task, "dump_data_dir": "/elsewhere", "data": data}))
    (folder / "stack.json").write_text("{}")
    for key in slots:
        for slot in slots[key]:
            save(folder / "dump_tensor_data" / f"{key}.{slot}.pt")


def test_msprobe_labels_and_order(load, dumps):
    slots = {
        "Module.ffn.up.Linear.forward.1": ["input.0", "output.0", "parameters.weight"],
        "Functional.relu.0.forward": ["output.0"],
        "Module.ffn.FeedForward.forward.0": ["input.0", "output.0", "output.1", "output.2"],
        "Module.ffn.up.Linear.parameters_grad": ["weight"],
        "Module.ffn.up.Linear.backward.1": ["output.0"],
    }
    write_msprobe(dumps / "step2/rank1", slots)
    (dumps / "step2/rank1/dump_tensor_data/Module.ffn.FeedForward.forward.0.output.2.pt").unlink()
    lake = load(dumps)

    assert lake.sql("SELECT name, module, op_type, call, role FROM raw_tensors ORDER BY seq").rows() == [
        ("ffn.input.0", "ffn", "FeedForward", 0, "input"),
        ("ffn.up.input.0", "ffn.up", "Linear", 1, "input"),
        ("ffn.up.weight", "ffn.up", "Linear", 1, "parameter"),
        ("ffn.up", "ffn.up", "Linear", 1, "output"),
        ("Functional.relu.0", None, "relu", None, "output"),
        ("ffn", "ffn", "FeedForward", 0, "output"),
        ("ffn.output.1", "ffn", "FeedForward", 0, "output"),
        ("ffn.up.weight.grad", "ffn.up", "Linear", None, "gradient"),
        ("ffn.up.backward.output.0", "ffn.up", "Linear", 1, "gradient"),
    ]
    assert lake.sql("SELECT DISTINCT step, rank FROM tensors").rows() == [(2, 1)]
    assert lake.sql("SELECT format, status FROM sources").rows() == [("msprobe", "partial")]
    assert lake.sql("SELECT code FROM diagnostics").item() == "missing_tensor_file"


def test_msprobe_with_a_cut_index_keeps_its_tensors_without_an_order(load, dumps):
    write_msprobe(dumps / "step0/proc7", {"Module.fc.Linear.forward.0": ["output.0"]})
    (dumps / "step0/proc7/dump.json").write_text('{"task": "tens')
    lake = load(dumps)

    assert lake.sql("SELECT name, seq FROM tensors").rows() == [("fc", None)]
    assert lake.sql("SELECT code FROM diagnostics").item() == "no_execution_order"


def test_msprobe_statistics_say_how_to_get_tensors(dumps, command, lake_path):
    write_msprobe(dumps / "step0/proc7", {}, task="statistics")

    assert command("ingest", dumps).returncode == 1
    with tracemill.open(lake_path) as lake:
        assert 'dump again with "task": "tensor"' in lake.sql("SELECT message FROM sources").item()


def test_transformer_engine_takes_the_high_precision_tensor(load, dumps):
    folder = dumps / "tensor_dumps/rank_1/iter_000070"
    save(folder / "layers_0_fc1_activation.pt", {"quantized": ONES * 2, "high_precision": ONES})
    save(folder / "layers_0_fc1_weight.pt", {"quantized": ONES})
    lake = load(dumps)

    assert lake.sql("SELECT name, module, role, step, rank, seq, max FROM raw_tensors").rows() == [
        ("layers_0_fc1_activation", "layers_0_fc1", "input", 70, 1, None, 1)
    ]
    assert "no `high_precision`" in lake.sql("SELECT message FROM diagnostics").item()
