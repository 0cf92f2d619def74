"""QDQ models of every type, against the same rounding in NumPy and ml_dtypes."""

import json

import ml_dtypes
import numpy as np
import pytest

import tracemill
from onnx_models import FIRST, WIDTH, helper, node, noises_in, normal, onnx, onnxruntime, save

X, WEIGHT = normal(1, 63, WIDTH), normal(2, WIDTH, WIDTH)
TYPES = ["int8", "int16", "uint16", "int4", "uint4", "float8_e4m3fn", "float8_e5m2"]


def rounded(values, name, scale=None):
    """The levels, and their scale. It is a little too small, so that the largest values are clipped."""
    dtype = np.dtype(name)
    kind = ml_dtypes.finfo(dtype) if "float" in name else ml_dtypes.iinfo(dtype)
    scale = np.float32(np.abs(values).max() / (float(kind.max) + 0.7)) if scale is None else scale
    exact = np.clip(values / scale, float(kind.min), float(kind.max))
    return (exact if "float" in name else np.rint(exact)).astype(dtype), scale


def noise(found, exact):
    return float(np.square(found - exact).sum() / np.square(exact).sum())


def dumped(folder, name, declared_by, has_reference=True, block=0):
    """A product whose input is quantised. An unsigned quantiser stands in for a ReLU, as ONNX Runtime has it."""
    hidden, signed = np.maximum(-X, 0) if name[0] == "u" else -X, name.removeprefix("u")
    (levels, scale), (weight, step) = rounded(hidden, name), rounded(WEIGHT, signed)
    steps, blocks = step, {}
    if block:
        step = np.abs(WEIGHT).reshape(-1, block, WIDTH).max(1) / 7
        steps, blocks = step.repeat(block, 0), {"axis": 0, "block_size": block}
        weight, _ = rounded(WEIGHT, signed, steps)
    grid = {"scale": scale} | ({"zero": np.zeros((), name)} if declared_by == "zero_point" else {})
    attributes = {} if "zero" in grid else {"output_dtype": helper.np_dtype_to_tensor_dtype(levels.dtype)}
    first = node("/Neg", "x", output="h")
    nodes = [
        first,
        node("/QuantizeLinear", "h", *grid, output="q", **attributes),
        node("/DequantizeLinear", "q", *grid, output="d"),
        node("/w/DequantizeLinear", "levels", "step", output="w", **blocks),
        node(FIRST, "d", "w", output="y"),
    ]
    model = save(folder / "model.onnx", nodes, grid | {"levels": weight, "step": step}, opset=21)
    nodes = [first, node("/Relu" if name[0] == "u" else "/Identity", "h", output="d"), nodes[-1]]
    reference = save(folder / "fp32.onnx", nodes, {"w": WEIGHT}) if has_reference else None
    done = tracemill.dump(model, {"x": X}, folder / "dump", reference=reference, runs=1, threads=1)
    found = (levels.astype(np.float32) * scale) @ (weight.astype(np.float32) * steps)
    return done, levels, noise(found, hidden.astype(np.float64) @ WEIGHT)


@pytest.mark.parametrize("declared_by", ["zero_point", "output_dtype"])
@pytest.mark.parametrize("name", TYPES)
def test_tensors_and_noise_are_those_of_numpys_rounding(tmp_path, monkeypatch, name, declared_by):
    # The quantised tensor then passes from one session to the next.
    monkeypatch.setattr("tracemill.capture.onnx_models.tensors.PIECE_NODES", 2)

    done, levels, expected = dumped(tmp_path, name, declared_by)

    tensors = {each.name: each for each in map(onnx.load_tensor, done.folder.glob("tensors/*.pb"))}
    assert set(tensors) == set("xhqdy")
    assert np.array_equal(onnx.numpy_helper.to_array(tensors["q"]).astype(float), levels.astype(float))
    assert noises_in(done) == {FIRST: pytest.approx(expected, rel=0.02)}
    heading = json.loads((done.folder / "sensitivity.jsonl").read_text().splitlines()[0])
    # A fused int8 kernel may saturate.
    assert name == "int8" or heading["output_noise"] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("name", TYPES)
def test_simulated_rounding_has_the_steps_of_the_weights_type(tmp_path, name):
    done, _, expected = dumped(tmp_path, name, "zero_point", has_reference=False)

    # Two draws of one distribution. A step that was wrong by a factor of 2 would be off by over a third.
    assert noises_in(done) == {FIRST: pytest.approx(expected, rel=0.3)}


@pytest.mark.parametrize(("has_reference", "tolerance"), [(True, 0.02), (False, 0.2)])
def test_weights_may_have_a_scale_per_block(tmp_path, has_reference, tolerance):
    done, _, expected = dumped(tmp_path, "int4", "zero_point", has_reference, block=16)

    assert noises_in(done) == {FIRST: pytest.approx(expected, rel=tolerance)}


def test_fp8_that_overflows_without_saturating_gets_no_figure(tmp_path):
    grid = {"scale": np.float32(1e-3), "zero": np.zeros((), "float8_e4m3fn")}
    nodes = [
        node("/QuantizeLinear", "x", *grid, output="q", saturate=0),
        node("/DequantizeLinear", "q", *grid, output="d"),
        node("/w/DequantizeLinear", "levels", *grid, output="w"),
        node(FIRST, "d", "w", output="y"),
    ]
    model = save(tmp_path / "model.onnx", nodes, grid | {"levels": WEIGHT.astype("float8_e4m3fn")}, opset=21)

    done = tracemill.dump(model, {"x": X}, tmp_path / "dump", runs=1, threads=1)

    assert (done.tensors, done.measured_layers, "finite" in done.notes[-1]) == (4, 0, True)


def test_a_note_says_when_optimisations_spoil_the_model(tmp_path):
    grid = {"scale": np.float32(1 / 64), "zero": np.zeros((), "float8_e4m3fn")}
    levels = (WEIGHT * 64).astype("float8_e4m3fn")
    nodes = [
        node("/Relu", "x", output="h"),
        node("/QuantizeLinear", "h", *grid, output="q"),
        node("/DequantizeLinear", "q", *grid, output="d"),
        node("/w/DequantizeLinear", "levels", *grid, output="w"),
        node("/Gemm", "d", "w", output="y"),
    ]
    model = save(tmp_path / "model.onnx", nodes, grid | {"levels": levels}, opset=21)
    reference = save(tmp_path / "fp32.onnx", [nodes[0], node("/Gemm", "h", "w", output="y")], {"w": WEIGHT})
    if noise(onnxruntime.InferenceSession(model).run(None, {"x": X})[0], X.clip(0) @ WEIGHT) < 0.1:
        pytest.skip("this ONNX Runtime keeps a ReLU before an FP8 quantiser")

    done = tracemill.dump(model, {"x": X}, tmp_path / "dump", reference=reference, runs=1, threads=1)

    found = (X.clip(0) * 64).astype(levels.dtype).astype(float) @ levels.astype(float) / 64**2
    assert f"from {-10 * np.log10(noise(found, X.clip(0) @ WEIGHT)):.1f} dB" in done.notes[0]
