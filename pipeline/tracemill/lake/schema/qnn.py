"""QNN profiles other than the optrace."""

from tracemill.lake.schema.table import Table


def _integers(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "BIGINT")


_TRAFFIC = _integers("dram_read_bytes", "dram_write_bytes", "vtcm_read_bytes", "vtcm_write_bytes")

RUNTRACE_PHASES = Table(
    "runtrace_phases",
    {"inference": "BIGINT", "graph": "VARCHAR", "name": "VARCHAR"}
    | _integers("start_ticks", "end_ticks", "start_cycle", "end_cycle"),
)

# The figures of a profiling log, from any of its text forms. `inference` is NULL for those of loading and unloading;
# `statistic` is average, min or max where they sum up many inferences.
QNN_LOG_EVENTS = Table(
    "qnn_log_events",
    _integers("line", "session", "inference")
    | dict.fromkeys(("statistic", "graph", "phase", "name", "unit"), "VARCHAR")
    | {"value": "DOUBLE", "is_op": "BOOLEAN", "resources": "VARCHAR"}
    | _integers("wait_cycles", "overlap_cycles", "overlap_wait_cycles"),
    high_cardinality=("line", "value"),
)

QHAS_CORES = Table(
    "qhas_cores",
    {"graph": "VARCHAR", "time_us": "DOUBLE", "graph_execute_us": "DOUBLE", "percent_idle": "DOUBLE"}
    | _integers("core", "timeline_cycles", "peak_vtcm_bytes")
    | _TRAFFIC,
)

QHAS_THREADS = Table(
    "qhas_threads", {"unit": "VARCHAR"} | _integers("core", "thread", "start_cycle", "end_cycle", "busy_cycles")
)

# `kind` is qnn or htp. Each kind regroups the same cycles and bytes.
QHAS_OPS = Table(
    "qhas_ops",
    {"kind": "VARCHAR", "name": "VARCHAR", "op_type": "VARCHAR", "percent_dominant_path": "DOUBLE"}
    | _integers("slices", "cycles", "dominant_path_cycles")
    | _TRAFFIC,
)

AI_HUB_INFERENCES = Table("ai_hub_inferences", {"inference": "BIGINT", "time_us": "DOUBLE", "is_estimate": "BOOLEAN"})

AI_HUB_LAYERS = Table(
    "ai_hub_layers",
    {"name": "VARCHAR", "op_type": "VARCHAR", "compute_unit": "VARCHAR", "time_us": "DOUBLE", "cycles": "BIGINT"},
)
