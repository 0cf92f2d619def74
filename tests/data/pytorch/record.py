"""Write the files beside this one. They are recorded: real output of torch 2.13.0 and NumPy 2.4.6."""

import collections
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

HERE = Path(__file__).parent
Pair = collections.namedtuple("Pair", "first second")
DTYPES = "float64 float32 float16 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"
DTYPES += " int64 int32 int16 int8 uint64 uint32 uint16 uint8"

grid = torch.arange(12.0).reshape(3, 4)
waves = torch.tensor([1 + 2j, 3 - 4j])
tagged = grid[0]
tagged.note = "an attribute changes how it is pickled"
scales, zero_points = torch.tensor([1, 0.5, 0.25, 0.125]), torch.tensor([0, 1, -2, 3])
saved = {
    **{name: torch.tensor([1, 2, 4]).to(getattr(torch, name)) for name in DTYPES.split()},
    "bool": grid > 5,
    "scalar": grid[1, 1],
    "empty": torch.zeros(0, 4),
    "transposed": grid.T,
    "sliced": grid[1:, ::2],
    "expanded": grid[2].expand(2, 4),
    "parameter": torch.nn.Parameter(grid),
    "tagged": tagged,
    "complex": waves,
    "complex32": waves.to(torch.complex32),
    "conjugated": waves.conj(),
    "negated": waves.clone().conj().imag,
    "per_tensor": torch.quantize_per_tensor(grid, 0.5, 7, torch.quint8),
    "per_channel": torch.quantize_per_channel(grid, scales, zero_points, 1, torch.qint8),
    "nested": [None, 3, {"a": (grid[0],), 7: Pair(grid[1], grid[2])}],
    "max": grid.max(0),
    "numpy": {"fortran": np.asfortranarray(grid), "big": grid.numpy().astype(">i2"), "empty": np.zeros(0)},
    "long_numpy": np.arange(1200, dtype=np.float32),
    "object": SimpleNamespace(weight=grid),
    "sparse": grid.to_sparse(),
    "objects": np.array([None]),
}
torch.save(saved, HERE / "zip.pt")
torch.save(saved, HERE / "protocol5.pt", pickle_protocol=5)
torch.save(saved, HERE / "legacy.pt", _use_new_zipfile_serialization=False)
torch.serialization.set_crc32_options(False)
torch.save(grid, HERE / "no_checksums.pt")
