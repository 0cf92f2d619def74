"""Read a QNN optrace into `optrace_events`. It has the form of a Chrome trace, but its times are HTP cycles."""

from tracemill.lake.schema.traces import OPTRACE_EVENTS
from tracemill.readers.chrome.header import lookup_integer
from tracemill.readers.chrome.plausibility import TimeCheck
from tracemill.readers.chrome.spool import Spool
from tracemill.readers.chrome.trace import store_header
from tracemill.readers.format import Source
from tracemill.readers.sink import Sink


def read(source: Source, sink: Sink) -> None:
    spool = Spool.of(source.files[0], sink, decimals=0)
    store_header(spool.header, sink)
    sink.properties["profiling_level"] = "optrace"
    major, minor = (lookup_integer(spool.header, "header", "version", part) for part in ("major", "minor"))
    if (major, minor) in ((1, 0), (1, 1)):
        sink.properties["dialect"] = f"{major}.{minor}"
    else:
        sink.warn("unknown_dialect", "the optrace's version is not 1.0 or 1.1; it was read as if it were")
    times = TimeCheck()
    for columns in spool.batches():
        times.add(columns["ts"], columns["dur"])
        sink.tables.write(OPTRACE_EVENTS, columns | {"ts_cycles": columns["ts"], "dur_cycles": columns["dur"]})
    times.report(sink)
