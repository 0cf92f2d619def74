"""Apply plans to pretrained models for real, and score them on fresh inputs against a scan and random choices.

    plan_quality.py [CASE ...]

A quarter of the layers are kept. The scan quantises one layer at a time, on the inputs that the plan saw.
"""

import copy
import math
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch

import tracemill
from pretrained import MODELS, forward, matrix_products, rounded, weight_matrix
from tracemill.capture.sensitivity import measure_sensitivity


def fake_w8a8(model, names):
    """Weights per channel, and activations per tensor."""
    for module in map(model.get_submodule, names):
        weight_matrix(module).copy_(rounded(weight_matrix(module), 8))
        module.register_forward_pre_hook(lambda _, given: rounded(given[0].flatten(), 8).view_as(given[0]))


def fake_w4(model, names):
    for module in map(model.get_submodule, names):
        weight_matrix(module).copy_(rounded(weight_matrix(module), 4, 32))


def dynamic_int8(model, names):
    torch.ao.quantization.quantize_dynamic(model, set(names), inplace=True)


def torchao_int8(model, names):
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    quantize_(model, Int8DynamicActivationInt8WeightConfig(), lambda _, path: path in names)


CASES = {
    "DistilBERT, dynamic int8": ("DistilBERT", dynamic_int8),
    "MiniLM, torchao int8": ("MiniLM", torchao_int8),
    "SmolLM2, fake W4": ("SmolLM2", fake_w4),
    "ResNet-18, fake W8A8": ("ResNet-18", fake_w8a8),
}


def quantised(model, method, names):
    method(model := copy.deepcopy(model), names)
    return model


def sqnr_db(model, batches, exact):
    error = sum(float((forward(model, batch) - own).square().sum()) for batch, own in zip(batches, exact, strict=True))
    return 10 * math.log10(sum(float(own.square().sum()) for own in exact) / error) if error else math.inf


def milliseconds(model, batch):
    times = []
    for _ in range(9):
        started = time.perf_counter()
        forward(model, batch)
        times.append(time.perf_counter() - started)
    return 1e3 * statistics.median(times)


def planned(model, target, batches, keep):
    with tempfile.TemporaryDirectory() as scratch:
        measure_sensitivity(model, target, batches, Path(scratch, "out"))
        tracemill.ingest(Path(scratch, "out"), Path(scratch, "lake"), batch=True)
        with tracemill.open(Path(scratch, "lake")) as lake:
            return lake.plan("reference", "quantised", keep=keep)


def measure(name, method):
    model = MODELS[name].load()
    seen, fresh = ([MODELS[name].inputs(seed) for seed in seeds] for seeds in (range(3), range(3, 6)))
    exact_seen, exact_fresh = ([forward(model, batch) for batch in batches] for batches in (seen, fresh))
    layers = [path for path in matrix_products(model) if "pooler" not in path]
    keep = len(layers) // 4

    def keeping(kept):
        return quantised(model, method, [path for path in layers if path not in kept])

    plan = planned(model, keeping([]), seen, keep)
    scan = sorted(layers, key=lambda path: sqnr_db(quantised(model, method, [path]), seen, exact_seen))[:keep]
    chances = [random.Random(seed).sample(layers, keep) for seed in range(5)]
    none, ours, scanned, *others = (
        sqnr_db(keeping(kept), fresh, exact_fresh) for kept in ([], plan.ops, scan, *chances)
    )
    decibels = (none, statistics.mean(others), max(others), scanned, ours, plan.sqnr_db)
    times = plan.time_ns / 1e6, milliseconds(keeping(plan.ops), seen[0])
    return f"{keep} of {len(layers)}", *(f"{value:.1f}" for value in (*decibels, *times))


def main():
    torch.set_num_threads(1)
    print("| Model | Kept | None | Random | Best of 5 random | Scan | Plan | Predicted | Predicted ms | Measured ms |")
    print("|---" * 10 + "|")
    for case in sys.argv[1:] or CASES:
        print(f"| {case} | {' | '.join(measure(*CASES[case]))} |", flush=True)


if __name__ == "__main__":
    main()
