"""Read .raw files: bare little-endian values, which are float32 unless the name ends in `_native`."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import IO

import numpy as np

from tracemill.errors import BadInputError
from tracemill.lake.values import Quantisation
from tracemill.readers.format import Source
from tracemill.readers.qnn_dumps.aimet import layer_order, saved_at
from tracemill.readers.qnn_dumps.catalogue import NATIVE_SUFFIX, Catalogue
from tracemill.readers.qnn_dumps.files import result_folder
from tracemill.readers.qnn_dumps.side_files import Description
from tracemill.readers.sink import Sink
from tracemill.readers.tensors.blocks import contiguous, element_count, transposed
from tracemill.readers.tensors.places import Place, places
from tracemill.readers.tensors.writer import Tensor, TensorWriter
from tracemill.storage.files import InputFile

_DTYPES = {
    **{f"INT_{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"UINT_{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"FLOAT_{bits}": f"float{bits}" for bits in (16, 32)},
    **{f"SFIXED_POINT_{bits}": f"int{bits}" for bits in (8, 16, 32)},
    **{f"UFIXED_POINT_{bits}": f"uint{bits}" for bits in (8, 16, 32)},
    "BOOL_8": "bool",
}
_FLOAT32 = np.dtype("float32")
_ADVICE = "put execution_metadata.yaml and the converter's _net.json in the folder that holds Result_N"


@dataclass(frozen=True)
class _Dump:
    file: InputFile
    place: Place
    name: str
    seq: int | None
    is_native: bool
    description: Description | None


def read(source: Source, sink: Sink) -> None:
    is_aimet = any(saved and not saved.is_input for saved in (saved_at(file.path) for file in source.files))
    (_read_aimet if is_aimet else _read_net_run)(source, sink)


def _read_aimet(source: Source, sink: Sink) -> None:
    found = [(file, place, saved_at(file.path)) for file, place in places(source, are_containers=False)]
    order = layer_order(source, {saved.name for *_, saved in found if saved and not saved.is_input}, sink)
    dumps = []
    for file, place, saved in found:
        if saved:
            # As with any dump, a folder that is itself the run gives no step.
            step = saved.step if source.relative(file).parent.parts or saved.is_input else None
            seq = 0 if saved.is_input and order else order.get(saved.name)
            dumps.append(_Dump(file, replace(place, step=step), saved.name, seq, False, None))
    sink.warn("assumed_flat_float32", "AIMET records no shapes or types, so its files were read as flat float32")
    with TensorWriter(source, sink) as writer:
        for dump in sorted(dumps, key=lambda dump: (dump.place.step or 0, dump.seq or 0)):
            with writer.reading(dump.file), dump.file.open() as stream:
                writer.add(_tensor(dump, stream, sink))


def _read_net_run(source: Source, sink: Sink) -> None:
    found = [
        (file, place, result_folder(file.path, source.root)) for file, place in places(source, are_containers=False)
    ]
    folder = (found[0][2] or found[0][0].path).parent
    catalogue = Catalogue(source, folder, {(_stem(file, result), file.size) for file, _, result in found}, sink)
    spellings: defaultdict[tuple[PurePath, str, int | None], list[_Dump]] = defaultdict(list)
    for file, place, result in found:
        dump = _identified(file, place, result, catalogue)
        spellings[result or folder, dump.name, dump.seq].append(dump)
    with TensorWriter(source, sink) as writer:
        for dumps in sorted(spellings.values(), key=lambda dumps: (dumps[0].place.step or 0, dumps[0].seq or 0)):
            for dump in sorted(dumps, key=_preference):
                count_before = writer.count
                with writer.reading(dump.file), dump.file.open() as stream:
                    tensor = _tensor(dump, stream, sink)
                    tensor.has_known_layout = bool(dump.description) and catalogue.has_axis_order
                    writer.add(tensor)
                if writer.count > count_before:
                    _note_assumptions(dump, len(dumps), catalogue, sink)
                    break


def _stem(file: InputFile, result: PurePath | None) -> str:
    return file.path.relative_to(result or file.path.parent).as_posix()[: -len(".raw")]


def _identified(file: InputFile, place: Place, result: PurePath | None, catalogue: Catalogue) -> _Dump:
    stem = _stem(file, result)
    # A tensor's own name may end in the suffix, so the whole stem is looked up first.
    is_native = stem.endswith(NATIVE_SUFFIX) and not catalogue.find(stem)
    name = stem.removesuffix(NATIVE_SUFFIX) if is_native else stem
    if description := catalogue.find(name):
        return _Dump(file, place, description.name, description.seq, is_native, description)
    # qnn-net-run writes no order prefix: digits there are part of the name.
    if result or is_native:
        return _Dump(file, place, name, None, is_native, None)
    return _Dump(file, place, place.name, place.seq, False, None)


def _preference(dump: _Dump) -> bool:
    """Of a tensor written both ways, the float file comes first, as it needs no scale; but it rounds large integers."""
    is_integer = bool(dump.description and dump.description.data_type.startswith(("INT", "UINT", "BOOL")))
    return dump.is_native != is_integer


def _note_assumptions(dump: _Dump, file_count: int, catalogue: Catalogue, sink: Sink) -> None:
    name = dump.file.path.name
    if file_count > 1:
        sink.inform("written_twice", f"'{dump.name}' has several files, and was read once, from {name}")
    if not dump.description:
        sink.warn("assumed_flat_float32", f"nothing describes {name}, so it was read as flat float32; {_ADVICE}")
    elif not catalogue.has_axis_order and len(dump.description.dims) > 2:
        sink.warn("unknown_axis_order", f"without a _net.json, {name} stays in QNN's axis order, often channels last")


def _tensor(dump: _Dump, stream: IO[bytes], sink: Sink) -> Tensor:
    if dump.description:
        tensor = _described(dump, dump.description, stream, sink)
    elif dump.is_native:
        raise BadInputError(f"it holds native values, and nothing gives their type; {_ADVICE}")
    else:
        count, spare = divmod(dump.file.size, _FLOAT32.itemsize)
        if spare or not count:
            raise BadInputError(
                f"its {dump.file.size:,} bytes are not float32 values: it is cut off, or of another type"
            )
        tensor = Tensor(dump.name, "float32", [count], contiguous(stream, _FLOAT32, count))
    tensor.step, tensor.rank, tensor.seq = dump.place.step, dump.place.rank, dump.seq
    return tensor


def _described(dump: _Dump, description: Description, stream: IO[bytes], sink: Sink) -> Tensor:
    if dump.is_native and description.data_type not in _DTYPES:
        raise BadInputError("its type is not read; dump it as float instead")
    dtype = np.dtype(_DTYPES[description.data_type]) if dump.is_native else _FLOAT32
    dims, count = description.dims, element_count(description.dims)
    if dump.file.size != count * dtype.itemsize:
        raise BadInputError(
            f"it has {dump.file.size:,} bytes, and {dtype.name} of shape {list(dims)} takes {count * dtype.itemsize:,}"
        )
    axes = description.axes_to_source or range(len(dims))
    if sorted(axes) != list(range(len(dims))):
        raise BadInputError(f"its permute_order_to_src, {list(axes)[:32]}, does not fit shape {list(dims)}")
    blocks = transposed(contiguous(stream, dtype, count), dims, axes, sink.scratch)
    tensor = Tensor(dump.name, dtype.name, [dims[axis] for axis in axes], blocks)
    tensor.op_type = description.op_type
    tensor.inputs = None if description.inputs is None else list(description.inputs)
    tensor.aliases = [f"node:{description.node}"] if description.node else None
    if dump.is_native and "FIXED_POINT" in description.data_type:
        if description.scale_offset:
            scale, offset = description.scale_offset
            tensor.quantisation = Quantisation([scale], [0.0 - offset])
        else:
            tensor.caveat = "it is quantised, and no _net.json gives one scale and offset for it; dump it as float"
            sink.warn("missing_scale", f"{dump.file.path.name}: {tensor.caveat}")
    return tensor
