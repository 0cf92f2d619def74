"""Put layers of a quantised model back into float: the model that results, and the bytes that each layer moves."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tracemill.capture.onnx_models.model import Model, reads, tensor_bytes
from tracemill.capture.onnx_models.switches import FLOAT_PREFIX, PREFIX, Layer, SwitchedGraph, rewired
from tracemill.capture_records import Weight


def restored(model: Model, graph: SwitchedGraph, ops: Collection[str]) -> Any:
    """As ONNX Runtime's quantiser does, this leaves a quantiser in place while any layer still needs it."""
    needed = {switch for layer in graph.layers if layer.node.name not in ops for switch in layer.switches}
    names = {layer.output: layer.node.name for layer in graph.layers if not layer.is_wrapped}
    exact = dict(branch for switch, branch in graph.exact_branches.items() if switch not in needed)
    nodes = [node for node in graph.nodes if node.op_type == "Constant" and node.output[0].startswith(PREFIX)]
    for node in model.nodes:
        if (output := node.output[0]) not in exact:
            nodes.append(node)
            continue
        *before, last = exact[output]
        nodes += [*before, rewired(last, [_held_as(model, graph, name) or name for name in last.input], [output])]
        nodes[-1].name = names.get(output, "")
    producers = {name: node for node in nodes for name in node.output}
    wanted, waiting = set(), list(model.outputs)
    while waiting:
        if (name := waiting.pop()) not in wanted:
            wanted.add(name)
            waiting += reads(producers[name]) if name in producers else ()
    proto = model.standing_alone([node for node in nodes if wanted.intersection(node.output)])
    weights = graph.float_weights.items()
    proto.graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in weights if name in wanted)
    return proto


def layer_weights(model: Model, graph: SwitchedGraph) -> list[list[Weight]]:
    """Each layer's weights in both of its forms."""
    owned = {part.output[0] for layer in graph.layers for part in _conversions(layer)}
    outside = {name for node in model.nodes if node.output[0] not in owned for name in reads(node)}

    def weights_of(layer: Layer) -> list[Weight]:
        sizes = {}
        for name in (name for part in _conversions(layer) for name in reads(part)):
            if (stored := model.stored(name)) is not None:
                sizes[name, True] = tensor_bytes(stored)
        for node in (node for switch in layer.switches for node in graph.exact_branches[switch][1]):
            if node.op_type == "DequantizeLinear":
                # The float weight is gone. It had the levels' shape and the scale's type.
                levels, scale = (model.stored(name) for name in node.input[:2])
                width = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT if scale is None else scale.data_type)
                sizes[FLOAT_PREFIX + node.input[0], False] = math.prod(levels.dims) * width.itemsize
                continue
            for name in (_held_as(model, graph, name) or name for name in reads(node)):
                if name in graph.float_weights:
                    sizes[name, False] = graph.float_weights[name].nbytes
                elif (stored := model.stored(name)) is not None:
                    sizes[name, False] = tensor_bytes(stored)
        return [Weight(name, size, is_quantised, name in outside) for (name, is_quantised), size in sizes.items()]

    return [weights_of(layer) for layer in graph.layers]


def _conversions(layer: Layer) -> list[Any]:
    """The nodes that go when the layer is restored."""
    return layer.parts[1:] if layer.is_wrapped else layer.parts


def _held_as(model: Model, graph: SwitchedGraph, name: str) -> str | None:
    """The quantised model's own name for a float weight that it still holds, as it does a tied one."""
    own = name.removeprefix(FLOAT_PREFIX)
    is_held = name in graph.float_weights and own in model.weights
    return own if is_held and np.array_equal(model.values(own), graph.float_weights[name]) else None
