"""Read what `--exportLayerInfo` writes: an engine's layers, without times."""

import msgspec

from tracemill.errors import BadInputError
from tracemill.lake.schema.tensorrt import TENSORRT_LAYERS
from tracemill.readers.format import Source
from tracemill.readers.qnn.documents import decode
from tracemill.readers.sink import Sink


class _Tensor(msgspec.Struct, rename="pascal"):
    name: str
    dimensions: list[int] | None = None
    format: str | None = msgspec.field(name="Format/Datatype", default=None)
    datatype: str | None = None


class _Weights(msgspec.Struct, rename="pascal"):
    type: str | None = None


class _Layer(msgspec.Struct, rename="pascal"):
    name: str
    layer_type: str | None = None
    tactic_name: str | None = None
    metadata: str | None = None
    weights: _Weights | None = None
    inputs: list[_Tensor] = []
    outputs: list[_Tensor] = []


class _Engine(msgspec.Struct, rename="pascal"):
    layers: list[_Layer | str]


def read(source: Source, sink: Sink) -> None:
    layers = decode(source.files[0], _Engine, "trtexec's layer information").layers
    if not layers:
        raise BadInputError("it lists no layers")
    for position, layer in enumerate(layers):
        if isinstance(layer, str):
            sink.warn("names_only", "its layers have no types or precisions; build with --profilingVerbosity=detailed")
            layer = _Layer(layer)
        row = {"position": position, "name": layer.name, "layer_type": layer.layer_type, "tactic": layer.tactic_name}
        row |= {"metadata": layer.metadata, "weights_type": layer.weights.type if layer.weights else None}
        sink.tables.add_row(TENSORRT_LAYERS, row | _columns("input", layer.inputs) | _columns("output", layer.outputs))


def _columns(side: str, tensors: list[_Tensor]) -> dict[str, object]:
    if not tensors:
        return {}
    return {
        f"{side}_names": [tensor.name for tensor in tensors],
        f"{side}_format": tensors[0].datatype or tensors[0].format,
        f"{side}_shapes": msgspec.json.encode([tensor.dimensions for tensor in tensors]).decode(),
    }
