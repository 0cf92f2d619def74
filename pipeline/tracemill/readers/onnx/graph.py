"""Read an .onnx model's nodes, without its weights, and add what they say to the tensors dumped from it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import IO, Any

from msgspec.structs import asdict

from tracemill.capture.onnx_models.module_paths import modules_of
from tracemill.capture_records import DUMP_PRODUCER, Quantised
from tracemill.errors import BadInputError
from tracemill.lake.schema.tensors import TENSOR_QUANTISATION
from tracemill.readers.format import way_to
from tracemill.readers.onnx.fields import SIZED, Field, fields
from tracemill.readers.onnx.messages import AttributeProto, Node, NodeProto, TensorProto, ValueProto, entries, parse
from tracemill.readers.onnx.quantisers import quantisers_of
from tracemill.readers.protobuf import text
from tracemill.readers.sink import Sink
from tracemill.storage.causes import cause_of
from tracemill.storage.files import InputFile

_MODEL_PRODUCER, _MODEL_GRAPH = 2, 7
_NODE_ATTRIBUTE, _ATTRIBUTE_TENSOR = 5, 5
_GRAPH_NODE, _GRAPH_INITIALIZER, _GRAPH_INPUT, _GRAPH_OUTPUT = 1, 5, 11, 12

Row = dict[str, Any]

_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
# They read no values, so nothing is inherited through them.
_SHAPE_OPS = ("Shape", "Size")
# The TorchScript exporter's name for a weight into which it folded the batch norm that followed.
_FOLDED_WEIGHT = "onnx::Conv_"
# What a PyTorch capture calls the model itself.
_ROOT = "<root>"


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    # The data type of each.
    weights: dict[str, int] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    is_from_dump: bool = field(default=False, compare=False)


def read_graph(stream: IO[bytes], size: int) -> Graph:
    graph = Graph()
    for outer in fields(stream, size):
        if (outer.number, outer.size) == (_MODEL_PRODUCER, len(DUMP_PRODUCER)):
            stream.seek(outer.start)
            graph.is_from_dump = stream.read(outer.size) == DUMP_PRODUCER.encode()
        is_graph = (outer.number, outer.wire_type) == (_MODEL_GRAPH, SIZED)
        for found in fields(stream, outer.size, outer.start) if is_graph else ():
            parts = fields(stream, found.size, found.start)
            if found.number == _GRAPH_NODE:
                graph.nodes.append(_node(stream, list(parts)))
            elif found.number == _GRAPH_INITIALIZER:
                weight = parse(TensorProto, stream, parts)
                graph.weights[text(weight.name)] = weight.data_type
            elif found.number in (_GRAPH_INPUT, _GRAPH_OUTPUT):
                names = graph.inputs if found.number == _GRAPH_INPUT else graph.outputs
                names.append(text(parse(ValueProto, stream, parts).name))
    if not graph.nodes:
        raise BadInputError("it has no nodes")
    graph.inputs = [name for name in graph.inputs if name not in graph.weights]
    return graph


def _node(stream: IO[bytes], parts: list[Field]) -> Node:
    node = parse(NodeProto, stream, parts)
    inputs, outputs = ([text(each) for each in names if each] for names in (node.inputs, node.outputs))
    name, numbers = text(node.name), {}
    for found in (part for part in parts if (part.number, part.wire_type) == (_NODE_ATTRIBUTE, SIZED)):
        inner = list(fields(stream, found.size, found.start))
        attribute = parse(AttributeProto, stream, inner)
        numbers[text(attribute.name)] = attribute.number
        for tensor in (part for part in inner if (part.number, part.wire_type) == (_ATTRIBUTE_TENSOR, SIZED)):
            header = parse(TensorProto, stream, fields(stream, tensor.size, tensor.start))
            numbers[text(attribute.name)] = header.data_type
    return Node(name, text(node.op_type), inputs, outputs, modules_of(name, entries(node.metadata)), numbers)


def describe(rows: Sequence[Row], models: Sequence[InputFile], dump: PurePath, sink: Sink) -> None:
    """Use the model that names most of the tensors, if it names over half of them."""
    names, fits = {row["name"] for row in rows}, []
    for file in models:
        try:
            with file.open() as stream:
                graph = read_graph(stream, file.size)
        except (BadInputError, OSError) as error:
            sink.warn("unreadable_onnx_model", f"{file.path.name} describes no tensor: {cause_of(error)}")
            continue
        known = names & {*graph.inputs, *(name for node in graph.nodes for name in node.outputs)}
        if 2 * len(known) > len(names):
            # A quantised model has all the names of its float model, and more.
            fits.append(((len(known), file.path.stem == dump.stem, -len(graph.nodes)), file, graph))
        else:
            sink.inform("unrelated_onnx_model", f"{file.path.name} names too few of the tensors, and is not used")
    fits.sort(key=lambda fit: fit[0], reverse=True)
    if rivals := [file for score, file, graph in fits[1:] if score == fits[0][0] and graph != fits[0][2]]:
        both = f"{fits[0][1].path.name} and {rivals[0].path.name}"
        sink.warn("ambiguous_onnx_model", f"{both} fit the dump equally, so neither is used; keep one beside it")
    elif fits:
        _, file, graph = fits[0]
        sink.inform("described_by", way_to(file.path, dump.parent))
        sink.properties["graph"] = {"ran_as_written": graph.is_from_dump}
        description = _Description(graph, names)
        description.apply(rows)
        for row in rows:
            if quantised := description.quantised.get(row["name"]):
                sink.tables.add_row(TENSOR_QUANTISATION, asdict(quantised) | {"tensor_id": row["tensor_id"]})


class _Description:
    def __init__(self, graph: Graph, dumped: set[str]) -> None:
        self._graph = graph
        self._makers = {name: node for node in graph.nodes for name in node.outputs}
        self._readers: defaultdict[str, list[Node]] = defaultdict(list)
        self._constants = set(graph.weights)
        # For each tensor, the nearest dumped ones from which its values come.
        self._feeders: dict[str, list[str]] = {}
        # For each tensor, the coarsest rounding since those.
        self.quantised: dict[str, Quantised] = {}
        literals = {
            n.outputs[0]: n.numbers.get("value", 0) for n in graph.nodes if n.op_type == "Constant" and n.outputs
        }
        quantisers = quantisers_of(graph.nodes, graph.weights | literals)
        for node in graph.nodes:
            feeders: dict[str, None] = {}
            # A tensor after quantisation stands for the one before.
            unseen = [self._before_quantisation(name) for name in node.outputs[:1]]
            for name in node.inputs if node.op_type not in _SHAPE_OPS else ():
                self._readers[name].append(node)
                is_activation = name in dumped and name not in self._constants
                feeders |= dict.fromkeys([name] if is_activation else self._feeders.get(name, []))
                unseen += [] if is_activation else [name]
            quantised = None
            for each in filter(None, [*map(self.quantised.get, unseen), *map(quantisers.get, node.outputs)]):
                quantised = each.after(quantised)
            self.quantised |= dict.fromkeys(node.outputs, quantised) if quantised else {}
            self._feeders |= {name: list(feeders) for name in node.outputs}
            # If and Loop can read tensors that they do not list.
            if self._constants.issuperset(node.inputs) and node.op_type not in ("If", "Loop"):
                self._constants.update(node.outputs)

    def apply(self, rows: Sequence[Row]) -> None:
        order = {name: place for place, name in enumerate([*self._graph.inputs, *self._makers])}
        has_no_order = all(row["seq"] is None for row in rows)
        for row in rows:
            if (name := row["name"]) in order:
                row.update({key: value for key, value in self._labels(name).items() if row[key] is None})
                row["seq"] = order[name] if has_no_order else row["seq"]

    def _labels(self, name: str) -> Row:
        if name not in self._makers:
            return {"role": "input"}
        labels: Row = {"op_type": self._makers[name].op_type, "role": "parameter" if name in self._constants else None}
        # A tensor after quantisation stands for the one before, whose node and inputs it takes.
        original = self._before_quantisation(name)
        aliases = [f"quantised value:{original}"] if original != name else []
        if maker := self._makers.get(original):
            aliases += [f"node:{maker.name}"] if maker.name else []
            if maker.op_type not in _CONVERSIONS and name not in self._constants:
                labels["module"] = maker.modules[-1] if maker.modules else None
                aliases += self._module_aliases(name, maker)
        elif original != name:
            labels["role"] = labels["role"] or "input"
        return labels | {"inputs": self._feeders.get(original) or None, "aliases": aliases or None}

    def _before_quantisation(self, name: str) -> str:
        last = self._makers[name]
        first = self._makers.get(last.inputs[0]) if last.op_type == "DequantizeLinear" and last.inputs else None
        return first.inputs[0] if first and first.op_type == "QuantizeLinear" and first.inputs else name

    def _module_aliases(self, name: str, maker: Node) -> list[str]:
        """A module returns those of its tensors that are read outside it."""
        readers = [node for node in self._readers[name] if node.op_type != "QuantizeLinear"]
        is_output = name in self._graph.outputs
        left = [path for path in maker.modules if is_output or any(path not in node.modules for node in readers)]
        aliases = [f"module:{path}" for path in [*left, *([_ROOT] if is_output else [])]]
        is_folded = maker.op_type == "Conv" and any(each.startswith(_FOLDED_WEIGHT) for each in maker.inputs)
        if is_folded and left and left[-1] == maker.modules[-1]:
            aliases[len(left) - 1] = f"folded module:{left[-1]}"
        return aliases
