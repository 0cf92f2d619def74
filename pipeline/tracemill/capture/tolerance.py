"""Hold an op's results against the reference's, as far as two correct kernels must agree."""

from collections.abc import Sequence
from typing import Any

import torch

from tracemill.capture.modules import plain_values
from tracemill.capture_records import Errors

# The one result that is defined. The others are vectors of arbitrary sign, or scratch space.
_ONLY_RESULT = {"_linalg_svd": 1, "_linalg_eigh": 0, "_ctc_loss": 0}
# These return values and their indices: along `dim`, or in that many last axes taken as one.
_SELECTIONS = ("topk", "sort", "max", "min", "kthvalue", "median", "mode", "cummax", "cummin")
_POOLED_AXES = {"max_pool2d_with_indices": 2, "max_pool3d_with_indices": 3, "adaptive_max_pool2d": 2}

# A fused op rounds several times, so the default rtol is some units in the last place of the op's coarsest dtype.
_ROUNDINGS = 4
# Long float32 sums differ by this much between devices, from their order alone.
_LEAST_RTOL = 1e-4
# Besides backward kernels, these may keep a running sum in the result's own dtype.
_RUNNING_SUMS = (
    "index_add",
    "index_put",
    "_index_put",
    "index_reduce",
    "scatter",
    "cumsum",
    "_embedding_bag",
    "col2im",
)
# Another order of summing may be this many times as far off as the CPU's.
_OTHER_ORDER = 2


def may_sum_in_16_bits(op: Any, results: list[torch.Tensor]) -> bool:
    """Such a sum stops growing once its terms are below its last place, so no tolerance follows from the dtype."""
    name = op.overloadpacket.__name__
    is_sum = op.namespace == "aten" and ("backward" in name or name.startswith(_RUNNING_SUMS))
    return is_sum and any(result.dtype in (torch.float16, torch.bfloat16) for result in results)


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


def measure(
    actual: torch.Tensor,
    reference: torch.Tensor,
    inputs: Sequence[torch.Tensor],
    atol: float | None,
    rtol: float | None,
    least_epsilon: float = 0.0,
    *,
    may_overflow: bool = False,
    peer: "torch.Tensor | None" = None,
) -> Errors:
    """A tolerance that is None follows from the dtypes and the scale of the op's result and `inputs`.

    With `may_overflow`, a result that is too large for its dtype is rightly infinite. `peer` is what the CPU gives in
    the op's own dtypes, and its error is allowed too.
    """
    is_exact = not (actual.is_floating_point() or actual.is_complex())
    got, wanted = _flat(actual), _flat(reference)
    if is_exact:
        # Compared as integers, which float64 cannot all hold.
        differs = (actual.cpu() != reference).reshape(-1)
        return _errors(got, wanted, torch.ones_like(differs), int(differs.sum()), 0, 0.0, 0.0)

    limits = torch.finfo(actual.dtype)
    # A mask of the lowest finite value, or of -1e9 or less, turns into -inf when it is added to or cast.
    is_mask = got.isneginf() & (wanted <= limits.min) & ((wanted >= 2.01 * limits.min) | (wanted <= -1e9))
    is_finite = got.isfinite() & wanted.isfinite()
    is_same = (got == wanted) | (got.isnan() & wanted.isnan()) | is_mask
    is_ordinary = is_finite & ~((wanted < limits.min / 2) & (limits.min < -6e4))
    if rtol is None:
        dtypes = {tensor.dtype for tensor in (actual, reference, *inputs)}
        epsilon = max(torch.finfo(dtype).eps for dtype in dtypes if dtype.is_floating_point or dtype.is_complex)
        rtol = min(max(_ROUNDINGS * max(epsilon, least_epsilon), _LEAST_RTOL), 0.25)
    if may_overflow:
        is_same |= got.isinf() & (got.sign() == wanted.sign()) & (wanted.abs() * (1 + rtol) >= limits.max)
        # Kernels differ in whether they turn an infinity into NaN, and a running sum can overflow on its way.
        is_same |= ~got.isfinite() & ~(wanted if peer is None else wanted + _flat(peer)).isfinite()
    beyond_rtol = ((got - wanted).abs() - rtol * wanted.abs())[is_finite]
    if atol is None:
        # Where terms cancel, an element's error follows the size of its neighbours and not its own.
        atol = rtol * _rms(_unmasked(wanted[is_ordinary & (wanted != 0)])) + limits.tiny * limits.eps
        if (beyond_rtol > atol).any():
            atol += _LEAST_RTOL * _summed_scale(actual, inputs)
        if peer is not None and is_ordinary.any():
            atol += _OTHER_ORDER * float((_flat(peer) - wanted)[is_ordinary].nan_to_num(0, 0, 0).abs().max())
    outside = int((beyond_rtol > atol).sum())
    return _errors(got, wanted, is_ordinary, outside, int((~is_finite & ~is_same).sum()), atol, rtol)


def _errors(
    got: torch.Tensor,
    wanted: torch.Tensor,
    counts: torch.Tensor,
    outside: int,
    nonfinite: int,
    atol: float,
    rtol: float,
) -> Errors:
    wanted = wanted[counts]
    error = (got[counts] - wanted).abs()
    largest = float(error.max()) if len(error) else None
    return Errors(atol, rtol, outside, nonfinite, largest, float(error.square().sum()), float(wanted.square().sum()))


def _unmasked(values: torch.Tensor) -> torch.Tensor:
    """Masks of -1e4 or -1e9 would set a scale at which any error in the scores beside them passes."""
    others = values[values > -9e3]
    return others if len(others) and others.abs().max() < 1e3 else values


def _summed_scale(actual: torch.Tensor, inputs: Sequence[torch.Tensor]) -> float:
    """The scale of a reduction's terms, which may cancel throughout, as in the gradient of a bias before a norm."""
    floats = [tensor for tensor in inputs if tensor.is_floating_point()]
    if all(tensor.numel() <= actual.numel() for tensor in floats):
        return 0.0
    scales = []
    for tensor in floats:
        values = _flat(tensor)
        scales.append(_rms(values[values.abs() < torch.finfo(tensor.dtype).max / 2]))
    return min(filter(None, scales), default=0.0)


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    if (values := plain_values(tensor)) is None:
        raise NotImplementedError("the result is a meta or nested tensor")
    return values.cpu().reshape(-1).double()


def _rms(values: torch.Tensor) -> float:
    return float(values.square().mean().sqrt()) if len(values) else 0.0
