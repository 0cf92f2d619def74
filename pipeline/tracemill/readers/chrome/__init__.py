"""Chrome trace JSON, as PyTorch, JAX, ONNX Runtime and many others write it."""

import re

from tracemill.readers.format import Format, Refusal
from tracemill.readers.ranks import ranks_in_paths
from tracemill.storage.files import Probe

MAX_HEADER_BYTES = 64 << 20

_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:')
_KINETO_KEY = re.compile(rb'"(?:deviceProperties|distributedInfo|baseTimeNanoseconds)"\s*:')
_EVENT_LIST = re.compile(rb'\[[\s,]*\{.*?"ph"\s*:', re.DOTALL)
_EXECUTION_KEYS = (b"schema", b"pid", b"nodes")


def _is_trace(probe: Probe) -> bool:
    if probe.text.startswith(b"["):
        return bool(_EVENT_LIST.match(probe.text))
    return probe.text.startswith(b"{") and bool(
        _KINETO_KEY.search(probe.text) or probe.holds(_EVENTS_KEY, MAX_HEADER_BYTES)
    )


def _is_execution_trace(probe: Probe) -> bool:
    if not probe.text.startswith(b"{") or _EVENTS_KEY.search(probe.text):
        return False
    return all(re.search(rb'"%s"\s*:' % key, probe.text) for key in _EXECUTION_KEYS)


CHROME_TRACE = Format(
    "chrome_trace",
    _is_trace,
    "tracemill.readers.chrome.trace:read",
    version=2,
    options=("step_marker",),
    hints=lambda paths: {path: {"named_rank": rank} for path, rank in ranks_in_paths(paths).items()},
    suffixes=(".json", ".json.gz", ".json.zst"),
)

EXECUTION_TRACE = Refusal(
    "execution_trace",
    _is_execution_trace,
    "a PyTorch execution trace (Chakra), which holds a graph and no timeline; ingest the profiler's trace instead",
)

FORMATS = (EXECUTION_TRACE, CHROME_TRACE)
