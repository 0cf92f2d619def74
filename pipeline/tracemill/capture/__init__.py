"""Record traces and dumps from a PyTorch run, in folders that `tracemill run` reads as they are.

>>> with DumpLayers("out/bf16", Schedule(start_step=10, end_step=12), model) as dump:
...     for batch in batches:
...         with dump.step():
...             model(batch)

Each tool is also a Hugging Face callback: `Trainer(..., callbacks=[Profile("out", schedule)])`.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("tracemill.capture needs PyTorch: install tracemill's `capture` extra.", name="torch")

from tracemill.capture.layers import DumpLayers
from tracemill.capture.profiling import Profile
from tracemill.capture.settings import CaptureError, CaptureWarning, Schedule
from tracemill.capture.statistics import LogStatistics
from tracemill.capture.verification import VerifyOps

__all__ = ["CaptureError", "CaptureWarning", "DumpLayers", "LogStatistics", "Profile", "Schedule", "VerifyOps"]
