"""Dump each module's outputs, in execution order, with what fed them."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from tracemill.capture.files import write_tensors
from tracemill.capture.hooks import add_hook, intercept_ops, results_of
from tracemill.capture.inside import Inside
from tracemill.capture.modules import tensors_in
from tracemill.capture.quantisation import is_quantiser, quantised_modules
from tracemill.capture.settings import warn
from tracemill.capture.taps import Tapped, TappingTool
from tracemill.capture.tool import Sample
from tracemill.capture_records import LAYER_KEY, Layer, Quantised
from tracemill.owned import Ledger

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


class DumpLayers(TappingTool):
    """Save the outputs of the modules whose path or class matches `include` and not `exclude`, which are globs.

    The query, key and value of their `scaled_dot_product_attention` are saved too, and whatever `tap` is given.
    `weights` adds their parameters; `gradients` adds the gradients of their outputs and parameters.
    """

    _FILES = ("layers/*",)

    def _capture(self, sample: Sample) -> None:
        dump = _Dump(sample)
        modules = dict(self._required_model().named_modules())
        for path, quantised in quantised_modules(modules).items():
            if not isinstance(modules[path], torch.jit.ScriptModule):
                add_hook(modules[path].register_forward_pre_hook, partial(dump.note, quantised), sample.undo)
        self._tap(sample, dump.add)
        Inside(self._required_model(), self._modules(), dump.add, sample.undo)
        intercept_ops(dump.dataflow.run_op, sample.undo)


class _Dump:
    def __init__(self, sample: Sample) -> None:
        self.dataflow = Dataflow()
        self._sample = sample
        self._folder = sample.folder / "layers"
        # Each tensor so far, as `name#call`.
        self._written: list[str] = []
        self._has_failed = False
        self._quantised: Quantised | None = None

    def note(self, quantised: Quantised, *_: object) -> None:
        self._quantised = quantised.after(self._quantised)

    def add(self, tapped: Tapped, values: torch.Tensor) -> None:
        # A quantiser has no partner in a float model, and what it returns may be a weight.
        if self._has_failed or is_quantiser(tapped.class_name) or tapped.class_name.endswith("Observer"):
            return
        seq, name = len(self._written), f"{tapped.name}.grad" if tapped.is_gradient else tapped.name
        inputs = quantised = None
        if tapped.tensor is not None:
            # The arguments count too, since a custom kernel hides how they reach the output.
            origins = self.dataflow.origins_of((tapped.tensor, tapped.arguments))
            inputs = [self._written[origin] for origin in sorted(origins)]
            self.dataflow.mark(tapped.tensor, seq)
            quantised, self._quantised = self._quantised, None
        self._written.append(f"{name}#{tapped.call}")
        sample = self._sample
        layer = Layer(
            sample.step, sample.rank, seq, tapped.call, tapped.module, tapped.class_name, tapped.role, inputs,
            sample.precision, quantised, sample.scope,
        )  # fmt: skip
        path = self._folder / f"{seq:06d}_{re.sub(r'[^A-Za-z0-9_.]+', '_', name)[-150:]}.safetensors"
        try:
            write_tensors(Ledger(sample.folder), path, {name: values}, LAYER_KEY, layer)
        except OSError as error:
            self._has_failed = True
            warn(f"the dump of step {sample.step} stops at {name}, as {path} cannot be written: {error}")
