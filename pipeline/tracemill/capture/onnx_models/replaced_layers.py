"""Find the layers that dynamic or weight-only quantisation replaced, and switch each between its two forms."""

from typing import Any

import numpy as np
from onnx import helper

from tracemill.capture.onnx_models.grids import attribute, integer_weight, packed_weight
from tracemill.capture.onnx_models.model import Model, reads
from tracemill.capture.onnx_models.switches import PREFIX, Layer, SwitchedGraph, rewired

# Ops that do a float node's work under another name. Those of the QOperator format pass integers on, and are not here.
REPLACEMENTS = (
    "ConvInteger",
    "DynamicQuantizeMatMul",
    "GatherBlockQuantized",
    "MatMulBnb4",
    "MatMulInteger",
    "MatMulIntegerToFloat",
    "MatMulNBits",
)


def switch_replacements(model: Model, reference: Model) -> SwitchedGraph:
    """With every switch off, this is the quantised model's graph with the float model's nodes put back."""
    graph = SwitchedGraph("scan")
    shared = {value.name for value in model.inputs} | (set(model.producers) & set(reference.producers))
    originals = {}
    for name in shared & set(model.producers):
        node, parts = reference.producers[name], _nodes_behind(model, name, shared)
        is_replaced = any(part.op_type in (*REPLACEMENTS, "DequantizeLinear") for part in parts)
        can_go_back = all(each in shared or reference.stored(each) is not None for each in reads(node))
        if is_replaced and can_go_back and len(node.output) == 1 and reference.can_be_layer(node):
            originals[name] = node, parts
    replaced = {part.output[0] for _, parts in originals.values() for part in parts}
    kept = [node for node in model.nodes if node.output[0] not in replaced]
    still_read = {name for node in kept for name in reads(node)} - set(originals)
    replaced -= {part.output[0] for name in still_read - shared for part in _nodes_behind(model, name, shared)}
    for node in model.nodes:
        if (name := node.output[0]) in originals:
            original, parts = originals[name]
            inner = {each: f"{PREFIX}on/{name}/{each}" for part in parts for each in part.output}
            quantised = [
                rewired(part, [inner.get(each, each) for each in part.input], [inner[each] for each in part.output])
                for part in parts
            ]
            inputs = [
                each if not each or each in shared else graph.add_float_weight(reference, each)
                for each in original.input
            ]
            quantised.append(helper.make_node("Identity", [inner[name]], [f"{PREFIX}on/{name}"]))
            switch = graph.add_switch(name, quantised, [rewired(original, inputs, [f"{PREFIX}off/{name}"])])
            graph.layers.append(Layer(original, name, [switch], parts))
            if (steps := _steps_off(model, parts, reference, original)) is not None:
                graph.steps_off[original.input[1]] = steps
        elif name not in replaced:
            graph.nodes.append(node)
    return graph


def _steps_off(model: Model, parts: list[Any], reference: Model, original: Any) -> float | None:
    """How far a layer's weight is from the reference's; None where its form is not known."""
    products = [part for part in parts if part.op_type in ("MatMulNBits", "MatMulInteger", "ConvInteger")]
    if len(products) != 1 or len(original.input) < 2 or (floats := reference.values(original.input[1])) is None:
        return None
    is_packed = products[0].op_type == "MatMulNBits"
    weight = packed_weight(model, products[0]) if is_packed else integer_weight(model, products[0], parts)
    floats = floats.T if attribute(original, "transB", 0) else floats
    if weight is None or weight.levels.shape != floats.shape:
        return None
    steps = weight.steps_from(floats)
    # GPTQ moves a few packed weights by several steps. So take the bound of a uniform error of the same energy.
    return float(np.sqrt(3 * np.square(steps).mean()) if is_packed else steps.max(initial=0))


def _nodes_behind(model: Model, name: str, shared: set[str]) -> list[Any]:
    """The nodes that compute a tensor from those that both models have, in execution order."""
    found: dict[str, Any] = {}

    def visit(tensor: str) -> None:
        node = model.producers.get(tensor)
        if node is not None and node.output[0] not in found:
            for each in reads(node):
                if each not in shared:
                    visit(each)
            found[node.output[0]] = node

    visit(name)
    return list(found.values())
