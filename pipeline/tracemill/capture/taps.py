"""Hand a tool each selected module's outputs, weights and gradients, as they come."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Unpack

import msgspec
import torch

from tracemill.capture.cuda import skips_graph_recording
from tracemill.capture.hooks import add_hook, run_eagerly, unobserved
from tracemill.capture.modules import ROOT, Patterns, is_in_backward, plain_values, select_modules, tensors_in
from tracemill.capture.settings import Schedule, warn
from tracemill.capture.tool import PrecisionOptions, Sample, Tool
from tracemill.capture_records import Scope


@dataclass(frozen=True)
class Tapped:
    # The module's path and then, for an output, its place in what the module returned; for a weight, its name.
    name: str
    module: str
    class_name: str
    is_weight: bool
    is_gradient: bool = False
    # How often the module had run in this step; for a weight's gradient, how often that had been computed.
    call: int = 0
    # An output, as the model holds it, and the arguments that its module was given.
    tensor: "torch.Tensor | None" = None
    arguments: object = None

    @property
    def role(self) -> Literal["gradient", "parameter", "output"]:
        return "gradient" if self.is_gradient else "parameter" if self.is_weight else "output"


Receiver = Callable[[Tapped, torch.Tensor], None]


def deliver(receive: Receiver, tapped: Tapped, tensor: "torch.Tensor | None") -> None:
    if tensor is None or skips_graph_recording():
        return
    # Inside torch.func, even what is computed from a plain tensor is wrapped.
    with unobserved(), torch._C._DisableFuncTorch():
        if (values := plain_values(tensor)) is None:
            warn(f"{tapped.name} is a meta, nested or torch.func tensor, and is left out.")
        else:
            receive(tapped, values)


class TappingTool(Tool):
    def __init__(
        self,
        output: str | os.PathLike[str],
        schedule: Schedule,
        model: "torch.nn.Module | None" = None,
        *,
        include: Patterns = "*",
        exclude: Patterns = (),
        weights: bool = False,
        gradients: bool = False,
        **precision: Unpack[PrecisionOptions],
    ) -> None:
        self._include, self._exclude, self._weights, self._gradients = include, exclude, weights, gradients
        super().__init__(output, schedule, model, **precision)

    def _check_model(self) -> None:
        self._modules()

    def _scope(self) -> Scope:
        include, exclude = ((own,) if isinstance(own, str) else tuple(own) for own in (self._include, self._exclude))
        return msgspec.structs.replace(
            super()._scope(), include=include, exclude=exclude, gradients=bool(self._gradients)
        )

    def _modules(self) -> dict[str, torch.nn.Module]:
        return select_modules(self._required_model(), self._include, self._exclude)

    def _tap(self, sample: Sample, receive: Receiver) -> None:
        run_eagerly(sample.undo)
        taps = _Taps(sample, receive, self._gradients)
        seen_weights: set[int] = set()
        for path, module in self._modules().items():
            add_hook(module.register_forward_hook, partial(taps.after_forward, path), sample.undo, with_kwargs=True)
            for name, weight in module.named_parameters(recurse=False):
                if id(weight) in seen_weights or torch.nn.parameter.is_lazy(weight):
                    continue
                seen_weights.add(id(weight))
                tapped = Tapped(name if path == ROOT else f"{path}.{name}", path, type(module).__name__, True)
                if self._weights:
                    taps.deliver(tapped, weight)
                if self._gradients and weight.requires_grad:
                    sample.undo.callback(weight.register_hook(partial(taps.weight_gradient, tapped)).remove)


class _Taps:
    def __init__(self, sample: Sample, receive: Receiver, gradients: bool) -> None:
        self._undo, self._gradients = sample.undo, gradients
        self.deliver = partial(deliver, receive)
        self._calls: Counter[str] = Counter()
        # Reentrant checkpointing runs a module without a graph, and again in backward to get one.
        self._calls_without_graph: defaultdict[str, list[int]] = defaultdict(list)

    def after_forward(self, path: str, module: torch.nn.Module, args: Any, kwargs: Any, returned: object) -> None:
        is_repeat, call = is_in_backward(), self._calls[path]
        self._calls[path] += not is_repeat
        for name, tensor in tensors_in(returned, path):
            tapped = Tapped(name, path, type(module).__name__, False, call=call)
            if not is_repeat:
                self.deliver(replace(tapped, tensor=tensor, arguments=(args, kwargs)), tensor)
            if self._gradients and tensor.requires_grad and torch.is_grad_enabled():
                hook = partial(self._output_gradient, tapped, is_repeat)
                self._undo.callback(tensor.register_hook(hook).remove)
            elif not is_repeat:
                self._calls_without_graph[name].append(call)

    def weight_gradient(self, tapped: Tapped, gradient: "torch.Tensor | None") -> None:
        self.deliver(replace(tapped, is_gradient=True, call=self._calls[tapped.name]), gradient)
        self._calls[tapped.name] += 1

    def _output_gradient(self, tapped: Tapped, is_repeat: bool, gradient: "torch.Tensor | None") -> None:
        if not is_repeat:
            self.deliver(replace(tapped, is_gradient=True), gradient)
        elif calls := self._calls_without_graph[tapped.name]:
            # Gradients arrive last call first.
            self.deliver(replace(tapped, is_gradient=True, call=calls.pop()), gradient)
