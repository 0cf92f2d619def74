"""Apply `tracemill plan` to static QDQ models for real, and score it on fresh inputs against other choices.

python benchmarks/onnx_plans.py [MiniLM] [ResNet-18] [--reference]
"""

import argparse
import logging
import random
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import CalibrationDataReader, quantize_static

import tracemill
from pretrained import MODELS, TEXTS

RANDOM_CHOICES = 5
TIMED_ROUNDS = 100
# Enough to calibrate on. The remaining sentences, or images, are the fresh inputs.
CALIBRATION_BATCHES = 3


def minilm(folder):
    feeds = []
    for seed in range(len(TEXTS)):
        ids = MODELS["MiniLM"].inputs(seed)["input_ids"].numpy()
        feeds.append({"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)})
    onnx.save(onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), folder / "fp32.onnx")
    return feeds, "MatMul"


def resnet(folder):
    model, images = MODELS["ResNet-18"].load(), [MODELS["ResNet-18"].inputs(seed)["pixel_values"] for seed in range(6)]
    torch.onnx.export(model, (images[0],), folder / "fp32.onnx", input_names=["pixel_values"], dynamo=False)
    return [{"pixel_values": image.numpy()} for image in images], "Conv"


class Calibration(CalibrationDataReader):
    def __init__(self, feeds):
        self._feeds = iter(feeds)

    def get_next(self):
        return next(self._feeds, None)


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def sqnr_db(exact, session, feeds):
    pairs = [pair for feed in feeds for pair in zip(exact.run(None, feed), session.run(None, feed), strict=True)]
    signal = sum(np.square(right, dtype=np.float64).sum() for right, _ in pairs)
    return 10 * np.log10(signal / sum(np.square(found - right, dtype=np.float64).sum() for right, found in pairs))


def median_ms(sessions, feed):
    """In turns, so that a busy moment slows all alike."""
    times = [[] for _ in sessions]
    for _ in range(TIMED_ROUNDS // 10):
        for own, session in zip(times, sessions, strict=True):
            for _ in range(10):
                start = time.perf_counter()
                session.run(None, feed)
                own.append(1000 * (time.perf_counter() - start))
    return [statistics.median(own) for own in times]


def evaluate(name, folder, uses_reference):
    feeds, op_type = BUILDERS[name](folder)
    seen, fresh = feeds[:CALIBRATION_BATCHES], feeds[CALIBRATION_BATCHES:]
    fp32, int8 = folder / "fp32.onnx", folder / "int8.onnx"
    layers = [node.name for node in onnx.load(fp32).graph.node if node.op_type == op_type]
    exact, keep = session_of(fp32), len(layers) // 4

    def quantised(kept, path=folder / "trial.onnx"):
        quantize_static(fp32, path, Calibration(seen), op_types_to_quantize=[op_type], nodes_to_exclude=list(kept))
        return session_of(path)

    everything = quantised([], int8)
    tracemill.dump(fp32, seen, folder / "dumps/fp32", threads=1)
    tracemill.dump(int8, seen, folder / "dumps/int8", threads=1, reference=fp32 if uses_reference else None)
    tracemill.ingest([folder / "dumps/fp32", folder / "dumps/int8"], folder / "lake")
    with tracemill.open(folder / "lake") as lake:
        plan = lake.plan("fp32", "int8", keep=keep)
    planned = quantised(plan.ops)
    float_ms, int8_ms, planned_ms = median_ms([exact, everything, planned], seen[0])
    print(f"{name}: {keep} of {len(layers)} {op_type} nodes kept in float32, which takes {float_ms:.1f} ms")
    print(f"  none kept  {sqnr_db(exact, everything, fresh):5.1f} dB  {int8_ms:.1f} ms")
    print(
        f"  plan       {sqnr_db(exact, planned, fresh):5.1f} dB  {planned_ms:.1f} ms  "
        f"(predicted {plan.sqnr_db:.1f} dB, {plan.time_ns / 1e6:.1f} ms; "
        f"{sqnr_db(exact, planned, seen):.1f} dB on the dumped inputs)",
        flush=True,
    )
    choices = [random.Random(seed).sample(layers, keep) for seed in range(RANDOM_CHOICES)]
    scores = [sqnr_db(exact, quantised(choice), fresh) for choice in choices]
    print(f"  random     {statistics.mean(scores):5.1f} dB  (best of {RANDOM_CHOICES}: {max(scores):.1f} dB)")
    alone = {layer: sqnr_db(exact, quantised(set(layers) - {layer}), seen) for layer in layers}
    print(f"  scan       {sqnr_db(exact, quantised(sorted(layers, key=alone.get)[:keep]), fresh):5.1f} dB", flush=True)


BUILDERS = {"MiniLM": minilm, "ResNet-18": resnet}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(BUILDERS))
    parser.add_argument("--reference", action="store_true", help="give the float model to the scan")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            evaluate(name, Path(folder), arguments.reference)


if __name__ == "__main__":
    main()
