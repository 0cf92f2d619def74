"""A CSV of timed spans, as a format for tracemill. Every ingest imports this module, so it stays light."""

from tracemill.readers.plugin import Format, Probe, rank_hints


def matches(probe: Probe) -> bool:
    return probe.text.startswith(b"span,thread,start_ns,dur_ns")


FORMAT = Format("span_csv", matches, "span_csv.reader:read", options=("step_marker",), hints=rank_hints)
