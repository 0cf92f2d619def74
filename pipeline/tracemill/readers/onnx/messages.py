"""Parse the small parts of ONNX's messages with the protobuf library. Values and weights stay in the file."""

from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from google.protobuf.message import DecodeError

from tracemill.errors import BadInputError
from tracemill.readers.onnx.fields import SEGMENT, VALUE_FIELDS, WIRE_TYPES, Field, fields
from tracemill.readers.protobuf import message_classes, text
from tracemill.readers.shapes import check_dimensions

# A node's metadata can hold a stack trace.
MAX_PARSED_BYTES = 4 << 20

_FIELDS = {
    "Entry": {"key": (1, "bytes"), "value": (2, "bytes")},
    "Tensor": {
        "dims": (1, "*int64"),
        "data_type": (2, "uint64"),
        "name": (8, "bytes"),
        "external_data": (13, "*Entry"),
        "data_location": (14, "uint64"),
    },
    "Node": {
        "inputs": (1, "*bytes"),
        "outputs": (2, "*bytes"),
        "name": (3, "bytes"),
        "op_type": (4, "bytes"),
        "metadata": (9, "*Entry"),
    },
    "Attribute": {"name": (1, "bytes"), "number": (3, "int64")},
    "Value": {"name": (1, "bytes")},
    "Numbers": {"numbers": (1, "*uint64")},
}
TensorProto, NodeProto, AttributeProto, ValueProto, _Numbers = message_classes(
    _FIELDS, "Tensor", "Node", "Attribute", "Value", "Numbers"
)


class Node(NamedTuple):
    name: str
    op_type: str
    inputs: list[str]
    outputs: list[str]
    # Outermost first.
    modules: list[str]
    # Its integer attributes. For a tensor, such as a Constant's `value`, the data type.
    numbers: dict[str, int]


class Header(NamedTuple):
    name: str
    data_type: int
    dims: list[int]
    is_external: bool
    external: dict[str, str]
    # The last field of each number that holds values.
    values: dict[int, Field]


def read_header(stream: IO[bytes], size: int) -> Header:
    values = {}

    def checked() -> Iterator[Field]:
        for found in fields(stream, size):
            if found.number == SEGMENT:
                raise BadInputError("it is a sequence, an optional or a segment, and only whole tensors are read")
            if found.number in WIRE_TYPES and found.wire_type not in WIRE_TYPES[found.number]:
                raise BadInputError(f"it is damaged or no TensorProto: field {found.number} has the wrong wire type")
            if found.number in VALUE_FIELDS:
                values[found.number] = found
            yield found

    tensor = parse(TensorProto, stream, checked())
    check_dimensions(tensor.dims)
    external = entries(tensor.external_data)
    return Header(text(tensor.name), tensor.data_type, list(tensor.dims), tensor.data_location == 1, external, values)


def parse(message_class: Any, stream: IO[bytes], parts: Iterable[Field]) -> Any:
    """Only the fields that the class declares are read."""
    data, declared = bytearray(), set(message_class.DESCRIPTOR.fields_by_number)
    for found in parts:
        if found.number in declared:
            size = found.start + found.size - found.tag_start
            if len(data) + size > MAX_PARSED_BYTES:
                raise BadInputError(f"its names, shape and metadata are over the limit of {MAX_PARSED_BYTES >> 20} MiB")
            stream.seek(found.tag_start)
            data += stream.read(size)
    return _from_bytes(message_class, bytes(data))


def entries(messages: Iterable[Any]) -> dict[str, str]:
    return {text(entry.key): text(entry.value) for entry in messages}


def unpack_numbers(varints: bytes) -> Any:
    # Packed numbers are spelled like a text of the same field number.
    return _from_bytes(_Numbers, ValueProto(name=varints).SerializeToString()).numbers


def _from_bytes(message_class: Any, data: bytes) -> Any:
    try:
        return message_class.FromString(data)
    except DecodeError:
        raise BadInputError("it is damaged: a number or an entry in it is not valid protobuf") from None
