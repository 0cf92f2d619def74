"""Turn folders of profiler traces and tensor dumps into Parquet, and query them with SQL.

>>> tracemill.ingest(["sample_traces/gloo_2rank"], lake="lake")
>>> tracemill.open("lake").sql("SELECT run, iteration_ns FROM iteration_summary")
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tracemill.errors import DamageError, LakeError, QueryError, TracemillError, UsageError

if TYPE_CHECKING:
    from tracemill.analysis.checking import CheckResult, Problem, check
    from tracemill.analysis.compare.mapping import read_mapping
    from tracemill.analysis.compare.options import DEFAULT_ATOL, DEFAULT_RTOL, PRECISIONS, CompareOptions
    from tracemill.analysis.comparisons import Comparison
    from tracemill.analysis.diff import Diff, IterationChange, MainChange, Spread
    from tracemill.analysis.findings import Finding
    from tracemill.analysis.gate import Gate, Measured
    from tracemill.analysis.inspection.result import AxisErrors, Cause, Element, ErrorBin, Histograms, Inspection
    from tracemill.analysis.memory import MemoryChange, MemoryUse
    from tracemill.analysis.plan import Check, KeptLayer, Plan
    from tracemill.analysis.runs import run_names
    from tracemill.analysis.summary import (
        CollectiveTime,
        IterationTime,
        LoggedStatistics,
        NpuInference,
        OperatorTime,
        OpTime,
        RecordedRanks,
        RunSummary,
        ServedBatch,
        TensorCounts,
        VerifiedOps,
    )
    from tracemill.analysis.tradeoffs import Tradeoff
    from tracemill.analysis.trend import Trend, TrendPoint
    from tracemill.analysis.verdict import Fault, GateFailure, Suspect, TensorPair, Verdict
    from tracemill.analysis.what_if import Prediction
    from tracemill.api import Lake, open
    from tracemill.capture.onnx_models import DumpResult, dump
    from tracemill.capture.onnx_models.check import OnnxCheck
    from tracemill.capture.output_error import Measurement
    from tracemill.display.formats import QueryResult
    from tracemill.ingestion.command import ingest
    from tracemill.ingestion.outcome import Action, IngestResult, Outcome
    from tracemill.lake.catalog import View, public_views
    from tracemill.lake.manifest import Diagnostic, FailedFile, SourceRecord
    from tracemill.report.chart import Chart, Drawing

__all__ = [
    "DEFAULT_ATOL",
    "DEFAULT_RTOL",
    "PRECISIONS",
    "Action",
    "AxisErrors",
    "Cause",
    "Chart",
    "Check",
    "CheckResult",
    "CollectiveTime",
    "CompareOptions",
    "Comparison",
    "DamageError",
    "Diagnostic",
    "Diff",
    "Drawing",
    "DumpResult",
    "Element",
    "ErrorBin",
    "FailedFile",
    "Fault",
    "Finding",
    "Gate",
    "GateFailure",
    "Histograms",
    "IngestResult",
    "Inspection",
    "IterationChange",
    "IterationTime",
    "KeptLayer",
    "Lake",
    "LakeError",
    "LoggedStatistics",
    "MainChange",
    "Measured",
    "Measurement",
    "MemoryChange",
    "MemoryUse",
    "NpuInference",
    "OnnxCheck",
    "OpTime",
    "OperatorTime",
    "Outcome",
    "Plan",
    "Prediction",
    "Problem",
    "QueryError",
    "QueryResult",
    "RecordedRanks",
    "RunSummary",
    "ServedBatch",
    "SourceRecord",
    "Spread",
    "Suspect",
    "TensorCounts",
    "TensorPair",
    "TracemillError",
    "Tradeoff",
    "Trend",
    "TrendPoint",
    "UsageError",
    "Verdict",
    "VerifiedOps",
    "View",
    "check",
    "dump",
    "ingest",
    "interrupt",
    "open",
    "public_views",
    "read_mapping",
    "run_names",
]

# Loaded on first use, so that `--help` and the workers do not pay for DuckDB and Polars.
_HOMES = {
    "analysis.checking": ("CheckResult", "Problem", "check"),
    "analysis.compare.mapping": ("read_mapping",),
    "analysis.compare.options": ("DEFAULT_ATOL", "DEFAULT_RTOL", "PRECISIONS", "CompareOptions"),
    "analysis.comparisons": ("Comparison",),
    "analysis.diff": ("Diff", "IterationChange", "MainChange", "Spread"),
    "analysis.findings": ("Finding",),
    "analysis.inspection.result": ("AxisErrors", "Cause", "Element", "ErrorBin", "Histograms", "Inspection"),
    "analysis.memory": ("MemoryChange", "MemoryUse"),
    "analysis.what_if": ("Prediction",),
    "analysis.plan": ("Check", "KeptLayer", "Plan"),
    "capture.onnx_models.check": ("OnnxCheck",),
    "capture.output_error": ("Measurement",),
    "analysis.runs": ("run_names",),
    "analysis.summary": (
        "CollectiveTime",
        "ServedBatch",
        "IterationTime",
        "LoggedStatistics",
        "NpuInference",
        "OpTime",
        "OperatorTime",
        "RecordedRanks",
        "RunSummary",
        "TensorCounts",
        "VerifiedOps",
    ),
    "analysis.tradeoffs": ("Tradeoff",),
    "analysis.gate": ("Gate", "Measured"),
    "analysis.trend": ("Trend", "TrendPoint"),
    "analysis.verdict": ("Fault", "GateFailure", "Suspect", "TensorPair", "Verdict"),
    "api": ("Lake", "open"),
    "capture.onnx_models": ("DumpResult", "dump"),
    "display.formats": ("QueryResult",),
    "ingestion.command": ("ingest",),
    "ingestion.outcome": ("Action", "IngestResult", "Outcome"),
    "lake.catalog": ("View", "public_views"),
    "lake.manifest": ("Diagnostic", "FailedFile", "SourceRecord"),
    "report.chart": ("Chart", "Drawing"),
}


def interrupt() -> None:
    """Stop every query of this process. Any thread may call this."""
    # That module is heavy, and if it is not yet imported there is no query.
    if stop := getattr(sys.modules.get("tracemill.lake.connection"), "interrupt_queries", None):
        stop()


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"tracemill.{module}"), name)
    raise AttributeError(f"module 'tracemill' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
