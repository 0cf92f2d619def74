"""Run an ONNX model in ONNX Runtime, and write a folder that `tracemill run` reads as it is."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from tracemill.errors import TracemillError, UsageError

# An .npz file, or the arrays themselves, by the names of the model's inputs.
Batch: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

DEFAULT_RUNS = 20


@dataclass(frozen=True)
class DumpResult:
    """What `dump` wrote. `notes` says what was left out, and why."""

    folder: Path
    batches: int
    # Over all batches.
    tensors: int
    # How many quantised layers have a figure in `op_sensitivity`.
    measured_layers: int
    # What was left out, and why.
    notes: tuple[str, ...]


def dump(
    model: str | os.PathLike[str],
    inputs: Batch | Sequence[Batch],
    output: str | os.PathLike[str],
    *,
    reference: str | os.PathLike[str] | None = None,
    sensitivity: bool = True,
    runs: int = DEFAULT_RUNS,
    threads: int | None = None,
) -> DumpResult:
    """Write an ONNX model's intermediate tensors per batch of `inputs`, its graph, and a profile of `runs` inferences.

    For a quantised model, also measure each layer's sensitivity. Dynamic and weight-only models need
    `reference`, the float model, for that; static QDQ models do not. An earlier dump in `output` is replaced.
    """
    require_runtime("Dumping a model")
    if runs < 1 or (threads is not None and threads < 1):
        raise UsageError("`runs=` and `threads=` must be at least 1.")
    if reference is not None and not sensitivity:
        raise UsageError("`reference=` serves only to measure sensitivity, which is turned off.")
    from tracemill.capture.onnx_models.folder import write_folder

    batches = [inputs] if isinstance(inputs, str | os.PathLike | Mapping) else list(inputs)
    float_model = None if reference is None else Path(reference)
    return write_folder(Path(model), batches, Path(output), float_model, sensitivity, runs, threads)


def require_runtime(doing: str) -> None:
    if missing := [name for name in ("onnx", "onnxruntime") if find_spec(name) is None]:
        raise TracemillError(f"{doing} needs {' and '.join(missing)}: install tracemill's `onnx` extra.")
