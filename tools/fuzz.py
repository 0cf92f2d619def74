"""Fuzz one of the parsers that tracemill implements itself. Needs the `fuzz` extra.

    python tools/fuzz.py chrome --seconds 180

Any exception other than BadInputError is a finding, as are a hang and a huge allocation. The first input of each
kind is saved under `--work`, and the exit status is 1. `--replay FILE` runs one input again, with its traceback.
"""

import argparse
import gzip
import io
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import atheris
import numpy as np
import pyarrow as pa

from tracemill.errors import BadInputError
from tracemill.lake.schema import Table
from tracemill.lake.tables import TableWriter

with atheris.instrument_imports(include=["tracemill"]):
    from tracemill.readers.chrome import trace
    from tracemill.readers.etdump import reader as etdump
    from tracemill.readers.format import Source
    from tracemill.readers.onnx import tensor_proto
    from tracemill.readers.pytorch import load, rebuild
    from tracemill.readers.registry import REGISTRY
    from tracemill.readers.sink import Sink
    from tracemill.storage.files import InputFile, Probe

DATA = Path(__file__).parent.parent / "tests/data"
SAMPLES = Path(__file__).parent.parent / "sample_traces"
SECONDS_AN_INPUT = 20
MEMORY_MB = 1500

# Every defect that the repairer knows, so that the fuzzer can combine them.
DEFECTS = (
    b'{"traceName": "C:\\new\\x", "distributedInfo": {"rank": 1,}, "traceEvents": [\n'
    b'{"ph": "X", "name": "say "hi"\t\xff", "ts": 1e3, "dur": inf, "args": {"a": , "b": [N/A, 0x7f,]}},,\n'
    b'{"ph": "B", "name": "\\ud83d\\ude00", "pid": 1, "tid": "a", "ts": "2.5", "args": {"correlation": 7}}\n'
    b'{"ph": "E", "pid": 1, "tid": "a", "ts": 3.0005, "tts": 1}], "baseTimeNanoseconds": 1700000000000000000}'
)


class CheckedTables(TableWriter):
    """Checks the columns instead of writing them, which is many times as fast."""

    def write(self, table: Table, columns: Mapping[str, Any], part: int = 0) -> None:
        for name, sql_type in table.columns.items():
            if isinstance(columns[name], pa.Array):
                columns[name].validate(full=True)
            for text in filter(None, columns[name].to_pylist()) if sql_type == "JSON" else ():
                with suppress(RecursionError):
                    json.loads(text, parse_int=str)


@dataclass(frozen=True)
class Target:
    read: Callable[[Source, Sink], None]
    seeds: Callable[[], Iterator[bytes]]
    wrap: Callable[[bytes], bytes] = bytes
    side_files: tuple[Path, ...] = ()

    def run(self, data: bytes, folder: Path) -> None:
        (path := folder / "input").write_bytes(self.wrap(data))
        file, sink = InputFile.at(path), Sink(folder, folder)
        sink.tables = CheckedTables(folder)
        with suppress(BadInputError):
            probe = Probe(file)
            any(entry.matches(probe) for entry in REGISTRY)
            self.read(Source(path, (file,), tuple(map(InputFile.at, self.side_files)), folder), sink)
            sink.tables.finish()


def chrome_seeds() -> Iterator[bytes]:
    yield from (DEFECTS, gzip.compress(DEFECTS), DEFECTS.decode("latin-1").encode("utf-16"))
    for path in SAMPLES.glob("*/rank0.json.gz"):
        document = json.loads(gzip.decompress(path.read_bytes()))
        for event in {(event["ph"], event.get("cat")): event for event in document["traceEvents"]}.values():
            yield json.dumps([event, event]).encode()
        yield json.dumps(document | {"traceEvents": document["traceEvents"][:3]}, indent=1).encode()


def pickle_seeds() -> Iterator[bytes]:
    for path in (*DATA.glob("pytorch/*.pt"), SAMPLES / "distilgpt2_fault/000_wte.pt"):
        yield path.read_bytes()
        # zipfile refuses a file that was saved without checksums.
        with suppress(BadZipFile):
            yield zip_members(path)["data.pkl"]
    for protocol in range(2, 6):
        yield pickle.dumps({"a": [np.eye(2, dtype=">f4").T, {1}], (1, 2.0): np.arange(3)}, protocol)


@cache
def zip_members(path: Path) -> dict[str, bytes]:
    with ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def as_torch_file(data: bytes) -> bytes:
    """A bare pickle gets a zip with storages and true checksums, so that a change to it reaches the parser."""
    if data.startswith(b"PK") or b"\x6c\xfc\x9c\x46" in data[:16]:
        return data
    with ZipFile(output := io.BytesIO(), "w") as archive:
        for name, content in (zip_members(DATA / "pytorch/zip.pt") | {"data.pkl": data}).items():
            archive.writestr(f"archive/{name}", content)
    return output.getvalue()


TARGETS = {
    "chrome": Target(trace.read, chrome_seeds),
    "etdump": Target(
        etdump.read,
        lambda: map(Path.read_bytes, (*DATA.glob("etdump/*/*.etdp"), *SAMPLES.glob("*/*.etdp"))),
        side_files=(SAMPLES / "etdump_fp32/debug_output.bin", SAMPLES / "etdump_fp32/etrecord.bin"),
    ),
    "pickle": Target(load.read, pickle_seeds, as_torch_file),
    "protobuf": Target(
        tensor_proto.read,
        lambda: map(Path.read_bytes, DATA.glob("onnx/*.pb")),
        side_files=(DATA / "onnx/external.bin",),
    ),
}


def fuzz(target: Target, work: Path, seconds: int) -> None:
    """Never returns: libFuzzer ends the process."""
    # A view of the real limit's size would pass for a hang.
    rebuild.FREE_ELEMENTS = 1 << 16
    for number, seed in enumerate(target.seeds()):
        (work / "corpus" / f"seed-{number}").write_bytes(seed)

    def attempt(data: bytes) -> None:
        try:
            target.run(data, work / "scratch")
        except Exception as error:
            place = [frame for frame in traceback.extract_tb(error.__traceback__) if "tracemill" in frame.filename][-1]
            finding = work / "findings" / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not finding.exists():
                finding.write_bytes(data)

    limits = f"-max_total_time={seconds}", f"-timeout={SECONDS_AN_INPUT}", f"-rss_limit_mb={MEMORY_MB}"
    output = f"-artifact_prefix={work}/findings/", "-verbosity=0", "-print_final_stats=1"
    atheris.Setup([sys.argv[0], str(work / "corpus"), *limits, *output], attempt)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=180)
    parser.add_argument("--work", type=Path, default=Path("build/fuzz"), help="keeps the corpus and the findings")
    parser.add_argument("--replay", type=Path)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    target, work = TARGETS[options.target], options.work.resolve() / options.target
    if options.replay:
        with tempfile.TemporaryDirectory() as folder:
            target.run(options.replay.read_bytes(), Path(folder))
        return 0
    if options.child:
        fuzz(target, work, options.seconds)
    shutil.rmtree(work / "findings", ignore_errors=True)
    for name in ("corpus", "findings", "scratch"):
        (work / name).mkdir(parents=True, exist_ok=True)
    status = subprocess.call([sys.executable, *sys.argv, "--child"])
    findings = sorted((work / "findings").iterdir())
    print(*findings or ["The fuzzer itself failed." if status else "No findings."], sep="\n")
    return int(bool(status or findings))


if __name__ == "__main__":
    sys.exit(main())
