"""Dump each module's outputs, in execution order, with what fed them."""

import re

import torch

from tracemill.capture.dataflow import Dataflow
from tracemill.capture.dispatch import intercept_ops
from tracemill.capture.files import empty_folder, write_tensors
from tracemill.capture.settings import warn
from tracemill.capture.taps import Tapped, TappingTool
from tracemill.capture.tool import Sample
from tracemill.readers.captured.records import LAYER_KEY, Layer


class DumpLayers(TappingTool):
    """Save the outputs of the modules whose path or class matches `include` and not `exclude`, which are globs.

    `weights` adds their parameters; `gradients` adds the gradients of their outputs and parameters.
    """

    def _capture(self, sample: Sample) -> None:
        dump = _Dump(sample)
        self._tap(sample, dump.add)
        intercept_ops(dump.dataflow.run_op, sample.undo)


class _Dump:
    def __init__(self, sample: Sample) -> None:
        self.dataflow = Dataflow()
        self._sample = sample
        self._folder = sample.folder / "layers"
        self._folder.mkdir(exist_ok=True)
        empty_folder(self._folder)
        # Each tensor so far, as `name#call`.
        self._written: list[str] = []
        self._has_failed = False

    def add(self, tapped: Tapped, values: torch.Tensor) -> None:
        if self._has_failed:
            return
        seq, name = len(self._written), f"{tapped.name}.grad" if tapped.is_gradient else tapped.name
        inputs = None
        if tapped.tensor is not None:
            # The arguments count too, since a custom kernel hides how they reach the output.
            origins = self.dataflow.origins_of((tapped.tensor, tapped.arguments))
            inputs = [self._written[origin] for origin in sorted(origins)]
            self.dataflow.mark(tapped.tensor, seq)
        self._written.append(f"{name}#{tapped.call}")
        sample = self._sample
        layer = Layer(
            sample.step, sample.rank, seq, tapped.call, tapped.module, tapped.class_name, tapped.role, inputs,
            sample.precision,
        )  # fmt: skip
        path = self._folder / f"{seq:06d}_{re.sub(r'[^A-Za-z0-9_.]+', '_', name)[-150:]}.safetensors"
        try:
            write_tensors(path, {name: values}, LAYER_KEY, layer)
        except OSError as error:
            self._has_failed = True
            warn(f"the dump of step {sample.step} stops at {name}, as {path} cannot be written: {error}")
