"""Per-layer tensor dumps. The files of one kind in one folder are one source."""

from tracemill.readers.format import Format, by_folder
from tracemill.storage.files import Probe


def _is_npz(probe: Probe) -> bool:
    return bool(probe.zip_members) and all(name.endswith(".npy") and name != ".npy" for name in probe.zip_members)


def _is_safetensors(probe: Probe) -> bool:
    header = probe.head[8:].lstrip()
    return (
        probe.head[4:8] == bytes(4)
        and header.startswith(b"{")
        and (b'"data_offsets"' in header or b'"__metadata__"' in header or header.rstrip() == b"{}")
    )


NPY = Format(
    "npy",
    lambda probe: probe.head.startswith(b"\x93NUMPY"),
    "tracemill.readers.tensors.npy:read_npy",
    bundle=by_folder,
    suffixes=(".npy",),
)
NPZ = Format("npz", _is_npz, "tracemill.readers.tensors.npy:read_npz", bundle=by_folder, suffixes=(".npz",))
SAFETENSORS = Format(
    "safetensors",
    _is_safetensors,
    "tracemill.readers.tensors.safetensors:read",
    bundle=by_folder,
    suffixes=(".safetensors",),
)

FORMATS = (NPY, NPZ, SAFETENSORS)
