"""Turn decoded events into Arrow columns, and hold them on disk until the whole file has been seen."""

from collections.abc import Iterable, Iterator
from decimal import ROUND_HALF_UP, Context, Decimal, DecimalException
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracemill.readers.chrome.events import Event
from tracemill.readers.chrome.framing import TraceStream, UnescapedBackslashError
from tracemill.readers.chrome.header import Header
from tracemill.readers.chrome.repair import REPAIRS
from tracemill.readers.files import InputFile
from tracemill.readers.sink import Sink

BATCH_EVENTS = 1 << 16
BATCH_BYTES = 16 << 20

_LABELS = {"ph": "ph", "category": "cat", "name": "name", "pid": "pid", "tid": "tid", "binding": "bp", "scope": "s"}
_INT64_LIMIT = 2**63


class _Arguments(msgspec.Struct, gc=False):
    correlation: int | None = None


_NO_ARGUMENTS = _Arguments()
_ARGUMENTS = msgspec.json.Decoder(list[_Arguments | None], strict=False)


class Spool:
    """A trace's events as batches with the stored tables' columns, but `ts` and `dur` for the times."""

    def __init__(self, folder: Path) -> None:
        self.header: Header = {}
        self._folder = folder
        self._paths: list[Path] = []

    @classmethod
    def of(cls, file: InputFile, sink: Sink, *, decimals: int) -> "Spool":
        """Read a whole file. Times are multiplied by 10 ** `decimals`, and rounded to whole numbers."""
        try:
            return cls(sink.scratch)._fill(TraceStream(file.text_blocks(), sink), sink, decimals)
        except UnescapedBackslashError as where:
            sink.diagnostics.clear()
            sink.warn("unescaped_backslash", f"{REPAIRS['unescaped_backslash']}; {where}")
            return cls(sink.scratch)._fill(TraceStream(file.text_blocks(), sink, literal_names=True), sink, decimals)

    def batches(self) -> Iterator[dict[str, Any]]:
        """Yield the batches in file order, with `event_id` counting from 0."""
        first_id = 0
        for path in self._paths:
            with pa.memory_map(str(path)) as file:
                batch = pa.ipc.open_file(file).get_batch(0)
                event_ids = pa.array(np.arange(first_id, first_id + len(batch)))
                yield dict(zip(batch.column_names, batch.columns, strict=True)) | {"event_id": event_ids}
                first_id += len(batch)

    def _fill(self, stream: TraceStream, sink: Sink, decimals: int) -> "Spool":
        for texts in _column_texts(stream.event_lists()):
            batch = pa.record_batch(_to_columns(texts, sink, decimals))
            self._paths.append(self._folder / f"batch-{len(self._paths)}.arrow")
            with pa.ipc.new_file(self._paths[-1], batch.schema) as writer:
                writer.write_batch(batch)
        self.header = stream.header
        return self


def _column_texts(event_lists: Iterable[list[Event]]) -> Iterator[dict[str, bytes]]:
    """Gather each field's JSON texts, with NUL between them, which JSON cannot hold."""
    pieces: list[tuple[bytes, ...]] = []
    count = size = 0
    join = b"\0".join
    for events in event_lists:
        if not events:
            continue
        # Spelt out, because a comprehension reads an attribute twice as fast as `attrgetter`.
        pieces.append(
            (
                join([event.ph for event in events]),
                join([event.cat for event in events]),
                join([event.name for event in events]),
                join([event.pid for event in events]),
                join([event.tid for event in events]),
                join([event.ts for event in events]),
                join([event.dur for event in events]),
                join([event.args for event in events]),
                join([event.id for event in events]),
                join([event.bp for event in events]),
                join([event.s for event in events]),
                join([event.extra for event in events]),
            )
        )
        count, size = count + len(events), size + sum(map(len, pieces[-1]))
        if count >= BATCH_EVENTS or size >= BATCH_BYTES:
            yield dict(zip(Event.__struct_fields__, map(join, zip(*pieces, strict=True)), strict=True))
            pieces, count, size = [], 0, 0
    if pieces:
        yield dict(zip(Event.__struct_fields__, map(join, zip(*pieces, strict=True)), strict=True))


