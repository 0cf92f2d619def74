"""Find a model's modules by path, and the tensors in what they return."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from fnmatch import fnmatchcase

import torch

from tracemill.capture.settings import CaptureError

Patterns = str | Sequence[str]

ROOT = "<root>"
# Left out of paths, so that a wrapped model pairs with a plain one.
_WRAPPER_NAMES = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")


def select_modules(
    model: torch.nn.Module, include: Patterns = "*", exclude: Patterns = ()
) -> dict[str, torch.nn.Module]:
    """The modules whose path or class matches, by path. A shared module has the first of its paths."""
    while isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel) or is_compiled(model):
        model = model._orig_mod if is_compiled(model) else model.module
    selected = {}
    for full_path, module in model.named_modules():
        parts = [part for part in full_path.split(".") if part not in _WRAPPER_NAMES]
        path = ".".join(parts) or ROOT
        names = path, type(module).__name__
        # TorchScript takes no hooks, and what a parametrisation returns is a weight.
        can_be_tapped = not isinstance(module, torch.jit.ScriptModule) and "parametrizations" not in parts
        if can_be_tapped and _matches(names, include) and not _matches(names, exclude):
            selected[path] = module
    if not selected:
        examples = ", ".join([path for path, _ in model.named_modules() if path][:5]) or type(model).__name__
        raise CaptureError(f"No module that can take a hook matches {include!r}. The model has {examples}, ...")
    return selected


def is_compiled(model: torch.nn.Module) -> bool:
    return "_orig_mod" in model._modules


def tensors_in(value: object, name: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor in nested tuples, lists, dicts and dataclasses, named like `name[0][logits]`."""
    if isinstance(value, torch.Tensor):
        yield name, value
        return
    if is_dataclass(value) and not isinstance(value, Mapping | type):
        value = {field.name: getattr(value, field.name, None) for field in fields(value)}
    items = value.items() if isinstance(value, Mapping) else enumerate(value) if isinstance(value, tuple | list) else ()
    for key, item in items:
        yield from tensors_in(item, f"{name}[{key}]")


def plain_values(tensor: torch.Tensor) -> torch.Tensor | None:
    """A tensor's values as a dense, real tensor outside autograd; None if it has none."""
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return None
    tensor = tensor.detach()
    if hasattr(tensor, "to_local"):
        tensor = tensor.to_local()
    if tensor.is_meta or tensor.is_nested:
        return None
    if tensor.is_quantized:
        return tensor.dequantize()
    tensor = tensor if tensor.layout == torch.strided else tensor.to_dense()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor.resolve_neg()


def is_in_backward() -> bool:
    """A forward pass that runs now is activation checkpointing's second one."""
    return bool(torch._C._current_graph_task_id() != -1)


def _matches(names: Sequence[str], patterns: Patterns) -> bool:
    return any(fnmatchcase(name, p) for p in ([patterns] if isinstance(patterns, str) else patterns) for name in names)
