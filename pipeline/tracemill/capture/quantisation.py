"""Find which modules of a model are quantised, and how coarsely."""

import math
from collections.abc import Mapping
from statistics import median_low

import torch

from tracemill.capture_records import Quantised

# Quantisers share a scale among at least this many neighbouring weights.
_GROUP = 32
_SAMPLED_GROUPS = 64
_MOST_BITS = 8
# One layer with coarse values among fine ones is more likely a fault than a choice.
_SHARE_OF_LAYERS = 0.25


def quantised_modules(modules: Mapping[str, torch.nn.Module]) -> dict[str, Quantised]:
    """By what a module or its weight declares, else by the spacing of its weights' values."""
    found = {path: known for path, module in modules.items() if (known := _declared(path, module))}
    plain = {
        path: _bits_in_use(weight)
        for path, module in modules.items()
        if path not in found and type(weight := _weight(module)) in (torch.Tensor, torch.nn.Parameter)
        if weight is not None and weight.dim() > 1
    }
    coarse = {path: bits for path, bits in plain.items() if bits}
    if len(coarse) >= max(2, _SHARE_OF_LAYERS * len(plain)):
        usual = median_low(coarse.values())
        found |= {path: Quantised("rounded weights", max(bits, usual)) for path, bits in coarse.items()}
    return found


def coarsest(earlier: Quantised | None, later: Quantised) -> Quantised:
    def least(*bits: int | None) -> int | None:
        return min(filter(None, bits), default=None)

    earlier = earlier or later
    return Quantised(
        later.method,
        least(later.weight_bits, earlier.weight_bits),
        least(later.activation_bits, earlier.activation_bits),
    )


def is_quantiser(class_name: str) -> bool:
    """A module that only rounds: that of torch.ao, torchao or ModelOpt."""
    return any(word in class_name for word in ("FakeQuantize", "TensorQuantizer")) and "Quantized" not in class_name


def _declared(path: str, module: torch.nn.Module) -> Quantised | None:
    if is_quantiser(type(module).__name__):
        return _fake(path, module)
    if (home := type(module).__module__).startswith("torch.ao.nn.") and ".quantized" in home:
        if callable(packed := getattr(module, "weight", None)) and "dynamic" in home:
            return Quantised("dynamic", 8, 8) if packed().is_quantized else Quantised("weight-only", 11)
        if "Embedding" in type(module).__name__ and callable(packed):
            return Quantised("weight-only", 4 if packed().dtype == torch.quint4x2 else 8)
        return Quantised("static", 8, 8) if hasattr(module, "zero_point") else None
    if isinstance(bits := getattr(module, "bits", getattr(module, "w_bit", None)), int):  # GPTQ and AWQ.
        return Quantised("weight-only", bits) if 0 < bits <= 16 else None
    weight = _weight(module)
    if weight is None or not (weight.element_size() == 1 or type(weight).__module__.startswith(("torchao", "optimum"))):
        return None
    # bitsandbytes and torchao say how many bits they keep in the type's name or in the range of the integers.
    packed_bits = 4 if "4" in type(weight).__name__ else None
    own = getattr(weight, "original_weight_tensor", weight)
    integers = getattr(own, "qdata", None)
    if not packed_bits and integers is not None and integers.dtype == torch.int8:
        packed_bits = math.ceil(math.log2(int(integers.max()) - int(integers.min()) + 2))
    is_float8 = "float8" in f"{type(own).__name__}{own.dtype}".lower()
    is_dynamic = any(getattr(weight, key, None) for key in ("act_quant_kwargs", "input_quant_func"))
    is_dynamic |= getattr(weight, "activation_quantization", None) is not None
    # FP8's 4 significand bits leave the noise of a 6-bit integer.
    bits = 6 if is_float8 else min(packed_bits or _MOST_BITS, _MOST_BITS)
    return Quantised("dynamic", bits, 8) if is_dynamic else Quantised("weight-only", bits)


def _fake(path: str, module: torch.nn.Module) -> Quantised | None:
    switches = (getattr(module, key, True) for key in ("fake_quant_enabled", "enabled", "is_enabled"))
    if not all(map(bool, switches)):
        return None
    if hasattr(module, "quant_max"):
        bits = math.ceil(math.log2(module.quant_max - module.quant_min + 1))
    else:
        written = str(getattr(getattr(module, "config", None), "dtype", getattr(module, "num_bits", "")))
        bits = int(written[-1]) if written[-1:] in tuple("2345678") else _MOST_BITS
    return Quantised("fake", bits) if "weight" in path.rpartition(".")[2] else Quantised("fake", None, bits)


def _weight(module: torch.nn.Module) -> "torch.Tensor | None":
    weight = module._parameters.get("weight", module._buffers.get("weight"))
    return None if weight is None or torch.nn.parameter.is_lazy(weight) or weight.is_meta else weight


def _bits_in_use(weight: torch.Tensor) -> int | None:
    """From how many of their smallest steps neighbouring weights span; None for ordinary floats."""
    rows = weight.detach().flatten(1) if weight.layout == torch.strided and weight.is_floating_point() else None
    spans = []
    # transformers' Conv1D holds its weight transposed.
    for matrix in () if rows is None or not rows.numel() else (rows, rows.T):
        if matrix.shape[1] >= _GROUP:
            groups = matrix[:: -(-len(matrix) // _SAMPLED_GROUPS), :_GROUP].float().sort().values
            steps = groups.diff()
            levels = steps.sum(1) / steps.where(steps > 0, math.inf).amin(1)
            if (levels := levels[levels > 0]).numel():
                spans.append(float(levels.quantile(0.75)))
    return math.ceil(math.log2(round(min(spans)) + 1)) if spans and min(spans) < 2**_MOST_BITS - 0.5 else None
