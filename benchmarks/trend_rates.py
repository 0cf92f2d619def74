"""Count the false alarms and misses of `trend` and of the gate, on seeded simulations.

A run's steps vary by 3% around its own level, and its level varies around the job's.
"""

import numpy as np

from tracemill.analysis.change_points import MAD_TO_DEVIATION, changes_in
from tracemill.analysis.gate import Figure, measured

TRIALS, STEPS, STEP_NOISE = 2000, 20, 0.03
RUN_NOISE = 0.02
# Of a run's median: the level's noise, and what the steps add to it.
BETWEEN_RUNS = np.hypot(RUN_NOISE, 1.2533 * STEP_NOISE / STEPS**0.5)


def simulated(random, shifts):
    """Step times, a row for each run."""
    levels = np.asarray(shifts) + random.normal(0, RUN_NOISE, len(shifts))
    return np.exp(levels[:, None] + random.normal(0, STEP_NOISE, (len(shifts), STEPS)))


def marked(random, shifts):
    return changes_in(np.log(np.median(simulated(random, shifts), 1)), 0.001)[0]


def trend_rates(trials=TRIALS):
    random = np.random.default_rng(0)

    def rate(shifts, is_counted, count=trials):
        return np.mean([is_counted(marked(random, shifts)) for _ in range(count)])

    odd, step = np.zeros(20), np.repeat([0, 2 * BETWEEN_RUNS], 10)
    odd[12] = 0.3
    return {
        "a change marked among 10 unchanged runs": rate(np.zeros(10), bool),
        "a change marked among 20 unchanged runs": rate(np.zeros(20), bool),
        "a change marked among 200 unchanged runs": rate(np.zeros(200), bool, trials // 4),
        "a change marked among 20 runs, of which one is 35% slower": rate(odd, bool),
        "2 deviations found, with 10 runs on each side": rate(step, bool),
        "the same, placed to within 2 runs": rate(step, lambda found: any(abs(place - 10) <= 2 for place in found)),
    }


def gate_rates(runs, slowdown, limit=5, trials=TRIALS):
    random, outcomes = np.random.default_rng(1), []
    for _ in range(trials):
        steps = simulated(random, [0] * runs + [np.log1p(slowdown / 100)])
        medians = np.median(steps, 1)
        spreads = MAD_TO_DEVIATION * np.median(np.abs(steps - medians[:, None]), 1) / medians
        *bases, new = (Figure(*each, STEPS) for each in zip(medians, spreads, strict=True))
        outcomes.append(measured("max_slowdown", "", bases, new).outcome(limit))
    return {outcome: outcomes.count(outcome) / trials for outcome in ("passed", "too_noisy", "failed")}


if __name__ == "__main__":
    for name, share in trend_rates().items():
        print(f"| {name} | {share:.1%} |")
    print("\n| Baseline runs | Slowdown | Passed | Too noisy | Failed |")
    for runs, slowdown in ((runs, slowdown) for runs in (1, 10) for slowdown in (0, 10)):
        print(f"| {runs} | {slowdown}% |", " | ".join(f"{s:.1%}" for s in gate_rates(runs, slowdown).values()), "|")
