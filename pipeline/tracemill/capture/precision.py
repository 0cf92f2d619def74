"""The precision that a run computes in: as the user or the Trainer says, else as its forward pass shows."""

from contextlib import ExitStack

import torch

from tracemill.capture.hooks import add_hook
from tracemill.capture.modules import is_compiled
from tracemill.capture.settings import CaptureError
from tracemill.capture_records import Precision

_DTYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def float_dtype(option: str, given: "str | torch.dtype") -> "torch.dtype":
    name = _DTYPES.get(dtype_name(given), dtype_name(given))
    if name not in _DTYPES.values():
        raise CaptureError(f"{option} must be one of {', '.join(_DTYPES.values())}, not {given!r}.")
    return getattr(torch, name)


def declared_precision(torch_dtype: "str | torch.dtype | None", fp16: bool | None, bf16: bool | None) -> Precision:
    if fp16 and bf16:
        raise CaptureError("fp16 and bf16 are both true. Mixed precision uses one of them.")
    name = None if torch_dtype in (None, "auto") else dtype_name(float_dtype("torch_dtype", torch_dtype))
    return Precision(name, bool(fp16), bool(bf16)) if fp16 or bf16 else Precision(name, fp16, bf16)


def observe_precision(declared: Precision, model: "torch.nn.Module | None", undo: ExitStack) -> Precision:
    """A copy of `declared` whose gaps are filled as the model runs, until `undo` closes."""
    seen = Precision(declared.torch_dtype, declared.fp16, declared.bf16)
    weights = [weight for weight in model.parameters() if weight.is_floating_point()] if model is not None else []
    if model is None or not weights:
        return seen
    largest = max(weights, key=lambda weight: 0 if torch.nn.parameter.is_lazy(weight) else weight.numel())
    seen.torch_dtype = seen.torch_dtype or dtype_name(largest.dtype)
    device = largest.device.type

    def look(*_: object) -> None:
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        if not (seen.fp16 or seen.bf16):
            seen.fp16, seen.bf16 = dtype == torch.float16, dtype == torch.bfloat16

    if (seen.fp16 is None or seen.bf16 is None) and torch.amp.is_autocast_available(device):
        # A model may enter autocast inside its own forward. Hooks inside a compiled one would have it compiled again.
        for module in [model] if is_compiled(model) else model.modules():
            if not isinstance(module, torch.jit.ScriptModule):
                add_hook(module.register_forward_pre_hook, look, undo)
    return seen
