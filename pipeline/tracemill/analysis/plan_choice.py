"""Choose the layers that meet a goal. The view `_plan_layers` predicts what each gains and costs."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from tracemill.analysis.knapsack import best_choices
from tracemill.errors import TracemillError, UsageError

# A layer that costs nothing still counts for this much, so that none is kept without need.
_LEAST_COST = 1e-9
_MEASURE_AGAIN = "Measure the sensitivities again if they are from an earlier release."


@dataclass(frozen=True)
class Layer:
    op: str
    module: str | None
    op_type: str | None
    noise_share: float | None
    noise: float
    kl: float | None
    extra_ns: float | None
    model_ns: float | None
    saves_time: bool
    extra_bytes: int | None
    model_bytes: int | None
    size_changes: list[dict[str, Any]] | None


@dataclass(frozen=True)
class Goal:
    keep: int | None
    min_sqnr: float | None
    max_slowdown: float | None
    max_size: int | None
    max_kl: float | None

    def __post_init__(self) -> None:
        if len(given := [value for value in astuple(self) if value is not None]) != 1:
            raise UsageError("Give one of `keep=`, `max_size=`, `max_kl=`, `min_sqnr=` and `max_slowdown=`.")
        if math.isnan(given[0]) or (self.keep is not None and not (isinstance(self.keep, int) and self.keep >= 0)):
            raise UsageError("`keep=` is a whole number from 0, and the other goals are numbers.")
        if (self.max_kl or 0) < 0 or (self.max_size or 0) < 0:
            raise UsageError("`max_size=` and `max_kl=` cannot be negative.")

    @property
    def max_error(self) -> float | None:
        """The KL or the noise that is allowed, if the goal is one of quality."""
        return self.max_kl if self.min_sqnr is None else noise_of(self.min_sqnr)


class Chooser:
    """Layers are named by their places in `layers`, where the most sensitive comes first."""

    def __init__(self, layers: Sequence[Layer], goal: Goal) -> None:
        self.has_kl = all(layer.kl is not None for layer in layers)
        by_kl = self.has_kl and goal.min_sqnr is None
        ranked = sorted((-((layer.kl or 0) if by_kl else layer.noise), layer.op, n) for n, layer in enumerate(layers))
        self.layers, self._errors = [layers[n] for _, _, n in ranked], [-error for error, _, _ in ranked]
        self._goal, self._whole = goal, layers[0]
        self._is_timed = all(layer.extra_ns is not None for layer in layers)
        # Fake quantisation saves no bytes.
        self._saves_size = bool(self._whole.model_bytes) and any((layer.extra_bytes or 0) > 0 for layer in layers)
        if goal.max_kl is not None and not self.has_kl:
            raise TracemillError(f"`max_kl=` needs a model whose output is logits. {_MEASURE_AGAIN}")
        if goal.max_size is not None and not self._saves_size:
            cause = "no layer is smaller when quantised" if self._whole.model_bytes else "none were recorded"
            raise TracemillError(f"`max_size=` needs the layers' sizes, and {cause}. {_MEASURE_AGAIN}")
        if goal.max_slowdown is not None and not (self._is_timed and self._whole.model_ns):
            raise TracemillError("`max_slowdown=` needs the time of the model and of every layer. Try `keep=`.")

    def choose(self) -> tuple[list[int], bool]:
        """The layers, and whether they are predicted to meet the goal."""
        goal, count = self._goal, len(self.layers)
        if goal.keep is not None:
            return list(range(min(goal.keep, count))), goal.keep <= count
        if goal.max_error is not None:
            return self.extended([], goal.max_error), True
        if goal.max_size is not None:
            return self.within_size(goal.max_size)
        allowed_ns = (self._whole.model_ns or 0) * (goal.max_slowdown or 0) / 100
        # A table takes no time to speak of, but is not worth doubling the model unless it halves the error.
        half, start = self.error_left([]) / 2, self._whole.model_bytes or math.inf
        worthy = [
            n for n, layer in enumerate(self.layers) if (layer.extra_bytes or 0) <= start or self._errors[n] >= half
        ]
        return self._best_within({n: self.layers[n].extra_ns or 0 for n in worthy}, allowed_ns)

    def extended(self, kept: Collection[int], max_error: float) -> list[int]:
        """These, and the cheapest others that bring the predicted error down to `max_error`."""
        rest = [number for number in range(len(self.layers)) if number not in kept]
        choices = best_choices([self._errors[n] for n in rest], [self._cost(self.layers[n]) for n in rest])
        choice = next(each for each in choices if each.forgone <= max_error)
        return sorted([*kept, *(rest[place] for place in choice.items())])

    def within_size(self, max_size: int) -> tuple[list[int], bool]:
        start = self._whole.model_bytes or 0
        chosen, _ = self._best_within(
            dict(enumerate(layer.extra_bytes or 0 for layer in self.layers)), max_size - start
        )
        # A tied weight was counted for each of its layers, so more may fit.
        for number, error in enumerate(self._errors):
            if error and number not in chosen and (self.size_bytes([*chosen, number]) or 0) <= max_size:
                chosen.append(number)
        return sorted(chosen), (self.size_bytes(chosen) or 0) <= max_size

    def error_left(self, kept: Collection[int]) -> float:
        return math.fsum(error for number, error in enumerate(self._errors) if number not in kept)

    def size_bytes(self, kept: Collection[int]) -> int | None:
        if self._whole.model_bytes is None:
            return None
        changes = (change for number in kept for change in self.layers[number].size_changes or ())
        counts = Counter((change["weight"], change["change_bytes"], change["needs"]) for change in changes)
        return self._whole.model_bytes + sum(int(size) for (_, size, needs), n in counts.items() if n >= needs)

    def _best_within(self, costs: dict[int, float], allowed: float) -> tuple[list[int], bool]:
        numbers = list(costs)
        choices = best_choices([self._errors[n] for n in numbers], list(costs.values()))
        within = [choice for choice in choices if choice.cost <= allowed]
        return [numbers[place] for place in (within[-1] if within else choices[0]).items()], bool(within)

    def _cost(self, layer: Layer) -> float:
        """A percent of the model's size counts as much as a percent of its time."""
        shares = []
        if self._saves_size:
            shares.append((layer.extra_bytes or 0) / (layer.model_bytes or 1))
        if self._is_timed and layer.saves_time:
            shares.append((layer.extra_ns or 0) / (layer.model_ns or 1))
        return sum(max(share, _LEAST_COST) for share in shares) if shares else 1


def noise_of(sqnr_db: float) -> float:
    # Beyond this a float overflows.
    return math.pow(10, min(-sqnr_db / 10, 308))
