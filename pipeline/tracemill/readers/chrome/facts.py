"""Small facts about the events of one source, which spare the views a scan or tell one capture from another."""

import re
from contextlib import suppress
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracemill.lake.manifest import digest
from tracemill.readers.chrome.header import Header, lookup
from tracemill.readers.chrome.labels import Columns, is_among, rows_of
from tracemill.readers.sink import Sink

# What merge tools leave out, is no part of the job, or was added by `export`.
_NOT_WORK = ("python_function", "Trace", "restated")
_MOST_PROCESSES = 32
_SAMPLE_EVENTS = 1000


class Facts:
    """Give `add` every batch, from any thread, and then call `report`."""

    def __init__(self, step_marker: str | None) -> None:
        self._marker = step_marker
        self._pattern = None if step_marker is None else marker_pattern(step_marker)
        self._batches: list[dict[str, Any]] = []

    def add(self, columns: Columns) -> None:
        is_span = is_among(columns["ph"], "X", "B")
        is_work = is_span & ~is_among(columns["category"], *_NOT_WORK)
        # A ts of 0 means that the event was never timed.
        starts = columns["ts"].filter(is_work)
        first, last = pc.min_max(starts.filter(pc.not_equal(starts, 0)) if starts else starts).values()
        names = columns["name"].filter(is_span).unique().cast(pa.string())
        opening = rows_of(columns, np.flatnonzero(is_work)[:1], "event_id", "name", "ts", "tid")
        self._batches.append(
            {"spans": int(is_work.sum()), "total_ns": pc.sum(columns["dur_ns"].filter(is_work)).as_py()}
            | {"start_ns": first.as_py(), "end_ns": last.as_py(), "last_ts_ns": pc.max(columns["ts_ns"]).as_py()}
            | {"content": _fingerprint(columns), "first": next(iter(opening), None)}
            | {"processes": columns["pid"].filter(is_work).unique().to_pylist()}
            | {"captures_graphs": pc.match_substring(names, "StreamBeginCapture").true_count}
            | {"replays_graphs": pc.match_substring(names, "GraphLaunch").true_count}
            | {"markers": self._pattern and pc.match_substring_regex(names, self._pattern).true_count}
        )

    def report(self, sink: Sink, header: Header) -> None:
        def known(key: str) -> list[Any]:
            return [batch[key] for batch in self._batches if batch[key] is not None]

        sink.properties["last_ts_ns"] = max(known("last_ts_ns"), default=None)
        if known("start_ns"):
            sink.properties["extent"] = {"start_ns": min(known("start_ns")), "end_ns": max(known("end_ns"))}
            sink.properties["extent"] |= {key: sum(known(key)) for key in ("spans", "total_ns")}
            groups = lookup(header, "distributedInfo", "pg_config")
            sink.properties["content"] = digest(str(sum(known("content")) % 2**64), groups)
            sink.properties["first_span"] = digest(min(known("first"))[1:])
            processes = sorted({str(pid) for batch in self._batches for pid in batch["processes"]})
            if len(processes) <= _MOST_PROCESSES:
                sink.properties["processes"] = processes
        if any(known("captures_graphs")):
            sink.properties["captures_graphs"] = True
        sink.properties["replays_graphs"] = any(known("replays_graphs"))
        if self._pattern is not None:
            sink.properties["step_pattern"] = self._pattern
            if not any(known("markers")):
                sink.warn("no_step_marker", f"no span matches the step marker '{self._marker}', so it has no steps")


def _fingerprint(columns: Columns) -> int:
    """A sum over the events, so that it does not depend on how they fall into batches."""
    mixed = np.zeros(len(columns["ts_ns"]), np.uint64)
    values = [columns[key].fill_null(0).to_numpy().view(np.uint64) for key in ("ts_ns", "dur_ns")]
    for labels in (columns[key] for key in ("name", "category", "pid", "tid")):
        codes = [crc32(label or b"") for label in labels.dictionary.cast(pa.binary()).to_pylist()]
        values.append(np.array([*codes, 0], np.uint64)[labels.indices.fill_null(-1).to_numpy()])
    for value in values:
        mixed = (mixed ^ value) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    # Written or simulated traces can differ in their arguments alone. Those are most of the text, so a sample does.
    ids = columns["event_id"].to_numpy()
    sample = rows_of(columns, np.flatnonzero((ids < _SAMPLE_EVENTS) | (ids % _SAMPLE_EVENTS == 0)), "event_id", "args")
    return int(mixed.sum()) + sum(crc32("".join(f"{place}{args}".split()).encode()) for place, args in sample)


def marker_pattern(marker: str) -> str:
    """RE2 for the whole names that a marker means: itself or NAME#N, a pattern with *, or a regular expression."""
    forms = [".*".join(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", piece) for piece in marker.split("*")) + "(#.*)?"]
    with suppress(pa.ArrowInvalid):
        pc.match_substring_regex(pa.array([""]), marker)
        forms.append(f"(?:{marker})" + ".*" * marker.startswith("^"))
    return f"(?s)^(?:{'|'.join(forms)})$"
