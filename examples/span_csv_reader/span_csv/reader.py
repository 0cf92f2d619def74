"""Read the rows of a span CSV. One named `ProfilerStep#N` marks a step, unless the user names another marker."""

import csv
from collections.abc import Iterator

from tracemill.readers.plugin import Sink, Source, Span, write_spans


def read(source: Source, sink: Sink) -> None:
    write_spans(_spans(source, sink), source, sink)


def _spans(source: Source, sink: Sink) -> Iterator[Span]:
    rows = csv.reader(source.files[0].lines())
    next(rows)
    for row in filter(None, rows):
        try:
            name, thread, start_ns, dur_ns = row
            category = "user_annotation" if "#" in name else "cpu_op"
            yield Span(name, int(start_ns), int(dur_ns), category, tid=thread)
        except ValueError:
            sink.lose("unreadable_line", f"line {rows.line_num} is not a name, a thread and two whole numbers")
