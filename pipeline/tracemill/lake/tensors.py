"""Look up stored tensors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tracemill.errors import UsageError, unknown_name
from tracemill.lake.schema.tensors import VALUE_TABLES
from tracemill.lake.values import Array, Quantisation, StoredValues, ValueReader, numpy_dtype

# The workers of `compare` need no DuckDB.
if TYPE_CHECKING:
    from tracemill.lake.database import Database, Row


class Positions(NamedTuple):
    start: int
    stop: int
    total: int


@dataclass(frozen=True)
class StoredTensor:
    source_id: str
    tensor_id: int
    name: str
    aliases: tuple[str, ...]
    file: str
    step: int | None
    rank: int | None
    call: int | None
    dtype: str
    shape: tuple[int, ...]
    has_known_layout: bool
    caveat: str | None
    is_finite: bool
    # The extremes of the finite values; 0 if there are none.
    lowest: float
    highest: float
    values: StoredValues
    seq: int | None = None
    role: str | None = None
    module: str | None = None
    op_type: str | None = None
    # Where it stands in for a shorter pass, the tokens of that pass.
    positions: Positions | None = None


def stored_tensors(database: "Database", run: str, name: str | None = None) -> list[StoredTensor]:
    """A run's tensors, or those with one name, in the order in which they are stored."""
    rows = database.rows(
        """SELECT raw_tensors.* FROM raw_tensors JOIN raw_sources USING (run, source_id)
           WHERE run = $1 AND ($2 IS NULL OR name = $2) ORDER BY path, source_id, tensor_id""",
        run,
        name,
        runs=[run],
    )
    database.require_run(run)
    sources = {source.source_id: source for source in database.manifest.sources_of(run)}
    files = {}
    for source_id, storage in {(row["source_id"], row["storage"]) for row in rows}:
        source, file = sources[source_id], f"{VALUE_TABLES[storage].name}.parquet"
        files[source_id, storage] = database.store.root / source.folder / file, source.checksums.get(file)

    def values_of(row: "Row") -> StoredValues:
        path, checksum = files[row["source_id"], row["storage"]]
        return StoredValues(path, row["value_offset"], row["element_count"], _quantisation(row), checksum)

    return [
        StoredTensor(
            **{key: row[key] for key in _PLAIN_FIELDS},
            aliases=tuple(row["aliases"] or ()),
            shape=tuple(row["shape"]),
            is_finite=not (row["nan_count"] or row["inf_count"]),
            lowest=row["min"] or 0.0,
            highest=row["max"] or 0.0,
            values=values_of(row),
        )
        for row in rows
    ]


def load_tensor(database: "Database", run: str, name: str, wanted: dict[str, int | str | None]) -> Array:
    """The values of the one tensor with this name and the `wanted` step, rank, call and file."""
    named = stored_tensors(database, run, name)
    if not named:
        raise unknown_name(f"tensor of run '{run}'", name, {tensor.name for tensor in stored_tensors(database, run)})
    found = [
        tensor
        for tensor in named
        if all(value is None or (getattr(tensor, key) or 0) == value for key, value in wanted.items())
    ]
    if len(found) != 1:
        keys = [key for key in wanted if len({getattr(tensor, key) for tensor in named}) > 1] or list(wanted)
        choices = "; ".join(", ".join(f"{key}={getattr(tensor, key)!r}" for key in keys) for tensor in named[:6])
        raise UsageError(f"{len(found)} tensors named '{name}' in run '{run}' match. Choose among: {choices}.")
    tensor = found[0]
    values = ValueReader().whole(tensor.values).reshape(tensor.shape)
    if tensor.dtype.startswith("complex"):
        return values.view(tensor.dtype)[..., 0]
    return values if tensor.values.quantisation else values.astype(numpy_dtype(tensor.dtype), copy=False)


_PLAIN_FIELDS = (
    "source_id",
    "tensor_id",
    "name",
    "file",
    "step",
    "rank",
    "call",
    "dtype",
    "has_known_layout",
    "caveat",
    "seq",
    "role",
    "module",
    "op_type",
)


def _quantisation(row: "Row") -> Quantisation | None:
    return Quantisation(row["scales"], row["zero_points"], row["channel_stride"]) if row["scales"] else None
