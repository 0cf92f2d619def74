"""Small facts about the events of one source, which spare the views a scan or tell one capture from another."""

import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tracemill.readers.chrome.labels import Columns, is_among
from tracemill.readers.sink import Sink

_GRAPH_CAPTURE = ("cudaStreamBeginCapture", "cuStreamBeginCapture", "cuStreamBeginCapture_v2", "hipStreamBeginCapture")
# What merge tools leave out, or is no part of the job.
_NOT_WORK = ("python_function", "Trace")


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
        self._batches.append(
            {"spans": int(is_work.sum()), "total_ns": pc.sum(columns["dur_ns"].filter(is_work)).as_py()}
            | {"start_ns": first.as_py(), "end_ns": last.as_py(), "last_ts_ns": pc.max(columns["ts_ns"]).as_py()}
            | {"captures_graphs": pc.is_in(names, pa.array(_GRAPH_CAPTURE)).true_count}
            | {"markers": self._pattern and pc.match_substring_regex(names, self._pattern).true_count}
        )

    def report(self, sink: Sink) -> None:
        def known(key: str) -> list[int]:
            return [batch[key] for batch in self._batches if batch[key] is not None]

        sink.properties["last_ts_ns"] = max(known("last_ts_ns"), default=None)
        if known("start_ns"):
            sink.properties["extent"] = {"start_ns": min(known("start_ns")), "end_ns": max(known("end_ns"))}
            sink.properties["extent"] |= {key: sum(known(key)) for key in ("spans", "total_ns")}
        if any(known("captures_graphs")):
            sink.properties["captures_graphs"] = True
        if self._pattern is not None:
            sink.properties["step_pattern"] = self._pattern
            if not any(known("markers")):
                sink.warn("no_step_marker", f"no span matches the step marker '{self._marker}', so it has no steps")


def marker_pattern(marker: str) -> str:
    """RE2 for the whole names that a marker means: itself or NAME#N, a pattern with *, or a regular expression."""
    forms = [".*".join(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", piece) for piece in marker.split("*")) + "(#.*)?"]
    with suppress(pa.ArrowInvalid):
        pc.match_substring_regex(pa.array([""]), marker)
        forms.append(f"(?:{marker})" + ".*" * marker.startswith("^"))
    return f"(?s)^(?:{'|'.join(forms)})$"
