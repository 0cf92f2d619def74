"""Load a batch of inputs, and check it against what the model declares."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, is_zipfile

import numpy as np
from onnx import helper

from tracemill.capture.onnx_models import Batch
from tracemill.capture.onnx_models.model import Model
from tracemill.errors import UsageError

Feed = dict[str, Any]


def load_batch(batch: Batch, model: Model) -> Feed:
    label, arrays = ("A batch", batch) if isinstance(batch, Mapping) else (str(batch), _read(Path(batch)))
    names = [value.name for value in model.inputs]
    if set(arrays) != set(names):
        raise UsageError(
            f"{label} holds {', '.join(map(str, arrays)) or 'no arrays'}, and {model.path.name} takes "
            f"{', '.join(names) or 'no inputs'}. Name each array after its input: numpy.savez(file, name=array)."
        )
    return {value.name: _checked(np.asarray(arrays[value.name]), value, label) for value in model.inputs}


def _read(path: Path) -> Feed:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    if not is_zipfile(path):
        raise UsageError(f"{path} is not an .npz file, or is cut off. Write it with numpy.savez(file, name=array).")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, BadZipFile, EOFError, zlib.error) as error:
        if "pickle" in str(error):
            raise UsageError(f"{path} holds Python objects, which are never loaded. Save arrays of numbers.") from None
        raise UsageError(f"{path} is damaged: {error}") from None


def _checked(array: Any, declared: Any, label: str) -> Any:
    if not declared.type.HasField("tensor_type"):
        raise UsageError(f"The model's input '{declared.name}' is not a tensor, and only tensors can be fed.")
    kind = declared.type.tensor_type
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
    if dtype.kind not in "biuf":
        raise UsageError(f"The model's input '{declared.name}' is of type {dtype}, which cannot be fed.")
    if array.dtype != dtype:
        raise UsageError(f"{label}: '{declared.name}' is {array.dtype}, and the model takes {dtype}.")
    sizes = [dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in kind.shape.dim]
    fits = len(sizes) == array.ndim and all(
        isinstance(size, str) or size == own for size, own in zip(sizes, array.shape, strict=True)
    )
    if kind.HasField("shape") and not fits:
        wanted = ", ".join(map(str, sizes))
        raise UsageError(f"{label}: '{declared.name}' has shape {list(array.shape)}, and the model takes [{wanted}].")
    return np.asarray(array, order="C")
