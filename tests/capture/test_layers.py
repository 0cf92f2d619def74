import copy

import numpy as np
import pytest

from builders import rows

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from tracemill.capture import DumpLayers, Schedule  # noqa: E402


def dump(folder, model, *inputs, **options):
    with DumpLayers(folder, Schedule(), model, **options) as tool, tool.step():
        result = model(*inputs)
        if options.get("gradients"):
            result.sum().backward()
    return folder


def scale(factor):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, factor)
    return layer


class Split(nn.Module):
    def forward(self, x):
        return x + 1, None, {"half": x / 2}


class Tangle(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared, self.relu, self.split, self.head = scale(-2), nn.ReLU(inplace=True), Split(), scale(1)

    def forward(self, x):
        first, second = self.shared(x), self.shared(-x)
        _, _, parts = self.split(self.relu(first))
        total = torch.zeros(2, 1)
        total[:1] += second
        total[1:] = parts["half"]
        return self.head(total)


def test_outputs_have_their_order_call_values_and_feeders(out, load):
    lake = load(dump(out, Tangle(), torch.tensor([[3.0]])))

    assert rows(lake, "SELECT name, module, op_type, call, inputs, min, max FROM raw_tensors ORDER BY seq") == [
        # Saved before the in-place ReLU turned it to 0.
        ("shared", "shared", "Linear", 0, [], -6, -6),
        ("shared", "shared", "Linear", 1, [], 6, 6),
        ("relu", "relu", "ReLU", 0, ["shared#0"], 0, 0),
        ("split[0]", "split", "Split", 0, ["relu#0"], 1, 1),
        ("split[2][half]", "split", "Split", 0, ["relu#0"], 0, 0),
        ("head", "head", "Linear", 0, ["shared#1", "split[2][half]#0"], 0, 6),
        ("<root>", "<root>", "Tangle", 0, ["head#0"], 0, 6),
    ]


class Twice(nn.Module):
    def __init__(self, reentrant):
        super().__init__()
        self.triple, self.reentrant = scale(3), reentrant

    def forward(self, x):
        def body(x):
            return self.triple(self.triple(x))

        return body(x) if self.reentrant is None else checkpoint(body, x, use_reentrant=self.reentrant)


@pytest.mark.parametrize("reentrant", [None, False, True])
def test_gradients_and_weights_come_on_request_and_checkpointing_repeats_nothing(out, load, reentrant):
    x = torch.tensor([[2.0]], requires_grad=True)
    lake = load(dump(out, Twice(reentrant), x, include="triple", gradients=True, weights=True))

    assert rows(lake, "SELECT name, role, call, mean FROM tensors ORDER BY seq") == [
        ("triple.weight", "parameter", 0, 3),
        ("triple", "output", 0, 6),
        ("triple", "output", 1, 18),
        ("triple.grad", "gradient", 1, 1),
        ("triple.grad", "gradient", 0, 3),
        # d(w * w * x) / dw
        ("triple.weight.grad", "gradient", 0, 2 * 3 * 2),
    ]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.int64, torch.bool])
def test_values_are_kept_exactly_whatever_their_strides(out, load, dtype):
    values = (torch.randn(3, 5) * 9).to(dtype).T
    with torch.inference_mode():
        stored = load(dump(out, nn.Identity(), values)).tensor("out", "<root>")

    assert stored.dtype.name == str(dtype).removeprefix("torch.")
    np.testing.assert_array_equal(stored.astype(np.float64), values.double().numpy())


def test_a_second_capture_of_a_step_replaces_the_first(out, load):
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2))
    dump(out, model, torch.ones(2))
    dump(out, model, torch.ones(2), include=["Linear", "Tanh"], exclude="0")

    assert rows(load(out), "SELECT name FROM tensors ORDER BY seq") == [("1",), ("2",)]


