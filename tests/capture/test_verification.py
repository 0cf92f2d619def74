import json
import math

import pytest

from builders import rows

torch = pytest.importorskip("torch")

from safetensors.torch import load_file  # noqa: E402
from torch import nn  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from tracemill.capture import Schedule, VerifyOps  # noqa: E402

aten = torch.ops.aten


class BrokenDevice(TorchDispatchMode):
    """Stands for a device with one wrong kernel."""

    def __init__(self, op, damage):
        super().__init__()
        self.op, self.damage = op, damage

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        return self.damage(result) if op is self.op else result


def network():
    return nn.Sequential(nn.Linear(16, 16), nn.Sequential(nn.Tanh()), nn.Linear(16, 16))


@pytest.mark.parametrize(
    ("op", "damage", "failure"),
    [
        (aten.tanh.default, lambda y: y * 1.1, ("aten.tanh.default", "1.0", False, 0)),
        (aten.tanh_backward.default, lambda y: y * 1.1, ("aten.tanh_backward.default", "1.0", True, 0)),
    ],
)
def test_only_the_wrong_op_fails(out, load, op, damage, failure):
    model = network()
    with BrokenDevice(op, damage), VerifyOps(out, Schedule(), model) as tool, tool.step():
        model(torch.randn(8, 16)).square().sum().backward()
    lake = load(out)

    failed = "FROM op_verification WHERE status <> 'passed'"
    assert rows(lake, f"SELECT op, module, is_backward, nonfinite_mismatches {failed}") == [failure]
    # An error of a tenth is 20 dB.
    assert rows(lake, f"SELECT sqnr_db {failed}") == [(pytest.approx(20, abs=0.01),)]
    assert rows(lake, "SELECT module FROM op_verification WHERE op = 'aten.addmm.default'") == [("0",), ("2",)]
    assert f"{failure[0]} in 1.0" in rows(lake, "SELECT finding FROM findings WHERE kind = 'wrong_op'")[0][0]


@pytest.mark.parametrize(("options", "outside"), [({"atol": 0.3, "rtol": 0}, 0), ({"atol": 0, "rtol": 0.1}, 2)])
def test_given_tolerances_are_used_as_they_are(out, load, options, outside):
    x = torch.tensor([1.0, 2.0, 3.0])
    with BrokenDevice(aten.neg.default, lambda y: y + 0.25), VerifyOps(out, Schedule(), **options) as tool, tool.step():
        x.neg()

    assert rows(load(out), "SELECT outside_count, max_abs_err FROM op_verification") == [(outside, 0.25)]


def test_the_run_can_go_on_with_the_reference_and_the_inputs_are_saved(out, load):
    model, x = network(), torch.randn(8, 16)
    broken = BrokenDevice(aten.tanh.default, lambda y: y * math.nan)
    with broken, VerifyOps(out, Schedule(), model, use_reference=True, save_inputs=True) as tool, tool.step():
        result = model(x)
        result.sum().backward()
    lake = load(out)

    assert torch.equal(result, model(x))
    ((count, file),) = rows(
        lake, "SELECT nonfinite_mismatches, inputs_file FROM op_verification WHERE status = 'failed'"
    )
    assert count == 8 * 16
    assert torch.equal(load_file(file)["self"], model[0](x))
    assert rows(lake, "SELECT format, status FROM sources") == [("captured_verification", "ok")]


def test_random_and_uninitialised_ops_are_left_out_and_in_place_ops_are_checked(out, load):
    with VerifyOps(out, Schedule()) as tool, tool.step():
        x = torch.empty(9).normal_() + torch.rand(9).bernoulli()
        x.mul_(2)
        torch._foreach_add_([x], 1)

    assert rows(load(out), "SELECT op, status, sqnr_db FROM op_verification") == [
        (op, "passed", math.inf) for op in ("aten.add.Tensor", "aten.mul_.Tensor", "aten._foreach_add_.Scalar")
    ]


def test_an_op_that_the_reference_cannot_run_is_unverified(out, load):
    @torch.library.custom_op("device::half_only", mutates_args=())
    def half_only(x: torch.Tensor) -> torch.Tensor:
        if x.dtype != torch.float16:
            raise NotImplementedError("no such kernel")
        return x + 1

    x = torch.ones(2).half()
    with VerifyOps(out, Schedule(), namespaces=["device"]) as tool, tool.step():
        assert half_only(x).tolist() == [2, 2]

    assert rows(load(out), "SELECT status, note FROM op_verification") == [
        ("unverified", "NotImplementedError: no such kernel")
    ]


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten(2))
        self.words = nn.Embedding(50, 16)
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, activation="gelu", batch_first=True)
        self.head = nn.Linear(16, 50)

    def forward(self, image, words):
        mask = torch.full((8, 8), torch.finfo(image.dtype).min, dtype=image.dtype).triu(1)
        logits = self.head(self.encoder(self.image(image) + self.words(words), mask))
        return nn.functional.cross_entropy(logits.flatten(0, 1), words.flatten())


