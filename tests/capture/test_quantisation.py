import copy

import pytest

from builders import rows

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from tracemill.capture import DumpLayers, Schedule  # noqa: E402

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
