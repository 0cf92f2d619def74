"""Measure how much noise each quantised layer adds at a model's output, and what it saves in time.

A layer's local error e, on exact inputs, reaches the output as J e. For a random v of signs, the mean of (v . J e)^2 is
the energy of that, and one backward pass from v gives this product for every layer at once.
A small error d in logits gives a KL of d F d / 2, where F = diag(p) - p p. So there v is drawn with covariance F.
"""

import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from tracemill.capture.files import write_lines
from tracemill.capture.layers import DumpLayers
from tracemill.capture.model_calls import (
    Forward,
    as_array,
    as_taken_by,
    batches_of,
    call_model,
    evaluating,
    floats_in,
    has_logits,
    outputs_of,
)
from tracemill.capture.modules import ROOT, Patterns, select_modules
from tracemill.capture.output_error import Noise
from tracemill.capture.settings import CaptureError, Schedule, warn
from tracemill.capture.sizes import layer_weights, model_bytes
from tracemill.capture_records import SENSITIVITY_FILE, Sensitivity, SensitivityHeading

Modules = dict[str, torch.nn.Module]

REPEATS = 5


def measure_sensitivity(
    reference: torch.nn.Module,
    quantised: torch.nn.Module,
    inputs: Iterable[Any],
    output: str | os.PathLike[str],
    *,
    forward: Forward | None = None,
    probes: int = 8,
    include: Patterns = "*",
    exclude: Patterns = (),
    logits: bool = False,
) -> None:
    """Write the runs `output/reference` and `output/quantised`, for `tracemill plan`.

    `inputs` holds batches: each a tensor, a tuple of arguments or a dict of keywords. `forward(model, batch)` can take
    the place of that call, and returns the outputs that matter. Each batch costs `probes` backward passes, and as
    many again for the KL of an output named `logits`. `logits=True` says that the first output is logits by any name.
    """
    batches = batches_of(inputs)
    if probes < 1:
        raise CaptureError("Give at least one probe.")
    call = forward or call_model
    exact, rough = _paired_layers(reference, quantised, include, exclude)
    with evaluating(reference, quantised), torch.inference_mode(False), torch.no_grad():
        energies = _Energies(exact, rough)
        for batch in batches:
            result = call(quantised, batch)
            energies.add(partial(call, reference, batch), outputs_of(result), probes, has_logits(result, logits))
        paths = [path for path, error in energies.local_errors.items() if error]
        if not paths:
            raise CaptureError("No layer of the quantised model differs from the reference's on these inputs.")
        if unreached := [path for path in paths if path not in energies.added]:
            warn(f"no gradient reaches {len(unreached)} layers, such as {unreached[0]}, so their effect is unknown")
        reference_ns, reference_times = shortest_times(reference, {p: exact[p] for p in paths}, call, batches[0])
        target_ns, target_times = shortest_times(quantised, {p: rough[p] for p in paths}, call, batches[0])
        for name, model in (("reference", reference), ("quantised", quantised)):
            with DumpLayers(Path(output, name), Schedule(), model) as dump, dump.step():
                call(model, batches[0])
    heading = SensitivityHeading(
        kind="sensitivity",
        method="local error times gradient",
        output_noise=energies.output_error / energies.output,
        reference_ns=reference_ns,
        target_ns=target_ns,
        output_kl=energies.logits.kl,
        target_bytes=model_bytes(quantised),
    )
    exact_weights = layer_weights(reference, {path: exact[path] for path in paths}, is_quantised=False)
    rough_weights = layer_weights(quantised, {path: rough[path] for path in paths}, is_quantised=True)
    layers = (
        Sensitivity(
            op=path,
            module=path,
            op_type=type(exact[path]).__name__,
            local_noise=energies.local_errors[path] / energies.locals[path] if energies.locals[path] else None,
            output_noise=energies.added[path] / energies.output if path in energies.added else None,
            reference_ns=reference_times.get(path),
            target_ns=target_times.get(path),
            output_kl=energies.fisher[path] / 2 / energies.logits.positions if path in energies.fisher else None,
            weights=exact_weights[path] + rough_weights[path],
        )
        for path in paths
    )
    try:
        write_lines(Path(output, "quantised", SENSITIVITY_FILE), heading, layers)
    except FileExistsError as error:
        warn(f"the sensitivities are not saved: {error}")


