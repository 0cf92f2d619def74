"""Follow which dumped tensors a value was computed from, through the ops between modules, such as residual sums."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from tracemill.capture.dispatch import results_of
from tracemill.capture.modules import tensors_in

# A residual stream gathers every layer before it. Keeping them all would make a dump's size quadratic.
MOST_ORIGINS = 64


class Dataflow:
    """Origins are numbers that rise in execution order. They are kept by storage, so views and in-place ops count."""

    def __init__(self) -> None:
        self._origins: Any = WeakIdKeyDictionary()

    def run_op(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        returned = op(*args, **kwargs)
        if origins := self.origins_of((args, kwargs)):
            for result in results_of(op, args, kwargs, returned):
                if (storage := _storage(result)) is not None:
                    self._origins[storage] = origins
        return returned

    def origins_of(self, value: object) -> frozenset[int]:
        storages = (_storage(tensor) for _, tensor in tensors_in(value))
        origins = frozenset[int]().union(*(self._origins.get(s, ()) for s in storages if s is not None))
        return origins if len(origins) <= MOST_ORIGINS else frozenset(sorted(origins)[-MOST_ORIGINS:])

    def mark(self, tensor: torch.Tensor, origin: int) -> None:
        if (storage := _storage(tensor)) is not None:
            is_whole = tensor.numel() * tensor.element_size() >= storage.nbytes()
            self._origins[storage] = frozenset([origin, *(() if is_whole else self._origins.get(storage, ()))])


def _storage(tensor: torch.Tensor) -> Any:
    try:
        return getattr(tensor, "_local_tensor", tensor).untyped_storage()
    except (RuntimeError, NotImplementedError):  # Sparse and opaque tensors have none.
        return None
