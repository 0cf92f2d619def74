import numpy as np
import pytest

import tracemill
from builders import rows
from onnx_models import (
    FIRST,
    SECOND,
    THIRD,
    WIDTH,
    node,
    normal,
    onnx,
    output_noise,
    perceptron,
    quantise,
    quantization,
    save,
)

BATCH = {"x": normal(9, 256, WIDTH)}
LAYERS = (FIRST, SECOND, THIRD)


@pytest.fixture
def fp32(tmp_path):
    return perceptron(tmp_path / "fp32.onnx")[0]


@pytest.fixture
def noises(tmp_path, load):
    def measure(model, batch=BATCH, **options):
        assert tracemill.dump(model, batch, tmp_path / "int8", runs=2, **options).notes == ()
        return dict(rows(load(tmp_path / "int8"), "SELECT op, output_noise FROM op_sensitivity"))

    return measure


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("has_reference", "tolerance"), [(True, 0.01), (False, 0.4)])
def test_a_layers_noise_is_that_of_quantising_it_alone(tmp_path, fp32, noises, has_reference, tolerance, per_channel):
    int8 = quantise(fp32, tmp_path / "int8.onnx", BATCH, per_channel=per_channel)

    found = noises(int8, reference=fp32 if has_reference else None)

    for layer in LAYERS:
        alone = quantise(fp32, tmp_path / "alone.onnx", BATCH, nodes_to_quantize=[layer], per_channel=per_channel)
        assert found[layer] == pytest.approx(output_noise(fp32, alone, BATCH), rel=tolerance)


def test_a_quantiser_that_two_layers_need_is_divided_between_them(tmp_path, noises):
    # Each branch passes x on, so the output is 2x, and its noise is that of x's quantiser.
    nodes = [node(FIRST, "x", "a"), node(SECOND, "x", "b")]
    nodes.append(node("/Add", f"{FIRST}_output_0", f"{SECOND}_output_0", output="y"))
    fp32 = save(tmp_path / "fp32.onnx", nodes, dict.fromkeys("ab", np.eye(WIDTH, dtype=np.float32)))
    options = {"OpTypesToExcludeOutputQuantization": ["MatMul"]}
    int8 = quantise(fp32, tmp_path / "int8.onnx", BATCH, extra_options=options)

    half = pytest.approx(output_noise(fp32, int8, BATCH) / 2, rel=0.01)
    assert noises(int8, reference=fp32) == {FIRST: half, SECOND: half}


@pytest.mark.parametrize("activation", [("/Relu",), ("/Clip", "zero", "six")])
def test_an_activation_that_a_quantiser_absorbed_still_works_in_the_scan(tmp_path, noises, activation):
    name, *limits = activation
    nodes = [
        node(FIRST, "x", "a"),
        node(name, f"{FIRST}_output_0", *limits, output="h"),
        node(SECOND, "h", "b", output="y"),
    ]
    weights = {"a": normal(1, WIDTH, WIDTH), "b": normal(2, WIDTH, WIDTH), "zero": np.float32(0), "six": np.float32(6)}
    fp32 = save(tmp_path / "fp32.onnx", nodes, weights)
    int8 = quantise(fp32, tmp_path / "int8.onnx", BATCH, op_types=["MatMul", "Relu", "Clip"])
    assert name not in [each.name for each in onnx.load(int8).graph.node]

    assert sum(noises(int8, reference=fp32).values()) == pytest.approx(output_noise(fp32, int8, BATCH), rel=0.2)


def test_a_dynamic_model_is_scanned_against_its_reference_or_not_at_all(tmp_path, fp32, noises):
    int8, alone = tmp_path / "int8.onnx", tmp_path / "alone.onnx"
    # With 7 bits, no CPU's kernel saturates.
    quantization.quantize_dynamic(fp32, int8, reduce_range=True)

    without = tracemill.dump(int8, BATCH, tmp_path / "without")
    found = noises(int8, reference=fp32)

    assert "`reference=`" in without.notes[0]
    assert not (without.folder / "sensitivity.jsonl").exists()
    for layer in LAYERS:
        quantization.quantize_dynamic(fp32, alone, nodes_to_quantize=[layer], reduce_range=True)
        assert found[layer] == pytest.approx(output_noise(fp32, alone, BATCH), rel=0.01)


def test_a_weight_only_layer_is_scanned_against_its_reference(tmp_path, noises):
    # Whole numbers from -8 to 7 fit four bits exactly, so a scale of 1.1 makes an error of 10%.
    levels = np.random.default_rng(0).integers(0, 16, (WIDTH, WIDTH), np.uint8)
    fp32 = save(tmp_path / "fp32.onnx", [node(FIRST, "x", "w", output="y")], {"w": levels.T.astype(np.float32) - 8})
    weights = {"packed": (levels[:, ::2] | levels[:, 1::2] << 4)[:, None], "scales": np.full(WIDTH, 1.1, np.float32)}
    sizes = {"K": WIDTH, "N": WIDTH, "bits": 4, "block_size": WIDTH}
    product = node("/first/MatMulNBits", "x", "packed", "scales", output="y", domain="com.microsoft", **sizes)

    found = noises(save(tmp_path / "int4.onnx", [product], weights), reference=fp32)

    assert found == {FIRST: pytest.approx(0.1**2, rel=0.01)}


def test_the_qoperator_format_gets_a_reason_and_no_figures(tmp_path, fp32):
    int8 = quantise(fp32, tmp_path / "int8.onnx", BATCH, quant_format=quantization.QuantFormat.QOperator)

    done = tracemill.dump(int8, BATCH, tmp_path / "int8")

    assert (done.measured_layers, "QOperator" in done.notes[0]) == (0, True)


def test_two_plain_dumps_give_each_layer_its_noise_and_both_times(tmp_path, fp32, load):
    int8 = quantise(fp32, tmp_path / "int8.onnx", BATCH)
    lake = load(*(tracemill.dump(model, BATCH, tmp_path / model.stem).folder for model in (fp32, int8)))

    lake.compare("fp32", "int8")

    found = rows(lake, "SELECT op, module, noise_share, saved_ns + sqnr_db + local_sqnr_db FROM op_tradeoffs LIMIT 3")
    assert found[0][:3] == (SECOND, "second", pytest.approx(1, abs=0.05))
    assert {op for op, *_, figures in found if figures is not None} == set(LAYERS)
