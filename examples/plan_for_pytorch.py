"""Quantise DistilBERT to int8, ask which layers to keep in float32, and quantise it again without them.

python examples/plan_for_pytorch.py out
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

import tracemill
from tracemill.capture import measure_sensitivity

MODEL = "distilbert/distilbert-base-uncased"
TEXTS = [
    "The night train was late again, so we shared a pot of tea on the platform.",
    "Most of a model's layers survive eight bits, and a few of them do not.",
    "He planted the beans in May and picked the first of them in July.",
]
FRESH_TEXT = "The committee will meet on Thursday to decide who gets the corner office."


def in_int8(model, keep=()):
    layers = {path for path, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    return torch.ao.quantization.quantize_dynamic(model, layers - set(keep))


@torch.no_grad()
def sqnr_db(reference, model, inputs):
    exact = reference(**inputs).last_hidden_state
    return 20 * torch.log10(exact.norm() / (model(**inputs).last_hidden_state - exact).norm()).item()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL).eval()

    batches = [tokenizer(text, return_tensors="pt") for text in TEXTS]
    measure_sensitivity(model, quantised := in_int8(model), batches, output / "runs")
    tracemill.ingest(output / "runs", output / "lake", batch=True)
    with tracemill.open(output / "lake") as lake:
        plan = lake.plan("reference", "quantised", keep=9)
    print(*plan.ops, *plan.describe(), sep="\n")

    fresh = tokenizer(FRESH_TEXT, return_tensors="pt")
    before, after = sqnr_db(model, quantised, fresh), sqnr_db(model, in_int8(model, plan.ops), fresh)
    print(f"Measured on a fresh input: {before:.1f} dB, and {after:.1f} dB with the plan.")
    if after < before + 3:
        raise SystemExit("The plan did not help.")


if __name__ == "__main__":
    main()
