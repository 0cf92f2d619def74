"""Tensor dumps from the ONNX world: TensorProto files and Polygraphy's saved inputs and outputs."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tracemill.errors import BadInputError
from tracemill.readers.format import Bundle, Format, Refusal, Surroundings, by_folder, each_alone
from tracemill.readers.json_text import is_json
from tracemill.readers.onnx.fields import starts_like_tensor
from tracemill.readers.onnx.models_nearby import with_models
from tracemill.storage.files import HEAD_BYTES, InputFile, Probe

_TEST_DATA_NAME = re.compile(r"(?:input|output)_[0-9]+\.pb")
_RUN_RESULTS = re.compile(rb'\{\s*"lst"\s*:\s*\[\s*\[\s*"|\{\s*"polygraphy_class"\s*:\s*"RunResults"')
# An .npy or a zip, in base64 or as latin-1 text.
_SAVED_INPUTS = re.compile(
    rb'\[\s*\{\s*"[^"]*"\s*:\s*\{[^{}]{0,200}"(?:array|tensor)"\s*:\s*"(?:k05VTVBZ|UEsDB|\\u0093NUMPY|PK\\u0003)'
)


def _is_tensor_proto(probe: Probe) -> bool:
    # The format has no signature, so only its customary name marks a file whose start is damaged.
    return (starts_like_tensor(probe.head) or bool(_TEST_DATA_NAME.fullmatch(probe.name))) and not is_json(probe)


def _is_polygraphy(probe: Probe) -> bool:
    return bool(_RUN_RESULTS.match(probe.text) or _SAVED_INPUTS.match(probe.text))


def _with_external_data(files: Sequence[InputFile], surroundings: Surroundings) -> Iterator[Bundle]:
    for bundle in by_folder(files, surroundings):
        wanted = {location for file in bundle.files if (location := _external_location(file))}
        beside = surroundings.files_in(bundle.files[0].path.parent) if wanted else ()
        yield replace(bundle, side_files=tuple(file for file in beside if file.path.name in wanted))


def _external_location(file: InputFile) -> str | None:
    if file.size <= HEAD_BYTES:
        with suppress(BadInputError, OSError), file.open() as stream:
            data = stream.read(HEAD_BYTES)
            if b"location" in data:
                # Late, since recognising a format should not load the protobuf library.
                from tracemill.readers.onnx.messages import read_header

                return read_header(io.BytesIO(data), len(data)).external.get("location")
    return None


TENSOR_PROTO = Format(
    "onnx_tensor",
    _is_tensor_proto,
    "tracemill.readers.onnx.tensor_proto:read",
    version=4,
    bundle=with_models(_with_external_data),
)
POLYGRAPHY = Format(
    "polygraphy",
    _is_polygraphy,
    "tracemill.readers.onnx.polygraphy:read",
    version=3,
    bundle=with_models(each_alone),
    reads_links=False,
)

FORMATS: tuple[Format | Refusal, ...] = (TENSOR_PROTO, POLYGRAPHY)
