"""Turn a pickle's description of a tensor or a NumPy array into a `Tensor` whose values stream."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np

from tracemill.errors import BadInputError
from tracemill.lake.values import Array, Quantisation, numpy_dtype
from tracemill.readers.pytorch.archive import Archive, storage_dtype
from tracemill.readers.pytorch.inert_pickle import PERSISTENT, Call, Global, Span
from tracemill.readers.pytorch.tree import is_array
from tracemill.readers.shapes import check_dimensions
from tracemill.readers.tensors.blocks import (
    contiguous,
    element_count,
    extent,
    reordered,
    row_major_strides,
)
from tracemill.readers.tensors.writer import Tensor
from tracemill.storage.files import BLOCK_BYTES

# Views can repeat a storage without end. A file may expand to this many elements, plus some for each of its bytes.
FREE_ELEMENTS = 1 << 28
ELEMENTS_PER_BYTE = 64
MAX_CHANNELS = 1 << 22

_MAX_WRAPPERS = 8
_WRAPPERS = ("parameter", "parameter_with_state", "device_tensor_from_numpy", "device_tensor_from_cpu_tensor")
_DTYPE = re.compile(
    r"bool|u?int(8|16|32|64)|b?float16|float(32|64)|complex(32|64|128)|float8_(e4m3fn(uz)?|e5m2(fnuz)?|e8m0fnu)"
)
_NUMPY_TYPE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16")
_DAMAGED = "its description in the pickle is damaged"


class Rebuilder:
    def __init__(self, archive: Archive, scratch: Path) -> None:
        self._archive = archive
        self._scratch = scratch
        self._element_limit = FREE_ELEMENTS + ELEMENTS_PER_BYTE * archive.size
        self._element_count = 0

    def tensor(self, node: object) -> Tensor:
        """The tensor has no name yet. Its blocks must be read before those of the next."""
        for _ in range(_MAX_WRAPPERS):
            if not isinstance(node, Call):
                break
            if is_array(node):
                return self._array(node)
            match node.name.partition("._rebuild_")[2], node.args:
                case kind, (inner, *_) if kind in _WRAPPERS:
                    node = inner
                case "from_type" | "from_type_v2", (Global(name), _, tuple(arguments), *_):
                    node = Call(name, arguments)
                case "tensor" | "tensor_v2", arguments if len(arguments) >= 4:
                    return _with_lazy_signs(self._view(arguments), arguments[6:7])
                case "tensor_v3", (_, _, _, _, _, _, Global(dtype), *_) as arguments:
                    return _with_lazy_signs(self._view(arguments, _known_dtype(dtype)), arguments[7:8])
                case "qtensor", (_, _, _, _, parameters, *_) as arguments:
                    quantisation = self._quantisation(parameters, _integers(arguments[2]))
                    return replace(self._view(arguments), quantisation=quantisation)
                case "tensor" | "tensor_v2" | "tensor_v3" | "qtensor", _:
                    break
                case _:
                    raise BadInputError(f"it is not a dense tensor with values ({node.name}); save a plain tensor")
        raise BadInputError(_DAMAGED)

    def _view(self, arguments: tuple[Any, ...], dtype_name: str | None = None) -> Tensor:
        match arguments[:2]:
            case Call(name, ("storage", storage_type, str(key), _, _, *rest)), int(offset) if name == PERSISTENT:
                dtype_name = dtype_name or storage_dtype(storage_type)
            case _:
                raise BadInputError(_DAMAGED)
        if rest and rest[0] is not None:
            raise BadInputError("its storage is a view of another, as before PyTorch 0.4.1; load it and save it again")
        shape, strides = _integers(arguments[2]), _integers(arguments[3])
        if not 0 <= offset < 2**62:
            raise BadInputError(_DAMAGED)
        if dtype_name == "complex32":  # NumPy has no such type.
            dtype_name, offset = "float16", 2 * offset
            shape, strides = [*shape, 2], [*(2 * stride for stride in strides), 1]
        dtype, span = numpy_dtype(dtype_name), extent(shape, strides)
        _, size = self._archive.storage(key)
        if span and (offset + span) * dtype.itemsize > size:
            found = size // dtype.itemsize
            raise BadInputError(f"shape {shape} needs {offset + span:,} elements, and its storage has {found:,}")
        self._spend(max(span, element_count(shape)))
        blocks = self._stored(key, offset, dtype, span)
        return Tensor("", dtype_name, shape, reordered(blocks, shape, strides, self._scratch))

    def _stored(self, key: str, offset: int, dtype: np.dtype[Any], count: int) -> Iterator[Array]:
        if count:
            stream, _ = self._archive.storage(key)
            stream.seek(offset * dtype.itemsize, io.SEEK_CUR)
            yield from _values(stream, dtype, count, is_big_endian=self._archive.is_big_endian)

    def _spend(self, count: int) -> None:
        if self._element_count + count > self._element_limit:
            raise BadInputError(f"the file's views expand to more than its limit of {self._element_limit:,} elements")
        self._element_count += count

    def _quantisation(self, parameters: object, shape: list[int]) -> Quantisation:
        match parameters:
            case Global("torch.per_tensor_affine"), scale, zero_point:
                return Quantisation(self._numbers([scale], 1), self._numbers([zero_point], 1))
            case Global(scheme), scales, zero_points, int(axis) if "per_channel" in scheme and 0 <= axis < len(shape):
                count, stride = shape[axis], element_count(shape[axis + 1 :])
                if count > MAX_CHANNELS:
                    raise BadInputError(f"it has more than the limit of {MAX_CHANNELS:,} quantised channels")
                return Quantisation(self._numbers(scales, count), self._numbers(zero_points, count), max(stride, 1))
        raise BadInputError("its scheme of quantisation is unknown")

    def _numbers(self, node: object, count: int) -> list[float]:
        if isinstance(node, list):
            if len(node) == count and all(isinstance(item, int | float) and abs(item) < 1e300 for item in node):
                self._spend(count)
                return [float(item) for item in node]
        elif isinstance(node, Call) and node.name == "torch._utils._rebuild_tensor_v2" and len(node.args) >= 4:
            tensor = self._view(node.args)
            if tensor.shape == [count] and "complex" not in tensor.dtype:
                return [float(item) for block in tensor.blocks for item in block]
        raise BadInputError("its scales or zero points are damaged, or do not fit its shape")

    def _array(self, node: Call) -> Tensor:
        match node.state, node.args:
            case (_, sizes, description, is_column_major, data), _:
                pass
            case None, (data, description, sizes, "C" | "F" as order, *_):
                is_column_major = order == "F"
            case _:
                raise BadInputError("it is a NumPy array in a form that is not supported; save it as a tensor")
        shape, (dtype, is_big_endian) = _integers(sizes), _array_dtype(description)
        count = element_count(shape)
        strides = row_major_strides(shape[::-1])[::-1] if is_column_major else row_major_strides(shape)
        self._spend(count)
        blocks = self._pickled(data, dtype, count, is_big_endian=is_big_endian)
        return Tensor("", dtype.name, shape, reordered(blocks, shape, strides, self._scratch))

    def _pickled(self, data: object, dtype: np.dtype[Any], count: int, *, is_big_endian: bool) -> Iterator[Array]:
        pieces = _Pieces(self._bytes(data))
        stream = io.BufferedReader(pieces)
        yield from _values(stream, dtype, count, is_big_endian=is_big_endian)
        if stream.read(1):
            raise BadInputError(f"it has more bytes than {count:,} values of {dtype.name}")

    def _bytes(self, data: object) -> Iterator[bytes]:
        # Protocol 2 has no bytes, and writes them as latin-1 text.
        if isinstance(data, Call) and data.name in ("_codecs.encode", "__builtin__.bytes", "builtins.bytes"):
            data = data.args[0] if data.args else b""
        try:
            if isinstance(data, Span):
                decoder = codecs.getincrementaldecoder("utf-8")()
                self._archive.pickle_stream.seek(data.start)
                for done in range(0, data.size, BLOCK_BYTES):
                    piece = self._archive.pickle_stream.read(min(BLOCK_BYTES, data.size - done))
                    yield decoder.decode(piece).encode("latin-1") if data.is_text else piece
            elif isinstance(data, str | bytes):
                yield data.encode("latin-1") if isinstance(data, str) else data
            else:
                raise BadInputError(_DAMAGED)
        except UnicodeError:
            raise BadInputError("its values in the pickle are damaged") from None


class _Pieces(io.RawIOBase):
    """Pieces of bytes, as a stream."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _values(stream: IO[bytes], dtype: np.dtype[Any], count: int, *, is_big_endian: bool) -> Iterator[Array]:
    # ml_dtypes' types have no byte order, so the bytes are swapped as integers.
    word = f"u{dtype.itemsize // 2 if dtype.kind == 'c' else dtype.itemsize}"
    for block in contiguous(stream, dtype, count):
        yield block.view(word).byteswap().view(dtype) if is_big_endian else block


