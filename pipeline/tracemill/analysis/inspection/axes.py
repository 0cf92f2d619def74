"""Which axes of a tensor are its channels, tokens and heads. No dump says, so shapes and names decide."""

import math
import re
from dataclasses import dataclass

from tracemill.analysis.compare.layout import Shape
from tracemill.lake.values import Array

_ATTENTION = re.compile(r"att(n|ention)|rope|rotary|query|key|value|present|past|cache|scores|(?<![a-z])[qkv](?![a-z])")
_CONVOLUTION = re.compile(r"conv(?!ert)|pool(?!er)|batch_?norm|(?<![a-z])bn")
_HEAD_SIZES = (32, 48, 64, 80, 96, 128, 256)


@dataclass(frozen=True)
class Axis:
    name: str
    # Neighbouring axes of the tensor, counted as one.
    dims: tuple[int, ...]
    size: int
    stride: int

    def indices(self, flat: Array) -> Array:
        indices: Array = flat // self.stride % self.size
        return indices


def axes_of(shape: Shape, name: str) -> list[Axis]:
    """The channels come first. `name` is whatever is known of the op: its name and its type."""
    return [
        Axis(role, dims, size, math.prod(shape[dims[-1] + 1 :]))
        for role, dims in _roles(shape, name.lower()).items()
        if dims and (size := math.prod(shape[dim] for dim in dims)) > 1
    ]


def _roles(shape: Shape, name: str) -> dict[str, tuple[int, ...]]:
    last, is_convolution = len(shape) - 1, bool(_CONVOLUTION.search(name))
    if len(shape) == 4:
        is_attention = _ATTENTION.search(name) or (shape[2] != shape[3] in _HEAD_SIZES and shape[1] != shape[2])
        if is_attention and not is_convolution:
            return {"channel": (3,), "token": (2,), "head": (1,)}
        if shape[1] == shape[2] != shape[3]:
            return {"channel": (3,), "position": (1, 2)}
    if len(shape) == 4 or (len(shape) > 2 and is_convolution):
        return {"channel": (1,), "position": tuple(range(2, len(shape)))}
    # Sequence-first tensors of one sample have their tokens further out.
    rows = [dim for dim in range(last) if shape[dim] > 1][-1:]
    return {"channel": (last,) if shape else (), "row" if len(shape) == 2 else "token": tuple(rows)}
