import json

import numpy as np
import pytest

from builders import SAMPLES, rows, span, write_trace


def node_times(path, microseconds, inferences):
    """An ONNX Runtime profile."""
    events = [
        span(f"{node}_kernel_time", 1000 * inference + 100 * place, length, "Node", args={"op_name": "Conv"})
        for inference in range(inferences)
        for place, (node, length) in enumerate(microseconds.items())
    ]
    return write_trace(path, events)


def test_times_can_come_from_other_runs_than_the_tensors(dumps, load, command):
    signal = np.ones(100)
    np.savez(dumps / "fp32.npz", conv=signal, untimed=signal, head=signal)
    np.savez(dumps / "int8.npz", conv=signal * 1.001, untimed=signal * 1.001, head=signal * 1.1)
    node_times(dumps / "fp32_timing.json", {"conv": 90, "head": 12}, inferences=2)
    node_times(dumps / "int8_timing.json", {"conv": 30, "head": 10}, inferences=5)
    lake = load(dumps, batch=True)

    done = command("compare", "fp32", "int8", "--reference-timing", "fp32_timing", "--target-timing", "int8_timing")

    assert "Time against error" in done.stdout
    assert rows(lake, "SELECT op, time_share, saved_ns FROM op_tradeoffs") == [
        ("head", 0.25, 2_000),
        ("conv", 0.75, 60_000),
    ]
    # From 60 dB to 20.
    assert rows(lake, "SELECT added_error_db FROM op_tradeoffs LIMIT 1") == [(pytest.approx(40),)]
    assert command("compare", "fp32", "int8", "--target-timing", "absent").returncode == 2


def test_an_etdump_pair_has_both_in_itself(load):
    lake = load(SAMPLES / "etdump_fp32", SAMPLES / "etdump_int8")
    lake.compare("etdump_fp32", "etdump_int8")

    convolutions = "SELECT list(module ORDER BY module), sum(saved_ns) FROM op_tradeoffs WHERE op LIKE '%convolution%'"
    # The convolutions' summed times in each run, as ExecuTorch's own decoder gives them.
    assert rows(lake, convolutions) == [(["conv1", "conv2"], 811_522 - 785_762)]
    assert rows(lake, "SELECT op FROM first_divergence") == []


def test_a_qnn_profile_joins_a_net_run_dump_through_its_net_json(dumps, load):
    tensor = {"id": 1, "type": 3, "data_type": 562, "dims": [1, 64], "permute_order_to_src": []}
    node = {"type": "Conv2d", "input_names": [], "output_names": ["_block1_output_0"]}
    graph = {"tensors": {"_block1_output_0": tensor}, "nodes": {"block1_conv": node}}
    (dumps / "Result_0").mkdir()
    (dumps / "model_net.json").write_text(json.dumps({"model.cpp": "model.cpp", "graph": graph}))
    np.full(64, 1.1, np.float32).tofile(dumps / "Result_0/_block1_output_0.raw")
    np.savez(dumps.parent / "golden.npz", **{"/block1/output_0": np.ones((1, 64), np.float32)})
    lake = load(dumps, dumps.parent / "golden.npz", SAMPLES / "synthetic_optrace", clock_mhz=1000)

    lake.compare("golden", "dumps", target_timing="synthetic_optrace")

    # Four tiles of 33,000 cycles, at 1 GHz.
    assert rows(lake, "SELECT op, timed_op, target_cycles, target_ns, saved_ns, round(sqnr_db) FROM op_tradeoffs") == [
        ("/block1/output_0", "block1_conv", 132_000, 132_000, None, 20)
    ]


def test_runs_can_be_tagged_and_found_by_tag(command):
    command("ingest", SAMPLES / "etdump_fp32", "--tag", "chip=it's=8", "--tag", "build=1")
    command("ingest", SAMPLES / "etdump_fp32", SAMPLES / "etdump_int8", "--tag", "build=2")

    tagged = json.loads(command("runs", "--tag", "chip=it's=8", "--format", "json").stdout)

    assert [(run["run"], run["tags"]) for run in tagged] == [("etdump_fp32", {"chip": "it's=8", "build": "2"})]
    assert command("ingest", SAMPLES / "etdump_fp32", "--tag", "bare").returncode == 2
