"""Record healthy and faulty runs of pretrained models, for verdict_rates.py.

A fault counts if it is visible: if it changes the first tensor that it touches by more than the healthy run's error.
"""

import logging
import random
from typing import NamedTuple

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static
from safetensors.torch import load_file

import tracemill
from model_faults import FAULTS, NoPlaceError, planted
from onnx_plans import Calibration
from pretrained import MODELS, forward, in_precision
from tracemill.capture import DumpLayers, Schedule

HEALTHY_RUNS = 3
PREFILL_TOKENS, DECODE_STEPS = 8, 12
ONNX_RECIPES = ("dynamic int8", "partly int8", "static int8", "W16A16")


class Trial(NamedTuple):
    run: str
    reference: str
    # Both None for a healthy run.
    fault: str | None = None
    # The ops that count as naming it.
    culprits: list[str] | None = None
    baseline: str | None = None


def visible_culprit(reference, healthy, faulty):
    key = next(
        (key for key in reference if key in healthy and key in faulty and (healthy[key] != faulty[key]).any()), None
    )
    if key is None:
        return None
    size, noise, signal = map(
        np.linalg.norm, (faulty[key] - healthy[key], healthy[key] - reference[key], reference[key])
    )
    return key if size > max(noise, 1e-5 * signal) else None


def captured(folder):
    """The tensors of a capture, by step and name, in order."""
    tensors = {}
    for step, layers in enumerate(sorted(folder.rglob("layers"), key=lambda path: (len(str(path)), path))):
        for file in sorted(layers.glob("*.safetensors")):
            ((name, values),) = load_file(file).items()
            tensors.setdefault((step, name), values.float().numpy())
    return tensors


def one_pass(folder, model, inputs, precision):
    """It is also saved as a plain .npz, which has only names, order and float32 values."""
    with DumpLayers(folder, Schedule(), model) as tool, tool.step():
        forward(model, inputs, precision)
    tensors = captured(folder)
    np.savez(folder.with_suffix(".npz"), **{name: values for (_, name), values in tensors.items()})
    return tensors


def decoding(folder, model, inputs, _precision):
    tokens, cache = inputs["input_ids"][:, : PREFILL_TOKENS + DECODE_STEPS], None
    with torch.no_grad(), DumpLayers(folder, Schedule(), model) as tool:
        for piece in (tokens[:, :PREFILL_TOKENS], *tokens[:, PREFILL_TOKENS:].split(1, dim=1)):
            with tool.step():
                cache = model(piece, past_key_values=cache, use_cache=True).past_key_values
    return captured(folder)


def pytorch_trials(dump, name, precision, folder):
    reference, other = MODELS[name].load(), MODELS[name].load(variant=True)
    # A second run that is healthy and not bit-identical has another attention kernel, or memory layout.
    first, second = (other, reference) if precision == "float32" else (reference, other)
    if (target := in_precision(first, precision)) is None:
        return
    inputs = [MODELS[name].inputs(seed) for seed in range(HEALTHY_RUNS)]
    baseline = in_precision(second, precision) if dump is one_pass else None
    exact, healthy, baselines = [], [], []
    for seed, given in enumerate(inputs):
        exact.append(dump(folder / f"reference{seed}", reference, given, "float32"))
        healthy.append(dump(folder / f"healthy{seed}", target, given, precision))
        baselines.append(baseline and f"baseline{seed}")
        if baseline:
            dump(folder / baselines[-1], baseline, given, precision)
        yield Trial(f"healthy{seed}", f"reference{seed}", baseline=baselines[seed])
    for number, fault in enumerate(FAULTS):
        seed, run = number % HEALTHY_RUNS, f"fault{number}"
        try:
            with planted(fault, target, reference, random.Random(f"{name} {precision} {fault}")):
                faulty = dump(folder / run, target, inputs[seed], precision)
        except NoPlaceError:
            continue
        if key := visible_culprit(exact[seed], healthy[seed], faulty):
            yield Trial(run, f"reference{seed}", fault, [key[1]], baselines[seed])


