"""Every format, in the order in which a file is tried against them."""

from tracemill.readers import chrome, onnx, pytorch, qnn, qnn_dumps, statistics, tensors
from tracemill.readers.format import Format, Refusal

# Formats with an exact signature come first, and those that merely look like a Chrome trace come before it.
REGISTRY: tuple[Format | Refusal, ...] = (
    tensors.NPY,
    tensors.NPZ,
    tensors.SAFETENSORS,
    *pytorch.FORMATS,
    *qnn_dumps.FORMATS,
    *statistics.FORMATS,
    *onnx.FORMATS,
    qnn.OPTRACE,
    qnn.OTHER_ARTIFACT,
    chrome.EXECUTION_TRACE,
    chrome.CHROME_TRACE,
)

FORMATS = {entry.name: entry for entry in REGISTRY if isinstance(entry, Format)}
