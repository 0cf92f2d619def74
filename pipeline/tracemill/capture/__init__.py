"""Record traces and dumps from a PyTorch run, in folders that `tracemill run` reads as they are.

>>> with DumpLayers("out/bf16", Schedule(start_step=10, end_step=12), model) as dump:
...     for batch in batches:
...         with dump.step():
...             model(batch)

Each tool is also a Hugging Face callback: `Trainer(..., callbacks=[Profile("out", schedule)])`.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tracemill.capture.settings import CaptureError, CaptureWarning, Schedule

if TYPE_CHECKING:
    from tracemill.capture.inside import tap
    from tracemill.capture.layers import DumpLayers
    from tracemill.capture.memory import RecordMemory
    from tracemill.capture.profiler import Profile
    from tracemill.capture.sensitivity import measure_sensitivity
    from tracemill.capture.statistics import LogStatistics
    from tracemill.capture.torch_check import TorchCheck
    from tracemill.capture.verification import VerifyOps

__all__ = [
    "CaptureError",
    "CaptureWarning",
    "DumpLayers",
    "LogStatistics",
    "Profile",
    "RecordMemory",
    "Schedule",
    "TorchCheck",
    "VerifyOps",
    "measure_sensitivity",
    "tap",
]

# Loaded on first use, since `onnx_models` must work without torch.
_HOMES = {
    "DumpLayers": "layers",
    "LogStatistics": "statistics",
    "Profile": "profiler",
    "RecordMemory": "memory",
    "TorchCheck": "torch_check",
    "VerifyOps": "verification",
    "measure_sensitivity": "sensitivity",
    "tap": "inside",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tracemill.capture' has no attribute {name!r}")
    if find_spec("torch") is None:
        raise ModuleNotFoundError("tracemill.capture needs PyTorch: install tracemill's `capture` extra.", name="torch")
    return getattr(import_module(f"tracemill.capture.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
