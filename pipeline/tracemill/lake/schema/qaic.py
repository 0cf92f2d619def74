"""Cloud AI 100 profiles. `block` counts the inferences or summaries of one file, from 0."""

from tracemill.lake.schema.table import Table

QAIC_INFERENCES = Table(
    "qaic_inferences",
    {"block": "INTEGER", "graph": "VARCHAR", "ucycles": "BIGINT", "batch_size": "BIGINT", "samples_per_s": "DOUBLE"},
)

QAIC_OP_KINDS = Table(
    "qaic_op_kinds",
    {
        "block": "INTEGER",
        "core": "INTEGER",
        "kind": "VARCHAR",
        "engine": "VARCHAR",
        "memory": "VARCHAR",
        "dtypes": "VARCHAR",
        "ucycles": "BIGINT",
        "pcycles": "BIGINT",
        "executions": "BIGINT",
        "out_kb": "DOUBLE",
    },
)

QAIC_THREADS = Table(
    "qaic_threads",
    {
        "block": "INTEGER",
        "core": "INTEGER",
        "thread": "INTEGER",
        "engine": "VARCHAR",
        "ucycles": "BIGINT",
        "pcycles": "BIGINT",
        "utilization_percent": "DOUBLE",
    },
)

QAIC_CORES = Table("qaic_cores", {"block": "INTEGER", "core": "INTEGER", "clock_mhz": "DOUBLE"})

QAIC_LATENCIES = Table("qaic_latencies", {"inference": "BIGINT", "stage": "VARCHAR", "dur_us": "DOUBLE"})

QAIC_RUNNER_TOTALS = Table(
    "qaic_runner_totals",
    {
        "block": "INTEGER",
        "inferences": "BIGINT",
        "duration_us": "BIGINT",
        "batch_size": "BIGINT",
        "samples_per_s": "DOUBLE",
    },
)

QAIC_RUNNER_METRICS = Table(
    "qaic_runner_metrics",
    {"block": "INTEGER", "metric": "VARCHAR", "avg": "DOUBLE", "min": "DOUBLE", "max": "DOUBLE", "std": "DOUBLE"},
)

QAIC_VERIFIER_FILES = Table("qaic_verifier_files", {"step": "BIGINT", "name": "VARCHAR", "size_bytes": "BIGINT"})
