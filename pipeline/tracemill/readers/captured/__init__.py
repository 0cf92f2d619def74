"""The files of `tracemill.capture`, but for its traces, which are ordinary Chrome traces."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

from tracemill.capture_records import FAILED_OP_KEY, FAILED_OPS_FOLDER, LAYER_KEY
from tracemill.readers.format import Bundle, Format, Refusal, Surroundings, by_folder
from tracemill.storage.files import InputFile, Probe


def _has_metadata(key: str) -> Callable[[Probe], bool]:
    start = b'{"__metadata__":{"%s":' % key.encode()
    return lambda probe: probe.head.startswith(start, 8)


def _has_heading(kind: str) -> Callable[[Probe], bool]:
    heading = re.compile(rb'\{[^\n]{0,300}?"tracemill_capture"\s*:\s*"%s"' % kind.encode())
    return lambda probe: b'"tracemill_capture"' in probe.text and bool(heading.match(probe.text))


def _by_rank(files: Sequence[InputFile], surroundings: Surroundings) -> Iterator[Bundle]:
    """A rank's steps are one source: a second source of statistics would count as a restart."""
    ranks: defaultdict[PurePath, list[InputFile]] = defaultdict(list)
    for file in files:
        is_in_step = file.path.parent.name.startswith("step_") and file.path.parents[1].is_relative_to(
            surroundings.root
        )
        ranks[file.path.parents[1] if is_in_step else file.path].append(file)
    return (Bundle(path, tuple(members)) for path, members in ranks.items())


def _with_failed_ops(files: Sequence[InputFile], surroundings: Surroundings) -> Iterator[Bundle]:
    for file in files:
        yield Bundle(file.path, (file,), tuple(surroundings.files_in(file.path.parent / FAILED_OPS_FOLDER)))


_READERS = "tracemill.readers.captured.records"

FORMATS: tuple[Format | Refusal, ...] = (
    Format("captured_layers", _has_metadata(LAYER_KEY), f"{_READERS}:read_layers", bundle=by_folder),
    Format("captured_statistics", _has_heading("statistics"), f"{_READERS}:read_statistics", bundle=_by_rank),
    Format(
        "captured_verification", _has_heading("verification"), f"{_READERS}:read_verification", bundle=_with_failed_ops
    ),
    Format("captured_sensitivity", _has_heading("sensitivity"), f"{_READERS}:read_sensitivity", version=2),
    Refusal(
        "captured_failed_op", _has_metadata(FAILED_OP_KEY), "it holds the inputs of an op that failed verification"
    ),
)
