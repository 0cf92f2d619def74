"""Plain spans give the same answers as the Chrome trace that holds them."""

import pytest

import tracemill
from builders import kernel, launch, rows, span, step, write_trace
from tracemill.readers import registry, spans
from tracemill.readers.plugin import Format, Span, write_spans

# Children come before their parents.
EVENTS = [
    kernel("gemm", 30, 40, correlation=1),
    launch(1, 20),
    span("aten::mm", 15, 10),
    span("aten::linear", 10, 20),
    step(0, 5, 100),
    span("aten::relu", 120, 5, tid=7),
    step(1, 105, 50),
]


def as_span(event):
    times = event["ts"] * 1000, event["dur"] * 1000
    place = event["pid"], event["tid"]
    return Span(event["name"], *times, event["cat"], *place, event["args"].get("correlation"), event["args"])


@pytest.fixture
def read_with(dumps, monkeypatch):
    """Make this function the reader of the one file in `dumps`."""

    def register(read):
        (dumps / "a.spans").write_text("spans")
        format_ = Format(
            "spans", lambda probe: probe.name == "a.spans", f"{spans.__name__}:read", options=("step_marker",)
        )
        monkeypatch.setitem(registry.plugins().formats, "spans", format_)
        monkeypatch.setattr(spans, "read", read, raising=False)

    return register


@pytest.mark.parametrize("marker", [None, "aten::linear"])
def test_spans_in_several_batches_equal_a_trace(read_with, dumps, tmp_path, load, monkeypatch, marker):
    monkeypatch.setattr(spans, "BATCH_EVENTS", 2)
    read_with(lambda source, sink: write_spans(map(as_span, EVENTS), source, sink))

    lake = load(dumps, write_trace(tmp_path / "trace.json", EVENTS), step_marker=marker)

    parents = rows(lake, "SELECT parent_id FROM raw_trace_events WHERE run = 'dumps' ORDER BY event_id")
    assert parents == [(None,), (2,), (3,), (4,), (None,), (None,), (None,)]
    for view in ("iterations", "op_times", "kernels", "launches", "device_time"):
        sql = f"SELECT COLUMNS(lambda c: c NOT IN ('run', 'source_id')) FROM {view} WHERE run = '%s' ORDER BY ALL"
        assert rows(lake, sql % "dumps") == rows(lake, sql % "trace") != []


def test_each_part_is_a_source_of_its_own(read_with, dumps, load):
    def read(source, sink):
        for rank in (0, 1):
            with sink.part(rank) as part:
                write_spans([Span("ProfilerStep#0", 10, 100 + rank, "user_annotation")], source, part)

    read_with(read)

    assert rows(load(dumps), "SELECT rank, host_ns FROM iterations ORDER BY rank") == [(0, 100), (1, 101)]


def test_no_spans_are_no_error(read_with, dumps, lake_path):
    read_with(lambda source, sink: write_spans([], source, sink))

    assert tracemill.ingest(dumps, lake_path).failures == []


def test_a_time_beyond_64_bits_fails_the_source(read_with, dumps, lake_path):
    read_with(lambda source, sink: write_spans([Span("a", 2**63, 1)], source, sink))

    [(_, cause)] = tracemill.ingest(dumps, lake_path).failures

    assert "does not fit in 64 bits" in cause