def _exported(name, path):
    """Write the float model, and return its inputs."""
    inputs = [MODELS[name].inputs(seed) for seed in range(HEALTHY_RUNS)]
    if name == "MiniLM":
        onnx.save(onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), path)
        ids = [each["input_ids"].numpy() for each in inputs]
        return [{"input_ids": i, "attention_mask": np.ones_like(i), "token_type_ids": np.zeros_like(i)} for i in ids]
    key, values = next(iter(inputs[0].items()))
    axes = {key: {1: "tokens"}} if key == "input_ids" else None
    model = MODELS[name].load(variant=MODELS[name].architecture != "convolutional")
    torch.onnx.export(model, (values,), path, input_names=[key], dynamic_axes=axes, dynamo=False)
    return [{key: each[key].numpy()} for each in inputs]


def _quantise(source, path, recipe, feeds):
    layers = [node.name for node in onnx.load(source).graph.node if node.op_type in ("MatMul", "Conv")]
    if recipe in ("dynamic int8", "partly int8"):
        kept = random.Random(0).sample(layers, 2 * len(layers) // 3) if recipe == "partly int8" else []
        return quantize_dynamic(source, path, nodes_to_exclude=kept, weight_type=QuantType.QUInt8)
    kind = QuantType.QInt16 if recipe == "W16A16" else QuantType.QInt8
    options = {"activation_type": kind, "weight_type": kind, "extra_options": {"UseQDQContribOps": recipe == "W16A16"}}
    return quantize_static(source, path, Calibration(feeds), op_types_to_quantize=["MatMul", "Conv"], **options)


def _spoiled(source, path, fault, chance):
    """Write the model with one wrong weight. False if it has no such weight."""
    model = onnx.load(source)
    read = {name: node for node in model.graph.node for name in node.input}
    fits = {
        "transposed weight": lambda w, op: op in ("MatMul", "Conv") and len(w.dims) > 1 and w.dims[0] == w.dims[1],
        "one channel scaled": lambda w, op: op in ("MatMul", "Conv") and len(w.dims) > 1,
        "dropped bias": lambda w, op: op in ("Add", "Conv") and len(w.dims) == 1 and "key" not in w.name,
    }[fault]
    if not (weights := [w for w in model.graph.initializer if w.name in read and fits(w, read[w.name].op_type)]):
        return False
    weight = chance.choice(weights)
    values = numpy_helper.to_array(weight).copy()
    if fault == "one channel scaled":
        (values if values.ndim == 4 else values.T)[chance.randrange(16)] *= 16
    changed = {"transposed weight": lambda: values.swapaxes(0, 1), "dropped bias": lambda: 0 * values}
    weight.CopyFrom(numpy_helper.from_array(changed.get(fault, lambda: values)(), weight.name))
    onnx.save(model, path)
    return True


def onnx_trials(name, recipe, folder):
    def dump(path, feed, run):
        tracemill.dump(path, feed, folder / run, sensitivity=False, runs=1, threads=1)
        read = (onnx.load_tensor(file) for file in sorted((folder / run).rglob("*.pb")))
        tensors = {each.name: numpy_helper.to_array(each) for each in read}
        # What the next op reads is the value after quantisation.
        return {key: tensors.get(f"{key}_DequantizeLinear_Output", values) for key, values in tensors.items()}

    logging.disable(logging.WARNING)
    exact_path, path, spoiled = (folder / f"{part}.model" for part in ("float", "quantised", "spoiled"))
    feeds = _exported(name, exact_path)
    if (name, recipe) == ("MiniLM", "dynamic int8"):
        healthy_path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
        dump(healthy_path, feeds[0], "published")
        yield Trial("published", "reference0")
    _quantise(exact_path, path, recipe, feeds)
    exact = [dump(exact_path, feed, f"reference{seed}") for seed, feed in enumerate(feeds)]
    healthy = [dump(path, feed, f"healthy{seed}") for seed, feed in enumerate(feeds)]
    yield from (Trial(f"healthy{seed}", f"reference{seed}") for seed in range(HEALTHY_RUNS))
    for seed, fault in enumerate(("transposed weight", "one channel scaled", "dropped bias")):
        if _spoiled(exact_path, spoiled, fault, random.Random(f"{name} {recipe} {fault}")):
            _quantise(spoiled, path, recipe, feeds)
            if key := visible_culprit(exact[seed], healthy[seed], dump(path, feeds[seed], f"fault{seed}")):
                yield Trial(f"fault{seed}", f"reference{seed}", fault, [key])
