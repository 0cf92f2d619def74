"""Write any timeline as the spans of a Chrome trace, which the views already understand."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from tracemill.errors import BadInputError
from tracemill.readers.chrome.columns import BATCH_BYTES, BATCH_EVENTS
from tracemill.readers.chrome.spool import Spool
from tracemill.readers.chrome.trace import SecondPass, assume_rank
from tracemill.readers.format import Source
from tracemill.readers.sink import Sink


class Span(NamedTuple):
    name: str
    start_ns: int
    dur_ns: int
    # As PyTorch's profiler has it: cpu_op, user_annotation, cuda_runtime, kernel, gpu_memcpy or gpu_memset.
    category: str | None = "cpu_op"
    # The process and the thread; for work on a device, the device and the stream.
    pid: int | str = 0
    tid: int | str = 0
    # The number that a runtime call shares with the device work that it launched.
    correlation: int | None = None
    args: Mapping[str, Any] | None = None


def write_spans(spans: Iterable[Span], source: Source, sink: Sink) -> None:
    """Store all spans of one process, with their parents and the facts that the views need. Call it once for a sink.

    They may come in any order, and wait on disk, so memory does not grow with their number. Set `sink.rank` first if
    the file names one. For a file with several processes, call it for each with the sink of `sink.part(rank)`.
    """
    _write(Spool.from_batches(_batches(spans), sink.scratch), source, sink)


class SpanColumns:
    """As `write_spans`, for a reader that has Arrow columns. Several can be filled at once, under different names."""

    def __init__(self, scratch: Path, name: str) -> None:
        self._scratch, self._name, self._spool = scratch, name, Spool()

    def add(self, columns: Mapping[str, Any]) -> None:
        """One or more spans, as columns with the names of `Span`'s fields; the last two may be missing.

        `name`, `category`, `pid` and `tid` are dictionary-encoded text, and `args` is JSON text.
        """
        prefix = f"{self._name}-{len(self._spool.files)}"
        self._spool.files += Spool.from_batches([_as_events(columns)], self._scratch, prefix).files

    def write(self, source: Source, sink: Sink) -> None:
        _write(self._spool, source, sink)


def _write(spool: Spool, source: Source, sink: Sink) -> None:
    sink.properties["base_time_ns"] = 0
    assume_rank(source, sink)
    second_pass = SecondPass(spool, sink, source.options.get("step_marker"))
    second_pass.write_whole()
    second_pass.times.report(sink)


def _batches(spans: Iterable[Span]) -> Iterator[Any]:
    batch: list[Span] = []
    arguments: list[bytes | None] = []
    size = 0
    for span in spans:
        text = msgspec.json.encode(span.args) if span.args else None
        batch.append(span)
        arguments.append(text)
        size += len(span.name) + len(text or b"")
        if len(batch) >= BATCH_EVENTS or size >= BATCH_BYTES:
            yield _to_arrow(batch, arguments)
            batch, arguments, size = [], [], 0
    if batch:
        yield _to_arrow(batch, arguments)


def _to_arrow(spans: list[Span], arguments: list[bytes | None]) -> Any:
    names, starts, durations, categories, pids, tids, correlations, _ = zip(*spans, strict=True)
    labels = {"category": categories, "name": names, "pid": list(map(str, pids)), "tid": list(map(str, tids))}
    return _as_events(
        {column: pa.array(values, pa.string()).dictionary_encode() for column, values in labels.items()}
        | {"start_ns": _integers(starts), "dur_ns": _integers(durations), "correlation": _integers(correlations)}
        | {"args": pa.array(arguments, pa.string())}
    )


def _as_events(columns: Mapping[str, Any]) -> Any:
    count = len(columns["start_ns"])
    nothing = pa.nulls(count, pa.string())
    return pa.record_batch(
        {"ph": pa.repeat("X", count).dictionary_encode()}
        | {label: columns[label] for label in ("category", "name", "pid", "tid")}
        | {"ts": columns["start_ns"], "dur": columns["dur_ns"]}
        | {"correlation": columns.get("correlation", pa.nulls(count, pa.int64())), "args": columns.get("args", nothing)}
        | dict.fromkeys(("link_id", "binding", "scope", "extra"), nothing)
    )


def _integers(values: Sequence[int | None]) -> Any:
    try:
        return pa.array(values, pa.int64())
    except OverflowError:
        raise BadInputError("a span's time or correlation does not fit in 64 bits") from None
