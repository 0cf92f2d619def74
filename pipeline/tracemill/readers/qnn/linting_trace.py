"""Read the Chrome trace that qnn-profile-viewer makes of a linting log. It counts HTP cycles, and has no clock.

It draws the figures of the viewer's report of averages. The lane `Foreground` has each op, after its wait; a span of
`Background` starts with one of those, and is the part of it during which other ops ran.
"""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from tracemill.errors import BadInputError
from tracemill.readers.chrome.spool import Spool
from tracemill.readers.format import Source
from tracemill.readers.qnn.log import Block, Figure, store
from tracemill.readers.sink import Sink

_COLUMNS = ("event_id", "ph", "pid", "tid", "name", "ts", "dur", "args")
_LANES = ("Foreground", "Background")
_MAX_CYCLES = 2**53


class _Span(NamedTuple):
    number: int
    lane: str
    name: str
    start: int
    cycles: int
    args: str | None


def read(source: Source, sink: Sink) -> None:
    processes: defaultdict[str | None, list[_Span]] = defaultdict(list)
    for columns in Spool.of(source.files[0], sink, decimals=0).batches():
        for index, ph, pid, lane, name, start, cycles, args in zip(
            *(columns[key].to_pylist() for key in _COLUMNS), strict=True
        ):
            if ph == "M":
                continue
            if ph != "X" or lane not in _LANES:
                sink.lose("unknown_event", f"event {index + 1} is no span of {' or '.join(_LANES)}, and is left out")
            elif start is None or cycles is None or not 0 <= cycles < _MAX_CYCLES:
                sink.lose("unreadable_event", f"event {index + 1} has no valid ts and dur, and is left out")
            else:
                processes[pid].append(_Span(index + 1, lane, " ".join((name or "").split()), start, cycles, args))
    blocks = [Block("execute", statistic="average", figures=_ops(spans)) for spans in processes.values()]
    if not any(block.figures for block in blocks):
        raise BadInputError("it is a QNN linting trace with no op in its Foreground lane; export the log as CSV")
    store(blocks, sink)


def _ops(spans: list[_Span]) -> list[Figure]:
    overlaps: defaultdict[int, int] = defaultdict(int)
    for span in spans:
        if span.lane == "Background":
            overlaps[span.start] = max(overlaps[span.start], span.cycles)
    ops, wait, wait_overlap = [], 0, 0
    for span in sorted((span for span in spans if span.lane == "Foreground"), key=lambda span: span.start):
        # A span of no length shares its start with the next, whose overlap this is.
        overlap = overlaps[span.start] if span.cycles else 0
        if span.name == "Wait":
            wait, wait_overlap = span.cycles, overlap
        else:
            ops.append(
                Figure(
                    span.number,
                    span.name,
                    span.cycles,
                    "cycles",
                    is_op=True,
                    wait_cycles=wait,
                    overlap_cycles=overlap,
                    overlap_wait_cycles=wait_overlap,
                    resources=_resources(span.args),
                )
            )
            wait = wait_overlap = 0
    return ops


def _resources(args: str | None) -> str | None:
    try:
        resources = msgspec.json.decode(args or "{}", type=dict[str, object]).get("Resources")
    except (msgspec.DecodeError, RecursionError):
        return None
    return resources or None if isinstance(resources, str) else None