class Noise(nn.Module):
    """Adds noise that is `decibels` below its input."""

    def __init__(self):
        super().__init__()
        self.decibels = None

    def forward(self, x):
        return x + 0 if self.decibels is None else x + torch.randn_like(x) * x.std() * 10 ** (-self.decibels / 20)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.left, self.right = (nn.Sequential(*(Noise() for _ in range(4))) for _ in range(3))

    def forward(self, x):
        x = self.stem(x)
        return self.left(x) + self.right(x)


@pytest.mark.parametrize(("right_db", "fault"), [(None, []), (24, [("right.1",)])])
def test_noise_on_one_branch_excuses_no_fault_on_another(tmp_path, load, right_db, fault):
    x, reference = torch.randn(64, 64).bfloat16(), Branches()
    target = copy.deepcopy(reference)
    # The left branch sinks from 50 to 29 dB in steps that are no fault; 24 dB would be just one more of those.
    target.stem[0].decibels, target.right[1].decibels = 50, right_db
    for layer, decibels in zip(target.left, (44, 39, 35, 31), strict=True):
        layer.decibels = decibels
    lake = load(dump(tmp_path / "a", reference, x, include="Noise"), dump(tmp_path / "b", target, x, include="Noise"))
    pairs = {row["op"]: row for row in lake.compare("a", "b").iter_rows(named=True)}

    assert pairs["right.0"]["inherited_sqnr_db"] == pairs["stem.3"]["sqnr_db"]
    assert rows(lake, "SELECT op FROM first_divergence") == fault


def test_mixed_precision_is_no_fault_even_where_the_outputs_are_float32(tmp_path, load):
    class Block(nn.Linear):
        def forward(self, x):
            return x + super().forward(x)

    model, x = nn.Sequential(*(Block(64, 64) for _ in range(5))), torch.randn(16, 64)
    dump(tmp_path / "a", model, x)
    with torch.autocast("cpu"):
        dump(tmp_path / "b", model, x)
    lake = load(tmp_path / "a", tmp_path / "b")

    assert lake.compare("a", "b")["sqnr_db"].max() < 70
    assert rows(lake, "SELECT DISTINCT dtype FROM tensors") == [("float32",)]
    assert rows(lake, "SELECT op FROM first_divergence") == []


class WrongBackward(nn.Module):
    factor = 1

    def forward(self, x):
        return x.detach() + (x - x.detach()) * self.factor


@pytest.mark.parametrize(("factor", "fault"), [(1, []), (1.1, [("4.grad",)])])
def test_a_relus_flipped_gates_are_no_fault_but_a_wrong_gradient_is(tmp_path, load, factor, fault):
    layers = [nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), WrongBackward()]
    model, x = nn.Sequential(*layers), torch.randn(512, 64)
    dump(tmp_path / "a", model, x, gradients=True)
    model[5].factor = factor
    dump(tmp_path / "b", model.half(), x.half(), gradients=True)
    lake = load(tmp_path / "a", tmp_path / "b")

    # Rounding to float16 alone would leave 74 dB.
    assert lake.compare("a", "b")["sqnr_db"].min() < 43
    assert rows(lake, "SELECT op FROM first_divergence") == fault


class Router(nn.Linear):
    def forward(self, x):
        return super().forward(x).argmax(1)


class Experts(nn.Embedding):
    def forward(self, x, chosen):
        return x * super().forward(chosen)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.router, self.experts = nn.Linear(32, 32), Router(32, 8), Experts(8, 32)

    def forward(self, x):
        x = self.stem(x)
        return self.experts(x, self.router(x))


def test_tokens_that_rounding_sends_to_another_expert_are_no_fault(tmp_path, load):
    model, x = Mixture(), torch.randn(1024, 32)
    dump(tmp_path / "a", model, x, gradients=True)
    dump(tmp_path / "b", model.bfloat16(), x.bfloat16(), gradients=True)
    lake = load(tmp_path / "a", tmp_path / "b")
    pairs = {row["op"]: row for row in lake.compare("a", "b").iter_rows(named=True)}

    assert pairs["router"]["max_abs_err"] > 0 and pairs["experts"]["sqnr_db"] < 30
    assert rows(lake, "SELECT op FROM first_divergence") == []