class _Energies:
    """Sums of squares over the batches."""

    def __init__(self, exact: Modules, rough: Modules) -> None:
        self._exact, self._rough = exact, rough
        self.output = self.output_error = 0.0
        self.locals: defaultdict[str, float] = defaultdict(float)
        self.local_errors: defaultdict[str, float] = defaultdict(float)
        self.added: defaultdict[str, float] = defaultdict(float)
        self.fisher: defaultdict[str, float] = defaultdict(float)
        self.logits = Noise()
        self._signs = torch.Generator().manual_seed(0)
        self._rough_results: dict[str, dict[str, torch.Tensor]] = {}
        # A layer's result gains its error times these zeros, whose gradients are then the wanted products.
        self._gates: dict[tuple[str, int], torch.Tensor] = {}
        self._samples = 1

    def add(
        self, run_reference: Callable[[], object], rough_outputs: list[torch.Tensor], probes: int, is_logits: bool
    ) -> None:
        self._gates, self._samples = {}, len(rough_outputs[0]) if rough_outputs[0].dim() else 1
        with ExitStack() as hooks, torch.enable_grad():
            for path, module in self._exact.items():
                hooks.enter_context(module.register_forward_pre_hook(partial(self._before, path), with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(partial(self._after, path)))
            outputs = outputs_of(run_reference())
        if [each.shape for each in outputs] != [each.shape for each in rough_outputs]:
            raise CaptureError("The two models' outputs differ in shape. Choose among them with `forward=`.")
        self.output += sum(map(_energy, outputs))
        self.output_error += sum(
            _energy(rough.to(own) - own) for own, rough in zip(outputs, rough_outputs, strict=True)
        )
        if not (self.output > 0 and math.isfinite(self.output + self.output_error)):
            raise CaptureError("An output is all zero, or has NaN or infinity. `tracemill compare` can find the cause.")
        reached = [each for each in outputs if each.requires_grad]
        if self._gates and not reached:
            raise CaptureError("No gradient reaches the output. Does the model's forward pass use torch.no_grad?")
        for _ in range(probes if self._gates else 0):
            self._probe(reached, [*map(self._signs_like, reached)], self.added, probes)
        if is_logits:
            self.logits.add_logits(as_array(outputs[0]), as_array(rough_outputs[0]))
            shares = outputs[0].detach().float().softmax(-1)
            for _ in range(probes if self._gates and outputs[0].requires_grad else 0):
                drawn = shares.sqrt() * self._signs_like(shares)
                drawn -= shares * drawn.sum(-1, keepdim=True)
                self._probe(outputs[:1], [drawn.to(outputs[0])], self.fisher, probes)

    def _signs_like(self, tensor: torch.Tensor) -> torch.Tensor:
        return (torch.randint(2, tensor.shape, generator=self._signs) * 2 - 1).to(tensor)

    def _probe(
        self, outputs: list[torch.Tensor], drawn: list[torch.Tensor], sums: defaultdict[str, float], probes: int
    ) -> None:
        products = torch.autograd.grad(outputs, [*self._gates.values()], drawn, retain_graph=True, allow_unused=True)
        for (path, _), product in zip(self._gates, products, strict=True):
            if product is not None:
                sums[path] += _energy(product) / probes

    def _before(self, path: str, _: torch.nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Before the exact layer, which may work in place."""
        layer = self._rough[path]
        given = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), (arguments, keywords))
        try:
            with torch.no_grad():
                arguments, keywords = as_taken_by(layer, given)
                self._rough_results[path] = floats_in(layer(*arguments, **keywords))
        except (RuntimeError, TypeError) as error:
            raise CaptureError(
                f"The quantised {path} cannot run on the reference's inputs: {str(error).splitlines()[0][:200]}. "
                "For a statically quantised model, give its fake-quantised form."
            ) from error

    def _after(self, path: str, _: torch.nn.Module, __: object, result: Any) -> Any:
        owns, roughs = floats_in(result), self._rough_results.pop(path)
        pairs = [
            (own, roughs[name]) for name, own in owns.items() if name in roughs and own.shape == roughs[name].shape
        ]
        # A mask's infinities are no error.
        errors = {id(own): (rough.to(own) - own.detach()).nan_to_num(0, 0, 0) for own, rough in pairs}
        self.locals[path] += sum(_energy(own.detach().nan_to_num(0, 0, 0)) for own, _ in pairs)
        self.local_errors[path] += (energy := sum(map(_energy, errors.values())))
        if not energy:
            return None
        # Samples do not mix, so a gate for each gives that many independent estimates.
        count = self._samples if all(own.dim() and len(own) == self._samples for own, _ in pairs) else 1
        gate = self._gates.setdefault((path, count), pairs[0][0].new_zeros(count, requires_grad=True))

        def gated(own: torch.Tensor) -> torch.Tensor:
            shape = [count, *[1] * own.dim()][: own.dim()]
            return own + gate.to(own).view(shape) * errors[id(own)] if id(own) in errors else own

        return tree_map_only(torch.Tensor, gated, result)


def _paired_layers(
    reference: torch.nn.Module, quantised: torch.nn.Module, include: Patterns, exclude: Patterns
) -> tuple[Modules, Modules]:
    """The innermost modules that both models have. Attention that uses its children's weights itself is one."""
    exact, rough = select_modules(reference), select_modules(quantised)
    shared = [path for path in exact if path in rough]
    whole = tuple(f"{path}." for path in shared if type(exact[path]) is torch.nn.MultiheadAttention)
    shared = [path for path in shared if not path.startswith(whole)]
    parents = {path.rpartition(".")[0] or ROOT for path in shared if path != ROOT}
    chosen = select_modules(reference, include, exclude)
    paths = [path for path in shared if path not in parents and path in chosen and exact[path] is not rough[path]]
    for path in paths:
        if isinstance(rough[path], torch.nn.Identity) and not isinstance(
            exact[path], torch.nn.Identity | torch.nn.Dropout
        ):
            raise CaptureError(f"{path} was fused away in the quantised model. Fuse the reference in the same way.")
    return {path: exact[path] for path in paths}, {path: rough[path] for path in paths}


def _energy(tensor: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor.detach(), dtype=torch.promote_types(tensor.dtype, torch.float32))) ** 2


def shortest_times(
    model: torch.nn.Module, layers: Mapping[str, torch.nn.Module], forward: Forward, batch: object
) -> tuple[float, dict[str, float]]:
    """Nanoseconds for the model without hooks, and for each layer that ran. A busy machine moves the minimum least."""
    whole = []
    for _ in range(REPEATS):
        started = _now()
        forward(model, batch)
        whole.append(_now() - started)
    passes: list[defaultdict[str, int]] = []

    def note(path: str, sign: int, *_: object) -> None:
        passes[-1][path] += sign * _now()

    with ExitStack() as hooks:
        for path, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(note, path, -1), prepend=True))
            hooks.enter_context(layer.register_forward_hook(partial(note, path, 1)))
        for _ in range(REPEATS):
            passes.append(defaultdict(int))
            forward(model, batch)
    return min(whole), {path: min(each[path] for each in passes) for path in list(passes[0])}


def _now() -> int:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter_ns()
