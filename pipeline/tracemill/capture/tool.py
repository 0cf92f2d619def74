"""What the tools share: following the schedule, in a plain loop or under a Hugging Face Trainer."""

import atexit
import operator
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypedDict

import torch

from tracemill.capture.files import clear_step, numbered_folders
from tracemill.capture.hooks import add_hook
from tracemill.capture.modules import is_compiled
from tracemill.capture.settings import CaptureError, Schedule, warn
from tracemill.capture.trainer import TrainerCallback, call_if_training_raises
from tracemill.capture_records import Precision, Scope

_DTYPES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}


def dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def float_dtype(option: str, given: "str | torch.dtype") -> "torch.dtype":
    name = _DTYPES.get(dtype_name(given), dtype_name(given))
    if name not in _DTYPES.values():
        raise CaptureError(f"{option} must be one of {', '.join(_DTYPES.values())}, not {given!r}.")
    return getattr(torch, name)


def declared_precision(torch_dtype: "str | torch.dtype | None", fp16: bool | None, bf16: bool | None) -> Precision:
    if fp16 and bf16:
        raise CaptureError("fp16 and bf16 are both true. Mixed precision uses one of them.")
    name = None if torch_dtype in (None, "auto") else dtype_name(float_dtype("torch_dtype", torch_dtype))
    return Precision(name, bool(fp16), bool(bf16)) if fp16 or bf16 else Precision(name, fp16, bf16)


def observe_precision(declared: Precision, model: "torch.nn.Module | None", undo: ExitStack) -> Precision:
    """A copy of `declared` whose gaps are filled as the model runs, until `undo` closes."""
    seen = Precision(declared.torch_dtype, declared.fp16, declared.bf16)
    weights = [weight for weight in model.parameters() if weight.is_floating_point()] if model is not None else []
    if model is None or not weights:
        return seen
    largest = max(weights, key=lambda weight: 0 if torch.nn.parameter.is_lazy(weight) else weight.numel())
    seen.torch_dtype = seen.torch_dtype or dtype_name(largest.dtype)
    device = largest.device.type

    def look(*_: object) -> None:
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        if not (seen.fp16 or seen.bf16):
            seen.fp16, seen.bf16 = dtype == torch.float16, dtype == torch.bfloat16

    if (seen.fp16 is None or seen.bf16 is None) and torch.amp.is_autocast_available(device):
        # A model may enter autocast inside its own forward. Hooks inside a compiled one would have it compiled again.
        for module in [model] if is_compiled(model) else model.modules():
            if not isinstance(module, torch.jit.ScriptModule):
                add_hook(module.register_forward_pre_hook, look, undo)
    return seen


class PrecisionOptions(TypedDict, total=False):
    """The weights' dtype, and the kind of mixed precision. Those left out are found from the Trainer or the model."""

    torch_dtype: "str | torch.dtype | None"
    fp16: bool | None
    bf16: bool | None


@dataclass(frozen=True)
class Sample:
    """One sampled step on this rank."""

    step: int
    rank: int
    folder: Path
    precision: Precision
    scope: Scope
    # Closed when the step ends, however it ends.
    undo: ExitStack