def _to_columns(texts: dict[str, bytes], sink: Sink, decimals: int) -> dict[str, Any]:
    return {column: _labels(_split(texts[key])) for column, key in _LABELS.items()} | {
        "ts": _fixed_point(_split(texts["ts"]), decimals, sink),
        "dur": _fixed_point(_split(texts["dur"]), decimals, sink),
        "correlation": _correlations(texts["args"]),
        "args": _split(texts["args"]),
        "link_id": _split(texts["id"]),
        "extra": _split(texts["extra"]),
    }


def _split(text: bytes) -> Any:
    """An array of the JSON texts between the NULs, with JSON's null as Arrow's."""
    characters = np.frombuffer(text, np.uint8)
    starts = np.concatenate(([0], np.flatnonzero(characters == 0) + 1, [len(text) + 1]))
    offsets = (starts - np.arange(len(starts))).astype(np.int32)
    is_valid = np.packbits(characters[starts[:-1]] != ord("n"), bitorder="little")
    buffers = map(pa.py_buffer, (offsets, _without_nuls(text, len(starts)), is_valid))
    return pa.StringArray.from_buffers(len(starts) - 1, *buffers)


def _without_nuls(text: bytes, count: int) -> bytes:
    # `replace` pays for each NUL, and `translate` for each byte.
    return text.replace(b"\0", b"") if len(text) > 16 * count else text.translate(None, b"\0")


def _labels(texts: Any) -> Any:
    """Decode each distinct value once. Numbers and other non-strings stay as they were written."""
    encoded = texts.dictionary_encode()
    values = [_unquoted(text) for text in encoded.dictionary.to_pylist()]
    distinct = pa.array(values, pa.string()).dictionary_encode()  # 7 and "7" are one thread.
    return pa.DictionaryArray.from_arrays(distinct.indices.take(encoded.indices), distinct.dictionary, safe=False)


def _unquoted(text: str) -> str:
    if not text.startswith('"'):
        return text
    return msgspec.json.decode(text, type=str) if "\\" in text else text[1:-1]


def _fixed_point(texts: Any, decimals: int, sink: Sink) -> Any:
    """Decimal text times 10 ** `decimals`, as int64. Nothing passes through a float, which would lose digits."""
    try:
        # Arrow's decimal parser wraps around on very long numbers, so it gets only plain ones.
        characters = texts.buffers()[2].to_pybytes()
        if (pc.max(pc.binary_length(texts)).as_py() or 0) > 32 or b"e" in characters or b"E" in characters:
            raise pa.ArrowInvalid("not plain decimals")
        try:
            exact = texts.cast(pa.decimal128(38, decimals))
        except pa.ArrowInvalid:
            # Cutting to one more digit and rounding that is the same as rounding the whole.
            cut = texts.cast(pa.decimal128(38, decimals + 1), safe=False)
            exact = pc.round(cut, decimals, "half_towards_infinity").cast(pa.decimal128(38, decimals))
        return exact.view(pa.decimal128(38, 0)).cast(pa.int64())
    except pa.ArrowInvalid:
        return pa.array([text and _one_fixed_point(text, decimals, sink) for text in texts.to_pylist()], pa.int64())


def _one_fixed_point(text: str, decimals: int, sink: Sink) -> int | None:
    try:
        scaled = Decimal(text.strip('"')).scaleb(decimals, Context(prec=200))
        if abs(scaled) < _INT64_LIMIT - 1:
            return int(scaled.to_integral_value(ROUND_HALF_UP))
    except DecimalException:
        pass
    sink.lose("unreadable_time", f"a ts or dur of {text[:40]} is not a number that fits in 64 bits, and is NULL")
    return None


def _correlations(arguments: bytes) -> Any:
    try:
        decoded = _ARGUMENTS.decode(b"[" + arguments.replace(b"\0", b",") + b"]")
        return pa.array([(item or _NO_ARGUMENTS).correlation for item in decoded], pa.int64())
    except (msgspec.ValidationError, OverflowError):
        return pa.array([_one_correlation(text) for text in arguments.split(b"\0")], pa.int64())


def _one_correlation(text: bytes) -> int | None:
    try:
        correlation = (_ARGUMENTS.decode(b"[" + text + b"]")[0] or _NO_ARGUMENTS).correlation
    except msgspec.ValidationError:
        return None
    return correlation if correlation is not None and abs(correlation) < _INT64_LIMIT else None
