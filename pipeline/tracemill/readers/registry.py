"""Every format, in the order in which a file is tried against them."""

from tracemill.readers import captured, chrome, etdump, onnx, pytorch, qaic, qnn, qnn_dumps, statistics, tensors
from tracemill.readers.format import Format, Refusal

# QAIC is first, since nothing in its verifier's folders may be opened as a dump. Chrome traces are last, since
# several other formats look like one.
REGISTRY: tuple[Format | Refusal, ...] = (
    *qaic.FORMATS,
    *captured.FORMATS,
    *etdump.FORMATS,
    *tensors.FORMATS,
    *pytorch.FORMATS,
    *qnn_dumps.FORMATS,
    *statistics.FORMATS,
    *qnn.FORMATS,
    *onnx.FORMATS,
    *chrome.FORMATS,
)

FORMATS = {entry.name: entry for entry in REGISTRY if isinstance(entry, Format)}
