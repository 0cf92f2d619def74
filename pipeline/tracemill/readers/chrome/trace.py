"""Read a Chrome trace into the `trace_events` table.

It takes two passes, since the base time and the rank can follow the events, and a parent can follow its child.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracemill.errors import BadInputError
from tracemill.lake.schema.traces import TRACE_EVENTS, TRACE_HEADERS
from tracemill.readers.captured.records import TRACE_KEY
from tracemill.readers.captured.window import describe_window
from tracemill.readers.chrome.header import Header, lookup, lookup_integer
from tracemill.readers.chrome.nesting import Array, Nesting, Shape
from tracemill.readers.chrome.plausibility import TimeCheck
from tracemill.readers.chrome.spool import Spool
from tracemill.readers.format import Source
from tracemill.readers.sink import Sink

BATCHES_A_FILE = 4
MOST_CATEGORIES = 32

_SHAPES = {"X": Shape.SPAN, "B": Shape.BEGIN, "E": Shape.END} | dict.fromkeys("iIRstf", Shape.POINT)


def read(source: Source, sink: Sink) -> None:
    spool = Spool.of(source.files[0], sink, decimals=3)
    if artifact := lookup(spool.header, "header", "artifact_type"):
        raise BadInputError(f"it is a QNN {artifact} file, whose times are not microseconds, with its header last")
    base_ns = lookup_integer(spool.header, "baseTimeNanoseconds") or 0
    if abs(base_ns) >= 2**63:
        raise BadInputError(f"its baseTimeNanoseconds ({base_ns}) does not fit in 64 bits")
    _describe(spool.header, sink)
    nesting, times = _nest(spool, sink), TimeCheck()
    if not spool.files and (unreadable := sink.diagnostics.get("unreadable_event")):
        raise BadInputError(unreadable.message)

    def write_part(part: int) -> list[int]:
        """Write a share of the batches to a file of its own, and return their latest times."""
        numbers = range(len(spool.files) * part // parts, len(spool.files) * (part + 1) // parts)
        latest = []
        for columns, (parents, durations) in zip(spool.batches(numbers), nesting.results(numbers), strict=True):
            is_begin = _mapped(columns["ph"], {"B": 1}).astype(bool) & (durations >= 0)
            columns["parent_id"] = pa.array(parents, mask=parents < 0)
            columns["rank"] = pa.repeat(pa.scalar(sink.rank, pa.int32()), len(parents))
            columns["ts_ns"] = _absolute(columns["ts"], base_ns)
            columns["dur_ns"] = pc.if_else(is_begin, durations, columns["dur"])
            times.add(columns["ts_ns"], pc.if_else(_is_instant(columns), None, columns["dur_ns"]))
            sink.tables.write(TRACE_EVENTS, columns, part)
            latest.append(pc.max(columns["ts_ns"]).as_py())
        return [time for time in latest if time is not None]

    # Arrow writes without the GIL.
    parts = max(1, min(sink.cores, len(spool.files) // BATCHES_A_FILE))
    with ThreadPoolExecutor(parts) as threads:
        sink.properties["last_ts_ns"] = max(chain.from_iterable(threads.map(write_part, range(parts))), default=None)
    times.report(sink)
    sink.properties["base_time_ns"] = base_ns


def store_header(header: Header, sink: Sink) -> None:
    for key, value in header.items():
        sink.tables.add_row(TRACE_HEADERS, {"key": key, "value": value.decode()})


def _describe(header: Header, sink: Sink) -> None:
    store_header(header, sink)
    rank = lookup_integer(header, "distributedInfo", "rank")
    sink.rank = rank if rank is not None and 0 <= rank < 2**31 else None
    if world_size := lookup_integer(header, "distributedInfo", "world_size"):
        sink.properties["world_size"] = world_size
    if isinstance(host := lookup(header, "host_name"), str):
        sink.properties["host"] = host
    if TRACE_KEY in header:
        describe_window(header[TRACE_KEY], sink)


def _absolute(times: Any, base_ns: int) -> Any:
    try:
        return pc.add_checked(times, pa.scalar(base_ns, pa.int64()))
    except (pa.ArrowInvalid, OverflowError):
        raise BadInputError(f"its times do not fit in 64 bits once baseTimeNanoseconds ({base_ns}) is added") from None


def _nest(spool: Spool, sink: Sink) -> Nesting:
    nesting = Nesting(sink.scratch)
    numbers: dict[str, int] = {}
    categories: set[str | None] = set()
    for columns in spool.batches():
        for label in (*columns["pid"].dictionary.to_pylist(), *columns["tid"].dictionary.to_pylist()):
            numbers.setdefault(label, len(numbers) + 1)
        threads = _mapped(columns["pid"], numbers) << 32 | _mapped(columns["tid"], numbers)
        starts = columns["ts"].fill_null(0).to_numpy()
        durations = columns["dur"].fill_null(-1).to_numpy()
        shapes = _mapped(columns["ph"], _SHAPES)
        shapes[(shapes == Shape.SPAN) & ((durations < 0) | _is_instant(columns))] = Shape.POINT
        shapes[columns["ts"].is_null().to_numpy(zero_copy_only=False)] = Shape.APART
        is_span = (shapes == Shape.SPAN) | (shapes == Shape.BEGIN)
        categories.update(columns["category"].filter(is_span).unique().to_pylist())
        nesting.add(threads, shapes, starts, starts + np.where(shapes == Shape.SPAN, durations, 0))
    nesting.resolve()
    # With these a view can tell that a lake has no span of some kind, without opening a file.
    if len(categories) <= MOST_CATEGORIES:
        sink.properties["span_categories"] = sorted({category or "" for category in categories})
    if nesting.unmatched_begins:
        sink.inform("unmatched_begin", "a B event has no E, so its dur_ns is NULL", nesting.unmatched_begins)
    if nesting.unmatched_ends:
        sink.inform("unmatched_end", "an E event has no B before it on its thread", nesting.unmatched_ends)
    return nesting


def _is_instant(columns: dict[str, Any]) -> Array:
    """PyTorch's Python exporter writes allocations as spans, with a meaningless duration."""
    return _mapped(columns["category"], {"cpu_instant_event": 1}).astype(bool)


def _mapped(labels: Any, numbers: dict[str, Any]) -> Array:
    """The number for each label of a dictionary array; 0 for other labels and for NULL."""
    table = np.array([*(numbers.get(label, 0) for label in labels.dictionary.to_pylist()), 0], np.int64)
    mapped: Array = table[labels.indices.fill_null(-1).to_numpy()]
    return mapped
