"""Tiny ONNX models, and their quantised forms as ONNX Runtime makes them."""

import json

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
quantization = pytest.importorskip("onnxruntime.quantization")
helper = onnx.helper

WIDTH = 32
FIRST, SECOND, THIRD = (f"/{name}/MatMul" for name in ("first", "second", "third"))


def node(name, *inputs, output=None, **attributes):
    """Named as the TorchScript exporter does."""
    return helper.make_node(name.rpartition("/")[2], inputs, [output or f"{name}_output_0"], name, **attributes)


def save(path, nodes, weights, shape=("rows", WIDTH), outputs=("y",), opset=17, **options):
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(values), name) for name, values in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), path, **options)
    return path


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def perceptron(path, **options):
    """One column of the second layer is huge and unused, so its quantisers are far too coarse for the others."""
    weights = {f"w{index}": normal(index, WIDTH, WIDTH) / WIDTH**0.5 for index in (1, 2, 3)}
    weights |= {"bias": normal(4, WIDTH), "gate": np.ones(WIDTH, np.float32)}
    weights["w2"][:, 0] *= 30
    weights["gate"][0] = 0
    nodes = [
        node(FIRST, "x", "w1"),
        node("/first/Add", f"{FIRST}_output_0", "bias"),
        node("/act/Tanh", "/first/Add_output_0"),
        node(SECOND, "/act/Tanh_output_0", "w2"),
        node("/Mul", f"{SECOND}_output_0", "gate"),
        node(THIRD, "/Mul_output_0", "w3", output="y"),
    ]
    return save(path, nodes, weights, **options), weights


def quantise(source, target, batch, op_types=("MatMul",), **options):
    class Reader(quantization.CalibrationDataReader):
        batches = iter([batch])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_static(source, target, Reader(), op_types_to_quantize=list(op_types), **options)
    return target


def noises_in(dump):
    records = map(json.loads, (dump.folder / "sensitivity.jsonl").read_text().splitlines()[1:])
    return {record["op"]: record.get("output_noise") for record in records}


def output_noise(reference, target, batch):
    options = onnxruntime.SessionOptions()
    # The fused kernels of some CPUs saturate.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    right, found = (onnxruntime.InferenceSession(path, options).run(None, batch)[0] for path in (reference, target))
    return float(np.square(found - right).sum() / np.square(right).sum())
