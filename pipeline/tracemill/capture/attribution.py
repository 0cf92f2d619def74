"""Say which module an op belongs to, in the forward and in the backward pass."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from tracemill.capture.hooks import add_hook
from tracemill.capture.modules import select_modules, tensors_in

_KEY = "tracemill.module"


class Attribution:
    def __init__(self, model: "torch.nn.Module | None", undo: ExitStack) -> None:
        self._running: list[str] = []
        for path, module in (select_modules(model) if model is not None else {}).items():
            add_hook(module.register_forward_pre_hook, partial(self._enter, path), undo, with_kwargs=True)
            add_hook(module.register_forward_hook, partial(self._leave, path), undo, always_call=True)

    def current_module(self) -> str | None:
        if self._running:
            return self._running[-1]
        node = torch._C._current_autograd_node()
        return None if node is None else node.metadata.get(_KEY)

    def _enter(self, path: str, module: object, args: Any, kwargs: Any) -> None:
        self._label_graph((args, kwargs))
        self._running.append(path)

    def _leave(self, path: str, module: object, args: Any, returned: object) -> None:
        if self._running[-1:] == [path]:
            self._label_graph(returned)
            self._running.pop()

    def _label_graph(self, value: object) -> None:
        """The autograd nodes behind `value` that have no module yet were made by the one that is running."""
        nodes = [tensor.grad_fn for _, tensor in tensors_in(value)]
        while nodes:
            if (node := nodes.pop()) is not None and _KEY not in node.metadata:
                node.metadata[_KEY] = self._running[-1] if self._running else None
                nodes += [earlier for earlier, _ in node.next_functions]
