"""NVTX ranges: annotations, and the operators that PyTorch's emit_nvtx writes."""

from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tracemill.readers.chrome.labels import Columns
from tracemill.readers.databases import Database
from tracemill.readers.nsight.rows import ID_MASK, MAX_TEXT_LENGTH, RANGES, batches, labelled
from tracemill.readers.sink import Sink

PUSH_POP, START_END = 59, 60
RANGE_NAME = f"""substr(CAST(coalesce(text, (SELECT value FROM StringIds WHERE id = textId)) AS BLOB),
    1, {MAX_TEXT_LENGTH})"""

# emit_nvtx writes record_function's ranges as it writes operators, so without a sequence number only the name tells.
_OPERATOR = r"^(?:[a-z_]\w*(?:::[\w.]+)+|autograd::engine::.*|record_param_comms|triton_\w+|detach_?|\w+Backward\d+)$"


def ranges(database: Database, sink: Sink) -> Iterator[Columns]:
    columns = {"start": "start", "end": "end", "owner": "globalTid", "text": RANGE_NAME}
    track = f"(globalTid & {ID_MASK}) << 1 | (eventType = {START_END})"
    for rows in batches(database, RANGES, f"eventType IN ({PUSH_POP}, {START_END})", tid=track, **columns):
        if unclosed := rows["end"].null_count:
            sink.inform(
                "unclosed_range", "an NVTX range was still open when the capture ended; it is left out", unclosed
            )
            rows = {name: column.filter(rows["end"].is_valid()) for name, column in rows.items()}
        if len(rows["end"]):
            yield rows | _described(rows["text"].fill_null("")) | {"tid": labelled(rows["tid"], _tracks)}


def _tracks(keys: list[int]) -> list[str]:
    """A start/end range need not nest, so it must not pass for the parent of what its thread does meanwhile."""
    return [f"{key >> 1} ranges" if key & 1 else str(key >> 1) for key in keys]


def _described(texts: Any) -> Columns:
    """Take apart `aten::mm, seq = 4, op_id = 9, sizes = [[2, 3], [3, 4]], input_op_ids = [(7,0), (8,0)]`."""
    rest, _ = _cut(texts, ", input_op_ids = ")
    rest, sizes = _cut(rest, ", sizes = ")
    rest, op_ids = _cut(rest, ", op_id = ")
    names, sequences = _cut(rest, ", seq = ")
    encoded = names.dictionary_encode()
    looks_like_operator, is_aten = (
        pc.match_substring_regex(encoded.dictionary, pattern).take(encoded.indices)
        for pattern in (_OPERATOR, "^aten::")
    )
    # A user's own "decode, seq = 128" keeps its name.
    is_emitted = pc.or_(pc.or_(op_ids.is_valid(), is_aten), pc.and_(looks_like_operator, sequences.is_valid()))
    is_operator = pc.and_(is_emitted, pc.or_(looks_like_operator, sequences.is_valid()))
    return {
        "name": pc.if_else(is_emitted, names, texts).dictionary_encode(),
        "category": labelled(is_operator, lambda keys: ["cpu_op" if key else "user_annotation" for key in keys]),
        "args": labelled(pc.if_else(is_emitted, sizes, None), lambda keys: list(map(_shapes, keys))).cast(pa.string()),
    }


def _cut(texts: Any, separator: str) -> tuple[Any, Any]:
    """What stands before the separator, and after it; the latter is NULL where there is none."""
    parts = pc.split_pattern(texts, separator, max_splits=1)
    firsts, has_second = parts.offsets[:-1], pc.equal(pc.list_value_length(parts), 2)
    return parts.values.take(firsts), parts.values.take(pc.if_else(has_second, pc.add(firsts, 1), None))


def _shapes(sizes: str) -> str | None:
    try:
        shapes = msgspec.json.decode(sizes, type=list[list[int | list[int]]])
    except msgspec.DecodeError:
        return None
    return msgspec.json.encode({"Input Dims": shapes}).decode()
