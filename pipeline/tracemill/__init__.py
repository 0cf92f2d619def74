"""Turn folders of profiler traces and tensor dumps into Parquet, and query them with SQL.

>>> tracemill.ingest(["sample_traces/gloo_2rank"], lake="lake")
>>> tracemill.open("lake").sql("SELECT run, iteration_ns FROM iteration_summary")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracemill.errors import DamageError, LakeError, QueryError, TracemillError, UsageError

if TYPE_CHECKING:
    from tracemill.analysis.checking import CheckResult, Problem, check
    from tracemill.api import Lake, open
    from tracemill.ingestion.command import ingest
    from tracemill.ingestion.outcome import IngestResult

__all__ = [
    "CheckResult",
    "DamageError",
    "IngestResult",
    "Lake",
    "LakeError",
    "Problem",
    "QueryError",
    "TracemillError",
    "UsageError",
    "check",
    "ingest",
    "open",
]

# Loaded on first use, so that `--help` and the workers do not pay for DuckDB and Polars.
_HOMES = {
    "CheckResult": "tracemill.analysis.checking",
    "Problem": "tracemill.analysis.checking",
    "check": "tracemill.analysis.checking",
    "IngestResult": "tracemill.ingestion.outcome",
    "Lake": "tracemill.api",
    "ingest": "tracemill.ingestion.command",
    "open": "tracemill.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tracemill' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
