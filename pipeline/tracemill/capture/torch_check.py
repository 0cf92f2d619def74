"""Apply a plan to a PyTorch model, and measure the result."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from tracemill.capture.model_calls import Forward, as_array, batches_of, call_model, evaluating, has_logits, outputs_of
from tracemill.capture.output_error import Measurement, Noise
from tracemill.capture.settings import CaptureError
from tracemill.capture.sizes import model_bytes


class TorchCheck:
    """For `Lake.plan(check=)`. `quantise(ops)` returns a quantised copy of `reference`, with those layers left out.

    `inputs`, `forward` and `logits` are as for `measure_sensitivity`. Afterwards `model` is the plan's model.
    """

    def __init__(
        self,
        reference: torch.nn.Module,
        quantise: Callable[[list[str]], torch.nn.Module],
        inputs: Iterable[Any],
        *,
        forward: Forward | None = None,
        logits: bool = False,
    ) -> None:
        self._reference, self._quantise, self._call = reference, quantise, forward or call_model
        self._batches, self._exact = batches_of(inputs), []
        self.model: torch.nn.Module | None = None
        with evaluating(reference), torch.no_grad():
            for batch in self._batches:
                self._exact.append([*map(as_array, outputs_of(result := self._call(reference, batch)))])
        self._logits = 0 if has_logits(result, logits) else None

    def measure(self, ops: list[str]) -> Measurement:
        """Quantise without these layers, and run the inputs."""
        self.model = None  # So that two copies are never held.
        model, noise = self._quantise(ops), Noise(self._logits)
        if not isinstance(model, torch.nn.Module) or model is self._reference:
            raise CaptureError(
                "`quantise` must return a quantised copy of the model, and leave the reference as it is."
            )
        with evaluating(model), torch.no_grad():
            for batch, exact in zip(self._batches, self._exact, strict=True):
                noise.add(exact, [*map(as_array, outputs_of(self._call(model, batch)))])
        self.model = model
        return noise.measurement(model_bytes(model))

    def finish(self) -> None:
        """The model that was measured last is the plan's, and is in `model` already."""
