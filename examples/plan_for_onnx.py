"""Quantise MiniLM with ONNX Runtime, ask tracemill which layers to keep in float32, and quantise it again.

python examples/plan_for_onnx.py out
"""

import argparse
import logging
import shutil
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from tokenizers import Tokenizer

import tracemill

MODEL = "Xenova/all-MiniLM-L6-v2"
KEPT_LAYERS = 12
SAMPLE_TEXTS = (
    "A profiler shows where the time goes, and a dump of every layer shows where the precision went.",
    "The bakery on the corner opens at six, and by eight the rye bread is usually gone.",
)
FRESH_TEXT = "Heavy snow closed the mountain pass on Friday, so the mail arrived three days late."


class Calibration(CalibrationDataReader):
    def __init__(self, batches):
        self._batches = iter(batches)

    def get_next(self):
        return next(self._batches, None)


def encode(text):
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def sqnr_db(reference, target, batch):
    right, found = (InferenceSession(path).run(None, batch)[0] for path in (reference, target))
    return 10 * np.log10(np.square(right).sum() / np.square(found - right).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    output.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    fp32, int8, mixed = (output / f"{name}.onnx" for name in ("fp32", "int8", "mixed"))
    shutil.copyfile(hf_hub_download(MODEL, "onnx/model.onnx"), fp32)
    batches = [encode(text) for text in SAMPLE_TEXTS]
    quantize_static(fp32, int8, Calibration(batches), op_types_to_quantize=["MatMul"])

    dumps = [tracemill.dump(model, batches, output / model.stem).folder for model in (fp32, int8)]
    tracemill.ingest(dumps, output / "lake")
    with tracemill.open(output / "lake") as lake:
        plan = lake.plan("fp32", "int8", keep=KEPT_LAYERS)

    quantize_static(fp32, mixed, Calibration(batches), op_types_to_quantize=["MatMul"], nodes_to_exclude=list(plan.ops))
    before, after = (sqnr_db(fp32, model, encode(FRESH_TEXT)) for model in (int8, mixed))
    print("Kept in float32:", *plan.ops, sep="\n  ")
    print(
        f"Output SQNR on a new sentence: {before:.1f} dB before, {after:.1f} dB after ({plan.sqnr_db:.1f} predicted)."
    )
    if after <= before:
        raise SystemExit("The plan restored no accuracy.")


if __name__ == "__main__":
    main()
