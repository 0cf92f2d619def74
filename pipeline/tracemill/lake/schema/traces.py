"""Chrome traces and optraces."""

from tracemill.lake.schema.table import Table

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
