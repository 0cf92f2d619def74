"""Put switches into a quantised model, against the form of the float model that it was made from."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from tracemill.capture.onnx_models.model import Model
from tracemill.capture.onnx_models.replaced_layers import REPLACEMENTS, switch_replacements
from tracemill.capture.onnx_models.static_layers import switch_quantisers
from tracemill.capture.onnx_models.switches import SwitchedGraph
from tracemill.errors import TracemillError

# Rounding to the nearest level leaves half a step.
_NEAREST = 0.51


def matched(
    model: Model, reference: Model | None, scratch: Path, threads: int | None
) -> tuple[SwitchedGraph, Model | None]:
    """The graph, and the reference that it uses: as given, or preprocessed into `scratch` if that fits better."""
    try:
        graph = _switched(model, reference)
    except _OtherNodesError:
        with suppress(TracemillError):
            folded = reference and reference.preprocessed(scratch, threads)
            return _switched(model, folded), folded
        raise
    if reference and (misfits := _misfits(graph)):
        with suppress(TracemillError):
            folded = reference.preprocessed(scratch, threads)
            other = _switched(model, folded)
            if other.steps_off.keys() >= graph.steps_off.keys() and _misfits(other) < misfits:
                return other, folded
    return graph, reference


class _OtherNodesError(TracemillError):
    """The reference lacks a node of the quantised model."""


def _misfits(graph: SwitchedGraph) -> float:
    return sum(steps for steps in graph.steps_off.values() if steps > _NEAREST)


def _switched(model: Model, reference: Model | None) -> SwitchedGraph:
    types = {node.op_type for node in model.nodes}
    if any(name.startswith(("QLinear", "QGemm")) for name in types):
        raise TracemillError("It is in the QOperator format, whose layers cannot be run alone. Quantise it as QDQ.")
    if not types.intersection(REPLACEMENTS):
        graph = switch_quantisers(model, reference)
    elif reference:
        graph = switch_replacements(model, reference)
        covered = {part.output[0] for layer in graph.layers for part in layer.parts}
        for node in model.nodes:
            if node.op_type in REPLACEMENTS and node.output[0] not in covered:
                raise _OtherNodesError(f"No node of {reference.path} answers to '{node.name}'.")
    else:
        raise TracemillError("A dynamic or weight-only model needs its float model too: name it with `reference=`.")
    if not graph.layers:
        raise TracemillError("No layer with quantised weights, or between quantisers, was found in its main graph.")
    names = Counter(layer.node.name for layer in graph.layers)
    if "" in names or max(names.values()) > 1:
        raise TracemillError("Its layers lack unique names, so none could be excluded. Name them before quantising.")
    if reference and (strays := set(names) - {node.name for node in reference.nodes}):
        raise _OtherNodesError(f"{reference.path} has no node '{min(strays)}', so it is not what was quantised.")
    return graph
