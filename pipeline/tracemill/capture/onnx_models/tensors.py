"""Write every intermediate tensor. The graph runs in short pieces, so that only one piece's tensors are in memory."""

import ctypes
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnx import TensorProto, helper, numpy_helper
from onnxruntime import OrtValue

from tracemill.capture.onnx_models.inputs import Feed
from tracemill.capture.onnx_models.model import Model, reads

# A session costs a few milliseconds to make, and holds all of its nodes' outputs at once.
PIECE_NODES = 16
# Protobuf holds under 2 GB, and copies what it holds. Larger tensors get a file of external data.
MAX_INLINE_BYTES = 64 << 20

# The bits of each packed type, and a type that holds the same values and that every reader knows.
_PACKED = {"UINT2": (2, "uint8"), "INT2": (2, "int8"), "UINT4": (4, "uint8"), "INT4": (4, "int8")}
_PACKED |= {"FLOAT4E2M1": (4, "float16")}


def write_tensors(model: Model, feed: Feed, folder: Path, threads: int | None, left_out: set[str]) -> int:
    """Return how many were written, and add the others' names to `left_out`."""
    folder.mkdir()
    count = 0
    for name, value in _computed(model, feed, threads):
        if not value.has_value() or not value.is_tensor() or value.element_type() == TensorProto.STRING:
            left_out.add(name)
            continue
        _write(name, value, folder / f"{count:06d}_{re.sub(r'[^A-Za-z0-9_.]+', '_', name)[-150:]}.pb")
        count += 1
    return count


def _computed(model: Model, feed: Feed, threads: int | None) -> Iterator[tuple[str, Any]]:
    live = {name: OrtValue.ortvalue_from_numpy(array) for name, array in feed.items()}
    yield from live.items()
    nodes = [node for node in model.nodes if not model.constants.issuperset(node.output)]
    last_use = {name: index for index, node in enumerate(nodes) for name in reads(node)}
    for start in range(0, len(nodes), PIECE_NODES):
        piece = nodes[start : start + PIECE_NODES]
        fed = {name: live[name] for node in piece for name in reads(node) if name in live}
        outputs = [name for node in piece for name in node.output if name]
        inputs = [_declared(name, value) for name, value in fed.items()]
        proto = model.with_graph([*_constant_nodes(model, piece), *piece], inputs, outputs)
        values = model.literal_session(proto, threads).run_with_ort_values(outputs, fed)
        made = {name: _detached(value) for name, value in zip(outputs, values, strict=True)}
        del values
        yield from made.items()
        live = {name: value for name, value in (live | made).items() if last_use.get(name, 0) >= start + PIECE_NODES}


def _detached(value: Any) -> Any:
    """A value refers to the list of all its run's results, and so would keep them in memory."""
    is_plain = value.is_tensor() and re.fullmatch(
        r"tensor\((float|float16|double|bool|u?int(8|32|64))\)", value.data_type()
    )
    return OrtValue.ortvalue_from_numpy(value.numpy().copy()) if is_plain else value


def _constant_nodes(model: Model, piece: list[Any]) -> list[Any]:
    """The nodes that compute the piece's weights. What they make is no intermediate tensor, and is not dumped."""
    found, names = {}, [name for node in piece for name in reads(node)]
    while names:
        name = names.pop()
        if name in model.constants and name in model.producers:
            node = model.producers[name]
            if tuple(node.output) not in found:
                found[tuple(node.output)] = node
                names += reads(node)
    return list(found.values())


def _declared(name: str, value: Any) -> Any:
    if value.is_tensor():
        return helper.make_tensor_value_info(name, value.element_type(), value.shape())
    return helper.make_tensor_sequence_value_info(name, value.element_type(), None)


def _write(name: str, value: Any, path: Path) -> None:
    tensor = TensorProto(name=name, data_type=value.element_type(), dims=value.shape())
    # NumPy has no bfloat16 or FP8, so the bytes are taken as they lie.
    bits, wider = _PACKED.get(TensorProto.DataType.Name(tensor.data_type), (0, None))
    bits = bits or 8 * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    size = (math.prod(value.shape()) * bits + 7) // 8
    data = (ctypes.c_char * size).from_address(value.data_ptr()) if size else b""
    if wider:
        tensor.raw_data = bytes(data)
        values = numpy_helper.to_array(tensor).astype(wider)
        tensor = TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(values.dtype), dims=values.shape)
        data = values.tobytes()
    if len(data) > MAX_INLINE_BYTES:
        path.with_suffix(".data").write_bytes(data)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=path.with_suffix(".data").name)
    else:
        tensor.raw_data = bytes(data)
    path.write_bytes(tensor.SerializeToString())
