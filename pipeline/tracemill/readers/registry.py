"""Every format, and all that ingestion may ask about them."""

import logging
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from tracemill.errors import BadInputError
from tracemill.readers import (
    captured,
    chrome,
    etdump,
    flight_recorder,
    memory_snapshot,
    nsight,
    onnx,
    pytorch,
    qaic,
    qnn,
    qnn_dumps,
    rocprof,
    statistics,
    tensors,
    trtexec,
    xplane,
)
from tracemill.readers.format import Format, Refusal
from tracemill.storage.files import Probe
from tracemill.storage.members import ZIP_MAGIC

if TYPE_CHECKING:
    from tracemill.readers.entry_points import Plugins

# In the order in which a file is tried. QAIC is first, since nothing in its verifier's folders may be opened as a dump.
# Chrome traces are late, since several other formats look like one.
REGISTRY: tuple[Format | Refusal, ...] = (
    *qaic.FORMATS,
    *captured.FORMATS,
    *etdump.FORMATS,
    *tensors.FORMATS,
    *memory_snapshot.FORMATS,
    *pytorch.FORMATS,
    *flight_recorder.FORMATS,
    *qnn_dumps.FORMATS,
    *statistics.FORMATS,
    *qnn.FORMATS,
    *onnx.FORMATS,
    *rocprof.FORMATS,
    *trtexec.FORMATS,
    *xplane.FORMATS,
    *chrome.FORMATS,
    *nsight.FORMATS,
)

FORMATS = {entry.name: entry for entry in REGISTRY if isinstance(entry, Format)}

# Zips that are models, programs or documents, and so hold no dumps.
_PACKAGE_SUFFIXES = (".pt2", ".dlc", ".whl", ".jar", ".apk", ".aar", ".docx", ".xlsx", ".pptx")


@cache
def plugins() -> "Plugins":
    """Loaded once a process, and only by one that looks for files or reads a plugin's."""
    from tracemill.readers.entry_points import load_plugins

    return load_plugins(FORMATS)


def warn_of_broken_plugins() -> None:
    for problem in plugins().problems:
        logging.getLogger("tracemill").warning(problem)


def all_formats() -> Iterator[Format]:
    yield from FORMATS.values()
    yield from plugins().formats.values()


def format_named(name: str) -> Format:
    if format_ := FORMATS.get(name) or plugins().formats.get(name):
        return format_
    cause = f"the format '{name}' is not installed on the machine that was to read it."
    raise BadInputError(" ".join([cause, *plugins().problems]))


def recognise(probe: Probe) -> Format | Refusal | None:
    """A plugin may take a file that would be refused, and none that tracemill reads."""
    entry = next((entry for entry in REGISTRY if entry.matches(probe)), None)
    if isinstance(entry, Format):
        return entry
    return next((format_ for format_ in plugins().formats.values() if format_.matches(probe)), entry)


def expected_from(name: str) -> Format | None:
    """The format that a file of this name, in lower case, is meant to have."""
    return None if name[0] == "." else next((f for f in all_formats() if name.endswith(f.suffixes)), None)


def must_stay_whole(probe: Probe) -> bool:
    """Whether a file is not to be walked as an archive, even if it is a zip or a tar."""
    name = probe.name.lower()
    # By name too, since a cut leaves a zip without the index that would say what it is.
    return name.endswith(_PACKAGE_SUFFIXES) or any(
        name.endswith(format_.binary_suffixes) or format_.keeps_whole(probe) for format_ in all_formats()
    )


def holds_binary_dump(compressed: Probe) -> bool:
    inner_name = compressed.file.path.stem.lower()
    return any(
        inner_name.endswith(format_.binary_suffixes) or compressed.text.startswith((ZIP_MAGIC, *format_.signatures))
        for format_ in all_formats()
    )
