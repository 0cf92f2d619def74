"""Run an ATen op again on the CPU, in another dtype."""

from typing import Any

import torch
from torch.utils._pytree import tree_map, tree_map_only

from tracemill.capture.dispatch import results_of
from tracemill.capture.modules import tensors_in

_UNINITIALISED = ("empty", "new_empty", "resize", "_resize", "set_", "_efficientzerotensor")
_WITHOUT_ARITHMETIC = ("_unsafe_view", "_pin_memory", "record_stream")
# Their results depend on the dtype's limits, or jump with the rounding of a scalar.
_DTYPE_BOUND = ("nan_to_num", "remainder", "fmod", "nextafter")
_INDEXED = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)


def is_verifiable(op: Any, arguments: dict[str, Any]) -> bool:
    """False for ops whose result is random or undefined, and for views, which compute nothing."""
    name = op.overloadpacket.__name__
    # Attention counts as random because it can drop out.
    is_random = torch.Tag.nondeterministic_seeded in op.tags and not (
        "attention" in name and arguments.get("dropout_p", 0) == 0
    )
    is_view = op.is_view or torch.Tag.inplace_view in op.tags or name in _WITHOUT_ARITHMETIC
    has_values = not any(tensor.is_meta for _, tensor in tensors_in(arguments))
    return has_values and not (is_random or is_view or name.startswith(_UNINITIALISED))


def copied_to_host(arguments: dict[str, Any]) -> dict[str, Any]:
    """Take this before the op runs, as it may write to any of them, and not every schema says so."""
    copies: dict[str, Any] = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().to("cpu", copy=True), arguments)
    return copies


def run_reference(
    op: Any, arguments: dict[str, Any], actual: list[torch.Tensor], dtype: "torch.dtype"
) -> list[torch.Tensor]:
    """The op's results on copies of `arguments`. Float64 is never narrowed."""
    # A comparison or an index depends on how a scalar was rounded, so it is checked in its own dtypes.
    keeps_dtypes = all(tensor.dtype in _INDEXED for tensor in actual) or op.__name__.startswith(_DTYPE_BOUND)

    def wanted(own: "torch.dtype") -> "torch.dtype":
        return dtype if own.is_floating_point and own != torch.float64 and not keeps_dtypes else own

    def converted(value: object) -> object:
        if isinstance(value, torch.Tensor):
            return value.to(wanted(value.dtype), copy=True)
        if isinstance(value, torch.dtype):
            return wanted(value)
        return torch.device("cpu") if isinstance(value, torch.device) else value

    given = tree_map(converted, arguments) | {key: False for key in ("half_to_float", "pin_memory") if key in arguments}
    schema = op._schema.arguments
    args = [given.pop(argument.name) for argument in schema if not argument.kwarg_only and argument.name in given]
    return results_of(op, args, given, op(*args, **given))
