"""Sizes and KL of PyTorch models, and plans that are applied to them."""

import copy
import json

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from tracemill.capture import CaptureError, TorchCheck, measure_sensitivity  # noqa: E402
from tracemill.capture.sizes import model_bytes  # noqa: E402


def in_int4(model, keep=()):
    ao = pytest.importorskip("torchao.quantization")
    config, model = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32)), copy.deepcopy(model)
    ao.quantize_(model, config, lambda module, path: isinstance(module, nn.Linear) and path not in keep)
    return model


def kl_of(model, other, inputs):
    with torch.no_grad():
        exact, rough = (each(inputs).log_softmax(-1) for each in (model, other))
    return float(nn.functional.kl_div(rough, exact, reduction="batchmean", log_target=True))


def test_a_plan_for_a_tied_model_has_its_kl_and_size_and_meets_its_goal(dumps, load):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(100, 64), *(nn.Linear(64, width, bias=False) for width in (64, 64, 100)))
    model[0].weight.data *= 0.5
    model[3].weight, inputs = model[0].weight, torch.arange(100)

    measure_sensitivity(model, in_int4(model), inputs, dumps, logits=True)

    lake = load(dumps, batch=True)
    found = lake.show("op_sensitivity")
    alone = {path: kl_of(model, in_int4(model, set("123") - {path}), inputs) for path in "123"}
    assert dict(found["op", "output_kl"].rows()) == pytest.approx(alone, rel=0.2)
    # A group has 32 values and a zero point of 4 bits, and a scale of 4 bytes. The head's float weight is tied.
    square, head = (rows * 2 * (33 / 2 + 4) for rows in (64, 100))
    assert dict(found["op", "extra_bytes"].rows()) == {"1": 64 * 64 * 4 - square, "2": 64 * 64 * 4 - square, "3": -head}
    check, goal = TorchCheck(model, lambda ops: in_int4(model, ops), inputs, logits=True), min(alone.values()) * 1.1
    plan = lake.plan("reference", "quantised", max_kl=goal, check=check)
    assert plan.target_bytes == 100 * 64 * 4 + 2 * square + head
    assert plan.measured.size_bytes == plan.size_bytes
    assert plan.measured.kl == pytest.approx(kl_of(model, check.model, inputs), rel=1e-3)
    assert 0 < plan.measured.kl <= goal


def test_a_shift_of_all_logits_is_noise_but_no_kl(dumps):
    model = nn.Sequential(nn.Linear(8, 16))
    (shifted := copy.deepcopy(model))[0].bias.data += 1

    measure_sensitivity(model, shifted, torch.randn(4, 8), dumps, logits=True)

    for record in map(json.loads, (dumps / "quantised/sensitivity.jsonl").read_text().splitlines()):
        assert record["output_noise"] > 0.1 and record["output_kl"] < 1e-9


@pytest.mark.filterwarnings("ignore")
def test_packed_int8_takes_a_byte_per_weight():
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(64, 32)))

    # With a float bias, a float scale and a 64-bit zero point.
    assert model_bytes(model) == 64 * 32 + 32 * 4 + 4 + 8


def test_a_function_that_quantises_the_reference_itself_is_refused():
    model = nn.Linear(4, 4)

    with pytest.raises(CaptureError, match="copy"):
        TorchCheck(model, lambda _: model, torch.ones(1, 4)).measure([])
