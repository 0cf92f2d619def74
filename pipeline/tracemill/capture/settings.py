"""What every tool is told: which steps to sample, and how it complains."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

from tracemill.errors import UsageError


class CaptureError(UsageError, ValueError):
    """A tool was set up wrongly."""


class CaptureWarning(UserWarning):
    """Something was not captured, and the job goes on."""


def warn(message: str) -> None:
    warnings.warn(f"tracemill: {message}", CaptureWarning, stacklevel=2)


@dataclass(frozen=True)
class Schedule:
    """Sample `start_step`, and each `every`-th step after it that is below `end_step`, on `ranks`.

    Steps count from 0. Without `end_step` sampling goes on to the end; without `ranks` every rank samples.
    """

    start_step: int = 0
    end_step: int | None = None
    every: int = 1
    ranks: Collection[int] | None = None

    def __post_init__(self) -> None:
        _require_whole("start_step", self.start_step, 0)
        _require_whole("every", self.every, 1)
        if self.end_step is not None:
            _require_whole("end_step", self.end_step, 0)
            if self.end_step < self.start_step:
                raise CaptureError(f"end_step ({self.end_step}) is before start_step ({self.start_step}).")
        if self.ranks is not None and not isinstance(self.ranks, Collection):
            raise CaptureError(f"ranks must be a list, such as [0], not {self.ranks!r}.")
        for rank in self.ranks or ():
            _require_whole("A rank", rank, 0)

    def has_step(self, step: int) -> bool:
        is_inside = step >= self.start_step and (self.end_step is None or step < self.end_step)
        return is_inside and (step - self.start_step) % self.every == 0

    def has_rank(self, rank: int) -> bool:
        return self.ranks is None or rank in self.ranks


def _require_whole(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise CaptureError(f"{name} must be a whole number of at least {least}, not {value!r}.")
