"""All that a reader in another package needs. docs/adding-a-format.md shows how to write one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracemill.errors import BadInputError
from tracemill.readers.format import Format, Source, by_folder
from tracemill.readers.ranks import rank_hints
from tracemill.storage.files import InputFile, Probe

if TYPE_CHECKING:
    from tracemill.readers.sink import Sink
    from tracemill.readers.spans import Span, write_spans

__all__ = [
    "BadInputError",
    "Format",
    "InputFile",
    "Probe",
    "Sink",
    "Source",
    "Span",
    "by_folder",
    "rank_hints",
    "write_spans",
]

# Loaded on first use, so that declaring a format does not import Arrow.
_HOMES = {"Sink": "sink", "Span": "spans", "write_spans": "spans"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"tracemill.readers.{_HOMES[name]}"), name)
