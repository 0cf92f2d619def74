"""Find the layers of a static QDQ model, and put a switch on each of its quantisers."""

import re
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tracemill.capture.onnx_models.grids import is_float, limits, stored_weight, zero_point
from tracemill.capture.onnx_models.model import Model
from tracemill.capture.onnx_models.switches import MAX_STEPS_OFF, PREFIX, Layer, SwitchedGraph, rewired
from tracemill.errors import TracemillError

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
# They move values and round none, and a quantiser treats them as it does their neighbours.
_MOVES = ("Flatten", "Gather", "MaxPool", "Reshape", "Resize", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze")
_ROUNDED_TYPES = re.compile(r"U?INT(2|4|8|16)|FLOAT[468]E.*")
# The steps of an int8, into which simulated rounding errors are drawn.
_NOISE_LEVELS = 256


def switch_quantisers(model: Model, reference: Model | None) -> SwitchedGraph:
    """With every switch off, activations are exact. So are weights, if the reference or the model has their floats."""
    layers = _layers(model)
    needed = {node.input[0] for layer in layers for node in _dequantisers(model, layer)}
    float_nodes = {node.name: node for node in reference.nodes if node.name} if reference else {}
    graph, switches, is_simulated = SwitchedGraph("scan"), {}, False
    for node in model.nodes:
        if node.op_type != "DequantizeLinear" or node.input[0] not in needed:
            graph.nodes.append(node)
            continue
        output = node.output[0]
        quantised = [rewired(node, node.input, [f"{PREFIX}on/{output}"])]
        if (quantiser := _quantiser(model, node)) is not None:
            switch = graph.add_switch(output, quantised, _bypass(model, quantiser, output, graph))
        elif reference and (weight := _float_weight(model, node, reference, float_nodes, graph)):
            exact = helper.make_node("Identity", [graph.add_float_weight(reference, weight)], [f"{PREFIX}off/{output}"])
            switch = graph.add_switch(output, quantised, [exact])
        else:
            noisy = [*quantised, *_rounding_noise(model, node, graph)]
            switch = graph.add_switch(output, noisy, [rewired(node, node.input, [f"{PREFIX}off/{output}"])])
            is_simulated |= output not in graph.steps_off
        switches[output] = switch
    graph.method = "scan, with simulated rounding of the weights" if is_simulated else "scan"
    for node in layers:
        # A quantiser stays or goes as a whole, even where each reader has a DequantizeLinear of its own.
        own = [
            each
            for one in _dequantisers(model, node)
            for each in model.consumers[one.input[0]]
            if each.output[0] in switches
        ]
        quantisers = [quantiser for each in own if (quantiser := _quantiser(model, each)) is not None]
        parts = {part.output[0]: part for part in (node, *own, *quantisers)}
        after = _after(model, node.output[0])
        own_switches = list(dict.fromkeys(switches[each.output[0]] for each in own))
        output = (after[0] if after else node).output[0]
        graph.layers.append(Layer(node, output, own_switches, list(parts.values()), is_wrapped=True))
    return graph


def _layers(model: Model) -> list[Any]:
    nodes = [node for node in model.nodes if node.op_type not in _CONVERSIONS and model.can_be_layer(node)]
    wrapped = [node for node in nodes if _is_wrapped(model, node) and node.op_type not in _MOVES]
    sure = [node for node in nodes if any(_is_weight(model, each) for each in _before(model, node))]
    sure += [node for node in wrapped if node.op_type in _PRODUCTS]
    # A float op between two quantised ones looks quantised too. A type that was meant has a quantiser of its own.
    explained = {each.input[0] for node in sure for each in _dequantisers(model, node)}
    types = {
        node.op_type for node in wrapped if any(each.input[0] not in explained for each in _dequantisers(model, node))
    }
    chosen = {node.output[0] for node in (*sure, *(node for node in wrapped if node.op_type in types))}
    return [node for node in nodes if node.output[0] in chosen]


def _is_wrapped(model: Model, node: Any) -> bool:
    before = {each.output[0] for each in _before(model, node)}
    if node.op_type in _PRODUCTS:
        return before.issuperset(node.input[:2])
    computed = [name for name in node.input if name and name not in model.constants]
    return bool(before) and before.issuperset(computed) and bool(_after(model, node.output[0]))


def _dequantisers(model: Model, node: Any) -> list[Any]:
    return [*_before(model, node), *(each for name in node.output for each in _after(model, name))]


def _before(model: Model, node: Any) -> list[Any]:
    """The dequantisers that feed a node, but for those of biases, whose 32 bits lose nothing."""
    made = [model.producers[name] for name in node.input if name in model.producers]
    return [
        each
        for each in made
        if each.op_type == "DequantizeLinear" and (_quantiser(model, each) is not None or _is_weight(model, each))
    ]


def _after(model: Model, name: str) -> list[Any]:
    quantisers = [node for node in model.consumers[name] if node.op_type == "QuantizeLinear" and node.input[0] == name]
    return [
        each for node in quantisers for each in model.consumers[node.output[0]] if each.op_type == "DequantizeLinear"
    ]


def _quantiser(model: Model, dequantiser: Any) -> Any:
    node = model.producers.get(dequantiser.input[0])
    return node if node is not None and node.op_type == "QuantizeLinear" else None


def _is_weight(model: Model, dequantiser: Any) -> bool:
    if (stored := model.stored(dequantiser.input[0])) is None:
        return _quantiser(model, dequantiser) is not None and dequantiser.input[0] in model.constants
    return bool(_ROUNDED_TYPES.fullmatch(TensorProto.DataType.Name(stored.data_type)))


def _float_weight(
    model: Model, dequantiser: Any, reference: Model, float_nodes: dict[str, Any], graph: SwitchedGraph
) -> str | None:
    """The reference's weight in the same place, if it is what was rounded. A name and a shape do not show that."""
    output, weight = dequantiser.output[0], stored_weight(model, dequantiser)
    for user in model.consumers[output]:
        if weight and user.name in float_nodes:
            for own, theirs in zip(user.input, float_nodes[user.name].input, strict=False):
                floats = reference.values(theirs) if own == output else None
                if floats is not None and floats.shape == weight.levels.shape:
                    graph.steps_off[output] = float(weight.steps_from(floats).max(initial=0))
                    return str(theirs) if graph.steps_off[output] <= MAX_STEPS_OFF else None
    return None


def _bypass(model: Model, quantiser: Any, output: str, graph: SwitchedGraph) -> list[Any]:
    """A quantiser may stand in for a ReLU or Clip that was removed, and that must go on working."""
    source, result = quantiser.input[0], f"{PREFIX}off/{output}"
    scale, zero, maker = model.values(quantiser.input[1]), zero_point(model, quantiser), model.producers.get(source)
    if maker is None or scale is None or zero is None or scale.size > 1 or is_float(zero.dtype):
        return [helper.make_node("Identity", [source], [result])]
    low, high = ((limit - zero.item()) * scale.item() for limit in limits(zero.dtype))
    was_clip = re.search("clip|hardtanh", source, re.IGNORECASE) and maker.op_type != "Clip"
    is_relu6 = low == 0 and abs(high - 6) < scale.item() / 2
    if not (was_clip or is_relu6):
        return [helper.make_node("Relu" if low == 0 else "Identity", [source], [result])]
    lowest = graph.add_constant(f"{result}/low", scale.dtype.type(low))
    highest = graph.add_constant(f"{result}/high", scale.dtype.type(high))
    return [
        helper.make_node("Max", [source, lowest], [f"{result}/raised"]),
        helper.make_node("Min", [f"{result}/raised", highest], [result]),
    ]


def _rounding_noise(model: Model, dequantiser: Any, graph: SwitchedGraph) -> list[Any]:
    """The float weight is gone, but its rounding error was about uniform within half a step. Draw such an error."""
    name, half = f"{PREFIX}on/{dequantiser.output[0]}", _NOISE_LEVELS / 2
    stored = model.stored(dequantiser.input[0])
    shape = list(stored.dims)
    scale = model.values(dequantiser.input[1])
    if is_float(helper.tensor_dtype_to_np_dtype(stored.data_type)):
        if (weight := stored_weight(model, dequantiser)) is None:
            raise TracemillError(f"The scale of '{dequantiser.input[0]}' is computed, so its steps are unknown.")
        # A float's steps differ from value to value.
        drawn = np.random.default_rng(len(graph.switches)).uniform(-0.5, 0.5, shape)
        graph.float_weights[f"{name}/error"] = np.asarray(drawn * weight.steps() * weight.scale, scale.dtype)
        return [helper.make_node("Add", [name, f"{name}/error"], [f"{name}/noisy"])]
    levels = graph.add_constant(f"{name}/levels", np.array(_NOISE_LEVELS, np.float32 if scale is None else scale.dtype))
    draw = helper.make_node(
        "RandomUniform", [], [f"{name}/drawn"], low=-half, high=half, seed=float(len(graph.switches))
    )
    draw.attribute.append(helper.make_attribute("shape", shape or [1]))
    return [
        draw,
        helper.make_node("Cast", [f"{name}/drawn"], [f"{name}/whole"], to=TensorProto.INT8),
        # The weight's own node knows along which axis, or in which blocks, its scales apply.
        rewired(dequantiser, [f"{name}/whole", dequantiser.input[1]], [f"{name}/scaled"]),
        helper.make_node("Div", [f"{name}/scaled", levels], [f"{name}/error"]),
        helper.make_node("Add", [name, f"{name}/error"], [f"{name}/noisy"]),
    ]
