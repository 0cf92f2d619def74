"""The quantisers of an ONNX graph decide what error each tensor may have."""

import numpy as np
import pytest

import tracemill
from onnx_models import WIDTH, node, normal, quantise, quantization, save

BATCH = {"x": normal(0, 48, WIDTH)}
BLOCKS = 4


def network(path, transposed=None):
    nodes, weights, last = [], {}, "x"
    for block in range(BLOCKS):
        weight = normal(block + 1, WIDTH, WIDTH) / WIDTH**0.5
        weights[f"w{block}"] = weight.T if block == transposed else weight
        nodes += [
            node(f"/{block}/MatMul", last, f"w{block}", output=f"product{block}"),
            node(f"/{block}/Tanh", f"product{block}", output=(last := "y" if block == BLOCKS - 1 else f"act{block}")),
        ]
    return save(path, nodes, weights, opset=21)


def table(path):
    """The row that is read is tiny beside the table's largest value, which sets the step."""
    rows = np.stack([0.02 * normal(1, 256), normal(2, 256)])
    nodes = [node("/Gather", "rows", "indices", output="row"), node("/Add", "x", "row", output="y")]
    nodes.insert(0, node("/ArgMin", "x", output="first", axis=1, keepdims=0))
    nodes.insert(1, node("/Mul", "first", "zero", output="indices"))
    return save(path, nodes, {"rows": rows, "zero": np.int64(0)}, shape=("rows", 256))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    root = tmp_path_factory.mktemp("verdicts")
    exact, wrong = network(root / "float.onnx"), network(root / "wrong.onnx", transposed=3)
    kept, wide = ["/0/MatMul", "/1/MatMul"], quantization.QuantType.QInt16
    quantization.quantize_dynamic(exact, root / "partly.onnx", nodes_to_exclude=kept)
    quantization.quantize_dynamic(wrong, root / "partly_wrong.onnx", nodes_to_exclude=kept)
    quantization.quantize_dynamic(table(root / "table.onnx"), root / "table_int8.onnx")
    quantise(exact, root / "int16.onnx", BATCH, activation_type=wide, weight_type=wide)
    for name in ("float", "partly", "partly_wrong", "int16", "table", "table_int8"):
        batch = {"x": normal(0, 8, 256)} if "table" in name else BATCH
        tracemill.dump(root / f"{name}.onnx", batch, root / "dumps" / name, sensitivity=False, runs=1)
    tracemill.ingest(root / "dumps", root / "lake", batch=True, jobs=1)
    with tracemill.open(root / "lake") as opened:
        yield opened


@pytest.mark.parametrize(
    ("reference", "target", "culprit"),
    [("float", "partly", None), ("float", "partly_wrong", "product3"), ("table", "table_int8", None)],
)
def test_only_a_wrong_weight_is_a_fault(lake, reference, target, culprit):
    lake.store_comparison(reference, target)
    verdict = lake.verdict(reference, target)

    assert (verdict.fault and verdict.fault.op) == culprit
    assert not verdict.comparison.is_precision_assumed


def test_the_graph_gives_the_bit_widths(lake):
    widths = "SELECT DISTINCT run, max(greatest(weight_bits, activation_bits)) FROM quantised_layers GROUP BY run"

    assert dict(lake.sql(widths).rows()) == {"partly": 8, "partly_wrong": 8, "int16": 16, "table_int8": 8}
