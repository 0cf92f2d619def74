"""Find which modules of a model are quantised, and how coarsely."""

import math
import re
from collections.abc import Mapping
from statistics import median_low

import torch

from tracemill.capture_records import Quantised

# Quantisers share a scale among at least this many neighbouring weights.
_GROUP = 32
_SAMPLED_GROUPS = 64
_MOST_BITS = 8
_TF32_BITS = 11
# One layer with coarse values among fine ones is more likely a fault than a choice.
_SHARE_OF_LAYERS = 0.25
# Where quantised tensors and quantisers' configs name their type, surest first. `dtype` may be what they imitate.
_TYPE_KEYS = ("elem_dtype", "target_dtype", "float8_dtype", "qtype", "bit_width", "nbits", "num_bits")
_FLOAT_NAME = re.compile(r"e\dm(\d)")
_WIDTH_NAME = re.compile(r"^([1-9]\d?)$|(?:int|nvfp|nf)([1-9]\d?)|([1-9])bit")
# A float with m mantissa bits leaves about the noise of an integer of m + 3: FP4 counts as 4, and e4m3 as 6.
_BITS_BEYOND_MANTISSA = 3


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
    return {path: Quantised("tf32", _TF32_BITS) for path in plain if _uses_tf32(_weight(modules[path]))} | found


def _uses_tf32(weight: "torch.Tensor | None") -> bool:
    """cuDNN's convolutions do by default, and matrix products if they are told to."""
    if weight is None or not weight.is_cuda or weight.dtype != torch.float32 or weight.dim() < 2:
        return False
    if weight.dim() > 2:
        return getattr(getattr(torch.backends.cudnn, "conv", None), "fp32_precision", "tf32") == "tf32"
    matmul = torch.backends.cuda.matmul
    return bool(matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32)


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
    if "FakeQuantized" in type(module).__name__ and hasattr(module, "weight_config"):  # MX and NVFP4 training.
        return Quantised("fake", _bits(module.weight_config), _bits(getattr(module, "activation_config", None)))
    weight = _weight(module)
    if weight is None or not (weight.element_size() == 1 or type(weight).__module__.startswith(("torchao", "optimum"))):
        return None
    bits = _bits(getattr(weight, "original_weight_tensor", weight)) or _MOST_BITS
    if not (activation_bits := _activation_bits(weight)):
        return Quantised("weight-only", bits)
    return Quantised("dynamic" if getattr(weight, "act_quant_scale", None) is None else "static", bits, activation_bits)


def _activation_bits(weight: torch.Tensor) -> int | None:
    """torchao keeps with the weight how the layer's input is quantised."""
    for key in ("act_quant_kwargs", "activation_quantization", "input_quant_func"):
        if (recipe := getattr(weight, key, None)) is not None:
            return _bits(recipe) or _MOST_BITS
    # These two kernels imply it.
    if type(weight).__name__ == "IntxOpaqueTensor":
        return _bits_named(torch.int8)
    if type(weight).__name__ == "Int4PreshuffledTensor" and getattr(weight, "row_scale", None) is not None:
        return _bits_named(torch.float8_e4m3fn)
    return _bits_named(getattr(weight, "activation_dtype", None))


def _fake(path: str, module: torch.nn.Module) -> Quantised | None:
    switches = (getattr(module, key, True) for key in ("fake_quant_enabled", "enabled", "is_enabled"))
    if not all(map(bool, switches)):
        return None
    bits = _bits(getattr(module, "config", module)) or _MOST_BITS
    return Quantised("fake", bits) if "weight" in path.rpartition(".")[2] else Quantised("fake", None, bits)


def _bits(holder: object) -> int | None:
    """What a tensor, a quantiser or a config declares: by a range, an attribute, its class, or how it is stored."""
    low, high, dtype = (getattr(holder, key, None) for key in ("quant_min", "quant_max", "dtype"))
    if isinstance(low, int) and isinstance(high, int) and not _FLOAT_NAME.search(str(dtype)):
        return (high - low).bit_length()
    names = [getattr(holder, key, None) for key in _TYPE_KEYS]
    names += [type(holder).__name__, getattr(getattr(holder, "qdata", None), "dtype", None), dtype]
    bits = next(filter(None, map(_bits_named, names)), None)
    return bits - 1 if bits and getattr(holder, "reduce_range", False) else bits


def _bits_named(name: object) -> int | None:
    if isinstance(name, tuple):  # ModelOpt's exponent and mantissa bits.
        return int(name[-1]) + _BITS_BEYOND_MANTISSA
    if found := _FLOAT_NAME.search(text := str(name).lower()):
        return int(found[1]) + _BITS_BEYOND_MANTISSA
    found = _WIDTH_NAME.search(text)
    return int(next(filter(None, found.groups()))) if found else None


def _weight(module: torch.nn.Module) -> "torch.Tensor | None":
    if isinstance(module, torch.jit.ScriptModule):  # Its tables are not dicts.
        return getattr(module, "weight", None)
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
