"""List what the op-by-op verifier left in `mismatches/step_N`.

Its files are code and pickles of a layout that is not public, so nothing here opens one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from tracemill.lake.manifest import printable
from tracemill.lake.schema.qaic import QAIC_VERIFIER_FILES
from tracemill.readers.format import Bundle, Source, Surroundings
from tracemill.storage.files import InputFile, Probe

if TYPE_CHECKING:
    from tracemill.readers.sink import Sink

_STEP = re.compile(r"step_[0-9]{1,18}")


def matches(probe: Probe) -> bool:
    return _step_folder(probe.file.path) is not None


def by_step(files: Sequence[InputFile], surroundings: Surroundings) -> Iterable[Bundle]:
    steps: defaultdict[PurePath, list[InputFile]] = defaultdict(list)
    for file in files:
        if folder := _step_folder(file.path):
            steps[folder if folder.is_relative_to(surroundings.root) else surroundings.root].append(file)
    return (Bundle(folder, tuple(members)) for folder, members in steps.items())


def read(source: Source, sink: "Sink") -> None:
    for file in source.files:
        if folder := _step_folder(file.path):
            step, name = int(folder.name.removeprefix("step_")), printable(file.path.relative_to(folder).as_posix())
            sink.tables.add_row(QAIC_VERIFIER_FILES, {"step": step, "name": name, "size_bytes": file.size})
    sink.inform("listed_only", "the verifier's files are listed in qaic_mismatches, and not opened", len(source.files))


def _step_folder(path: PurePath) -> PurePath | None:
    if "mismatches" not in path.parts:
        return None
    return next((up for up in path.parents if up.parent.name == "mismatches" and _STEP.fullmatch(up.name)), None)
