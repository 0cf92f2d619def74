"""See every ATen op of a step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from tracemill.capture.modules import tensors_in
from tracemill.capture.unwinding import in_reverse_order

Handler = Callable[[Any, Sequence[Any], dict[str, Any]], Any]


def intercept_ops(handler: Handler, undo: ExitStack) -> None:
    """Until `undo` closes, `handler(op, args, kwargs)` runs in place of each op, and must call it."""
    mode = _Interception(handler)
    mode.__enter__()
    undo.callback(in_reverse_order(lambda: mode.__exit__(None, None, None)))
    undo.callback(setattr, mode, "handler", None)


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep a tool's own arithmetic from autograd and from the other tools."""
    with _disable_current_modes(), torch.no_grad():
        yield


def results_of(op: Any, args: Sequence[Any], kwargs: dict[str, Any], returned: object) -> list[torch.Tensor]:
    """The tensors that an op returned or, for one that returns none as `_foreach_add_` does, wrote to."""
    if tensors := [tensor for _, tensor in tensors_in(returned)]:
        return tensors
    given = named_arguments(op, args, kwargs)
    written = [given.get(a.name) for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
    return [tensor for _, tensor in tensors_in(written)]


def named_arguments(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs


class _Interception(TorchDispatchMode):
    # Without this, torch.cond and flex_attention raise under a mode.
    supports_higher_order_operators = True

    def __init__(self, handler: Handler) -> None:
        super().__init__()
        self.handler: Handler | None = handler

    def __torch_dispatch__(
        self, op: Any, types: Sequence[Any], args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if self.handler is None or not isinstance(op, torch._ops.OpOverload):
            return op(*args, **kwargs or {})
        # A subclass such as DTensor goes first, and the plain ops that it turns this one into come back here.
        if any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented
        return self.handler(op, args, kwargs or {})
