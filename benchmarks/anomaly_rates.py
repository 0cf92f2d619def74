"""Measure the hits and false alarms of `first_anomaly`: python benchmarks/anomaly_rates.py [--trained]"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tracemill

CONTROLS = ("drift", "warm_up", "zero_start", "near_floor", "restarted")
FAULTS = ("sudden", "slow", "nan", "collapse", "one_rank", "after_restart", "gradient_near_floor")
LAYERS = 5
# Each statistic as a multiple of the tensor's scale, and of its noise.
STATS = {"max": (3.0, 1.5), "std": (1.0, 1.0)}

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Fault:
    layer: str
    rank: int
    step: int


def simulate(folder: Path, scenario: str, seed: int) -> Fault:
    """Write the logs of a chain of layers. What is returned applies only if the scenario is a fault."""
    random = np.random.default_rng([seed, (CONTROLS + FAULTS).index(scenario)])
    count = int(random.choice([12, 30, 80]))
    samples = np.arange(count)
    start = int(random.integers(count // 3, 2 * count // 3))
    if "restart" in scenario:
        samples = np.concatenate([samples[:start], samples[random.integers(start - 1) : count - 2]])
    steps = samples * int(random.choice([1, 10, 100]))
    layer, ranks = int(random.integers(LAYERS)), 2 if scenario == "one_rank" else 1
    faulty_rank = int(random.integers(ranks))
    age = np.maximum(np.arange(len(steps)) - start + 1, 0)
    scales = _healthy_scales(random, scenario, samples / count)
    folder.mkdir(parents=True)
    for rank in range(ranks):
        own = {tensor: scale.copy() for tensor, scale in scales.items()}
        if scenario in FAULTS and rank == faulty_rank:
            _plant(random, scenario, own, layer, age)
        (folder / f"nvdlfw_inspect_globalrank-{rank}.log").write_text(_log(random, own, steps.tolist()))
    return Fault(f"layers.{layer}", faulty_rank, int(steps[start]))


def _healthy_scales(random: np.random.Generator, scenario: str, progress: Floats) -> dict[str, Floats]:
    def trend(least: float, most: float) -> Floats:
        change = np.exp(random.uniform(np.log(least), np.log(most), (LAYERS, 1)))
        return np.asarray(change ** (1 - np.exp(-3 * progress)))

    weight, output = 0.05 * trend(0.8, 2.5), trend(0.5, 4)
    gradient = (1e-4 if "near_floor" in scenario else 0.05) * trend(0.1, 2)
    if scenario == "warm_up":
        ramp = 1 + random.uniform(2, 9) * np.minimum(progress / random.uniform(0.3, 0.6), 1)
        output, gradient = output * ramp, gradient * ramp
    if scenario == "zero_start":
        ramp = np.minimum(progress / random.uniform(0.2, 1), 1) ** 2
        weight, output = weight * ramp, output * ramp
    return {"weight": weight, "output": output, "gradient": gradient}


def _plant(
    random: np.random.Generator, scenario: str, scales: dict[str, Floats], layer: int, age: NDArray[np.int64]
) -> None:
    size = np.exp(random.uniform(np.log(10), np.log(1000)))
    if scenario == "gradient_near_floor":
        scales["gradient"][: layer + 1] *= np.where(age > 0, 10 * size, 1)
        return
    if scenario == "slow":
        factor = size ** (age / age.max())
    else:
        jumps: dict[str, float] = {"nan": np.nan, "collapse": 0.1 / size}
        factor = np.where(age > 0, jumps.get(scenario, float(size)), 1)
    scales["output"][layer:] *= factor
    scales["gradient"] *= factor
    if scenario != "one_rank" and random.random() < 0.5:
        scales["weight"][layer] *= factor
    if scenario == "nan":
        for scale in scales.values():
            scale[:, age > 1] = np.nan


def _log(random: np.random.Generator, scales: dict[str, Floats], steps: list[int]) -> str:
    noise = {"weight": 0.005, "output": random.uniform(0.02, 0.15), "gradient": random.uniform(0.05, 0.25)}
    order = [(layer, tensor) for layer in range(LAYERS) for tensor in ("weight", "output")]
    order += [(layer, "gradient") for layer in reversed(range(LAYERS))]
    series = {
        f"layers.{layer}_{tensor}_{stat}": (
            multiple * scales[tensor][layer] * np.exp(spread * noise[tensor] * random.standard_t(10, len(steps)))
        ).tolist()
        for layer, tensor in order
        for stat, (multiple, spread) in STATS.items()
    }
    return "".join(
        f"2026-01-05 10:00:00,000 - INFO - {name} \t\t\t\t iteration={step:06d} \t\t\t\t value={values[index]:.4f}\n"
        for index, step in enumerate(steps)
        for name, values in series.items()
    )


def measure(folder: Path, seeds: range) -> dict[str, Counter[str]]:
    """For each scenario, count the runs with an alarm, with the right layer and rank, and with the right step too."""
    planted = {
        (scenario, seed): simulate(folder / "logs" / f"{scenario}-{seed}", scenario, seed)
        for scenario in CONTROLS + FAULTS
        for seed in seeds
    }
    found = _first_anomalies(folder, "first_bad_step")
    counts: dict[str, Counter[str]] = {scenario: Counter() for scenario in CONTROLS + FAULTS}
    for (scenario, seed), fault in planted.items():
        if answer := found.get(f"{scenario}-{seed}"):
            counts[scenario]["alarm"] += 1
            if scenario in FAULTS:
                counts[scenario]["layer"] += (answer.layer, answer.rank) == (fault.layer, fault.rank)
                counts[scenario]["step"] += answer == fault
    return counts


def measure_trainings(folder: Path, seeds: range) -> dict[str, Counter[str]]:
    """Train each kind of model for each seed: twice healthy, and once with a fault. It needs PyTorch.

    For the kinds that were "tuned on" and those "held out", count the runs that are `healthy`, have a `false_alarm`,
    are `faulty`, are `detected` at or after the fault, and have its layer `named_first`.
    """
    import torch

    import small_trainings as small

    torch.set_num_threads(1)
    planted = {
        (kind, own, fault): small.train(folder / "logs" / f"{kind}-{own}-{fault}", kind, own, fault)
        for kind in small.BODIES
        for seed in seeds
        for own, fault in ((2 * seed, None), (2 * seed + 1, None), (seed, small.FAULTS[seed % len(small.FAULTS)]))
    }
    found = _first_anomalies(folder, "detected_step")
    counts: dict[str, Counter[str]] = {"tuned on": Counter(), "held out": Counter()}
    for (kind, seed, fault), (layer, start) in planted.items():
        count, answer = (
            counts["held out" if kind in small.HELD_OUT else "tuned on"],
            found.get(f"{kind}-{seed}-{fault}"),
        )
        count["faulty" if fault else "healthy"] += 1
        if answer and not fault:
            count["false_alarm"] += 1
        elif answer and answer.step >= start:
            count["detected"] += 1
            count["named_first"] += answer.layer == layer
    return counts


def _first_anomalies(folder: Path, step: str) -> dict[str, Fault]:
    tracemill.ingest(sorted((folder / "logs").iterdir()), folder / "lake", jobs=1)
    with tracemill.open(folder / "lake") as lake:
        rows = lake.connection.sql(f"SELECT run, layer, rank, {step} FROM first_anomaly").fetchall()
    return {run: Fault(*rest) for run, *rest in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, help="seeds: 50 by default, or 15 with --trained")
    parser.add_argument("--trained", action="store_true", help="train small models, in place of simulating logs")
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (options.runs or (15 if options.trained else 50)))
    with tempfile.TemporaryDirectory() as folder:
        counts = (measure_trainings if options.trained else measure)(Path(folder), seeds)
    if options.trained:
        print("| Models | False alarms | Faults detected | Layer named first |\n|---|---|---|---|")
        for group, count in counts.items():
            hits = " | ".join(f"{count[key]} of {count['faulty']}" for key in ("detected", "named_first"))
            print(f"| {group} | {count['false_alarm']} of {count['healthy']} | {hits} |")
        return
    print("| Scenario | Runs | Alarms | Right layer and rank | And right step |\n|---|---|---|---|---|")
    for scenario, count in counts.items():
        hits = f"{count['layer']} | {count['step']}" if scenario in FAULTS else "- | -"
        print(f"| `{scenario}` | {len(seeds)} | {count['alarm']} | {hits} |")


if __name__ == "__main__":
    main()
