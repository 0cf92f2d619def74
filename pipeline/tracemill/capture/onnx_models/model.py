"""A model's graph, with its external weights left on disk, and sessions for it or for graphs made from it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from tracemill.errors import TracemillError, UsageError

# Anything larger is a weight, and not a shape or a scale.
SMALL_TENSOR_BYTES = 1024
_RANDOM_OPS = ("RandomNormal", "RandomUniform")


class Model:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UsageError(f"There is no file {path}.")
        try:
            self.proto = onnx.load(path, format="protobuf", load_external_data=False)
        except DecodeError:
            raise UsageError(f"{path} is not an ONNX model, or is cut off.") from None
        graph = self.proto.graph
        if not graph.node:
            raise UsageError(f"{path} is not an ONNX model: it has no nodes.")
        self.path = path
        # False once ONNX Runtime has failed to optimise it.
        self.can_be_optimised = True
        self._data_folder = _follow_links(path, graph)
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.sparse_weights = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self.constants = {*self.weights, *self.sparse_weights}
        self.inputs = [value for value in graph.input if value.name not in self.constants]
        self.outputs: list[str] = [value.name for value in graph.output]
        self.logits = next((place for place, name in enumerate(self.outputs) if "logits" in name.lower()), None)
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self.nodes = self._in_execution_order()
        self.consumers: defaultdict[str, list[Any]] = defaultdict(list)
        for node in self.nodes:
            for name in reads(node):
                self.consumers[name].append(node)
            if node.op_type not in _RANDOM_OPS and self.constants.issuperset(reads(node)):
                self.constants.update(node.output)

    def can_be_layer(self, node: Any) -> bool:
        """With fixed shapes, the lookup of position embeddings is constant, and is still quantised."""
        return node.op_type == "Gather" or not self.constants.issuperset(node.output)

    def stored(self, name: str) -> Any:
        """The TensorProto of an initializer or a Constant node; None for a tensor that is computed."""
        node = self.producers.get(name)
        if node is not None and node.op_type == "Constant" and node.attribute[0].name == "value":
            return node.attribute[0].t
        return self.weights.get(name)

    def values(self, name: str) -> Any:
        if (tensor := self.stored(name)) is None:
            return None
        # Loading external data fills in the tensor, which must stay small.
        copy = onnx.TensorProto()
        copy.CopyFrom(tensor)
        return numpy_helper.to_array(copy, self._data_folder)

    def with_graph(self, nodes: Sequence[Any], inputs: Iterable[Any], outputs: Iterable[str]) -> Any:
        """A model of these nodes, with those of this model's weights that they read."""
        outputs = list(dict.fromkeys(outputs))
        proto = onnx.ModelProto(
            # Before version 4, every initializer had to be an input too.
            ir_version=max(self.proto.ir_version, 4),
            opset_import=self.proto.opset_import,
            functions=self.proto.functions,
        )
        used = dict.fromkeys([*(name for node in nodes for name in reads(node)), *outputs])
        proto.graph.name = "tracemill"
        proto.graph.node.extend(nodes)
        proto.graph.input.extend(inputs)
        proto.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        proto.graph.initializer.extend(self.weights[name] for name in used if name in self.weights)
        proto.graph.sparse_initializer.extend(self.sparse_weights[name] for name in used if name in self.sparse_weights)
        return proto

    def standing_alone(self, nodes: Sequence[Any]) -> Any:
        """This model with other nodes, and with its external weights inside."""
        proto = self.with_graph(nodes, self.inputs, [])
        proto.graph.output.extend(self.proto.graph.output)
        proto.graph.initializer.extend(self.weights[name] for name in self.outputs if name in self.weights)
        proto.metadata_props.extend(self.proto.metadata_props)
        onnx.load_external_data_for_model(proto, self._data_folder)
        return proto

    def size_bytes(self) -> int:
        """Of the file and its external data."""
        outside = (tensor for tensor in _tensors(self.proto.graph) if tensor.external_data)
        return self.path.stat().st_size + sum(map(tensor_bytes, outside))

    def without_weights(self) -> Any:
        proto = self.with_graph([], self.inputs, [])
        proto.graph.output.extend(self.proto.graph.output)
        proto.graph.node.extend(self.nodes)
        for node in proto.graph.node:
            if node.op_type == "Constant" and node.ByteSize() > SMALL_TENSOR_BYTES:
                del node.attribute[:]
        for name, tensor in self.weights.items():
            proto.graph.initializer.add(name=name, data_type=tensor.data_type, dims=tensor.dims)
        return proto

    def session(self, threads: int | None, profile_prefix: Path | None = None) -> Any:
        """The model as it is deployed, with all of ONNX Runtime's optimisations."""
        options = _options(threads)
        if profile_prefix:
            options.enable_profiling, options.profile_file_prefix = True, str(profile_prefix)
        if self.can_be_optimised:
            try:
                return onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])
            except Exception:
                # Its optimisers make integer kernels even of types that those do not take, such as FP8.
                # Any other cause is raised again below.
                self.can_be_optimised = False
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])

    def preprocessed(self, folder: Path, threads: int | None) -> "Model":
        """With batch norms and constants folded, as ONNX Runtime's `quant_pre_process` does before quantising."""
        options, path = _options(threads), folder / self.path.name
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(path)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{path.name}.data")
        with runtime_errors(f"optimise {self.path}"):
            onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])
        return Model(path)

    def literal_session(self, proto: Any, threads: int | None) -> Any:
        """A graph that was made from this model's, run node by node as it is written."""
        options = _options(threads)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # One live tensor would keep its session's whole arena alive.
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", self._data_folder)
        return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def _in_execution_order(self) -> list[Any]:
        """The file's order. It should be topological, but ONNX Runtime also runs files where it is not."""
        ordered, seen = [], set()
        for first in self.proto.graph.node:
            stack = [(first, False)]
            while stack:
                node, is_ready = stack.pop()
                if is_ready:
                    ordered.append(node)
                elif (key := tuple(node.output)) not in seen:
                    seen.add(key)
                    stack.append((node, True))
                    stack += [(self.producers[name], False) for name in reads(node) if name in self.producers]
        return ordered


