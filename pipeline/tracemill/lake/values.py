"""Store tensor values without loss in flat Parquet columns, and read them back in blocks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tracemill.errors import DamageError
from tracemill.lake.checksums import BLOCK_BYTES, Checksum
from tracemill.lake.schema.tensors import VALUE_TABLES
from tracemill.lake.tables import TableWriter

Array = NDArray[Any]

ROW_GROUP_VALUES = 1 << 20
_STORAGE_DTYPES = {storage: np.dtype(storage.replace("narrow_float", "float32")) for storage in VALUE_TABLES}


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The NumPy type for a name such as `float32`, `bfloat16` or `float8_e4m3fn`."""
    if name in np.sctypeDict:
        return np.dtype(name)
    # Importing it can take most of a second, in each worker.
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name, name))


def storage_for(dtype: str) -> str:
    """The narrowest kind of storage that holds every value of a type."""
    if dtype in VALUE_TABLES:
        return dtype
    if "float" in dtype:
        return "narrow_float"
    return "int64" if dtype == "uint32" else "int32"


def widen(values: Array, storage: str) -> Array:
    with np.errstate(invalid="ignore"):  # Signalling NaNs.
        return values.astype(_STORAGE_DTYPES[storage], copy=False)


@dataclass(frozen=True)
class Quantisation:
    """real = (stored - zero point) * scale. With several scales, the channel changes every `channel_stride` values."""

    scales: Sequence[float]
    zero_points: Sequence[float]
    channel_stride: int = 1

    def apply(self, values: Array, start: int = 0) -> Array:
        """Dequantise a flat block that begins at element `start` of its tensor."""
        if len(self.scales) == 1:
            return (values.astype(np.float64) - self.zero_points[0]) * self.scales[0]
        channels = np.arange(start, start + len(values)) // self.channel_stride % len(self.scales)
        real: Array = (values.astype(np.float64) - np.take(self.zero_points, channels)) * np.take(self.scales, channels)
        return real


class ValueWriter:
    """Pack many tensors into few row groups."""

    def __init__(self, tables: TableWriter) -> None:
        self._tables = tables
        self._pending: defaultdict[str, list[Array]] = defaultdict(list)
        self._pending_count: defaultdict[str, int] = defaultdict(int)
        self.written: defaultdict[str, int] = defaultdict(int)

    def append(self, storage: str, values: Array) -> None:
        if self._pending_count[storage] + len(values) > ROW_GROUP_VALUES:
            self._flush(storage)
        self._pending[storage].append(values)
        self._pending_count[storage] += len(values)
        self.written[storage] += len(values)

    def finish(self) -> None:
        for storage in list(self._pending):
            self._flush(storage)

    def _flush(self, storage: str) -> None:
        blocks = self._pending.pop(storage, [])
        if self._pending_count.pop(storage, 0):
            values = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
            self._tables.write(VALUE_TABLES[storage], {"value": pa.array(values)})


@dataclass(frozen=True)
class StoredValues:
    """Where one tensor's values lie."""

    path: Path
    offset: int
    count: int
    quantisation: Quantisation | None
    checksum: Checksum | None = None


class ValueReader:
    """Read stored tensors. The last row group is kept, since small tensors share one."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._file: Any = None
        self._starts: list[int] = []
        self._verified: set[int] = set()
        self._group = -1
        self._values: Array = np.empty(0)

    def blocks(self, stored: StoredValues) -> Iterator[Array]:
        """Yield a tensor's values in row-major order, dequantised."""
        done = 0
        while done < stored.count:
            block = self._from(stored, stored.offset + done)[: stored.count - done]
            yield stored.quantisation.apply(block, done) if stored.quantisation else block
            done += len(block)

    def whole(self, stored: StoredValues) -> Array:
        return np.concatenate(list(self.blocks(stored))) if stored.count else np.empty(0)

    def _from(self, stored: StoredValues, position: int) -> Array:
        try:
            if stored.path != self._path:
                self._open(stored)
            group = bisect_right(self._starts, position) - 1
            if group != self._group:
                chunk = self._file.metadata.row_group(group).column(0)
                self._verify(stored, chunk.data_page_offset, chunk.data_page_offset + chunk.total_compressed_size)
                self._group, self._values = group, self._file.read_row_group(group, use_threads=False)[0].to_numpy()
        except (OSError, pa.ArrowException) as error:
            raise DamageError(f"{stored.path} cannot be read: {str(error).splitlines()[0]}.") from None
        return self._values[position - self._starts[group] :]

    def _open(self, stored: StoredValues) -> None:
        self._path, self._file, self._group, self._verified = None, pq.ParquetFile(stored.path), -1, set()
        metadata = self._file.metadata
        if stored.checksum:
            self._verify(stored, stored.checksum.size - metadata.serialized_size - 8, stored.checksum.size)
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        self._path, self._starts = stored.path, list(accumulate(sizes, initial=0))

    def _verify(self, stored: StoredValues, start: int, stop: int) -> None:
        blocks = set(range(max(start, 0) // BLOCK_BYTES, (stop - 1) // BLOCK_BYTES + 1)) - self._verified
        if stored.checksum and blocks and (cause := stored.checksum.damage_in(stored.path, sorted(blocks))):
            raise DamageError(f"{stored.path} is damaged: {cause}.")
        self._verified |= blocks
