"""Apply plans to pretrained models for real, and score them on fresh inputs against a scan and random choices.

    plan_quality.py [CASE ...]

A quarter of the layers are kept. The scan quantises one layer at a time, on the inputs that the plan saw.
Pythia-70m, SmolLM2-8 and SmolLM2-30 set a plan against keeping the first and last block, by KL at the same size.
"""

import copy
import math
import random
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import torch
import transformers

import tracemill
from pretrained import MODELS, TEXTS, forward, matrix_products, rounded, weight_matrix
from tracemill.capture import TorchCheck, measure_sensitivity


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


def torchao_int4(model, names):
    from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_

    quantize_(model, IntxWeightOnlyConfig(torch.int4, PerGroup(32)), lambda _, path: path in names)


# With the number of blocks to keep. Pythia has no more.
LANGUAGE_MODELS = {
    "Pythia-70m": (MODELS["Pythia"].repository, 6),
    "SmolLM2-8": (MODELS["SmolLM2"].repository, 8),
    "SmolLM2-30": (MODELS["SmolLM2"].repository, 30),
}
FRESH_TEXTS = (
    "The museum reopened in June after a long repair of its roof. Visitors now enter through the garden, where a "
    "small cafe sells soup and bread, and the old ticket hall has become a room for children to draw and paint in.",
    "A battery stores energy in chemical form. When the circuit is closed, ions move through the liquid between the "
    "two plates, while electrons take the longer way through the wire and light the lamp on their way around.",
    "He missed the last bus, so he walked home along the canal. It was nearly two when he reached the door, and only "
    "then did he remember that he had left his keys on the desk at work, next to a cold cup of coffee.",
    "The council voted on Monday to lower the speed limit near schools. Shop owners had argued against the change, "
    "but a survey of parents found that most of them would let their children cycle if the traffic were slower.",
)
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


@contextmanager
def measured_lake(model, target, batches):
    with tempfile.TemporaryDirectory() as scratch:
        measure_sensitivity(model, target, batches, Path(scratch, "out"))
        tracemill.ingest(Path(scratch, "out"), Path(scratch, "lake"), batch=True, jobs=1)
        with tracemill.open(Path(scratch, "lake")) as lake:
            yield lake


def at_equal_size(repository, blocks):
    """KL is scored with PyTorch's own function, on 160 tokens that the plan did not see."""
    load = transformers.AutoModelForCausalLM.from_pretrained
    model = load(repository, dtype=torch.float32, num_hidden_layers=blocks, use_cache=False).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    seen, fresh = (
        torch.tensor([tokenizer(text).input_ids[:length] for text in texts])
        for texts, length in ((TEXTS, 22), (FRESH_TEXTS, 40))
    )
    layers = {path: module.weight.numel() for path, module in matrix_products(model).items() if ".layers." in path}
    rule = [path for path in layers if ".layers.0." in path or f".layers.{blocks - 1}." in path]

    def keeping(kept):
        return quantised(model, torchao_int4, set(layers) - set(kept))

    def at_random(seed):
        kept = []
        for path in random.Random(seed).sample(list(layers), len(layers)):
            kept += [path] * (sum(layers[each] for each in (*kept, path)) <= sum(map(layers.get, rule)))
        return kept

    @torch.no_grad()
    def log_shares(of):
        return of(fresh).logits.flatten(0, 1).log_softmax(-1)

    def kl(kept):
        return float(
            torch.nn.functional.kl_div(log_shares(keeping(kept)), exact, reduction="batchmean", log_target=True)
        )

    exact, check = log_shares(model), TorchCheck(model, keeping, seen)
    size = check.measure(rule).size_bytes
    with measured_lake(model, keeping([]), seen) as lake:
        plan = lake.plan("reference", "quantised", max_size=size, check=check)
        goal = plan.target_kl / 4
        checked = lake.plan("reference", "quantised", max_kl=goal, check=check)
    chances = [kl(at_random(seed)) for seed in range(5)]
    print(
        f"{repository}, {plan.target_bytes / 1e6:.1f} MB, at {size / 1e6:.1f} MB. KL on fresh text:",
        f"none {kl([]):.3g}, random {statistics.mean(chances):.3g} (best of 5 {min(chances):.3g}),",
        f"first and last {kl(rule):.3g}, plan {kl(plan.ops):.3g}",
    )
    print(*plan.describe(), f"With max_kl={goal:.3g}:", *checked.describe(), sep="\n")
    print(f"On fresh text: {kl(checked.ops):.3g}", flush=True)


def measure(name, method):
    model = MODELS[name].load()
    seen, fresh = ([MODELS[name].inputs(seed) for seed in seeds] for seeds in (range(3), range(3, 6)))
    exact_seen, exact_fresh = ([forward(model, batch) for batch in batches] for batches in (seen, fresh))
    layers = [path for path in matrix_products(model) if "pooler" not in path]
    keep = len(layers) // 4

    def keeping(kept):
        return quantised(model, method, [path for path in layers if path not in kept])

    with measured_lake(model, keeping([]), seen) as lake:
        plan = lake.plan("reference", "quantised", keep=keep)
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
    cases = sys.argv[1:] or [*CASES, *LANGUAGE_MODELS]
    if CASES.keys() & cases:
        print(
            "| Model | Kept | None | Random | Best of 5 random | Scan | Plan | Predicted | Predicted ms | Measured ms |"
        )
        print("|---" * 10 + "|")
    for case in sorted(cases, key=LANGUAGE_MODELS.__contains__):
        if case in LANGUAGE_MODELS:
            at_equal_size(*LANGUAGE_MODELS[case])
        else:
            print(f"| {case} | {' | '.join(measure(*CASES[case]))} |", flush=True)


if __name__ == "__main__":
    main()
