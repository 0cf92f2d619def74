"""Check a port of SmolLM2 with no map, find a mistake in it, and plan its quantisation to a size.

python examples/port_and_quantise.py out
"""

import argparse
import copy
from pathlib import Path

import torch
from small_llama import SmallLlama
from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_
from transformers import AutoModelForCausalLM, AutoTokenizer

import tracemill
from tracemill.capture import DumpLayers, Schedule, TorchCheck, measure_sensitivity

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Of 30, to be quick.
BLOCKS = 4
TEXTS = [
    "The night train was late again, so we shared a pot of tea on the platform and talked about the winter.",
    "He planted the beans in May, and picked the first of them in July, a week before the rain came back.",
]


@torch.no_grad()
def check_the_port(model, tokens, output):
    """The original makes one pass. The port makes a prefill and two decode steps."""
    with DumpLayers(output / "ports/original", Schedule(), model) as dump, dump.step():
        model(tokens)
    positions = torch.arange(tokens.shape[1])
    for run, port in {"port": SmallLlama(model), "wrong": SmallLlama(model, "head groups")}.items():
        with DumpLayers(output / "ports" / run, Schedule(), port) as dump:
            for piece in (positions[:-2], positions[-2:-1], positions[-1:]):
                with dump.step():
                    port(tokens[:, piece], piece)

    tracemill.ingest(output / "ports", output / "lake", batch=True)
    with tracemill.open(output / "lake") as lake:
        for run in ("port", "wrong"):
            lake.compare("original", run)
            print(lake.verdict("original", run))
        lake.save_mapping("original", "port", output / "map.json")
        print(*lake.inspect("original", "wrong").describe(), sep="\n")
        is_healthy, fault = (
            lake.verdict("original", "port").passes(fail_on_divergence=True),
            lake.verdict("original", "wrong").fault,
        )
    if not is_healthy or fault.op != "model.layers.0.self_attn[key]":
        raise SystemExit("The verdicts are wrong.")


def plan_for_size(model, batches, output):
    def in_int4(keep):
        def is_chosen(module, path):
            return isinstance(module, torch.nn.Linear) and path not in (*keep, "lm_head")

        quantize_(quantised := copy.deepcopy(model), IntxWeightOnlyConfig(torch.int4, PerGroup(32)), is_chosen)
        return quantised

    measure_sensitivity(model, in_int4([]), batches, output / "plans")
    tracemill.ingest(output / "plans", output / "lake", batch=True)
    with tracemill.open(output / "lake") as lake:
        plan = lake.plan("reference", "quantised", max_size="135MB", check=TorchCheck(model, in_int4, batches))
    print(*plan.ops, *plan.describe(), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32, num_hidden_layers=BLOCKS).eval()
    batches = [AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt") for text in TEXTS]
    check_the_port(model, batches[0].input_ids, output)
    plan_for_size(model, batches, output)


if __name__ == "__main__":
    main()
