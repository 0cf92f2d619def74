import copy
from functools import reduce

import pytest

from builders import rows

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from tracemill.capture import DumpLayers, Schedule  # noqa: E402
from tracemill.capture.quantisation import quantised_modules  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def round_weights(model, bits, layers=slice(None)):
    for linear in [module for module in model if isinstance(module, nn.Linear)][layers]:
        step = linear.weight.abs().amax(1, keepdim=True) / (2 ** (bits - 1) - 1)
        linear.weight.data = (linear.weight / step).round() * step
    return model


def fake_quantised(model):
    model.qconfig = torch.ao.quantization.get_default_qat_qconfig("x86", version=0)
    return torch.ao.quantization.prepare_qat(model.train())


def with_torchao(name):
    def quantise(model):
        quantization = pytest.importorskip("torchao.quantization")
        quantization.quantize_(model, getattr(quantization, name)())
        return model

    return quantise


@pytest.fixture
def compared(tmp_path, load):
    def compare(quantise):
        torch.manual_seed(0)
        # The first layers stay in float, so that the error alone could not show the precision.
        reference = nn.Sequential(*(layer for _ in range(6) for layer in (nn.Linear(64, 64), nn.LayerNorm(64))))
        target = copy.deepcopy(reference)
        for name, module in quantise(target[4:]).named_children():
            setattr(target, name, module)
        x = torch.randn(32, 64)
        for run, model in (("reference", reference), ("target", target)):
            with torch.no_grad(), DumpLayers(tmp_path / run, Schedule(), model) as tool, tool.step():
                model(x)
        lake = load(tmp_path / "reference", tmp_path / "target")
        lake.compare("reference", "target")
        return lake

    return compare


@pytest.mark.parametrize(
    ("quantise", "recorded"),
    [
        (lambda model: round_weights(model, 4), ("rounded weights", 4, None)),
        (lambda model: round_weights(model, 8), ("rounded weights", 8, None)),
        (lambda model: torch.ao.quantization.quantize_dynamic(model, {nn.Linear}), ("dynamic", 8, 8)),
        (fake_quantised, ("fake", 8, 7)),
        (with_torchao("Int8WeightOnlyConfig"), ("weight-only", 8, None)),
        (with_torchao("Int8DynamicActivationInt8WeightConfig"), ("dynamic", 8, 8)),
    ],
)
def test_quantised_layers_are_recorded_and_are_no_fault(compared, quantise, recorded):
    lake = compared(quantise)

    found = rows(lake, "SELECT * EXCLUDE (run) FROM quantised_layers WHERE module IN ('2', '4', '10')")
    assert found == [("4", *recorded), ("10", *recorded)]
    assert rows(lake, "SELECT op FROM first_divergence") == []


def test_one_layer_with_coarse_weights_is_a_fault_and_not_a_precision(compared):
    lake = compared(lambda model: round_weights(model, 4, slice(1, 2)))

    assert rows(lake, "FROM quantised_layers") == []
    assert rows(lake, "SELECT op FROM first_divergence") == [("6",)]


def torchao_configs():
    """Each with its method and widths. A float counts as its mantissa bits and three."""
    ao = pytest.importorskip("torchao.quantization")
    from torchao.prototype.mx_formats import inference_workflow as mx
    from torchao.quantization.qat import IntxFakeQuantizeConfig, QATConfig
    from torchao.quantization.quantize_.common import KernelPreference

    def microscaled(dtype):
        emulated = KernelPreference.EMULATED
        return mx.MXDynamicActivationMXWeightConfig(
            activation_dtype=dtype, weight_dtype=dtype, kernel_preference=emulated
        )

    for bits in range(1, 9):
        options = {"weight_dtype": getattr(torch, f"int{bits}")}
        yield ao.IntxWeightOnlyConfig(**options), ("weight-only", bits, None)
        yield ao.Int8DynamicActivationIntxWeightConfig(**options), ("dynamic", bits, 8)
        yield (
            QATConfig(weight_config=IntxFakeQuantizeConfig(options["weight_dtype"], group_size=32)),
            ("fake", bits, None),
        )
    yield ao.Int8DynamicActivationInt8WeightConfig(reduce_range=True), ("dynamic", 7, 7)
    yield ao.Float8WeightOnlyConfig(), ("weight-only", 6, None)
    yield ao.Float8WeightOnlyConfig(torch.float8_e5m2), ("weight-only", 5, None)
    yield microscaled(torch.float4_e2m1fn_x2), ("dynamic", 4, 4)
    yield microscaled(torch.float8_e4m3fn), ("dynamic", 6, 6)
    yield mx.NVFP4WeightOnlyConfig(), ("weight-only", 4, None)
    yield QATConfig(ao.Int4WeightOnlyConfig()), ("fake", 4, None)
    yield QATConfig(ao.Float8DynamicActivationInt4WeightConfig()), ("fake", 4, 6)
    yield QATConfig(ao.Float8DynamicActivationFloat8WeightConfig()), ("fake", 6, 6)
    yield QATConfig(microscaled(torch.float4_e2m1fn_x2)), ("fake", 4, 4)
    yield QATConfig(mx.NVFP4DynamicActivationNVFP4WeightConfig()), ("fake", 4, 4)


def declared(model):
    found = reduce(lambda earlier, later: later.after(earlier), quantised_modules(dict(model.named_modules())).values())
    return found.method, found.weight_bits, found.activation_bits


def test_torchao_configs_have_the_widths_that_they_declare():
    for config, expected in torchao_configs():
        model = nn.Sequential(nn.Linear(128, 128)).bfloat16()
        pytest.importorskip("torchao.quantization").quantize_(model, config)

        assert declared(model) == expected, config


@pytest.mark.parametrize(("element", "bits"), [("fp6_e2m3", 6), ("fp6_e3m2", 5)])
def test_a_width_is_that_of_the_elements_and_not_of_the_bytes_that_hold_them(element, bits):
    tensors, layer = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor"), nn.Linear(32, 32)
    layer.weight = nn.Parameter(tensors.MXTensor.to_mx(layer.weight.data, element), requires_grad=False)

    assert declared(layer) == ("weight-only", bits, None)


def test_float8_activations_are_as_wide_as_their_type():
    # Its config asks for a GPU.
    tensors = pytest.importorskip("torchao.quantization.quantize_.workflows.float8.float8_tensor")
    layer, recipe = nn.Linear(32, 32), tensors.QuantizeTensorToFloat8Kwargs(torch.float8_e5m2)
    layer.weight = nn.Parameter(tensors.Float8Tensor.from_hp(layer.weight.data, act_quant_kwargs=recipe), False)

    assert declared(layer) == ("dynamic", 6, 5)
