"""What a CUDA device does otherwise than the CPU: it queues work, records graphs, and multiplies in TF32."""

from typing import Any

import torch

from tracemill.capture.settings import warn

_TF32_EPSILON = 2.0**-10
_CONVOLUTIONS = ("convolution", "_convolution", "convolution_backward")
_PRODUCTS = ("mm", "bmm", "addmm", "addbmm", "baddbmm", "_addmm_activation")


def wait_for_device() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def skips_graph_recording() -> bool:
    """True, with a warning, while a CUDA graph is recorded: reading a value then would end the job."""
    if is_recording := bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
        warn("what is recorded into a CUDA graph has no values yet, and is left out.")
    return is_recording


def hidden_epsilon(op: Any, result: torch.Tensor) -> float:
    """TF32's epsilon if the op may have used it, which no dtype shows; else 0. Convolutions do by default."""
    if not result.is_cuda or result.dtype != torch.float32:
        return 0.0
    name, backends = op.overloadpacket.__name__.removesuffix("_"), torch.backends
    if name in _CONVOLUTIONS:
        return _epsilon(getattr(backends.cudnn, "conv", backends.cudnn))
    return _epsilon(backends.cuda.matmul) if name in _PRODUCTS else 0.0


def _epsilon(backend: Any) -> float:
    # `fp32_precision` came with torch 2.9. Once it has been set, reading `allow_tf32` can raise.
    is_allowed = backend.fp32_precision == "tf32" if hasattr(torch.backends, "fp32_precision") else backend.allow_tf32
    return _TF32_EPSILON if is_allowed else 0.0
