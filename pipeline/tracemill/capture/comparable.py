"""Pair an op's results with the reference's, as far as two correct kernels must agree on them."""

from typing import Any

import torch

# The one result that is defined. The others are vectors of arbitrary sign, or scratch space.
_ONLY_RESULT = {"_linalg_svd": 1, "_linalg_eigh": 0, "_ctc_loss": 0}
# These return values and their indices: along `dim`, or in that many last axes taken as one.
_SELECTIONS = ("topk", "sort", "max", "min", "kthvalue", "median", "mode", "cummax", "cummin")
_POOLED_AXES = {"max_pool2d_with_indices": 2, "max_pool3d_with_indices": 3, "adaptive_max_pool2d": 2}


def comparable_pairs(
    op: Any, inputs: dict[str, Any], results: list[torch.Tensor], references: list[torch.Tensor]
) -> list[tuple[torch.Tensor, torch.Tensor]]:
    name = op.overloadpacket.__name__
    pairs = list(zip(results, references, strict=False))
    if name in _ONLY_RESULT:
        return [pairs[_ONLY_RESULT[name]]]
    if len(pairs) == 2 and (name in _SELECTIONS or name in _POOLED_AXES) and inputs["self"].dim():
        # Ties can move an index, but not the value that it points at.
        pairs[1] = _pointed_at(name, inputs, results[1].cpu()), _pointed_at(name, inputs, references[1])
        if inputs.get("sorted") is False:
            return [(a.sort(inputs["dim"]).values, b.sort(inputs["dim"]).values) for a, b in pairs]
        return pairs
    # Beside floats, other integers are scratch space. Extra results can differ by device.
    has_floats = any(result.is_floating_point() for result in results)
    return [(a, b) for a, b in pairs if a.shape == b.shape and (a.is_floating_point() or not has_floats)]


def _pointed_at(name: str, inputs: dict[str, Any], indices: torch.Tensor) -> torch.Tensor:
    source, dim, shape = inputs["self"], inputs.get("dim", -1), indices.shape
    if axes := _POOLED_AXES.get(name):
        source, indices = source.flatten(-axes), indices.flatten(-axes)
    elif indices.dim() < source.dim():
        indices = indices.unsqueeze(dim)
    inside = indices.clamp(0, source.shape[dim] - 1)
    values = source.gather(dim, inside)
    # An index that is out of range must match no value.
    return values.where(inside == indices, torch.nan if values.is_floating_point() else ~values).reshape(shape)
