"""Find the nodes of an ONNX graph that round, and how coarsely."""

from collections.abc import Mapping, Sequence

from tracemill.capture_records import Quantised
from tracemill.readers.onnx.messages import Node

_UINT8 = 2
# By TensorProto's data type. FP8 counts as the integer that leaves the same noise.
_BITS = {2: 8, 3: 8, 4: 16, 5: 16, 17: 6, 18: 6, 19: 5, 20: 5, 21: 4, 22: 4, 23: 4, 25: 2, 26: 2}
_BLOCKWISE = ("MatMulNBits", "MatMulBnb4", "MatMulFpQ4", "GatherBlockQuantized")
_DYNAMIC = ("DynamicQuantize", "MatMulInteger", "ConvInteger", "QAttention")
_STATIC = ("QLinear", "QGemm", "QEmbedLayerNormalization")
# MatMulNBits then rounds its input to int8 too.
_INT8_ACCURACY = 4


def quantisers_of(nodes: Sequence[Node], weight_types: Mapping[str, int]) -> dict[str, Quantised]:
    """By the name of each such node's first output."""
    types, rounded, found = dict(weight_types), set[str](), {}
    for node in (node for node in nodes if node.inputs and node.outputs):
        source, result = node.inputs[0], node.outputs[0]
        zero_point = types.get(node.inputs[2]) if len(node.inputs) > 2 else None
        if node.op_type == "QuantizeLinear":
            types[result] = node.numbers.get("output_dtype") or zero_point or _UINT8
            # Training with fake quantisation leaves float weights, which the graph rounds.
            rounded |= set() if source in weight_types else {result}
        elif node.op_type == "DequantizeLinear":
            if bits := _BITS.get(zero_point or types.get(source, _UINT8)):
                is_weight = source in types and source not in rounded
                found[result] = Quantised("weight-only", bits) if is_weight else Quantised("static", None, bits)
        elif node.op_type in _BLOCKWISE:
            input_bits = 8 if node.numbers.get("accuracy_level") == _INT8_ACCURACY else None
            found[result] = Quantised("weight-only", min(max(node.numbers.get("bits", 4), 1), 8), input_bits)
        elif node.op_type.startswith(_DYNAMIC):
            found[result] = Quantised("dynamic", None if node.op_type == "DynamicQuantizeLinear" else 8, 8)
        elif node.op_type.startswith(_STATIC):
            found[result] = Quantised("static", 8, 8)
        elif source in types and node.op_type in ("Gather", "Transpose", "Reshape", "Identity", "MaxPool"):
            types[result] = types[source]
            rounded |= {result} if source in rounded else set()
    return found
