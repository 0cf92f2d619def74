"""Hold a run's figures against limits, allowing for the noise between runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, stdev
from typing import Literal

from tracemill.analysis.change_points import LEAST_NOISE, changes_in
from tracemill.errors import UsageError

Outcome = Literal["passed", "failed", "too_noisy"]
Limit = Literal["max_slowdown", "max_memory_growth", "max_bandwidth_drop"]

# Student's t at 97.5%, from 3 degrees of freedom.
_T = (3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)
_Z = 1.96
# What the spread between steps suggests counts as this many of the baseline's runs.
_PRIOR_RUNS = 2
# Whole processes differ by half as much as the steps of one on a quiet machine, and by as much at this spread.
_QUIET_SHARE, _BUSY_SPREAD = 0.5, 0.1
# A baseline of this many runs drops one that lies this many median deviations out.
_RUNS_TO_DROP_ONE, _ODD = 5, 8
_ENOUGH_RUNS = 5
# What a figure is taken to vary by where there is only one sample.
UNKNOWN_SPREAD = 0.03
_MISSING = {
    "max_memory_growth": "the runs have no peak memory in common (profile with `profile_memory=True`)",
    "max_bandwidth_drop": "the runs have no bandwidth in common (that takes collectives of the same size)",
}


@dataclass(frozen=True)
class Figure:
    """One run's value, and how much its samples vary, as a share of it."""

    value: float
    spread: float
    samples: int
    # For a mean, its value without the slowest step.
    without_slowest: float | None = None

    @property
    def variance(self) -> float:
        """Of its logarithm from run to run, as far as one run can tell."""
        share = min(1, _QUIET_SHARE + (1 - _QUIET_SHARE) * self.spread / _BUSY_SPREAD)
        return self.spread**2 * min(1, share**2 + 1 / self.samples)


@dataclass(frozen=True)
class Measured:
    """One figure of the new run beside its baseline's."""

    # The keyword of `Diff.gate` that limits it.
    limit: Limit
    name: str
    # In the direction that is worse, against the median of the baseline's runs.
    change_percent: float
    # How far two runs of unchanged code may lie apart.
    noise_percent: float
    # Whether the change is larger than that, also without the new run's slowest step.
    is_beyond_noise: bool
    baseline_runs: int
    # Most of the change is the new run's slowest step.
    is_one_step: bool = False
    # If the baseline got better, how many runs it has since. The change is then against those.
    runs_since_gain: int | None = None

    def outcome(self, limit: float) -> Outcome:
        """It fails if it is over the limit and no noise, and passes if it is under it by half the noise."""
        if self.change_percent + self.noise_percent / 2 <= limit:
            return "passed"
        # A limit below zero asks for a gain, which an unchanged run surely lacks.
        is_sure = self.is_beyond_noise or (limit <= 0 and self.change_percent - self.noise_percent > limit)
        return "failed" if is_sure and not self.change_percent <= limit else "too_noisy"

    def describe(self, limit: float) -> str:
        """The change, the noise and the limit, as text."""
        change = -self.change_percent if self.limit == "max_bandwidth_drop" else self.change_percent
        noise = f", with noise of {self.noise_percent:.1f}%" if self.noise_percent >= 0.05 else ""
        since = f" against the baseline's latest {self.runs_since_gain} runs" if self.runs_since_gain else ""
        lone = ", mostly through one slow step" * (self.is_one_step and self.change_percent > limit)
        allowed = f"a fall of {limit:g}%" if self.limit == "max_bandwidth_drop" else f"{limit:g}%"
        return f"{self.name} changed by {change:+.1f}%{since}{lone}{noise}, and {allowed} is allowed"


