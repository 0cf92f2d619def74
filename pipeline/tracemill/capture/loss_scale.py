"""Notice the loss scale of a sampled step, without being handed the scaler."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import wraps
from typing import Any

import torch

from tracemill.capture.hooks import in_reverse_order, unobserved


class LossScale:
    """Until `undo` closes, `value` is what a GradScaler last multiplied a loss by, or None if none has."""

    def __init__(self, undo: ExitStack) -> None:
        self.value: float | None = None
        for kind in set(_with_subclasses(torch.amp.GradScaler)):
            if "scale" in vars(kind):
                self._watch(kind, undo)

    def _watch(self, kind: Any, undo: ExitStack) -> None:
        inner = kind.scale

        @wraps(inner)
        def scale(scaler: Any, *args: Any, **kwargs: Any) -> Any:
            scaled = inner(scaler, *args, **kwargs)
            if scaler.is_enabled():
                with unobserved():
                    self.value = float(scaler.get_scale())
            return scaled

        kind.scale = scale
        undo.callback(in_reverse_order(lambda: setattr(kind, "scale", inner)))


def _with_subclasses(kind: Any) -> Iterator[Any]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)
