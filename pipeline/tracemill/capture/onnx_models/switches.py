"""A graph in which an input turns on each source of quantisation error, so that one session serves a scan."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tracemill.capture.onnx_models.inputs import Feed
from tracemill.capture.onnx_models.model import Model

PREFIX = "tracemill/"
FLOAT_PREFIX = f"{PREFIX}float/"
# A quantiser may round a weight up or down, and no further. The rest allows for float arithmetic.
MAX_STEPS_OFF = 1.01


@dataclass
class Layer:
    # As the float model has it.
    node: Any
    # Its output, after quantisation if that is turned on.
    output: str
    # The switches that quantise it. Its neighbours may need some of them too.
    switches: list[str]
    # The quantised model's nodes that do its work and its conversions.
    parts: list[Any]
    # In a static model it stays, as the first of its parts, and only its conversions go.
    is_wrapped: bool = False


@dataclass
class SwitchedGraph:
    method: str
    nodes: list[Any] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    switches: list[str] = field(default_factory=list)
    # By switch: the tensor that it decides, and the nodes that compute it without quantisation.
    exact_branches: dict[str, tuple[str, Sequence[Any]]] = field(default_factory=dict)
    # Fed, because a graph can hold neither 2 GB nor external data from two folders.
    float_weights: Feed = field(default_factory=dict)
    # How many steps each weight is from the reference's, by its name among the inputs of a layer's node.
    steps_off: dict[str, float] = field(default_factory=dict)

    def is_foreign(self, layer: Layer) -> bool:
        """Whether the reference's weight is not the one that was quantised."""
        return any(self.steps_off.get(name, 0) > MAX_STEPS_OFF for name in layer.node.input)

    def add_switch(self, output: str, on: Sequence[Any], off: Sequence[Any]) -> str:
        """`output` becomes the result of the last node of one of two branches. Return the switch's name."""
        switch = f"{PREFIX}switch/{len(self.switches)}"
        self.switches.append(switch)
        self.exact_branches[switch] = output, off
        branches = {
            key: helper.make_graph(nodes, key, [], [helper.make_empty_tensor_value_info(nodes[-1].output[0])])
            for key, nodes in (("then_branch", on), ("else_branch", off))
        }
        self.nodes.append(helper.make_node("If", [switch], [output], **branches))
        return switch

    def add_constant(self, name: str, values: Any) -> str:
        self.nodes.append(helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(values))))
        return name

    def add_float_weight(self, reference: Model, name: str) -> str:
        own = FLOAT_PREFIX + name
        if own not in self.float_weights:
            self.float_weights[own] = reference.values(name)
        return own

    def inputs(self) -> list[Any]:
        return [helper.make_tensor_value_info(switch, TensorProto.BOOL, []) for switch in self.switches] + [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
            for name, values in self.float_weights.items()
        ]

    def layer_times(self, node_ns: Counter[str]) -> list[float | None]:
        """A conversion that several layers need is divided among them."""
        sharers = Counter(part.name for layer in self.layers for part in layer.parts)
        return [
            sum(node_ns[part.name] / sharers[part.name] for part in layer.parts)
            # Without a kernel of its own it was fused into something else, and its time is unknown.
            if any(part.name in node_ns and not part.op_type.endswith("izeLinear") for part in layer.parts)
            else None
            for layer in self.layers
        ]


def rewired(node: Any, inputs: Sequence[str], outputs: Sequence[str]) -> Any:
    copy = helper.make_node(node.op_type, inputs, outputs, domain=node.domain)
    copy.attribute.extend(node.attribute)
    return copy
