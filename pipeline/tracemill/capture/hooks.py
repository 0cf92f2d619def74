"""Hook a module for one step, in a way that copies of it and torch.compile do not keep."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from tracemill.capture.unwinding import in_reverse_order


def add_hook(register: Callable[..., Any], function: Callable[..., None], undo: ExitStack, **options: bool) -> None:
    """Call `register`, such as `module.register_forward_hook`, and remove the hook when `undo` closes."""
    hook = _Hook(function)
    handle = register(hook, **options)

    def remove() -> None:
        handle.remove()
        hook.function = None
        for memo in hook.copies:
            for table in (handle.hooks_dict_ref, *handle.extra_dict_ref):
                memo.get(id(table()), {}).pop(handle.id, None)

    undo.callback(remove)


def run_eagerly(undo: ExitStack) -> None:
    """Compiled code ignores new hooks, and code that first runs under a dispatch mode is never compiled again."""
    if hasattr(torch.compiler, "set_stance"):  # Since torch 2.6.
        stance = ExitStack()
        stance.enter_context(torch.compiler.set_stance("force_eager"))
        undo.callback(in_reverse_order(stance.close))


class _Hook:
    def __init__(self, function: Callable[..., None] | None = None) -> None:
        self.function = function
        # The memo of each deepcopy that met this hook, which leads to the copied module's tables of hooks.
        self.copies: list[dict[int, Any]] = []

    def __call__(self, *arguments: object) -> None:
        if not torch.compiler.is_compiling() and self.function:
            self.function(*arguments)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Hook":
        self.copies.append(memo)
        return _Hook()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Hook, ()
