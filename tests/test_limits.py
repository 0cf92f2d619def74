"""Input past each limit of docs/limits.md is refused by name, by a command with little memory and processor time."""

import gzip
import io
import os
import shutil
import struct
import subprocess
import sys
import tarfile
import zipfile

import pytest

import tracemill
from builders import SAMPLES, rows

resource = pytest.importorskip("resource")

MIB = 1 << 20
MEMORY_BYTES = 1200 * MIB
CPU_SECONDS = 60
EVENT = b'{"ph": "X", "name": "mm", "pid": 1, "tid": 1, "ts": 1, "dur": 2}'
START = b'{"traceEvents": [' + EVENT + b", "
ARGS = START + EVENT[:-1] + b', "args": {"a": '
END = b"}}, " + EVENT + b"]}"


def inflating(before, filler, mebibytes, after=b""):
    """A small gzip file with a long run of `filler` in the middle."""
    return gzip.compress(before) + gzip.compress(filler * (MIB // len(filler))) * mebibytes + gzip.compress(after)


def zipped(members, declared=None, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(output := io.BytesIO(), "w", method, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        if declared:
            archive.infolist()[0].file_size = declared
    return output.getvalue()


def npy(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + bytes(4)


def torch_file(pickled):
    return zipped({"archive/data.pkl": b"\x80\x02" + pickled, "archive/version": b"3\n"})


def tar_header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, size
    return info.tobuf(tarfile.GNU_FORMAT)


def nested_zips():
    content = zipped({"trace.json": START + EVENT + b"]}"})
    for _ in range(3):
        content = zipped({"inner.zip": content})
    return content


ETDUMP = (SAMPLES / "etdump_fp32/etdump.etdp").read_bytes()
STATISTIC = b"INFO - layer_activation_max \t\t\t\t iteration=000001 \t\t\t\t value=1.0000\n"
# A file's name, its content, and what the message must say.
CASES = {
    "event.json.gz": (lambda: inflating(ARGS + b'"', b"x", 66, b'"' + END), "larger than the limit of 64 MiB"),
    "list.json.gz": (lambda: inflating(ARGS + b"[", b"1,", 200), "larger than the limit of 64 MiB"),
    "header.json.gz": (lambda: inflating(b'{"schemaVersion": 1, "traceEvents": 1, "a": "', b"x", 200), "limit of 64"),
    "trailer.json.gz": (lambda: inflating(START + EVENT + b'], "a": "', b"x", 200), "over 64 MiB follow"),
    "line.log.gz": (lambda: inflating(STATISTIC, b"x", 200), "longer than 16 MiB"),
    "deep_event.json": (lambda: ARGS + b"[" * 10**5 + b"]" * 10**5 + END, "deeper than the limit of 200"),
    "deep_objects.json": (lambda: START + b'{"args":' * 20_000 + b"1" + END, "deeper than the limit of 200"),
    "deep_header.json": (
        lambda: b'{"schemaVersion": 1, "a": ' + b"[" * 10**5 + b"]" * 10**5 + b', "traceEvents": [' + EVENT + b"]}",
        "part of the header is unreadable",
    ),
    "deep.pt": (lambda: torch_file(b"]" * 10**5 + b"a" * (10**5 - 1) + b"."), "deeper than the limit of 100"),
    "deep.zip": (nested_zips, "nested beyond the limit"),
    "bomb.tar.gz": (lambda: inflating(tar_header("a", 8192 * MIB), b"\0", 8192), "beyond the limit of 500 times"),
    "bomb.zip": (lambda: zipped({"trace.json": START}, 1 << 40), "beyond the limit of 500 times"),
    "bomb.npz": (lambda: zipped({"a.npy": npy((1,))}, 1 << 40), "beyond the limit of 500 times"),
    "bzip2.npz": (lambda: zipped({"a.npy": npy((1,))}, method=zipfile.ZIP_BZIP2), "only deflate"),
    "inflated.pt": (lambda: torch_file(bytes(256 * MIB)), "limit of 256 MiB"),
    "window.json.zst": (lambda: b"\x28\xb5\x2f\xfd\x00" + bytes([(31 - 10) << 3]) + b"\x11\0\0[]", "too much memory"),
    "long_name.tar": (
        lambda: tar_header("a", 0) + tar_header("b", 1 << 32, tarfile.GNUTYPE_LONGNAME) + bytes(2 * MIB),
        "limit of 1 MiB",
    ),
    "header.npy": (lambda: b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**32 - 1) + b"{", "over the limit of 10,000"),
    "shape.npy": (lambda: npy((2**40,)), f"4 of {4 * 2**40:,} bytes"),
    "dimensions.npy": (lambda: npy((1,) * 33), "limit of 32 dimensions"),
    "header.safetensors": (lambda: struct.pack("<Q", 10**8 + 1) + b'{"__metadata__":', "limit of 100,000,000"),
    "size.etdp": (lambda: struct.pack("<I", 2**32 - 1) + ETDUMP[4:], "over the limit of 2 GiB"),
    "string.pt": (lambda: torch_file(b"\x8e" + struct.pack("<Q", 2**60)), f"{2**60:,} bytes"),
    "name.pb": (lambda: b"\x08\x01\x10\x01\x42\x81\x80\x04" + b"x" * 65537, "over the limit of 65,536"),
}
# Large, yet within the limits. Searching these again from every quote or bracket would pass the cap on time.
LARGE = {
    "escaped_quotes.json": ARGS + b'"' + b'{\\"a\\": 1}, ' * 200_000 + b'"' + END,
    "odd_quotes.json": ARGS + b'"x"y' + b'", "k": "v' * 15_000 + b'"' + END,
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, content in ({name: make() for name, (make, _) in CASES.items()} | LARGE).items():
        (folder / "dumps" / name).mkdir(parents=True)
        (folder / "dumps" / name / name).write_bytes(content)
    os.truncate(folder / "dumps/header.safetensors/header.safetensors", 2 * 10**8)
    # Each thread's stack counts against the cap, so their number must not follow the machine's cores.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    # Arrow's own allocator reserves a gigabyte that it does not use.
    environment["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    line = [sys.executable, "-m", "tracemill", "ingest", "dumps", "--batch", "--jobs", "1", "--lake", "lake"]
    done = subprocess.run(line, cwd=folder, env=environment, preexec_fn=cap, capture_output=True, text=True)
    shutil.rmtree(folder / "dumps")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    with tracemill.open(folder / "lake") as opened:
        yield opened


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused_with_the_cause(lake, name):
    ((status, message),) = rows(
        lake, f"SELECT status, message FROM sources WHERE run = '{name}' AND status <> 'skipped'"
    )

    assert status in ("failed", "partial")
    assert CASES[name][1] in message


@pytest.mark.parametrize("name", LARGE)
def test_a_large_event_within_the_limits_is_read(lake, name):
    assert rows(lake, f"SELECT count(*) FROM events WHERE run = '{name}'") == [(3,)]