@dataclass(frozen=True)
class Gate:
    """The result of `Diff.gate`. Only `passed` is a pass."""

    outcome: Outcome
    # Those of the outcome, the worst first.
    reasons: list[str]
    # What to record, if it is too noisy to tell.
    advice: str | None = None

    def describe(self) -> str:
        """The outcome and its first reasons, as text."""
        word = {"passed": "Passed", "failed": "Failed", "too_noisy": "Too noisy to tell"}[self.outcome]
        return f"{word}: {'; '.join(self.reasons[:4])}." + (f" {self.advice}" if self.advice else "")


def measured(limit: Limit, name: str, baseline: Sequence[Figure], new: Figure) -> Measured:
    """The baseline is in order of time. A change of level in it is no noise, and a gain in it is to be kept."""
    values, sign = [figure.value for figure in baseline], -1 if limit == "max_bandwidth_drop" else 1
    starts, _ = changes_in([math.log(value) for value in values], LEAST_NOISE)
    levels = [values[start:stop] for start, stop in pairwise([0, *starts, len(values)])]
    logs = sorted((math.log(value / median(level)) for level in levels for value in level), key=abs)
    suggested = median(figure.variance for figure in baseline)
    if len(logs) >= _RUNS_TO_DROP_ONE and abs(logs[-1]) > _ODD * abs(logs[len(logs) // 2]):
        logs.pop()
    if (count := len(logs)) == 1:
        noise = _Z * math.sqrt(suggested + new.variance)
    else:
        freedom = count - 1 + _PRIOR_RUNS
        prior = _PRIOR_RUNS * max(suggested, new.variance)
        # Where the runs differ by more than their steps suggest, the runs decide alone.
        variance = max((prior + (count - 1) * stdev(logs) ** 2) / freedom, stdev(logs) ** 2)
        quantile = _T[freedom - 3] if freedom - 3 < len(_T) else _Z + 2.6 / freedom
        noise = quantile * math.sqrt(variance * (1 + 1 / count))
    has_gained = sign * math.log(median(values) / median(levels[-1])) > noise / 2
    base = median(levels[-1] if has_gained else values)
    whole, least = (sign * math.log(value / base) for value in (new.value, new.without_slowest or new.value))
    return Measured(
        limit, name, sign * 100 * (new.value - base) / base, 100 * math.expm1(min(noise, 10)), least > noise,
        len(baseline), whole > noise and least < whole / 2, len(levels[-1]) if has_gained else None,
    )  # fmt: skip


def gate(
    measures: Sequence[Measured], limits: Mapping[str, float | None], gaps: Sequence[str], unmeasured: Mapping[str, str]
) -> Gate:
    if not (given := {name: limit for name, limit in limits.items() if limit is not None}):
        raise UsageError("Give one of `max_slowdown=`, `max_memory_growth=` and `max_bandwidth_drop=`.")
    missing = {name: why for name, why in _MISSING.items() if all(each.limit != name for each in measures)}
    problems = [why for name, why in {**missing, **unmeasured}.items() if name in given] + list(gaps)
    judged = [each for each in measures if each.limit in given]
    judged.sort(key=lambda each: given[each.limit] - each.change_percent)

    def reasons(outcome: Outcome) -> list[str]:
        return [each.describe(given[each.limit]) for each in judged if each.outcome(given[each.limit]) == outcome]

    if failures := [*problems, *reasons("failed")]:
        return Gate("failed", failures)
    if not (doubts := reasons("too_noisy")):
        return Gate("passed", reasons("passed"))
    unsure = [each for each in judged if each.outcome(given[each.limit]) == "too_noisy"]
    if all(each.is_one_step for each in unsure):
        advice = "Record the new run again with more steps, to see whether the slow one recurs."
    elif (runs := min(each.baseline_runs for each in unsure)) < _ENOUGH_RUNS:
        advice = f"Record {_ENOUGH_RUNS} or more runs of the baseline, which has {runs}, and more steps in each."
    else:
        advice = "Record the baseline and the new run with more steps, or on a quieter machine. Or raise the limit."
    return Gate("too_noisy", doubts, advice)
