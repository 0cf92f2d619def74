"""The values that a quantiser can give: their type, their range, and the steps between them."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from tracemill.capture.onnx_models.model import Model


@dataclass(frozen=True)
class StoredWeight:
    """The weight is (levels - zero) * scale. Both of those broadcast against the levels."""

    dtype: Any
    levels: Any
    scale: Any
    zero: Any
    # The least and the greatest level that it could have.
    bounds: tuple[float, float]

    def steps(self) -> Any:
        """The distance from each level to the next. A float's grows with its exponent."""
        if not is_float(self.dtype):
            return np.float32(1)
        kind = _described(self.dtype)
        _, exponents = np.frexp(np.maximum(np.abs(self.levels), float(kind.smallest_normal)))
        return np.ldexp(np.float32(1), exponents - 1 - kind.nmant)

    def steps_from(self, floats: Any) -> Any:
        """How far each value is from these. Clipping is part of quantisation, and does not count."""
        with np.errstate(all="ignore"):
            exact = np.clip(np.nan_to_num(floats.astype(np.float32) / self.scale) + self.zero, *self.bounds)
            return np.nan_to_num(np.abs(exact - self.levels) / self.steps())


def stored_weight(model: Model, dequantiser: Any) -> StoredWeight | None:
    """None if its scale or zero point is computed."""
    levels, *grid = (model.values(name) for name in dequantiser.input if name)
    if any(part is None for part in grid):
        return None
    axis, block = attribute(dequantiser, "axis", 1), attribute(dequantiser, "block_size", 0)

    def spread(part: Any) -> Any:
        if part.size == 1:
            return part.reshape(())
        if block:
            return part.take(np.arange(levels.shape[axis]) // block, axis)
        return part.reshape([-1 if each == axis % levels.ndim else 1 for each in range(levels.ndim)])

    scale, zero = (spread(part.astype(np.float32)) for part in [*grid, np.zeros(())][:2])
    return StoredWeight(levels.dtype, levels.astype(np.float32), scale, zero, limits(levels.dtype))


def integer_weight(model: Model, product: Any, parts: list[Any]) -> StoredWeight | None:
    """Of a MatMulInteger or ConvInteger. Its scale is the constant by which `parts` multiply that of the input."""
    scales = [model.values(name) for part in parts if part.op_type == "Mul" for name in part.input]
    scales = [scale for scale in scales if scale is not None]
    levels, zero = model.values(product.input[1]), model.values([*product.input, "", ""][3])
    if levels is None or zero is None or len(scales) != 1 or (zero.size > 1 and product.op_type == "ConvInteger"):
        return None
    return StoredWeight(levels.dtype, levels.astype(np.float32), scales[0], zero, limits(levels.dtype))


def packed_weight(model: Model, product: Any) -> StoredWeight | None:
    """Of a MatMulNBits, as rows by columns. None if its rows were regrouped."""
    packed, scale, zero, groups = (model.values(name) for name in [*product.input[1:], "", ""][:4])
    rows, columns, block, bits = (attribute(product, name, 4) for name in ("K", "N", "block_size", "bits"))
    if packed is None or scale is None or groups is not None or 8 % bits:
        return None

    def unpacked(data: Any) -> Any:
        return (data[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & 2**bits - 1).reshape(columns, -1)

    def spread(part: Any) -> Any:
        return part.reshape(columns, -1).astype(np.float32)[:, np.arange(rows) // block].T

    middle = 2 ** (bits - 1) if zero is None else spread(unpacked(zero) if zero.dtype == np.uint8 else zero)
    levels = unpacked(packed)[:, :rows].T.astype(np.float32)
    return StoredWeight(packed.dtype, levels, spread(scale), middle, (0, 2**bits - 1))


def zero_point(model: Model, quantiser: Any) -> Any:
    """Of the type that the quantiser gives; None if it is computed."""
    if len(quantiser.input) > 2 and quantiser.input[2]:
        return model.values(quantiser.input[2])
    return np.zeros((), helper.tensor_dtype_to_np_dtype(attribute(quantiser, "output_dtype", 0) or TensorProto.UINT8))


def is_float(dtype: Any) -> bool:
    return "float" in dtype.name


def limits(dtype: Any) -> tuple[float, float]:
    kind = _described(dtype)
    return float(kind.min), float(kind.max)


def _described(dtype: Any) -> Any:
    describe: Any = ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo
    return describe(dtype)


def attribute(node: Any, name: str, default: int) -> int:
    return next((int(each.i) for each in node.attribute if each.name == name), default)
