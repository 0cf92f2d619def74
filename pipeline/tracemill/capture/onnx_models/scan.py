"""Measure the noise that each quantised layer adds to a model's outputs, by quantising one layer at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracemill.capture.onnx_models.inputs import Feed
from tracemill.capture.onnx_models.model import Model
from tracemill.capture.onnx_models.switches import SwitchedGraph

# Masks are this large, and would drown every other value's energy.
MASK_MAGNITUDE = 1e30


@dataclass
class Noise:
    """The energy of an error over that of the signal, summed over tensors and batches."""

    error: float = 0.0
    signal: float = 0.0

    def add(self, exact: Sequence[Any], noisy: Sequence[Any]) -> None:
        for right, found in zip(exact, noisy, strict=True):
            if not isinstance(right, np.ndarray) or right.dtype.kind != "f":
                continue
            if right.shape != found.shape:
                self.error = math.nan
                continue
            wide = right.astype(np.float64)
            counts = np.abs(wide) < MASK_MAGNITUDE
            self.error += float(np.square(found[counts] - wide[counts]).sum())
            self.signal += float(np.square(wide[counts]).sum())

    @property
    def ratio(self) -> float | None:
        return self.error / self.signal if self.signal > 0 and math.isfinite(self.error) else None


def scan(
    model: Model, graph: SwitchedGraph, feeds: Iterable[Feed], threads: int | None
) -> list[tuple[float | None, float | None]]:
    """Each layer's local noise and output noise.

    A quantiser stays until every layer that needs it is excluded. Its noise is divided among those layers, so that
    the layers' figures add up to the model's.
    """
    owners = defaultdict(list)
    for index, layer in enumerate(graph.layers):
        for switch in layer.switches:
            owners[switch].append(index)
    groups = defaultdict(set)
    for switch, own_layers in owners.items():
        groups[tuple(own_layers)].add(switch)
    local = [Noise() for _ in graph.layers]
    at_output = {indices: Noise() for indices in groups}
    watched = list(dict.fromkeys([*model.outputs, *(layer.output for layer in graph.layers)]))
    session = model.literal_session(model.with_graph(graph.nodes, [*model.inputs, *graph.inputs()], watched), threads)

    def run(feed: Feed, turned_on: set[str], names: list[str]) -> dict[str, Any]:
        switches = {switch: np.array(switch in turned_on) for switch in graph.switches}
        names = list(dict.fromkeys(names))
        return dict(zip(names, session.run(names, feed | graph.float_weights | switches), strict=True))

    for feed in feeds:
        exact, waiting = run(feed, set(), watched), dict(groups)
        exact_outputs = [exact[name] for name in model.outputs]
        for index, layer in enumerate(graph.layers):
            found = run(feed, set(layer.switches), [*model.outputs, layer.output])
            local[index].add([exact[layer.output]], [found[layer.output]])
            if waiting.get((index,)) == set(layer.switches):
                at_output[index,].add(exact_outputs, [found[name] for name in model.outputs])
                del waiting[index,]
        for indices, switches in waiting.items():
            found = run(feed, switches, model.outputs)
            at_output[indices].add(exact_outputs, [found[name] for name in model.outputs])

    totals = [0.0] * len(graph.layers)
    for indices, noise in at_output.items():
        for index in indices:
            totals[index] += math.nan if noise.ratio is None else noise.ratio / len(indices)
    return [(own.ratio, None if math.isnan(total) else total) for own, total in zip(local, totals, strict=True)]
