"""Tensors, their statistics and their comparisons."""

from tracemill.lake.schema.table import Table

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

# The coarsest quantisation that ran since the tensor before, where a capture or a graph records one.
TENSOR_QUANTISATION = Table(
    "tensor_quantisation",
    {"tensor_id": "BIGINT", "method": "VARCHAR", "weight_bits": "INTEGER", "activation_bits": "INTEGER"},
)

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

VERIFIED_OPS = Table(
    "verified_ops",
    {
        "rank": "INTEGER",
        "step": "BIGINT",
        "seq": "BIGINT",
        "op": "VARCHAR",
        "module": "VARCHAR",
        "is_backward": "BOOLEAN",
        "dtype": "VARCHAR",
        "reference_dtype": "VARCHAR",
        "shape": "BIGINT[]",
        "has_other_shape": "BOOLEAN",
        "atol": "DOUBLE",
        "rtol": "DOUBLE",
        "outside_count": "BIGINT",
        "nonfinite_mismatches": "BIGINT",
        "max_abs_error": "DOUBLE",
        "sum_squared_error": "DOUBLE",
        "sum_squared_reference": "DOUBLE",
        "inputs_file": "VARCHAR",
        "note": "VARCHAR",
    },
)

LAYER_SENSITIVITY = Table(
    "layer_sensitivity",
    {"seq": "BIGINT", "op": "VARCHAR", "module": "VARCHAR", "op_type": "VARCHAR"}
    | dict.fromkeys(("local_noise", "output_noise", "reference_ns", "target_ns"), "DOUBLE"),
)

LAYER_DIVERGENCE = Table("layer_divergence", {"seq": "BIGINT", "output_kl": "DOUBLE"})

LAYER_WEIGHTS = Table(
    "layer_weights",
    {"op": "VARCHAR", "weight": "VARCHAR", "size_bytes": "BIGINT"}
    | dict.fromkeys(("is_quantised", "is_always_held"), "BOOLEAN"),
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

# Where a side is a slice of a fused tensor, or the tokens of a full pass that a shorter one has.
PAIR_PARTS = Table(
    "pair_parts",
    {
        "pair_id": "BIGINT",
        "reference_slice": "VARCHAR",
        "target_slice": "VARCHAR",
        # The shorter pass, its first token, the end of its tokens, and the full pass's number of tokens.
        "step": "BIGINT",
        "call": "INTEGER",
        "positions": "BIGINT[]",
    },
    owner="comparison",
)

PAIR_LOGITS = Table(
    "pair_logits",
    {"pair_id": "BIGINT", "rows": "BIGINT", "sum_kl": "DOUBLE", "agreeing_rows": "BIGINT"},
    owner="comparison",
)

# More about a measured pair, and the same about the baseline's tensor where there is one.
PAIR_DETAILS = Table(
    "pair_details",
    {
        "pair_id": "BIGINT",
        "is_baseline": "BOOLEAN",
        # "split" or "summed", where the ranks each hold a part of the reference's tensor.
        "sharding": "VARCHAR",
        "sum_abs_error": "DOUBLE",
        "sum_squared_error": "DOUBLE",
        "unit": "DOUBLE",
        "curve_share": "DOUBLE",
        "clip_share": "DOUBLE",
        "offset_share": "DOUBLE",
        "channel_share": "DOUBLE",
        "channel": "BIGINT",
        "channel_gain": "DOUBLE",
    },
    owner="comparison",
)
