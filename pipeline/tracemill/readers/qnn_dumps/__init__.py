"""The tensors that `qnn-net-run` and AIMET write. One graph's numbered folders are one source."""

from tracemill.readers.format import Format, Refusal
from tracemill.readers.qnn_dumps.files import bundles, is_dump_or_side_file

NET_RUN = Format(
    "qnn_raw",
    is_dump_or_side_file,
    "tracemill.readers.qnn_dumps.raw:read",
    version=3,
    bundle=bundles,
    binary_suffixes=(".raw",),
)

FORMATS: tuple[Format | Refusal, ...] = (NET_RUN,)
