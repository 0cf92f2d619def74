"""Write the Parquet tables of one data folder, in bounded memory."""

import os
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tracemill.lake.schema import Table
from tracemill.lake.schema.tensors import VALUE_TABLES

ROW_GROUP_ROWS = 1 << 17

_ARROW_TYPES = {
    "BIGINT": pa.int64(),
    "BOOLEAN": pa.bool_(),
    "DOUBLE": pa.float64(),
    "FLOAT": pa.float32(),
    "INTEGER": pa.int32(),
    "JSON": pa.json_(),
    "UBIGINT": pa.uint64(),
    "VARCHAR": pa.string(),
}


class TableWriter:
    def __init__(self, folder: Path, prefix: str = "") -> None:
        self._folder, self._prefix = folder, prefix
        self._writers: dict[tuple[str, int], Any] = {}
        self._rows: defaultdict[str, list[Mapping[str, object]]] = defaultdict(list)
        self._tables: dict[str, Table] = {}
        self._syncer = ThreadPoolExecutor(1)
        self._syncs: list[Future[None]] = []

    def add_row(self, table: Table, row: Mapping[str, object]) -> None:
        """Add one row. Columns that it leaves out are NULL."""
        self._tables[table.name] = table
        self._rows[table.name].append(row)
        if len(self._rows[table.name]) >= ROW_GROUP_ROWS // 4:
            self._flush_rows(table)

    def write(self, table: Table, columns: Mapping[str, Any], part: int = 0) -> None:
        """Write one row group from Arrow arrays. Text may be dictionary-encoded, if it is so in every call.

        Each `part` is a file of its own, and may be written from a thread of its own.
        """
        arrays = [_as_declared(columns[name], sql_type) for name, sql_type in table.columns.items()]
        nullable = table not in VALUE_TABLES.values()
        schema = pa.schema(
            pa.field(name, array.type, nullable) for name, array in zip(table.columns, arrays, strict=True)
        )
        key = table.name, part
        if key not in self._writers:
            path = self._path(*key)
            self._writers[key] = pq.ParquetWriter(path, schema, store_schema=False, **_encodings(table))
        self._writers[key].write_table(pa.Table.from_arrays(arrays, schema=schema))
        # Tensors are written as fast as a disk takes them, so it starts on them now and not in `finish`.
        if not nullable and len(arrays[0]) >= ROW_GROUP_ROWS and all(sync.done() for sync in self._syncs[-1:]):
            self._syncs.append(self._syncer.submit(_sync, self._path(*key)))

    def finish(self) -> dict[str, list[str]]:
        """Close the files, make them durable, and return each table's file names."""
        for table in self._tables.values():
            self._flush_rows(table)
        self._syncer.shutdown()
        for sync in self._syncs:
            sync.result()
        files: dict[str, list[str]] = {}
        for name, part in sorted(self._writers):
            self._writers[name, part].close()
            _sync(self._path(name, part))
            files.setdefault(name, []).append(self._path(name, part).name)
        return files

    def abandon(self) -> None:
        self._syncer.shutdown()
        for writer in self._writers.values():
            with suppress(OSError, pa.ArrowException):
                writer.close()

    def _path(self, table: str, part: int) -> Path:
        return self._folder / (self._prefix + (f"{table}-{part}.parquet" if part else f"{table}.parquet"))

    def _flush_rows(self, table: Table) -> None:
        if rows := self._rows.pop(table.name, None):
            self.write(
                table,
                {
                    name: pa.array([row.get(name) for row in rows], _arrow_type(sql_type.replace("JSON", "VARCHAR")))
                    for name, sql_type in table.columns.items()
                },
            )


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _arrow_type(sql_type: str) -> Any:
    return pa.list_(_arrow_type(sql_type[:-2])) if sql_type.endswith("[]") else _ARROW_TYPES[sql_type]


def _as_declared(array: Any, sql_type: str) -> Any:
    if sql_type == "JSON":
        return pa.json_().wrap_array(array)
    if array.type == _arrow_type(sql_type) or pa.types.is_dictionary(array.type):
        return array
    return array.cast(_arrow_type(sql_type))


def _encodings(table: Table) -> dict[str, Any]:
    if table in VALUE_TABLES.values():
        flat = {"use_dictionary": False, "write_statistics": False}
        # Full-width floats do not compress. The other kinds were widened, and their idle bytes do.
        if table in (VALUE_TABLES["float32"], VALUE_TABLES["float64"]):
            return flat | {"compression": "none"}
        if table is VALUE_TABLES["narrow_float"]:
            return flat | {"compression": "zstd", "compression_level": 1, "use_byte_stream_split": True}
        return flat | {"compression": "zstd", "compression_level": 1}
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [name for name in table.columns if name not in table.high_cardinality],
        "column_encoding": {
            name: "DELTA_BINARY_PACKED" for name in table.high_cardinality if table.columns[name] == "BIGINT"
        },
        "write_statistics": [name for name, sql_type in table.columns.items() if sql_type != "JSON"],
    }
