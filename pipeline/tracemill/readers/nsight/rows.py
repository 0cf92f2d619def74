"""Fetch an export's rows as Arrow columns, and label them."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tracemill.errors import BadInputError
from tracemill.readers.chrome.labels import Columns
from tracemill.readers.databases import Database

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
RANGES = "NVTX_EVENTS"

# A globalTid holds the thread in its lowest bits, then the process, then the machine.
ID_BITS = 24
ID_MASK = (1 << ID_BITS) - 1

BATCH_ROWS = 1 << 16
# Python's rows are many times the size of Arrow's, and are converted while they are still in the processor's cache.
_FETCH_ROWS = 1 << 11
_BATCH_BYTES = 16 << 20
# This bounds a batch. Only the shapes of operators on long lists of tensors, and rare templates, go beyond it.
MAX_TEXT_LENGTH = 1 << 14

_TEXT_COLUMNS = ("text", "args")


def batches(database: Database, table: str, where: str = "true", **expressions: str) -> Iterator[Columns]:
    """Each keyword names a column, and gives its SQL. All are integers but `text` and `args`."""
    if table not in database.tables:
        return
    # Arrow decodes text several times as fast as Python does.
    expressions |= {name: f"CAST({expressions[name]} AS BLOB)" for name in _TEXT_COLUMNS if name in expressions}
    row_type = pa.struct({name: pa.binary() if name in _TEXT_COLUMNS else pa.int64() for name in expressions})
    cursor = database.connection.execute(
        f"SELECT {', '.join(expressions.values())} FROM {table} AS event WHERE {where}"
    )
    while True:
        pieces, count, size = [], 0, 0
        while count < BATCH_ROWS and size < _BATCH_BYTES and (rows := cursor.fetchmany(_FETCH_ROWS)):
            try:
                pieces.append(pa.array(rows, row_type))
            except (pa.ArrowInvalid, pa.ArrowTypeError):
                # Arrow's message would quote the value.
                raise BadInputError(f"the database is damaged: {table} has a value of the wrong type") from None
            count, size = count + len(rows), size + pieces[-1].nbytes
        if not pieces:
            return
        columns = zip(expressions, pa.concat_arrays(pieces).flatten(), strict=True)
        yield {name: _decoded(column) if name in _TEXT_COLUMNS else column for name, column in columns}


def _decoded(texts: Any) -> Any:
    try:
        return texts.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([text and text.decode(errors="replace") for text in texts.to_pylist()], pa.string())


def strings(database: Database, ids: Sequence[int]) -> list[str | None]:
    """Never read StringIds whole: it also holds the job's environment variables and output."""
    query = f"""SELECT id, substr(CAST(value AS TEXT), 1, {MAX_TEXT_LENGTH}) FROM StringIds
        WHERE id IN (SELECT value FROM json_each(?))"""
    found = dict(database.rows(query, json.dumps(ids)))
    return [found.get(id_) for id_ in ids]


def labelled(keys: Any, labels_of: Callable[[list[Any]], Sequence[str | None]]) -> Any:
    """A dictionary-encoded column of labels, each worked out once per distinct key."""
    encoded = keys.dictionary_encode()
    labels = pa.array(labels_of(encoded.dictionary.to_pylist()), pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(labels.indices.take(encoded.indices), labels.dictionary, safe=False)


def spelled(keys: Any, template: str = "{}") -> Any:
    return labelled(keys, lambda distinct: [template.format(key) for key in distinct])


def constant(label: str, count: int) -> Any:
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), count), [label], safe=False)