def _integers(values: object) -> list[int]:
    if isinstance(values, Call) and values.name == "torch.Size" and values.args:
        values = values.args[0]
    if not isinstance(values, tuple | list):
        raise BadInputError(_DAMAGED)
    check_dimensions(values)
    if not all(type(value) is int and 0 <= value < 2**62 for value in values):
        raise BadInputError("its shape or strides are damaged")
    return list(values)


def _known_dtype(dotted_name: str) -> str:
    name = dotted_name.rpartition(".")[2]
    if not _DTYPE.fullmatch(name) or ("float8" in name and not hasattr(ml_dtypes, name)):
        raise BadInputError(f"its dtype, {dotted_name}, is not supported")
    return name


def _array_dtype(description: object) -> tuple[np.dtype[Any], bool]:
    """The type, and whether it is big-endian."""
    match description:
        case Call("numpy.dtype", (str(code), *_), state=(_, str(order), *_)):
            if _NUMPY_TYPE.fullmatch(code):
                return np.dtype(code), order == ">"
            kind = "an object array" if code.startswith("O") else f"an array of type {code[:20]}"
            raise BadInputError(f"it is {kind}, not one of numbers")
        case Call("numpy.dtype", (Global(name), *_), state=(_, str(order), *_)) if "complex" not in name:
            return numpy_dtype(_known_dtype(name)), order == ">"
    raise BadInputError(_DAMAGED)


def _with_lazy_signs(tensor: Tensor, metadata: tuple[Any, ...]) -> Tensor:
    """`conj()` and the `imag` of its result only set a flag, and leave the storage as it was."""
    pairs = metadata[0].pairs[:8] if metadata and isinstance(metadata[0], Call) else []
    flags = [key for key, value in pairs if value is True]
    if "conj" in flags and tensor.dtype == "float16":
        tensor.blocks = _conjugated_pairs(iter(tensor.blocks))
    elif "conj" in flags and "complex" in tensor.dtype:
        tensor.blocks = map(np.conjugate, tensor.blocks)
    if "neg" in flags and tensor.dtype != "bool":
        tensor.blocks = map(np.negative, tensor.blocks)
    return tensor


def _conjugated_pairs(blocks: Iterator[Array]) -> Iterator[Array]:
    for block in blocks:
        yield np.where(np.arange(len(block)) % 2, -block, block)
