"""Chrome trace JSON, as PyTorch, ONNX Runtime and many others write it."""

import re
import sys

from tracemill.lake.manifest import SourceRecord
from tracemill.readers.format import Format, Refusal
from tracemill.readers.ranks import rank_hints
from tracemill.storage.files import Probe

MAX_HEADER_BYTES = 64 << 20

_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:')
_KINETO_KEY = re.compile(rb'"(?:deviceProperties|distributedInfo|baseTimeNanoseconds)"\s*:')
_EVENT_LIST = re.compile(rb'\[[\s,]*\{.*?"ph"\s*:', re.DOTALL)
# Rows of `events` that were saved as JSON have a "ph" too, but the lake's columns in place of "ts".
_SAVED_ROWS = re.compile(rb'\[\{(?![^{}]*"ts"\s*:)[^{}]*"(?:run|source_id|ts_ns|dur_ns)": ')
_EXECUTION_KEYS = (b"schema", b"pid", b"nodes")


def _is_trace(probe: Probe) -> bool:
    if probe.text.startswith(b"["):
        return bool(_EVENT_LIST.match(probe.text)) and not _SAVED_ROWS.match(probe.text)
    # To the end, so that a trace whose header is over the limit fails, and is not taken for other JSON.
    return probe.text.startswith(b"{") and bool(_KINETO_KEY.search(probe.text) or probe.holds(_EVENTS_KEY, sys.maxsize))


def _is_execution_trace(probe: Probe) -> bool:
    if not probe.text.startswith(b"{") or _EVENTS_KEY.search(probe.text):
        return False
    return all(re.search(rb'"%s"\s*:' % key, probe.text) for key in _EXECUTION_KEYS)


def is_left_open(stored: SourceRecord, new: SourceRecord) -> bool:
    """A list of events need not be closed, so one that was cut between two events reads without an error."""
    return any(diagnostic.code == "unclosed_list" for diagnostic in new.diagnostics)


CHROME_TRACE = Format(
    "chrome_trace",
    _is_trace,
    "tracemill.readers.chrome.trace:read",
    version=5,
    options=("step_marker",),
    hints=rank_hints,
    suffixes=(".json", ".json.gz", ".json.zst"),
    inner_suffixes=(".pt.trace", ".trace"),
    may_hide_cut=is_left_open,
)

EXECUTION_TRACE = Refusal(
    "execution_trace",
    _is_execution_trace,
    "a PyTorch execution trace (Chakra), which holds a graph and no timeline; ingest the profiler's trace instead",
)

FORMATS = (EXECUTION_TRACE, CHROME_TRACE)
