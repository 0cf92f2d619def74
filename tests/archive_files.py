"""Archives and their contents, for tests of storage."""

import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np

from builders import kernel, write_trace

DATA = Path(__file__).parent / "data"


class Unseekable(io.BytesIO):
    def seek(self, *arguments):
        raise OSError


def packed(kind, files):
    buffer = Unseekable() if kind == "streamed.zip" else io.BytesIO()
    if kind.endswith("zip"):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_STORED if kind == "stored.zip" else zipfile.ZIP_DEFLATED) as zip_:
            for name, content in files.items():
                zip_.writestr(name, content)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), 1) if kind == "tgz" else buffer.getvalue()


def npy(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def noise(count, size=20_000):
    return {f"d/t{index}.npy": npy(np.random.default_rng(index).random(size // 8)) for index in range(count)}


def trace(folder, count=1):
    return write_trace(folder / "t.json", [kernel("k", 10 * index, 5) for index in range(count)]).read_bytes()


def outcomes(result):
    return [(outcome.action, outcome.source.file_count) for outcome in result.outcomes]
