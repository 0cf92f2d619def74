"""Write a capture's files. `capture_records.py` defines what is in them."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file


def write_lines(path: Path, heading: msgspec.Struct, rows: Iterable[msgspec.Struct]) -> None:
    with path.open("wb") as file:
        file.write(msgspec.json.encode(heading) + b"\n")
        for row in rows:
            file.write(msgspec.json.encode(_strict(msgspec.to_builtins(row))) + b"\n")


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], key: str, description: object) -> None:
    on_host = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    try:
        save_file(on_host, path, {key: msgspec.json.encode(description).decode()})
    except SafetensorError as error:
        raise OSError(str(error)) from None
    # safetensors makes its files private, whatever the umask.
    path.chmod(path.parent.stat().st_mode & 0o666)


def empty_folder(folder: Path) -> None:
    """An earlier capture of the same step must not mix with this one."""
    for stale in folder.glob("[0-9][0-9][0-9][0-9][0-9][0-9]*.safetensors"):
        stale.unlink()


def _strict(value: object) -> object:
    """JSON has no NaN or infinity, so they are written as text."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
