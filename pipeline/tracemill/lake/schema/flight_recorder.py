"""Dumps of PyTorch's flight recorder. A source holds many ranks' files, which `file` numbers."""

from tracemill.lake.schema.table import Table

FLIGHT_DUMPS = Table(
    "flight_dumps",
    {
        "file": "INTEGER",
        "rank": "INTEGER",
        # The file's path without its rank and extensions, which the files of one dump share.
        "series": "VARCHAR",
        "version": "VARCHAR",
        "written_ns": "BIGINT",
        "is_readable": "BOOLEAN",
    },
)

# Once for each series, however many of its files list the group.
FLIGHT_GROUPS = Table("flight_groups", {"series": "VARCHAR", "group_name": "VARCHAR", "ranks": "INTEGER[]"})

FLIGHT_COUNTERS = Table(
    "flight_counters", {"file": "INTEGER", "pg_id": "BIGINT", "enqueued": "BIGINT", "completed": "BIGINT"}
)

FLIGHT_ENTRIES = Table(
    "flight_entries",
    {
        "file": "INTEGER",
        "record_id": "BIGINT",
        "pg_id": "BIGINT",
        "group_name": "VARCHAR",
        "group_desc": "VARCHAR",
        "collective_seq_id": "BIGINT",
        "p2p_seq_id": "BIGINT",
        "op_id": "BIGINT",
        "is_p2p": "BOOLEAN",
        "profiling_name": "VARCHAR",
        # These four are JSON lists.
        "input_sizes": "VARCHAR",
        "output_sizes": "VARCHAR",
        "input_dtypes": "VARCHAR",
        "output_dtypes": "VARCHAR",
        "state": "VARCHAR",
        "retired": "BOOLEAN",
        "time_created_ns": "BIGINT",
        "time_discovered_started_ns": "BIGINT",
        "time_discovered_completed_ns": "BIGINT",
        "duration_ms": "DOUBLE",
        "timeout_ms": "BIGINT",
        "stack_id": "INTEGER",
    },
    high_cardinality=(
        "record_id",
        "collective_seq_id",
        "p2p_seq_id",
        "op_id",
        "time_created_ns",
        "time_discovered_started_ns",
        "time_discovered_completed_ns",
    ),
)

# Each distinct stack of a source, innermost frame first.
FLIGHT_FRAMES = Table(
    "flight_frames",
    {"stack_id": "INTEGER", "depth": "INTEGER", "name": "VARCHAR", "path": "VARCHAR", "line": "BIGINT"},
)
