"""ExecuTorch ETDump."""

from tracemill.lake.schema.table import Table

# What an ETDump calls a run: the loading of a method, or an inference.
ETDUMP_BLOCKS = Table(
    "etdump_blocks",
    # `program` is a digest of the instructions that ran, since the dump does not name the method.
    {"block": "BIGINT", "name": "VARCHAR", "step": "BIGINT", "program": "VARCHAR", "method": "VARCHAR"},
)

ETDUMP_EVENTS = Table(
    "etdump_events",
    {
        "event_id": "BIGINT",
        "block": "BIGINT",
        "name": "VARCHAR",
        "instruction": "INTEGER",
        "delegate_id": "VARCHAR",
        "start_ticks": "UBIGINT",
        "end_ticks": "UBIGINT",
    },
    high_cardinality=("event_id", "start_ticks", "end_ticks"),
)

ETDUMP_INSTRUCTIONS = Table(
    "etdump_instructions",
    {"program": "VARCHAR", "instruction": "INTEGER", "op": "VARCHAR", "module": "VARCHAR", "backend": "VARCHAR"},
)

# The ETRecord's graph, by which a delegate's own events get a type and a module.
ETDUMP_NODES = Table(
    "etdump_nodes",
    {"program": "VARCHAR", "node": "VARCHAR", "op": "VARCHAR", "op_type": "VARCHAR", "module": "VARCHAR"},
)