@pytest.mark.parametrize(
    ("dtype", "reference", "autocast"),
    [
        ("float32", "float64", False),
        ("bfloat16", "float32", False),
        ("float16", "float32", False),
        ("float32", "float32", True),
    ],
)
def test_a_healthy_training_step_has_no_failure(out, load, dtype, reference, autocast):
    model = Mixture().to(getattr(torch, dtype))
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    image, words = torch.randn(4, 3, 10, 10).to(getattr(torch, dtype)), torch.randint(50, (4, 8))
    with VerifyOps(out, Schedule(), model, reference_dtype=reference) as tool, tool.step():
        with torch.autocast("cpu", enabled=autocast):
            loss = model(image, words)
        loss.backward()
        optimizer.step()
    lake = load(out)

    assert rows(lake, "SELECT op, sqnr_db, outside_count, note FROM op_verification WHERE status <> 'passed'") == []
    assert rows(lake, "SELECT count(*) > 100, bool_or(contains(op, 'attention')) FROM op_verification") == [
        (True, True)
    ]


@pytest.mark.parametrize(
    ("op", "run"),
    [
        (aten.topk.default, lambda x: x.topk(2, sorted=False)),
        (aten.sort.default, lambda x: x.long().sort(0)),
        (aten.max.dim, lambda x: x.max(1)),
        (aten.max_pool2d_with_indices.default, lambda x: nn.functional.max_pool2d(x[None], 2, return_indices=True)),
    ],
)
@pytest.mark.parametrize(
    ("has_ties", "index", "status"), [(False, 0, "failed"), (True, 0, "passed"), (True, 99, "failed")]
)
def test_indices_may_differ_only_among_ties(out, load, op, run, has_ties, index, status):
    x = torch.ones(4, 4) if has_ties else torch.arange(16.0).reshape(4, 4)
    broken = BrokenDevice(op, lambda result: (result[0], torch.full_like(result[1], index)))
    with broken, VerifyOps(out, Schedule(), use_reference=True) as tool, tool.step():
        _, indices = run(x)

    assert rows(load(out), f"SELECT status FROM op_verification WHERE op = '{op}'") == [(status,)]
    assert status == "passed" or torch.equal(indices, run(x)[1])


@pytest.mark.parametrize("masked", [-1e4, -1e9])
def test_a_mask_hides_no_error_in_the_scores_beside_it(out, load, masked):
    scores, mask = torch.ones(4, 4), torch.full((4, 4), masked).triu(1)
    with BrokenDevice(aten.add.Tensor, lambda y: y + 0.1), VerifyOps(out, Schedule()) as tool, tool.step():
        scores + mask

    assert rows(load(out), "SELECT outside_count FROM op_verification") == [(4 + 3 + 2 + 1,)]


def test_arbitrary_signs_and_a_dtypes_own_limits_are_no_failure(out, load):
    x, halves = torch.randn(8, 8), torch.tensor([math.inf, 100.0]).half()
    other_signs = BrokenDevice(aten._linalg_svd.default, lambda usv: (-usv[0], usv[1], -usv[2]))
    with other_signs, VerifyOps(out, Schedule()) as tool, tool.step():
        torch.linalg.svd(x)
        halves.nan_to_num() % 0.3

    assert rows(load(out), "SELECT status FROM op_verification") == [("passed",)] * 3


def statuses(out):
    """Whether each op of step 0 passed, read from the file, which is quicker than a lake."""
    ops = map(json.loads, (out / "rank_0" / "step_0" / "verification.jsonl").read_text().splitlines()[1:])
    return [(op["op"], op["errors"]["outside_count"] + op["errors"]["nonfinite_mismatches"] == 0) for op in ops]


@pytest.mark.parametrize("scale", [2.0**19, 2.0**22, 2.0**25, 2.0**32])
def test_a_step_that_the_loss_scaler_skips_has_no_failure(out, scale):
    model, scaler = Mixture(), torch.amp.GradScaler("cpu", scale)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with VerifyOps(out, Schedule(), model) as tool, tool.step():
        with torch.autocast("cpu", torch.float16):
            loss = model(torch.randn(4, 3, 10, 10), torch.randint(2, (4, 8)))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

    assert scaler.get_scale() == scale / 2
    assert [op for op, has_passed in statuses(out) if not has_passed] == []


def test_an_overflow_in_forward_and_a_needless_infinity_in_backward_fail(out):
    x = torch.full((4,), 300.0, dtype=torch.float16, requires_grad=True)
    device = BrokenDevice(aten.tanh_backward.default, lambda y: y + math.inf)
    with device, VerifyOps(out, Schedule()) as tool, tool.step():
        x * x
        x.tanh().sum().backward()

    assert [op for op, has_passed in statuses(out) if not has_passed] == [
        "aten.mul.Tensor",
        "aten.tanh_backward.default",
    ]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("factor", "failures"), [(1, []), (-3, ["aten.embedding_dense_backward.default"])])
def test_a_long_16_bit_sum_fails_only_if_it_is_worse_than_the_cpus(out, dtype, factor, failures):
    model = nn.Sequential(nn.Embedding(2, 8), nn.LayerNorm(8)).to(dtype)
    device = BrokenDevice(aten.embedding_dense_backward.default, lambda y: y * factor)
    with device, VerifyOps(out, Schedule(), model) as tool, tool.step():
        model(torch.randint(2, (8192,))).backward(torch.randn(8192, 8, dtype=dtype) + 1)

    assert [op for op, has_passed in statuses(out) if not has_passed] == failures
