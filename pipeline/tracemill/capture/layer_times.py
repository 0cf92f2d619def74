"""Time a model and some of its layers with a clock, for models that a profiler would slow unevenly."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

Forward = Callable[[torch.nn.Module, Any], object]

REPEATS = 5


def shortest_times(
    model: torch.nn.Module, layers: Mapping[str, torch.nn.Module], forward: Forward, batch: object
) -> tuple[float, dict[str, float]]:
    """Nanoseconds for the model without hooks, and for each layer that ran. A busy machine moves the minimum least."""
    whole = []
    for _ in range(REPEATS):
        started = _now()
        forward(model, batch)
        whole.append(_now() - started)
    passes: list[defaultdict[str, int]] = []

    def note(path: str, sign: int, *_: object) -> None:
        passes[-1][path] += sign * _now()

    with ExitStack() as hooks:
        for path, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(note, path, -1), prepend=True))
            hooks.enter_context(layer.register_forward_hook(partial(note, path, 1)))
        for _ in range(REPEATS):
            passes.append(defaultdict(int))
            forward(model, batch)
    return min(whole), {path: min(each[path] for each in passes) for path in list(passes[0])}


def _now() -> int:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter_ns()
