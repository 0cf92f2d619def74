"""Call a PyTorch model on a batch, and pick the outputs by which it is judged."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tracemill.capture.modules import tensors_in
from tracemill.capture.settings import CaptureError

Forward = Callable[[torch.nn.Module, Any], object]

_COMPUTING_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_MAIN_OUTPUTS = ("[logits]", "[last_hidden_state]")


def batches_of(inputs: Iterable[Any]) -> list[Any]:
    if not (batches := [inputs] if isinstance(inputs, torch.Tensor | Mapping) else list(inputs)):
        raise CaptureError("Give at least one batch of inputs.")
    return batches


def has_logits(result: object, is_declared: bool) -> bool:
    """Whether the first of `outputs_of` is logits. A single score is not a distribution."""
    return (is_declared or "[logits]" in floats_in(result)) and tuple(outputs_of(result)[0].shape[-1:]) > (1,)


def as_array(tensor: torch.Tensor) -> Any:
    return tensor.detach().to("cpu", torch.promote_types(tensor.dtype, torch.float32)).numpy()


def call_model(model: torch.nn.Module, batch: Any) -> object:
    batch = as_taken_by(model, dict(batch) if isinstance(batch, Mapping) else batch)
    return (
        model(**batch)
        if isinstance(batch, dict)
        else model(*batch)
        if isinstance(batch, tuple | list)
        else model(batch)
    )


def as_taken_by(module: torch.nn.Module, values: Any) -> Any:
    """With floats in the dtype of a half-precision module's weights."""
    dtype = next((weight.dtype for weight in module.parameters() if weight.dtype in _COMPUTING_DTYPES), None)
    return tree_map_only(torch.Tensor, lambda t: t.to(dtype) if dtype and t.is_floating_point() else t, values)


def outputs_of(result: object) -> list[torch.Tensor]:
    if not (floats := floats_in(result)):
        raise CaptureError("The model returns no float tensor. Choose what to judge it by with `forward=`.")
    return next(([floats[name]] for name in _MAIN_OUTPUTS if name in floats), list(floats.values()))


def floats_in(result: object) -> dict[str, torch.Tensor]:
    tensors = {name: tensor.dequantize() if tensor.is_quantized else tensor for name, tensor in tensors_in(result)}
    return {name: tensor for name, tensor in tensors.items() if tensor.is_floating_point()}


@contextmanager
def evaluating(*models: torch.nn.Module) -> Iterator[None]:
    """Dropout would differ between the two."""
    were_training = [module for model in models for module in model.modules() if module.training]
    try:
        for module in were_training:
            module.training = False
        yield
    finally:
        for module in were_training:
            module.training = True
