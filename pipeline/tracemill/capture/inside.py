"""Tensors inside a module: what attention is given, and whatever the user names."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, _get_current_function_mode, _pop_mode_temporarily

from tracemill.capture.hooks import add_hook, in_reverse_order, unobserved
from tracemill.capture.modules import ROOT, is_in_backward, select_modules, tensors_in
from tracemill.capture.taps import Receiver, Tapped, deliver
from tracemill.capture_records import ATTENTION_INPUTS

# A whole cache in each decode step would make a dump's size quadratic.
MOST_CACHED_KEYS = 256
# An additive mask below this hides a key.
_HIDDEN = -1e3
_ARGUMENTS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")

_watchers: list["Inside"] = []


def tap(name: str, tensor: torch.Tensor) -> torch.Tensor:
    """Have `DumpLayers` save any tensor, as `MODULE[name]` after the module that is running. It returns the tensor.

    Outside a sampled step it does nothing.
    """
    for watcher in _watchers:
        for suffix, each in tensors_in(tensor):
            watcher.save(f"{name}{suffix}", each, each, "Tap")
    return tensor


class Inside(TorchFunctionMode):
    def __init__(self, model: torch.nn.Module, selected: Collection[str], receive: Receiver, undo: ExitStack) -> None:
        super().__init__()
        self._selected, self._receive = selected, receive
        # The modules that are running, each with the shape of its first argument and what to undo after it.
        self._running: list[tuple[str, Sequence[int], ExitStack]] = []
        self._calls: Counter[str] = Counter()
        for path, module in select_modules(model).items():
            add_hook(module.register_forward_pre_hook, partial(self._enter, path), undo, with_kwargs=True)
            add_hook(module.register_forward_hook, self._leave, undo, always_call=True)
        _watchers.append(self)
        self.__enter__()
        undo.callback(in_reverse_order(partial(self.__exit__, None, None, None)))
        undo.callback(_watchers.remove, self)
        undo.callback(self._leave_all)

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_attention = func is torch.nn.functional.scaled_dot_product_attention
        if is_attention and self in _watchers and self._running and self._running[-1][0] in self._selected:
            given = dict(zip(_ARGUMENTS, args, strict=False)) | (kwargs or {})
            mask = given.get("attn_mask")
            is_plain = all(_is_plain(given[name]) and given[name].dim() == 4 for name in ATTENTION_INPUTS)
            if is_plain and (type(mask) is not torch.Tensor or _is_plain(mask)):
                with unobserved():
                    inputs = list(_as_attended(given, self._running[-1][1]))
                for (name, kind), values in zip(ATTENTION_INPUTS.items(), inputs, strict=True):
                    self.save(name, given[name], values, kind)
        return func(*args, **kwargs or {})

    def save(self, name: str, tensor: torch.Tensor, values: torch.Tensor, kind: str) -> None:
        if not is_in_backward():
            path = self._running[-1][0] if self._running else ROOT
            name = f"{path}[{name}]" if self._running else name
            deliver(self._receive, Tapped(name, path, kind, False, call=self._calls[name], tensor=tensor), values)
            self._calls[name] += 1

    def _enter(self, path: str, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        shapes = (tensor.shape for _, tensor in tensors_in((args, kwargs)) if not tensor.is_nested)
        self._running.append((path, next(shapes, ()), paused := ExitStack()))
        while _has_fast_path(module) and isinstance(_get_current_function_mode(), Inside):
            paused.enter_context(_pop_mode_temporarily())

    def _leave(self, *_: object) -> None:
        if self._running:
            self._running.pop()[2].close()

    def _leave_all(self) -> None:
        """No hook runs after a KeyboardInterrupt."""
        while self._running:
            self._leave()


def _has_fast_path(module: torch.nn.Module) -> bool:
    """These give it up under any function mode, and the encoder then no longer returns zeros for padding."""
    is_nested = type(module) is torch.nn.TransformerEncoder and module.use_nested_tensor
    return not module.training and (is_nested or type(module) is torch.nn.MultiheadAttention)


def _is_plain(tensor: torch.Tensor) -> bool:
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    is_recording = tensor.is_cuda and torch.cuda.is_current_stream_capturing()
    return type(tensor) is torch.Tensor and not (tensor.is_nested or tensor.is_meta or is_wrapped or is_recording)


def _as_attended(given: dict[str, Any], module_input: Sequence[int]) -> Iterator[torch.Tensor]:
    """Query, key and value as [batch, query heads, tokens, channels], however a model groups its heads and caches."""
    query, mask, keys = given["query"], given.get("attn_mask"), given["key"].shape[2]
    if tuple(module_input[:2]) == (len(query), 1) and len(module_input) == 3 and keys != query.shape[2]:
        # In a decode step, transformers passes a group's heads as tokens.
        query = query.flatten(1, 2)[:, :, None]
    seen = torch.arange(min(keys, query.shape[2]) if given.get("is_causal") else keys, device=query.device)
    if mask is not None and type(mask) is torch.Tensor and mask.shape[-1] == len(seen) > 0:
        seen = seen[(mask if mask.dtype == torch.bool else mask > _HIDDEN).reshape(-1, len(seen)).any(0)]
    yield query
    for name in ("key", "value"):
        kept = given[name][:, :, seen[-max(query.shape[2], MOST_CACHED_KEYS) :]]
        yield kept.repeat_interleave(max(1, query.shape[1] // max(1, kept.shape[1])), 1)
