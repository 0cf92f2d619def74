"""PyTorch's CUDA memory snapshots."""

from tracemill.lake.schema.table import Table

# Each device's history. `position` counts from 1, oldest first.
MEMORY_EVENTS = Table(
    "memory_events",
    {
        "device": "INTEGER",
        "position": "BIGINT",
        "action": "VARCHAR",
        "address": "BIGINT",
        "size_bytes": "BIGINT",
        "time_us": "BIGINT",
        "device_free_bytes": "BIGINT",
        "stack_id": "BIGINT",
    },
    high_cardinality=("position", "time_us"),
)

# The state at the dump. A segment's blocks fill it.
MEMORY_BLOCKS = Table(
    "memory_blocks",
    {
        "device": "INTEGER",
        "segment": "BIGINT",
        "segment_bytes": "BIGINT",
        "is_private_pool": "BOOLEAN",
        "is_expandable": "BOOLEAN",
        "address": "BIGINT",
        "size_bytes": "BIGINT",
        "requested_bytes": "BIGINT",
        "state": "VARCHAR",
        "stack_id": "BIGINT",
    },
)

# Each distinct stack once. `depth` is 0 for the innermost frame.
MEMORY_FRAMES = Table(
    "memory_frames", {"stack_id": "BIGINT", "depth": "INTEGER", "file": "VARCHAR", "line": "BIGINT", "name": "VARCHAR"}
)

MEMORY_ANNOTATIONS = Table("memory_annotations", {"name": "VARCHAR", "stage": "VARCHAR", "time_us": "BIGINT"})
