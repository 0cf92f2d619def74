"""Capture distilgpt2 in float32, and in bfloat16 with one planted fault, for `tracemill run` to find.

python examples/find_the_broken_layer.py out
tracemill run --batch out --compare fp32:bf16
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from tracemill.capture import DumpLayers, Profile, Schedule, VerifyOps

MODEL = "distilbert/distilgpt2"
BROKEN_LAYER = "h.3.mlp.c_fc"
TEXT = "A profiler shows where the time goes, and a dump of every layer shows where the precision went. " * 2


def round_to_four_bits(weight):
    step = weight.abs().max() / 7
    weight.copy_((weight / step).round() * step)


def capture(model, inputs, folder):
    # Step 0 warms up. The tools take different steps, so that the profile times the model alone.
    profile = Profile(folder, Schedule(start_step=1, end_step=4), model, level="optrace")
    dump = DumpLayers(folder, Schedule(start_step=4, end_step=5), model)
    verify = VerifyOps(folder, Schedule(start_step=5, end_step=6), model)
    with profile, dump, verify:
        for _ in range(6):
            with profile.step(), dump.step(), verify.step():
                model(**inputs, use_cache=False)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    inputs = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt").to(device)
    model = AutoModel.from_pretrained(MODEL).to(device, torch.float32).eval()
    capture(model, inputs, output / "fp32")

    model.to(torch.bfloat16)
    round_to_four_bits(model.get_submodule(BROKEN_LAYER).weight)
    capture(model, inputs, output / "bf16")
    print(
        f"The weight of {BROKEN_LAYER} was rounded to 4 bits. Now: tracemill run --batch {output} --compare fp32:bf16"
    )


if __name__ == "__main__":
    main()
