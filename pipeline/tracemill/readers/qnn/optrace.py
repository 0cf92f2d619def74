"""Read a QNN optrace into `optrace_events`. It has the form of a Chrome trace, but its times are HTP cycles."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tracemill.lake.schema.traces import OPTRACE_EVENTS
from tracemill.readers.chrome.header import lookup_integer
from tracemill.readers.chrome.plausibility import TimeCheck
from tracemill.readers.chrome.spool import Spool
from tracemill.readers.chrome.trace import store_header
from tracemill.readers.format import Source
from tracemill.readers.sink import Sink

# As in stg_optrace_ops.
_OP_THREADS = range(2, 100_000)
_OVERVIEW = re.compile(r'"name"\s*:\s*"Core .* Overview"')


def read(source: Source, sink: Sink) -> None:
    spool = Spool.of(source.files[0], sink, decimals=0)
    store_header(spool.header, sink)
    sink.properties["profiling_level"] = "optrace"
    major, minor = (lookup_integer(spool.header, "header", "version", part) for part in ("major", "minor"))
    if (major, minor) in ((1, 0), (1, 1)):
        sink.properties["dialect"] = f"{major}.{minor}"
    else:
        sink.warn("unknown_dialect", "the optrace's version is not 1.0 or 1.1; it was read as if it were")
    times, ops = TimeCheck(), _OpCheck()
    for columns in spool.batches():
        times.add(columns["ts"], columns["dur"])
        ops.add(columns)
        sink.tables.write(OPTRACE_EVENTS, columns | {"ts_cycles": columns["ts"], "dur_cycles": columns["dur"]})
    times.report(sink)
    ops.report(sink)


class _OpCheck:
    """Notice an optrace of which the views would show nothing, as they would of a layout that is not known."""

    def __init__(self) -> None:
        self._busy: set[str] = set()
        self._is_overview: dict[str, bool] = {}

    def add(self, columns: dict[str, Any]) -> None:
        events = pa.table({key: columns[key].cast(pa.string()) for key in ("ph", "name", "pid", "tid", "args")})
        is_timed = pc.and_(pc.is_valid(columns["ts"]), pc.greater_equal(columns["dur"], 0))
        threads = events.filter(is_timed).filter(pc.field("ph") == "X").group_by(["pid", "tid"]).aggregate([])
        for thread in threads.to_pylist():
            if re.fullmatch("[0-9]{1,9}", thread["tid"] or "") and int(thread["tid"]) in _OP_THREADS:
                self._busy.add(thread["pid"])
        for label in events.filter((pc.field("ph") == "M") & (pc.field("name") == "process_name")).to_pylist():
            self._is_overview[label["pid"]] = bool(_OVERVIEW.search(label["args"] or ""))

    def report(self, sink: Sink) -> None:
        if not any(self._is_overview.get(pid, pid == "0") for pid in self._busy):
            sink.lose(
                "no_ops",
                "the optrace yields no ops: no hardware thread of a process 'Core N Overview' has a timed event. "
                "It is empty, or its layout is not known; ingest the QHAS file or the viewer's CSV instead",
            )
