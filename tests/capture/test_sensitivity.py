import copy

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from tracemill.capture import CaptureError, CaptureWarning  # noqa: E402
from tracemill.capture.sensitivity import measure_sensitivity  # noqa: E402


@pytest.fixture
def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(64, 64), nn.Linear(64, 32))


def noise_of(model, other, inputs):
    with torch.no_grad():
        exact = model.eval()(inputs)
        return float((other.eval()(inputs) - exact).square().sum() / exact.square().sum())


def perturbed(model, sizes):
    model = copy.deepcopy(model)
    for path, size in sizes.items():
        weight = model.get_submodule(path).weight.data
        weight += size * torch.randn(weight.shape, generator=torch.Generator().manual_seed(int(path)))
    return model


def test_a_layers_output_noise_is_what_changing_it_alone_gives(model, dumps, load):
    sizes, inputs = {"0": 1e-3, "3": 4e-3}, torch.randn(256, 32)

    measure_sensitivity(model, perturbed(model, sizes), inputs.split(128), dumps)

    assert model.training and all(weight.grad is None for weight in model.parameters())
    lake = load(dumps, batch=True)
    found = lake.show("op_sensitivity")
    alone = {path: noise_of(model, perturbed(model, {path: size}), inputs) for path, size in sizes.items()}
    assert dict(found["op", "output_noise"].rows()) == pytest.approx(alone, rel=0.15)
    assert found["local_sqnr_db"][1] == pytest.approx(
        -10 * torch.tensor(noise_of(model[0], perturbed(model, sizes)[0], inputs)).log10().item(), abs=0.01
    )
    plan = lake.plan("reference", "quantised", keep=1)
    assert plan.ops == ["3"]
    assert 10 ** (-plan.sqnr_db / 10) == pytest.approx(alone["0"], rel=0.25)
    assert plan.time_ns > 0


def with_torchao(model):
    quantisation = pytest.importorskip("torchao.quantization")
    quantisation.quantize_(model, quantisation.Int8WeightOnlyConfig())
    return model


def fake_quantised(model):
    model.qconfig = torch.ao.quantization.get_default_qat_qconfig("x86", version=0)
    model = torch.ao.quantization.prepare_qat(model)
    model(torch.randn(512, 32))
    return model.apply(torch.ao.quantization.disable_observer)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "quantise",
    [nn.Module.half, nn.Module.bfloat16, torch.ao.quantization.quantize_dynamic, with_torchao, fake_quantised],
)
def test_the_layers_noises_add_up_to_the_models(model, dumps, load, quantise):
    inputs, target = torch.randn(128, 32), quantise(copy.deepcopy(model))

    with torch.inference_mode():
        measure_sensitivity(model, target, inputs, dumps)

    lake = load(dumps, batch=True)
    found = lake.show("op_sensitivity")
    assert sorted(found["op"]) == ["0", "3", "4"]
    measured = lake.plan("reference", "quantised", keep=0).sqnr_db
    assert found["output_noise"].sum() == pytest.approx(10 ** (-measured / 10), rel=0.5)


@pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore::DeprecationWarning")
def test_a_layers_later_outputs_count_and_an_unused_layer_has_no_figure(dumps, load):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.unused = nn.LSTM(8, 16), nn.Linear(8, 8)

        def forward(self, values):
            self.unused(values)
            return self.lstm(values)[1][0]

    model, inputs = Reader(), torch.randn(5, 64, 8)
    target = torch.ao.quantization.quantize_dynamic(model)

    with pytest.warns(CaptureWarning, match="such as unused"):
        measure_sensitivity(model, target, inputs, dumps, probes=200)

    found = dict(load(dumps, batch=True).show("op_sensitivity")["op", "output_noise"].rows())
    assert found == {"lstm": pytest.approx(noise_of(model, target, inputs), rel=0.3), "unused": None}


def test_what_cannot_be_measured_is_refused(model, dumps):
    fused = copy.deepcopy(model)
    fused[1] = nn.Identity()
    for target, inputs, cause in (
        (model, [torch.ones(32)], "differs"),
        (fused, [torch.ones(32)], "fused"),
        (model, [], "batch"),
    ):
        with pytest.raises(CaptureError, match=cause):
            measure_sensitivity(model, target, inputs, dumps)
