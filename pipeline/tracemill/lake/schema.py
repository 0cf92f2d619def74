"""The Parquet tables of a lake. SQL sees each as the view `raw_<name>`, with `run` and `source_id` in front.

Types are DuckDB's, so that a lake can be planned and opened without importing Arrow.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

TABLES: dict[str, "Table"] = {}


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, str]
    # A comparison's tables have `comparison_id` where a source's have `run` and `source_id`.
    owner: Literal["source", "comparison"] = "source"
    # Columns with few repeats, for which a dictionary is wasted work.
    high_cardinality: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        TABLES[self.name] = self


_EVENT_LABELS = {"ph": "VARCHAR", "category": "VARCHAR", "name": "VARCHAR", "pid": "VARCHAR", "tid": "VARCHAR"}
_EVENT_DETAILS = {
    "correlation": "BIGINT",
    "args": "JSON",
    "link_id": "JSON",
    "binding": "VARCHAR",
    "scope": "VARCHAR",
    "extra": "JSON",
}

TRACE_EVENTS = Table(
    "trace_events",
    {"event_id": "BIGINT", "parent_id": "BIGINT", "rank": "INTEGER"}
    | _EVENT_LABELS
    | {"ts_ns": "BIGINT", "dur_ns": "BIGINT"}
    | _EVENT_DETAILS,
    high_cardinality=("event_id", "parent_id", "ts_ns", "dur_ns", "correlation", "args", "link_id", "extra"),
)

TRACE_HEADERS = Table("trace_headers", {"key": "VARCHAR", "value": "JSON"})

OPTRACE_EVENTS = Table(
    "optrace_events",
    {"event_id": "BIGINT"} | _EVENT_LABELS | {"ts_cycles": "BIGINT", "dur_cycles": "BIGINT"} | _EVENT_DETAILS,
    high_cardinality=("event_id", "ts_cycles", "dur_cycles", "args", "link_id", "extra"),
)

TENSORS = Table(
    "tensors",
    {
        "tensor_id": "BIGINT",
        "name": "VARCHAR",
        "module": "VARCHAR",
        "op_type": "VARCHAR",
        "role": "VARCHAR",
        "step": "BIGINT",
        "rank": "INTEGER",
        "call": "INTEGER",
        "seq": "BIGINT",
        "inputs": "VARCHAR[]",
        "aliases": "VARCHAR[]",
        "file": "VARCHAR",
        "dtype": "VARCHAR",
        "shape": "BIGINT[]",
        "scales": "DOUBLE[]",
        "zero_points": "DOUBLE[]",
        "channel_stride": "BIGINT",
        "has_known_layout": "BOOLEAN",
        "caveat": "VARCHAR",
        "storage": "VARCHAR",
        "value_offset": "BIGINT",
        "element_count": "BIGINT",
        "nan_count": "BIGINT",
        "inf_count": "BIGINT",
        "min": "DOUBLE",
        "max": "DOUBLE",
        "mean": "DOUBLE",
    },
)

# A source's tensors lie end to end, row-major, in one flat column for each kind of storage.
VALUE_TABLES = {
    storage: Table(f"values_{storage}", {"value": sql_type})
    for storage, sql_type in {
        "float32": "FLOAT",
        "narrow_float": "FLOAT",
        "float64": "DOUBLE",
        "int32": "INTEGER",
        "int64": "BIGINT",
        "uint64": "UBIGINT",
    }.items()
}

TENSOR_STATS = Table(
    "tensor_stats",
    {
        "rank": "INTEGER",
        "step": "BIGINT",
        "seq": "BIGINT",
        "layer": "VARCHAR",
        "tensor": "VARCHAR",
        "stat": "VARCHAR",
        "value": "DOUBLE",
        # The smallest step that the writer could print; NULL at full precision.
        "resolution": "DOUBLE",
    },
    high_cardinality=("seq", "value"),
)

TENSOR_PAIRS = Table(
    "tensor_pairs",
    {
        "pair_id": "BIGINT",
        "status": "VARCHAR",
        "matched_by": "VARCHAR",
        "note": "VARCHAR",
        "reference_source_id": "VARCHAR",
        "reference_tensor_id": "BIGINT",
        "target_source_id": "VARCHAR",
        "target_tensor_id": "BIGINT",
        "finite_count": "BIGINT",
        "masked_count": "BIGINT",
        "nonfinite_mismatches": "BIGINT",
        "new_nonfinite_count": "BIGINT",
        "outside_count": "BIGINT",
        "worst_index": "BIGINT",
        "worst_reference": "DOUBLE",
        "worst_target": "DOUBLE",
        # The sums are of values divided by `unit`, a power of two that keeps their squares inside float64.
        "unit": "DOUBLE",
        "max_abs_error": "DOUBLE",
        "sum_abs_error": "DOUBLE",
        "sum_squared_error": "DOUBLE",
        "sum_squared_reference": "DOUBLE",
        "sum_squared_target": "DOUBLE",
        "sum_products": "DOUBLE",
        # Against the reference as a ReLU would leave it; only where the target is never negative.
        "clipped_squared_error": "DOUBLE",
        "clipped_squared_reference": "DOUBLE",
        "significand_bits": "INTEGER",
        "grid_step": "DOUBLE",
    },
    owner="comparison",
)
