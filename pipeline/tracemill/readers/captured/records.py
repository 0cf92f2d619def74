"""Read layer dumps, statistics and verified ops, as `tracemill.capture` writes them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import msgspec
from msgspec.structs import asdict

from tracemill.capture_records import LAYER_KEY, Heading, Layer, Sensitivity, SensitivityHeading, Statistics, VerifiedOp
from tracemill.errors import BadInputError
from tracemill.lake.manifest import printable
from tracemill.lake.schema.tensors import (
    LAYER_DIVERGENCE,
    LAYER_SENSITIVITY,
    LAYER_WEIGHTS,
    TENSOR_QUANTISATION,
    TENSOR_STATS,
    VERIFIED_OPS,
)
from tracemill.readers.format import Source
from tracemill.readers.sink import Sink
from tracemill.readers.tensors.safetensors import open_tensors
from tracemill.readers.tensors.writer import TensorWriter
from tracemill.storage.causes import cause_of
from tracemill.storage.files import InputFile

Record = TypeVar("Record")


def read_layers(source: Source, sink: Sink) -> None:
    with TensorWriter(source, sink) as writer:
        for file in sorted(source.files, key=lambda file: file.path.name):
            with writer.reading(file), file.open() as stream:
                metadata, loaders = open_tensors(stream, file.size)
                layer = _decode(_decode(metadata, dict[str, str]).get(LAYER_KEY, ""), Layer)
                labels = asdict(layer)
                # The last file has seen most of the step.
                sink.properties["precision"] = asdict(labels.pop("precision"))
                if scope := labels.pop("scope"):
                    sink.properties["scope"] = msgspec.to_builtins(scope)
                quantised = labels.pop("quantised")
                for load in loaders.values():
                    writer.add(replace(load(), **labels))
                    if quantised:
                        sink.tables.add_row(TENSOR_QUANTISATION, asdict(quantised) | {"tensor_id": writer.count - 1})


def read_statistics(source: Source, sink: Sink) -> None:
    headings = []
    for file in source.files:
        try:
            headings.append((_heading(file, Heading), file))
        except BadInputError as error:
            sink.fail_file(file, str(error))
    seq = 0
    for heading, file in sorted(headings, key=lambda item: item[0].step):
        _describe(heading, sink)
        for _, row in _rows(file, Statistics, sink):
            place = {"rank": heading.rank, "step": heading.step, "layer": row.layer, "tensor": row.tensor}
            for stat, value in row.stats.items():
                sink.tables.add_row(TENSOR_STATS, place | {"seq": seq, "stat": stat, "value": value})
                seq += 1
    if len({heading.rank for heading, _ in headings}) > 1:
        sink.rank = None


def read_verification(source: Source, sink: Sink) -> None:
    (file,) = source.files
    _describe(heading := _heading(file, Heading), sink)
    for seq, op in _rows(file, VerifiedOp, sink):
        row = asdict(op) | (asdict(op.errors) if op.errors else {})
        row["inputs_file"] = op.inputs_file and printable(str(file.path.parent / op.inputs_file))
        sink.tables.add_row(VERIFIED_OPS, row | {"rank": heading.rank, "step": heading.step, "seq": seq})


def read_sensitivity(source: Source, sink: Sink) -> None:
    (file,) = source.files
    sink.properties["sensitivity"] = asdict(_heading(file, SensitivityHeading))
    for seq, layer in _rows(file, Sensitivity, sink):
        row = asdict(layer)
        for weight in row.pop("weights"):
            sink.tables.add_row(LAYER_WEIGHTS, asdict(weight) | {"op": layer.op})
        if (kl := row.pop("output_kl")) is not None:
            sink.tables.add_row(LAYER_DIVERGENCE, {"seq": seq, "output_kl": kl})
        sink.tables.add_row(LAYER_SENSITIVITY, row | {"seq": seq})


def _heading(file: InputFile, kind: type[Record]) -> Record:
    return _decode(next((line for line in file.lines() if line.strip()), ""), kind)


def _describe(heading: Heading, sink: Sink) -> None:
    sink.rank = heading.rank
    sink.properties["precision"] = asdict(heading.precision)


def _rows(file: InputFile, kind: type[Record], sink: Sink) -> Iterator[tuple[int, Record]]:
    lines = ((number, line) for number, line in enumerate(file.lines(), 1) if line.strip())
    next(lines)
    for seq, (number, line) in enumerate(lines):
        try:
            yield seq, _decode(line, kind)
        except BadInputError as error:
            if '"tracemill_capture"' in line:
                sink.lose("second_heading", f"{file.path.name}: another file begins at line {number}; keep them apart")
                return
            sink.lose("unreadable_line", f"{file.path.parent.name}/{file.path.name}, line {number}: {error}")


def _decode(text: str | bytes, kind: type[Record]) -> Record:
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInputError(f"it is cut off or damaged: {cause_of(error)}") from None