class Tool(TrainerCallback):
    # How many steps tools have begun and ended, so that a profile can tell whether it is timing another tool too.
    samples_begun = samples_ended = 0
    # Globs for what the tool writes in a step's folder.
    _FILES: tuple[str, ...] = ()

    def __init__(
        self,
        output: str | os.PathLike[str],
        schedule: Schedule,
        model: "torch.nn.Module | None" = None,
        *,
        torch_dtype: "str | torch.dtype | None" = None,
        fp16: bool | None = None,
        bf16: bool | None = None,
    ) -> None:
        if not isinstance(output, str | os.PathLike) or not isinstance(schedule, Schedule):
            raise CaptureError(f"{type(self).__name__} takes an output folder, a Schedule and then the model.")
        self.output = Path(output).expanduser().absolute()
        self.schedule = schedule
        self.model = self._given_model = model
        self._declared = self._precision = declared_precision(torch_dtype, fp16, bf16)
        self._next_step = 0
        self._has_reached_schedule = self._has_begun = self._has_failed = False
        self._undo: ExitStack | None = None
        if model is not None:
            self._check_model()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.close()
            self._warn_if_idle()
        else:
            self._abort()

    def step(self, number: int | None = None) -> AbstractContextManager[None]:
        """Wrap one step of a plain loop in this. Steps count from 0, unless they are given a `number`."""
        return _Step(self, number)

    def close(self) -> None:
        """Stop, and write what has been captured."""
        self._end()
        self._close_window()
        atexit.unregister(self.close)

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        self.close()
        self._has_begun = False
        self.model = model if self._given_model is None else self._given_model
        self._check_model()
        own = self._precision = self._declared
        if own.fp16 is None and own.bf16 is None and (args.fp16 or args.bf16):
            self._precision = Precision(own.torch_dtype, args.fp16, args.bf16)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._begin(state.global_step)
        if self._undo:
            call_if_training_raises(self._abort, self._undo)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._end()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.__exit__(None)

    def _capture(self, sample: Sample) -> None:
        """Install whatever captures this step, and put its removal on `sample.undo`."""
        raise NotImplementedError

    def _check_model(self) -> None:
        """Raise CaptureError now, and not hours later at the first sample, if the tool cannot work on the model."""

    def _close_window(self) -> None:
        """End whatever lasts from one sampled step to the next."""

    def _required_model(self) -> torch.nn.Module:
        if self.model is None:
            raise CaptureError(f"Outside a Trainer, give {type(self).__name__} the model.")
        return self.model

    def _scope(self) -> Scope:
        own = self.schedule
        return Scope(
            own.start_step, own.end_step, own.every, None if own.ranks is None else tuple(own.ranks), _world_size()
        )

    def _abort(self) -> None:
        self._has_failed = True
        self.close()
        self._has_failed = False

    def _clear_earlier_job(self, first_step: int) -> None:
        """Its later steps must not pass for this job's. Those before a resumed job's first step are its own past."""
        own, size = _current_rank(), _world_size()
        for rank_folder, rank in numbered_folders(self.output, "rank_").items():
            # Each rank clears its own, since the others may be writing already.
            if rank == own or (own == 0 and size and rank >= size):
                for folder, step in numbered_folders(rank_folder, "step_").items():
                    if step >= first_step:
                        with self._surviving():
                            clear_step(folder, self._FILES)

    def _begin(self, step: int) -> None:
        self._end()
        if not self._has_begun:
            self._has_begun = True
            with self._surviving():
                self._clear_earlier_job(step)
        if step != self._next_step:
            self._close_window()
        self._next_step = step + 1
        if not self.schedule.has_step(step):
            return
        self._has_reached_schedule = True
        if not self.schedule.has_rank(rank := _current_rank()):
            return
        atexit.unregister(self.close)
        atexit.register(self.close)
        with self._surviving(), ExitStack() as undo:
            folder = self.output / f"rank_{rank}" / f"step_{step}"
            folder.mkdir(parents=True, exist_ok=True)
            clear_step(folder, self._FILES)
            precision = observe_precision(self._precision, self.model, undo)
            self._capture(Sample(step, rank, folder, precision, self._scope(), undo))
            self._undo = undo.pop_all()
            Tool.samples_begun += 1

    def _end(self) -> None:
        if self._undo:
            undo, self._undo = self._undo, None
            with self._surviving():
                undo.close()
            if not self.schedule.has_step(self._next_step):
                self._close_window()
                atexit.unregister(self.close)
            Tool.samples_ended += 1

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            warn(f"{type(self).__name__} cannot write under {self.output}: {error}")

    def _warn_if_idle(self) -> None:
        if not self._has_reached_schedule:
            self._has_reached_schedule = True
            cause = (
                f"no step was in {self.schedule}" if self._next_step else "no step was wrapped in `with tool.step():`"
            )
            warn(f"{type(self).__name__} captured nothing: {cause}.")


class _Step:
    """A class, since it runs on every step and a generator would cost several times as much."""

    def __init__(self, tool: Tool, number: int | None) -> None:
        self._tool, self._number = tool, number

    def __enter__(self) -> None:
        self._tool._begin(self._tool._next_step if self._number is None else operator.index(self._number))

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self._tool._end()
        else:
            self._tool._abort()


def _world_size() -> int | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_world_size())
    return (int(size) or None) if (size := os.environ.get("WORLD_SIZE", "")).isdecimal() else None


def _current_rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    return int(rank) if (rank := os.environ.get("RANK", "")).isdecimal() else 0
