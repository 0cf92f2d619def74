"""Read the QNN HTP Analysis Summary: the vendor's totals for the inference that an optrace shows."""

from typing import Generic, TypeVar

from msgspec import Struct, field
from msgspec.structs import asdict

from tracemill.errors import BadInputError
from tracemill.lake.schema.qnn import QHAS_CORES, QHAS_OPS, QHAS_THREADS
from tracemill.readers.format import Source
from tracemill.readers.qnn.documents import Count, Measure, decode
from tracemill.readers.sink import Sink

_Row = TypeVar("_Row")


class _Rows(Struct, Generic[_Row]):
    data: list[_Row] = []


class _Thread(Struct):
    thread: Count = field(name="tid")
    busy_cycles: Count = field(name="cycles_used")
    unit: str | None = field(name="type", default=None)
    start_cycle: Count | None = None
    end_cycle: Count | None = None


class _Core(Struct):
    timeline_cycles: Count
    core: Count = field(name="htp", default=0)
    time_us: Measure | None = None
    graph_execute_us: Measure | None = None
    percent_idle: Measure | None = None
    peak_vtcm_bytes: Count | None = field(name="peak_vtcm_alloc", default=None)
    dram_read_bytes: Count | None = field(name="total_dram_read", default=None)
    dram_write_bytes: Count | None = field(name="total_dram_write", default=None)
    vtcm_read_bytes: Count | None = field(name="total_vtcm_read", default=None)
    vtcm_write_bytes: Count | None = field(name="total_vtcm_write", default=None)
    htp_resources: _Rows[_Thread] = field(default_factory=_Rows)


class _Op(Struct, kw_only=True):
    cycles: Count
    dominant_path_cycles: Count | None = field(name="num_dominant_path_cycles_htp_0", default=None)
    percent_dominant_path: Measure | None = field(name="percent_dominant_path_cycles_htp_0", default=None)
    dram_read_bytes: Count | None = field(name="dram_read", default=None)
    dram_write_bytes: Count | None = field(name="dram_write", default=None)
    vtcm_read_bytes: Count | None = field(name="vtcm_read", default=None)
    vtcm_write_bytes: Count | None = field(name="vtcm_write", default=None)


class _QnnOp(_Op):
    name: str = field(name="qnn_op")
    op_type: str | None = field(name="qnn_op_type", default=None)
    slices: Count | None = field(name="num_htp_ops", default=None)


class _HtpOp(_Op):
    name: str = field(name="op")
    slices: Count | None = field(name="instances", default=None)


class _Tables(Struct):
    htp_overall_summary: _Rows[_Core]
    qnn_op_instances_nodes: _Rows[_QnnOp] = field(default_factory=_Rows)
    htp_op_types: _Rows[_HtpOp] = field(default_factory=_Rows)


class _Summary(Struct):
    data: _Tables
    model_id: str | int | None = None


def read(source: Source, sink: Sink) -> None:
    summary = decode(source.files[0], _Summary, "a QHAS file")
    cores = summary.data.htp_overall_summary.data
    if not cores:
        raise BadInputError("its htp_overall_summary is empty, so it describes no inference")
    if len(cores) > 1:
        sink.warn("several_cores", f"it has {len(cores)} HTP cores; the dominant path is that of core 0")
    sink.properties["profiling_level"] = "optrace"
    work = 0
    for core in cores:
        sink.tables.add_row(QHAS_CORES, asdict(core) | {"graph": str(summary.model_id or "") or None})
        for thread in core.htp_resources.data:
            sink.tables.add_row(QHAS_THREADS, asdict(thread) | {"core": core.core})
            work += thread.busy_cycles
    qnn_ops, htp_ops = summary.data.qnn_op_instances_nodes.data, summary.data.htp_op_types.data
    for kind, ops in (("qnn", qnn_ops), ("htp", htp_ops)):
        for op in ops:
            sink.tables.add_row(QHAS_OPS, asdict(op) | {"kind": kind})
        # An older file leaves the few cycles of system services out of its HTP ops.
        if (listed := sum(op.cycles for op in ops)) < work * (1 if kind == "qnn" else 0.99):
            sink.warn("ops_missing", f"its {kind.upper()} ops account for only {listed:,} of its {work:,} cycles")
