"""Count how often the verdict names a fault planted in a pretrained model, and how often it blames a healthy run.

    verdict_rates.py [--tuning] [--keep FOLDER] [MODEL ...]

Without models it runs those on which the rule was not chosen. A fault counts if it is visible: if it changes the first
tensor that it touches by more than the healthy run's error there.
"""

import argparse
import json
import random
import shutil
import tempfile
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file

import tracemill
from model_faults import FAULTS, NoPlaceError, planted
from pretrained import MODELS, PRECISIONS, forward, in_precision
from tracemill.analysis.compare.command import compare
from tracemill.analysis.compare.options import CompareOptions
from tracemill.capture import DumpLayers, Schedule

TUNING = ("distilgpt2", "SmolLM2", "DistilBERT", "DINOv2", "Whisper tiny", "ResNet-50")
HEALTHY_RUNS = 3
# Captured dumps say what is quantised and what fed what. Plain ones have only names, order and float32 values.
MODES = ("captured", "plain", "baseline")


def dump(folder, model, inputs, precision, fault=None):
    with fault or nullcontext(), DumpLayers(folder, Schedule(), model) as tool, tool.step():
        forward(model, inputs, precision)
    tensors = {}
    for file in sorted(folder.rglob("*.safetensors")):
        ((name, values),) = load_file(file).items()
        tensors.setdefault(name, values.float().numpy())
    np.savez(folder.with_suffix(".npz"), **tensors)
    return tensors


def visible_culprit(reference, healthy, faulty):
    name = next((name for name in reference if name in healthy and (healthy[name] != faulty[name]).any()), None)
    if name is None:
        return None
    size, noise, signal = map(
        np.linalg.norm, (faulty[name] - healthy[name], healthy[name] - reference[name], reference[name])
    )
    return name if size > max(noise, 1e-5 * signal) else None


def record(name, precision, models, folder):
    """Dump the runs of one model in one precision. Yield each one's name, its input's number and its culprit."""
    reference, other = models
    # A second run that is healthy and not bit-identical has another attention kernel, or memory layout.
    first, second = (other, reference) if precision == "float32" else (reference, other)
    if (target := in_precision(first, precision)) is None:
        return
    inputs = [MODELS[name].inputs(seed) for seed in range(HEALTHY_RUNS)]
    baseline = in_precision(second, precision)
    exact, healthy = [], []
    for seed, given in enumerate(inputs):
        exact.append(dump(folder / f"reference{seed}", reference, given, "float32"))
        healthy.append(dump(folder / f"healthy{seed}", target, given, precision))
        dump(folder / f"baseline{seed}", baseline, given, precision)
        yield f"healthy{seed}", seed, None, None
    for number, fault in enumerate(FAULTS):
        seed, run = number % HEALTHY_RUNS, f"fault{number}"
        plant = planted(fault, target, reference, random.Random(f"{name} {precision} {fault}"))
        try:
            faulty = dump(folder / run, target, inputs[seed], precision, plant)
        except NoPlaceError:
            continue
        if culprit := visible_culprit(exact[seed], healthy[seed], faulty):
            yield run, seed, fault, culprit


def compare_all(trials, folder, lake_path):
    needed = {run for trial, seed, *_ in trials for run in (trial, f"reference{seed}", f"baseline{seed}")}
    tracemill.ingest([folder / run for run in needed], lake_path, run_prefix="captured ", jobs=1)
    tracemill.ingest([folder / f"{run}.npz" for run in needed], lake_path, run_prefix="plain ", jobs=1)
    with tracemill.open(lake_path) as lake:
        for run, seed, *_ in trials:
            reference = f"reference{seed}"
            compare(lake.database, f"captured {reference}", f"captured {run}", CompareOptions(), None)
            compare(lake.database, f"plain {reference}", f"plain {run}", CompareOptions(), None)
            options = CompareOptions(baseline=f"captured baseline{seed}")
            compare(lake.database, f"plain {reference}", f"captured {run}", options, None)


def verdicts(trials, lake_path):
    """For each trial and mode: its fault, the culprit, the op that was named, and the first three suspects."""
    with tracemill.open(lake_path) as lake:
        found = lake.sql("SELECT reference_run, target_run, op, is_fault FROM suspects WHERE place <= 3").rows()
    for run, _, fault, culprit in trials:
        for mode, kinds in zip(MODES, (("captured",) * 2, ("plain",) * 2, ("plain", "captured")), strict=True):
            own = [row for row in found if row[0].startswith(kinds[0]) and row[1] == f"{kinds[1]} {run}"]
            yield mode, fault, culprit, own[0][2] if own and own[0][3] else None, [row[2] for row in own]


def measure(name, keep):
    models = None
    for precision in PRECISIONS:
        with tempfile.TemporaryDirectory() as scratch:
            home = (keep or Path(scratch)) / f"{name} {precision}"
            if not (home / "trials.json").exists():
                shutil.rmtree(home, ignore_errors=True)
                home.mkdir(parents=True)
                models = models or (MODELS[name].load(), MODELS[name].load(variant=True))
                if trials := list(record(name, precision, models, Path(scratch))):
                    compare_all(trials, Path(scratch), home / "lake")
                (home / "trials.json").write_text(json.dumps(trials))
            if trials := json.loads((home / "trials.json").read_text()):
                yield from ((precision, *verdict) for verdict in verdicts(trials, home / "lake"))


def print_table(results):
    groups = defaultdict(list)
    for precision, mode, _, *verdict in results:
        groups[precision, mode].append(verdict)
        groups["all", mode].append(verdict)
    print(
        "| Precision | Faults | Healthy runs |",
        " | ".join(f"{mode}: first, in three, false alarms" for mode in MODES),
        "|",
    )
    print("|---" * (3 + len(MODES)) + "|")
    for precision in (*PRECISIONS, "all"):
        cells = []
        for mode in MODES:
            faults = [verdict for verdict in groups[precision, mode] if verdict[0]]
            healthy = [named for culprit, named, _ in groups[precision, mode] if not culprit]
            first = sum(culprit == named for culprit, named, _ in faults)
            listed = sum(culprit in three for culprit, _, three in faults)
            cells.append(f"{first}, {listed}, {sum(map(bool, healthy))}")
        print(f"| {precision} | {len(faults)} | {len(healthy)} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--tuning", action="store_true", help="run the models on which the rule was chosen")
    parser.add_argument("--keep", type=Path, help="keep the lakes here and reuse them, to try another rule")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    results = []
    for name in arguments.models or [name for name in MODELS if (name in TUNING) == arguments.tuning]:
        for result in measure(name, arguments.keep):
            results.append(result)
            precision, mode, fault, culprit, named, three = result
            if named != culprit:
                print(
                    f"{name}, {precision}, {mode}, {fault}: {culprit}; named {named}; listed {culprit in three}",
                    flush=True,
                )
    print_table(results)


if __name__ == "__main__":
    main()
