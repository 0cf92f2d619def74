"""The folder that AIMET's LayerOutputUtil writes: which input each .raw file belongs to, and the layers' order."""

import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

import msgspec

from tracemill.errors import BadInputError
from tracemill.readers.format import Source
from tracemill.storage.causes import cause_of
from tracemill.storage.files import InputFile

if TYPE_CHECKING:
    from tracemill.readers.sink import Sink

ORDER_FILE = "layer_output_name_order.json"

_OUTPUT = re.compile(r"(?:^|/)((?:outputs/)?layer_outputs_([0-9]{1,15})/([^/]+))\.raw$", re.IGNORECASE)
_INPUT = re.compile(r"(?:^|/)(inputs/input_([0-9]{1,15})(?:/([0-9]+))?)\.raw$", re.IGNORECASE)


@dataclass(frozen=True)
class Saved:
    # The folder that AIMET was given, which holds `inputs`, `outputs` and the order file.
    home: PurePath
    step: int
    name: str
    is_input: bool


class _Order(msgspec.Struct):
    layer_output_names: list[str]


def saved_at(path: PurePath) -> Saved | None:
    if output := _OUTPUT.search(path.as_posix()):
        return Saved(path.parents[output[1].count("/")], int(output[2]), output[3], False)
    if given := _INPUT.search(path.as_posix()):
        # No layer's file name has a slash, so this name is free.
        return Saved(path.parents[given[1].count("/")], int(given[2]), f"inputs/{given[3] or 0}", True)
    return None


def is_order_file(file: InputFile) -> bool:
    return file.path.name.lower() == ORDER_FILE


def layer_order(source: Source, names: set[str], sink: "Sink") -> dict[str, int]:
    """Number the layers from 1, as far as the order file lists them."""
    if not source.side_files:
        sink.warn("no_layer_order", f"{ORDER_FILE} is not beside the folder `outputs`, so the layers have no order")
        return {}
    file = source.side_files[0]
    try:
        listed = msgspec.json.decode(file.document(), type=_Order).layer_output_names
    except (BadInputError, OSError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        sink.lose(
            "unreadable_side_file", f"{file.path.name} is damaged, so the layers have no order: {cause_of(error)}"
        )
        return {}
    # A copy may have changed the case of the files' names.
    exact = {name: seq for seq, name in enumerate(listed, 1)}
    folded = {name.casefold(): seq for name, seq in exact.items()}
    order = {name: seq for name in names if (seq := exact.get(name) or folded.get(name.casefold()))}
    if unlisted := names - order.keys():
        message = f"{file.path.name} lacks {len(unlisted)} of the layers, as '{min(unlisted)}', so they have no order"
        sink.warn("no_layer_order", message)
    return order
