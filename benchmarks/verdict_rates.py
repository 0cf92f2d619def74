"""Count how often the verdict names a fault planted in a pretrained model, and how often it blames a healthy run.

    verdict_rates.py [--tuning] [--kind KIND] [--keep FOLDER] [MODEL ...]

Without models it runs those that were kept out of all tuning.
"""

import argparse
import json
import shutil
import tempfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import torch

import tracemill
from anomaly_rates import measure_trainings
from pretrained import MODELS, PRECISIONS
from tracemill.analysis.compare.command import commit_comparison
from tracemill.analysis.compare.options import CompareOptions
from verdict_ports import port_trials
from verdict_runs import ONNX_RECIPES, Trial, decoding, one_pass, onnx_trials, pytorch_trials

TUNING = (
    "distilgpt2",
    "SmolLM2",
    "DistilBERT",
    "DINOv2",
    "Whisper tiny",
    "ResNet-50",
    "MiniLM",
    "wav2vec 2.0",
    "T5",
    "Pythia",
    "GPT-2",
)
DECODERS = [name for name, model in MODELS.items() if model.architecture == "decoder"]
# For each kind of run: what records its trials, its precisions, and the models that it suits.
KINDS = {
    "one pass": (partial(pytorch_trials, one_pass), PRECISIONS, MODELS),
    "decoding": (partial(pytorch_trials, decoding), ("float32", "float16", "bfloat16"), DECODERS),
    "port": (port_trials, ("float32", "bfloat16"), DECODERS),
    "ONNX": (onnx_trials, ONNX_RECIPES, ("MiniLM", "DINOv2", "ResNet-18", "Whisper base")),
}
TRAINING_SEEDS = range(4)
COLUMNS = ("Faults", "Named first", "In the top three", "Passed the gate", "Healthy runs", "False alarms")


def comparisons_of(trial):
    """By mode. Captured dumps say what is quantised and what fed what, and plain ones do not."""
    found = {"": (trial.reference, trial.run, None)}
    if trial.baseline:
        found[", plain .npz"] = (f"plain {trial.reference}", f"plain {trial.run}", None)
        found[", with a baseline"] = (f"plain {trial.reference}", trial.run, trial.baseline)
    return found


def compare_all(trials, folder, lake_path):
    comparisons = [comparison for trial in trials for comparison in comparisons_of(trial).values()]
    runs = {run for comparison in comparisons for run in comparison if run}
    tracemill.ingest([folder / run for run in runs if not run.startswith("plain ")], lake_path, jobs=1)
    if plain := [folder / f"{run.removeprefix('plain ')}.npz" for run in runs if run.startswith("plain ")]:
        tracemill.ingest(plain, lake_path, run_prefix="plain ", jobs=1)
    with tracemill.open(lake_path) as lake:
        for reference, target, baseline in comparisons:
            commit_comparison(lake.database, reference, target, CompareOptions(baseline=baseline), 1)


def outcomes(trials, lake_path):
    """For each trial and mode: the op that was named, the first three suspects, and whether a guess stops the gate."""
    with tracemill.open(lake_path) as lake:
        found = lake.sql("SELECT reference_run, target_run, op, is_fault FROM suspects WHERE place <= 3").rows()
        guessed = lake.sql("SELECT reference_run, target_run FROM comparisons WHERE is_precision_assumed").rows()
    for trial in trials:
        for mode, (*runs, _) in comparisons_of(trial).items():
            own = [row for row in found if list(row[:2]) == runs]
            yield trial, mode, own[0][2] if own and own[0][3] else None, [row[2] for row in own], tuple(runs) in guessed


def measure(kind, name, precision, keep):
    with tempfile.TemporaryDirectory() as scratch:
        home = (keep or Path(scratch)) / f"{kind} {name} {precision}"
        if not (home / "trials.json").exists():
            shutil.rmtree(home, ignore_errors=True)
            home.mkdir(parents=True)
            if trials := list(KINDS[kind][0](name, precision, Path(scratch))):
                compare_all(trials, Path(scratch), home / "lake")
            (home / "trials.json").write_text(json.dumps(trials))
        if trials := [Trial(*trial) for trial in json.loads((home / "trials.json").read_text())]:
            yield from outcomes(trials, home / "lake")


def counts_of(trial, named, three, is_guessed):
    if not trial.fault:
        return {"Healthy runs": 1, "False alarms": named is not None}
    is_first, is_listed = named in trial.culprits, not set(three).isdisjoint(trial.culprits)
    return dict(zip(COLUMNS, (1, is_first, is_listed, not (named or is_guessed)), strict=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--tuning", action="store_true", help="run the models on which the rule was chosen")
    parser.add_argument("--kind", action="append", choices=[*KINDS, "training"], help="only this kind of run")
    parser.add_argument("--keep", type=Path, help="keep the lakes here and reuse them, to try another rule")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    names = arguments.models or [name for name in MODELS if (name in TUNING) == arguments.tuning]
    table = defaultdict(Counter)
    for kind in (kind for kind in KINDS if kind in (arguments.kind or KINDS)):
        for name, precision in ((n, p) for n in names if n in KINDS[kind][2] for p in KINDS[kind][1]):
            for trial, mode, named, three, is_guessed in measure(kind, name, precision, arguments.keep):
                for row in (f"{kind}{mode}",) if mode else (f"{kind}, {precision}", "all"):
                    table[row].update(counts_of(trial, named, three, is_guessed))
                if named not in (trial.culprits or [None]):
                    print(f"{kind}{mode}, {name}, {precision}, {trial.run}, {trial.fault}: {trial.culprits}; {named}")
    if "training" in (arguments.kind or ["training"]):
        with tempfile.TemporaryDirectory() as scratch:
            counts = measure_trainings(Path(scratch), TRAINING_SEEDS)["tuned on" if arguments.tuning else "held out"]
        print(f"Training: {dict(counts)}")
    print("| Run |", " | ".join(COLUMNS), "|\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for row, counts in sorted(table.items(), key=lambda item: item[0] == "all"):
        print(f"| {row} |", " | ".join(str(int(counts[column])) for column in COLUMNS), "|")


if __name__ == "__main__":
    main()
