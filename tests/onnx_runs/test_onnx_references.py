"""A reference serves only where it is the float form of the quantised model."""

import numpy as np
import pytest

import tracemill
from onnx_models import (
    FIRST,
    SECOND,
    THIRD,
    WIDTH,
    node,
    noises_in,
    normal,
    onnx,
    output_noise,
    perceptron,
    quantise,
    quantization,
    save,
)

BATCH = {"x": normal(9, 64, WIDTH)}
IMAGES = {"x": normal(9, 4, 16, 8, 8)}


def with_batch_norm(folder, gain):
    norm = {"gain": gain, "shift": 0, "mean": 0, "variance": 1}
    weights = {name: np.full(16, value, np.float32) for name, value in norm.items()} | {"w": normal(1, 16, 16, 3, 3)}
    nodes = [node("/Conv", "x", "w", output="h"), node("/BatchNormalization", "h", *norm, output="n")]
    nodes.append(node("/Neg", "n", output="y"))
    unfolded = save(folder / "unfolded.onnx", nodes, weights, IMAGES["x"].shape)
    quantization.quant_pre_process(unfolded, folder / "folded.onnx", skip_symbolic_shape=True)
    return unfolded, folder / "folded.onnx"


def rescaled(source, path, **gains):
    model = onnx.load(source)
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor) * np.float32(gains.get(tensor.name, 1))
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(("gain", "is_dynamic"), [(0.3, False), (1.005, False), (2.5, False), (2.5, True)])
def test_a_batch_norm_is_folded_as_it_was_before_quantising(tmp_path, gain, is_dynamic):
    (unfolded, folded), int8 = with_batch_norm(tmp_path, gain), tmp_path / "int8.onnx"
    onnx.save(onnx.load(unfolded), unfolded, save_as_external_data=True, location="weights")
    if is_dynamic:
        quantization.quantize_dynamic(folded, int8, weight_type=quantization.QuantType.QUInt8)
    else:
        quantise(folded, int8, IMAGES, ["Conv"])

    done = tracemill.dump(int8, IMAGES, tmp_path / "dump", reference=unfolded, runs=1, threads=1)

    assert noises_in(done) == {"/Conv": pytest.approx(output_noise(folded, int8, IMAGES), rel=0.01)}
    assert "quant_pre_process" in done.notes[0]


def quantised(fp32, path, kind, **options):
    if kind == "static":
        return quantise(fp32, path, BATCH, **options)
    # With 7 bits, no CPU's kernel saturates.
    quantization.quantize_dynamic(fp32, path, reduce_range=True, per_channel=True, **options)
    return path


@pytest.mark.parametrize("kind", ["static", "dynamic"])
def test_layers_whose_weights_were_rescaled_are_not_measured(tmp_path, kind):
    fp32, _ = perceptron(tmp_path / "fp32.onnx")
    int8 = quantised(fp32, tmp_path / "int8.onnx", kind)
    alone = quantised(fp32, tmp_path / "alone.onnx", kind, nodes_to_quantize=[FIRST])
    equalised = rescaled(fp32, tmp_path / "equalised.onnx", w2=2, w3=0.5)

    done = tracemill.dump(int8, BATCH, tmp_path / "dump", reference=equalised, runs=1, threads=1)

    first = pytest.approx(output_noise(fp32, alone, BATCH), rel=0.2)
    assert noises_in(done) == {FIRST: first, SECOND: None, THIRD: None}
    assert (done.measured_layers, f"2 of 3, as '{SECOND}'" in done.notes[0]) == (1, True)


def test_a_dynamic_model_refuses_layers_that_do_not_fit_into_it(tmp_path):
    fp32, _ = perceptron(tmp_path / "fp32.onnx")
    quantization.quantize_dynamic(fp32, tmp_path / "int8.onnx", reduce_range=True)
    smoothed = rescaled(fp32, tmp_path / "smoothed.onnx", gate=0.25, w3=4)

    done = tracemill.dump(tmp_path / "int8.onnx", BATCH, tmp_path / "dump", reference=smoothed, runs=1, threads=1)

    assert (done.measured_layers, "do not fit" in done.notes[0]) == (0, True)


@pytest.mark.parametrize(("gain", "measured"), [(1, 1), (0.5, 0)])
def test_a_packed_weight_is_checked_with_its_blocks_and_zero_points(tmp_path, gain, measured):
    random = np.random.default_rng(0)
    levels, zero = random.integers(0, 16, (WIDTH, 2, 16), np.uint8), random.integers(0, 16, (WIDTH, 2, 1), np.uint8)
    scales = random.uniform(1, 3, (WIDTH, 2, 1)).astype(np.float32)
    weight = ((levels + random.uniform(-0.5, 0.5, levels.shape) - zero) * scales).reshape(WIDTH, WIDTH).T
    fp32 = save(tmp_path / "fp32.onnx", [node(FIRST, "x", "w", output="y")], {"w": np.float32(weight * gain)})
    stored = {"packed": levels[..., ::2] | levels[..., 1::2] << 4, "scales": scales.ravel()}
    stored["zero"] = (zero[:, 0] | zero[:, 1] << 4).ravel()
    sizes = {"K": WIDTH, "N": WIDTH, "bits": 4, "block_size": 16}
    product = node("/first/MatMulNBits", "x", *stored, output="y", domain="com.microsoft", **sizes)
    int4 = save(tmp_path / "int4.onnx", [product], stored)

    done = tracemill.dump(int4, BATCH, tmp_path / "dump", reference=fp32, runs=1, threads=1)

    assert done.measured_layers == measured