def reads(node: Any) -> list[str]:
    """A node's inputs, and the outer tensors that its subgraphs use."""
    names = [name for name in node.input if name]
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        names += [name for inner in graph.node for name in reads(inner) if name not in own]
        names += [value.name for value in graph.output if value.name not in own]
    return list(dict.fromkeys(names))


def tensor_bytes(tensor: Any) -> int:
    narrow = re.match(r"(?:U?INT|FLOAT)([246])(?!\d)", onnx.TensorProto.DataType.Name(tensor.data_type))
    bits = int(narrow[1]) if narrow else 8 * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return int(math.prod(tensor.dims) * bits + 7) // 8


def _tensors(graph: Any) -> list[Any]:
    return [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]


@contextmanager
def runtime_errors(doing: str) -> Iterator[None]:
    """ONNX Runtime's exceptions share no base class."""
    try:
        yield
    except Exception as error:
        is_theirs = type(error).__module__.startswith("onnx") or type(error) is RuntimeError
        if not is_theirs:
            raise
        raise TracemillError(f"ONNX Runtime could not {doing}: {str(error).strip()}") from None


def _follow_links(path: Path, graph: Any) -> str:
    """The folder of the external data. In a model hub's cache, the model and its data are links into one folder.

    ONNX Runtime allows that for a model that it opens itself. Graphs made in memory must name the real files.
    """
    real_folder = path.resolve().parent
    entries = [entry for tensor in _tensors(graph) for entry in tensor.external_data if entry.key == "location"]
    files = [(path.parent / entry.value).resolve() for entry in entries]
    if not all(file.is_relative_to(real_folder) for file in files):
        return str(path.parent.absolute())
    for entry, file in zip(entries, files, strict=True):
        entry.value = file.relative_to(real_folder).as_posix()
    return str(real_folder)


def _options(threads: int | None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # Errors come back as exceptions, and would otherwise be printed too.
    options.log_severity_level = 4
    return options
