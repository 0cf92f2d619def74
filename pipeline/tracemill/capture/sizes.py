"""The bytes of a PyTorch model's weights: packed, with their scales, and tied ones once."""

import re
from collections.abc import Iterable, Iterator, Mapping

import torch

from tracemill.capture.modules import tensors_in
from tracemill.capture_records import Weight

# By address: the bytes, and the tensor, which must live on so that no other gets its address.
Blocks = dict[tuple[int, int], tuple[int, torch.Tensor]]


def model_bytes(model: torch.nn.Module) -> int:
    return sum(size for size, _ in _blocks(model.state_dict(keep_vars=True)).values())


def layer_weights(
    model: torch.nn.Module, layers: Mapping[str, torch.nn.Module], *, is_quantised: bool
) -> dict[str, list[Weight]]:
    """What each layer holds. A weight that is tied to a module outside the layers stays, whatever the plan."""
    inside = {module for layer in layers.values() for module in layer.modules()}
    outside = _blocks([[*m.parameters(False), *m.buffers(False)] for m in model.modules() if m not in inside])
    held = {path: _blocks(layer.state_dict(keep_vars=True)) for path, layer in layers.items()}
    numbers = {key: number for number, key in enumerate({key: 0 for blocks in held.values() for key in blocks})}
    return {
        path: [Weight(str(numbers[key]), size, is_quantised, key in outside) for key, (size, _) in blocks.items()]
        for path, blocks in held.items()
    }


def _blocks(values: object) -> Blocks:
    parts = _parts(tensor for _, tensor in tensors_in(values))
    return {(part.data_ptr(), size): (size, part) for part, size in parts}


def _parts(tensors: Iterable[torch.Tensor], bits: int | None = None) -> Iterator[tuple[torch.Tensor, int]]:
    for tensor in tensors:
        if hasattr(tensor, "__tensor_flatten__"):
            # torchao holds narrow integers one to a byte until the model is exported.
            narrow = re.fullmatch(r"torch\.u?int([1-7])", str(getattr(tensor, "target_dtype", "")))
            inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
            yield from _parts((part for part in inner if part is not None), int(narrow[1]) if narrow else bits)
        elif tensor.is_quantized:
            yield tensor, tensor.untyped_storage().nbytes()
            if tensor.qscheme() not in (torch.per_tensor_affine, torch.per_tensor_symmetric):
                yield from _parts([tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()])
        elif tensor.layout != torch.strided:
            sparse = tensor.to_sparse_coo().coalesce()
            yield from _parts([sparse.indices(), sparse.values()])
        else:
            width = bits if bits and tensor.dtype == torch.int8 else 8 * tensor.element_size()
            yield tensor, (tensor.numel() * width + 7) // 8
