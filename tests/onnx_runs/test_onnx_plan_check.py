"""A model with layers put back is what ONNX Runtime's quantiser gives when it is told to leave them out."""

import json

import numpy as np
import pytest

import tracemill
from onnx_models import (
    FIRST,
    SECOND,
    THIRD,
    WIDTH,
    node,
    normal,
    onnx,
    onnxruntime,
    output_noise,
    perceptron,
    quantise,
    quantization,
    save,
)

BATCH = {"x": normal(9, 64, WIDTH)}


def static(source, target, kept=()):
    return quantise(source, target, BATCH, nodes_to_exclude=list(kept))


def dynamic(source, target, kept=()):
    quantization.quantize_dynamic(source, target, nodes_to_exclude=list(kept))
    return target


def four_bits(source, target, kept=()):
    """One block per column. ONNX Runtime's own quantiser needs another package."""
    model = onnx.load(source)
    floats = {tensor.name: tensor for tensor in model.graph.initializer}
    for product in (each for each in model.graph.node if each.op_type == "MatMul" and each.name not in kept):
        weight = onnx.numpy_helper.to_array(floats[name := product.input[1]]).T
        scales = np.abs(weight).max(1) / np.float32(7)
        levels = (np.round(weight / scales[:, None]) + 8).astype(np.uint8)
        stored = {f"{name}_Q4": (levels[:, ::2] | levels[:, 1::2] << 4)[:, None], f"{name}_scales": scales}
        model.graph.initializer.remove(floats[name])
        model.graph.initializer.extend(onnx.numpy_helper.from_array(values, key) for key, values in stored.items())
        options = {"domain": "com.microsoft", "K": WIDTH, "N": WIDTH, "bits": 4, "block_size": WIDTH}
        product.CopyFrom(
            node(f"{product.name}/MatMulNBits", product.input[0], *stored, output=product.output[0], **options)
        )
    onnx.save(model, target)
    return target


def weight_bytes(path):
    return sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in onnx.load(path).graph.initializer)


@pytest.mark.parametrize("method", [static, dynamic, four_bits])
def test_the_written_model_is_the_one_quantised_without_those_layers(tmp_path, method):
    fp32, _ = perceptron(tmp_path / "fp32.onnx", save_as_external_data=True)
    rough, theirs = method(fp32, tmp_path / "rough.onnx"), method(fp32, tmp_path / "theirs.onnx", [SECOND])
    (tmp_path / "elsewhere").mkdir()
    check = tracemill.OnnxCheck(fp32, rough, BATCH, ours := tmp_path / "elsewhere/ours.onnx")

    found = check.measure([SECOND])
    check.finish()

    assert output_noise(theirs, ours, BATCH) < 1e-10
    assert found.size_bytes == ours.stat().st_size and weight_bytes(ours) == weight_bytes(theirs)
    assert SECOND in {each.name for each in onnx.load(ours).graph.node}
    tracemill.dump(rough, BATCH, tmp_path / "dump", reference=fp32, runs=1)
    heading, *layers = map(json.loads, (tmp_path / "dump/sensitivity.jsonl").read_text().splitlines())
    (weights,) = (layer["weights"] for layer in layers if layer["op"] == SECOND)
    extra = sum(each["size_bytes"] * (-1 if each["is_quantised"] else 1) for each in weights)
    assert (heading["target_bytes"], extra) == (rough.stat().st_size, weight_bytes(theirs) - weight_bytes(rough))


def test_the_command_writes_a_model_that_meets_a_kl_and_replaces_no_file(tmp_path, load, command):
    weights = {f"w{n}": normal(n, WIDTH, WIDTH) / WIDTH**0.5 for n in (1, 2, 3)}
    nodes = [node(FIRST, "x", "w1", output="a"), node(SECOND, "a", "w2", output="b")]
    fp32 = save(tmp_path / "fp32.onnx", [*nodes, node(THIRD, "b", "w3", output="logits")], weights, outputs=["logits"])
    int4, mixed = four_bits(fp32, tmp_path / "int4.onnx"), tmp_path / "mixed.onnx"
    np.savez(inputs := tmp_path / "inputs.npz", **BATCH)

    def kl_of(path):
        p, q = (np.exp(onnxruntime.InferenceSession(each).run(None, BATCH)[0].astype(float)) for each in (fp32, path))
        p, q = p / p.sum(1, keepdims=True), q / q.sum(1, keepdims=True)
        return (p * np.log(p / q)).sum(1).mean()

    tracemill.dump(fp32, BATCH, tmp_path / "dumps/fp32", runs=1)
    tracemill.dump(int4, BATCH, tmp_path / "dumps/int4", reference=fp32, runs=1)
    lake, goal = load(tmp_path / "dumps", batch=True), kl_of(int4) / 2
    arguments = "plan", "fp32", "int4", "--max-kl", goal, "--check", fp32, int4, "-i", inputs, "--lake", lake.path

    done = command(*arguments, "--write-model", mixed)

    assert 0 < kl_of(mixed) <= goal and f"Measured: KL {kl_of(mixed):.3g}" in done.stderr
    alone = kl_of(four_bits(fp32, tmp_path / "alone.onnx", [FIRST, THIRD]))
    assert dict(lake.show("op_sensitivity")["op", "output_kl"].rows())[SECOND] == pytest.approx(alone, rel=0.01)
    before = fp32.read_bytes()
    assert "never written over" in command(*arguments, "--write-model", fp32).stderr
    assert fp32.read_bytes() == before
