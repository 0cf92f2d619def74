"""What is no dump, or cannot be opened, gets a message and never a value."""

import bz2
import gzip
import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import zstandard

import tracemill
from tracemill.errors import UsageError
from tracemill.ingestion.discovery import discover

NAMES = ["a.raw", "a_native.raw", "a.npy", "a.pt", "a.safetensors", "output_0.pb", "a.etdp", "a.zip", "a.json", "a"]
JSON = {
    "timeline": b"[[-1, 1, 512, 7], [10, 2, 1024, 3]] ",
    "long": json.dumps([[n + 0.5, "\xe9", True, float("nan")] for n in range(9000)]).encode(),
    "lines": b'{"loss": 1}\n{"loss": 2}\n',
    "object": b'\n{"a": {}}',
    "utf16": '{"step": [1, 2]}'.encode("utf-16"),
    "headings": b'["Unit of Measurement", "Timing Source", "Event Identifier", "totalRoundtripTimeUs", 1]',
}


@pytest.mark.parametrize("kind", JSON)
def test_json_that_is_no_dump_is_skipped_whatever_its_name(dumps, kind):
    (dumps / "dump_tensor_data").mkdir()
    for name in [*NAMES, "dump_tensor_data/a.pt"]:
        (dumps / name).write_bytes(JSON[kind])
        (dumps / f"{name}.gz").write_bytes(gzip.compress(JSON[kind]))
        (dumps / f"{name}.zst").write_bytes(zstandard.compress(JSON[kind]))

    found = discover(dumps, {})

    assert not found.sources
    assert {(entry.status, entry.message[:4]) for entry in found.passed_over} == {("skipped", "JSON")}


def test_a_json_file_may_hold_one_value(dumps):
    (dumps / "best.json").write_text("0.25\n")

    assert [entry.status for entry in discover(dumps, {}).passed_over] == ["skipped"]


@pytest.mark.parametrize("dtype", ["<i2", ">i2", "<i4", ">i4", "<i8"])
@pytest.mark.parametrize("values", [[91, 93], [10, 123, 125], [91, 49, 44], [0, 1], [-257, 7], list(range(91, 999))])
def test_small_integers_are_not_taken_for_wide_text(dumps, dtype, values):
    np.array(values, dtype).tofile(dumps / "a.raw")

    assert [format_.name for format_, _ in discover(dumps, {}).sources] == ["qnn_raw"]


@pytest.mark.parametrize(
    "content", [b"[" * 8, b"[" * 40_000, b"{" * 8, b"1234", b"[1,?" + np.float32(2).tobytes(), b'["ab\0\0,\0']
)
def test_values_that_only_start_like_json_stay_a_tensor(dumps, content):
    (dumps / "a.raw").write_bytes(content)

    assert [format_.name for format_, _ in discover(dumps, {}).sources] == ["qnn_raw"]


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("a.tar.xz", lzma.compress(bytes(1024)), "failed", ["with xz", "tar -xf"]),
        ("a.tbz2", bz2.compress(bytes(1024)), "failed", ["with bzip2", "tar -xf"]),
        ("a.json.xz", lzma.compress(b"{}"), "failed", ["xz -d"]),
        ("a.json", bz2.compress(b"{}"), "failed", ["bzip2 -d"]),
        ("a.lzma", lzma.compress(b"{}", lzma.FORMAT_ALONE), "failed", ["with lzma", "xz -d"]),
        ("a.7z", b"7z\xbc\xaf\x27\x1c\0\4", "failed", ["7z x"]),
        ("a.nsys-rep", b"\1\2", "skipped", ["Nsight Systems", "nsys export"]),
        ("renamed", b"NVIDIA Tegra Profiler Report 1.\n", "skipped", ["Nsight Systems", "nsys export --type sqlite"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_names_the_cause_and_the_way_out(dumps, name, content, status, words):
    (dumps / name).write_bytes(content)

    (entry,) = discover(dumps, {}).passed_over

    assert entry.status == status
    assert all(word in entry.message for word in words)


def test_a_database_of_some_other_program_is_skipped(dumps):
    with closing(sqlite3.connect(dumps / "a.sqlite")) as database:
        database.execute("CREATE TABLE StringTable (id INTEGER, value TEXT)")

    assert [(entry.status, entry.format) for entry in discover(dumps, {}).passed_over] == [("skipped", None)]


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("gs://bucket/job", "not gs://. Copy it to this machine (`gcloud storage cp"),
        (Path("gs://bucket/job"), "not gs://"),
        ("abfss://box/job", "not abfss://. Copy it"),
        ("https://example.invalid/t.json?signature=secret", "t.json cannot be opened"),
        ("s3a://bucket/job", "Write it as s3://"),
        ("file:///dumps", "without file://"),
    ],
)
def test_other_urls_are_refused_by_name(lake_path, path, advice):
    with pytest.raises(UsageError) as refusal:
        tracemill.ingest(path, lake_path)

    assert advice in str(refusal.value)
