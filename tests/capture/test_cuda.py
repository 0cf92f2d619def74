"""What is particular to CUDA, with the CPU standing in for the device."""

import json
import warnings
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from tracemill.capture import CaptureWarning, DumpLayers, LogStatistics, Profile, Schedule, VerifyOps  # noqa: E402

aten = torch.ops.aten


class Device(TorchDispatchMode):
    """Runs `kernel` in place of `op`."""

    def __init__(self, op, kernel):
        super().__init__()
        self.op, self.kernel = op, kernel

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return (self.kernel if op is self.op else op)(*args, **kwargs or {})


def passes(out, op, kernel, *args, **kwargs):
    with Device(op, kernel), VerifyOps(out, Schedule()) as tool, tool.step():
        op(*args, **kwargs)
    _, row = map(json.loads, (out / "rank_0/step_0/verification.jsonl").read_text().splitlines())
    return row["errors"]["outside_count"] == 0


def in_tf32(op):
    def rounded(tensor):
        return ((tensor.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

    return lambda first, second, *others: op(rounded(first), rounded(second), *others)


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    return lambda name, function: monkeypatch.setattr(torch.cuda, name, function)


def test_a_convolution_may_use_tf32_on_cuda_only(out, monkeypatch):
    op = aten.convolution.default
    args = torch.randn(2, 16, 8, 8), torch.randn(16, 16, 3, 3), None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1
    assert not passes(out, op, in_tf32(op), *args)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
    assert passes(out, op, in_tf32(op), *args)
    assert not passes(out, op, lambda *given: op(*given) * 1.02, *args)


@pytest.mark.parametrize("precision", ["tf32", "ieee"])
def test_a_product_may_use_tf32_where_that_is_allowed(out, monkeypatch, precision):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True, raising=False)
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace(fp32_precision=precision))
    op = aten.mm.default
    assert passes(out, op, in_tf32(op), *torch.randn(2, 64, 64)) == (precision == "tf32")


def test_a_copy_that_does_not_block_is_waited_for(out, cuda):
    source, target = torch.randn(8), torch.zeros(8)
    cuda("synchronize", lambda: target.copy_(source))
    assert passes(out, aten.copy_.default, lambda *_: target, target, source, True)


@pytest.mark.parametrize("kind", [DumpLayers, LogStatistics, VerifyOps])
def test_no_value_is_read_while_a_graph_is_recorded(out, cuda, kind):
    model, x = nn.Tanh(), torch.randn(4)
    cuda("is_current_stream_capturing", lambda: True)
    with pytest.warns(CaptureWarning, match="CUDA graph"), kind(out, Schedule(), model) as tool, tool.step():
        model(x)
    assert not list(out.rglob("*.safetensors"))
    assert all(len(file.read_text().splitlines()) == 1 for file in out.rglob("*.jsonl"))


def test_a_profile_starts_quietly_once_the_device_is_idle(out, cuda, monkeypatch):
    calls, start = [], torch.profiler.profile.start

    def noisy_start(profiler):
        calls.append("start")
        warnings.warn("Warning: Profiler clears events at the end of each cycle.", stacklevel=1)
        start(profiler)

    cuda("synchronize", lambda: calls.append("wait"))
    monkeypatch.setattr(torch.profiler.profile, "start", noisy_start)
    with warnings.catch_warnings(action="error"), Profile(out, Schedule(1, 3)) as tool:
        for _ in range(4):
            with tool.step():
                pass
    assert calls == ["wait", "start"]
