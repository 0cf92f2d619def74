"""The JSON exports of TensorRT's trtexec."""

from tracemill.lake.schema.table import Table

TENSORRT_LAYER_TIMES = Table(
    "tensorrt_layer_times",
    {"position": "INTEGER", "name": "VARCHAR", "inferences": "BIGINT", "total_ms": "DOUBLE", "median_ms": "DOUBLE"},
)

TENSORRT_INFERENCES = Table(
    "tensorrt_inferences",
    {
        "inference": "BIGINT",
        "enqueue_start_ms": "DOUBLE",
        "enqueue_end_ms": "DOUBLE",
        "h2d_ms": "DOUBLE",
        "compute_ms": "DOUBLE",
        "d2h_ms": "DOUBLE",
        "latency_ms": "DOUBLE",
    },
)

TENSORRT_LAYERS = Table(
    "tensorrt_layers",
    {
        "position": "INTEGER",
        "name": "VARCHAR",
        "layer_type": "VARCHAR",
        "tactic": "VARCHAR",
        # Lists the ONNX nodes that the layer was made from, in newer releases.
        "metadata": "VARCHAR",
        "weights_type": "VARCHAR",
        "input_names": "VARCHAR[]",
        "output_names": "VARCHAR[]",
        # The first tensor's, as a phrase that holds its type: "Row major linear FP32".
        "input_format": "VARCHAR",
        "output_format": "VARCHAR",
        "input_shapes": "VARCHAR",
        "output_shapes": "VARCHAR",
    },
)
