"""The Parquet tables of a lake. SQL sees each as the view `raw_<name>`, with `run` and `source_id` in front.

Types are DuckDB's, so that a lake can be planned and opened without importing Arrow.
"""

from tracemill.lake.schema import etdump, flight_recorder, memory, qaic, qnn, tensorrt, tensors, traces
from tracemill.lake.schema.table import TABLES, Table

__all__ = ["TABLES", "Table", "etdump", "flight_recorder", "memory", "qaic", "qnn", "tensorrt", "tensors", "traces"]
