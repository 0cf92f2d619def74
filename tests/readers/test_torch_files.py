import io
import os
import pickle
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tracemill.errors import BadInputError
from tracemill.readers import pytorch
from tracemill.readers.pytorch import inert_pickle, rebuild
from tracemill.readers.pytorch.archive import open_archive
from tracemill.readers.pytorch.tree import find_tensors
from tracemill.readers.tensors.writer import READ_ERRORS
from tracemill.storage.files import InputFile, Probe

DATA = Path(__file__).parent.parent / "data" / "pytorch"
GRID = np.arange(12.0).reshape(3, 4)
DTYPES = [
    *("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"),
    *("float8_e5m2fnuz", "float8_e8m0fnu", "int64", "int32", "int16", "int8", "uint64", "uint32", "uint16", "uint8"),
]
# What record.py saves, in its order.
RECORDED = {
    **{name: [1, 2, 4] for name in DTYPES},
    "bool": GRID > 5,
    "scalar": 5,
    "empty": np.zeros((0, 4)),
    "transposed": GRID.T,
    "sliced": GRID[1:, ::2],
    "expanded": [GRID[2], GRID[2]],
    "parameter": GRID,
    "tagged": GRID[0],
    "complex": [[1, 2], [3, -4]],
    "complex32": [[1, 2], [3, -4]],
    "conjugated": [[1, -2], [3, 4]],
    "negated": [-2, 4],
    "per_tensor": GRID,
    "per_channel": GRID,
    "nested.2.a.0": GRID[0],
    "nested.2.7.0": GRID[1],
    "nested.2.7.1": GRID[2],
    "max.0": GRID[2],
    "max.1": [2, 2, 2, 2],
    "numpy.fortran": GRID,
    "numpy.big": GRID,
    "numpy.empty": [],
    "long_numpy": np.arange(1200),
}


def zipped(pickled, storage=b"", *, order="little", compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in {"data.pkl": pickled, "byteorder": order, "data/0": storage}.items():
            archive.writestr(f"archive/{name}", data)
    return buffer.getvalue()


def opcodes(value):
    return pickle.dumps(value, 2)[2:-1]


def view(shape, strides, offset=0, kind="Float"):
    storage = b"(" + opcodes("storage") + f"ctorch\n{kind}Storage\n".encode() + opcodes("0") + b"NNtQ"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"".join(map(opcodes, (offset, shape, strides))) + b"tR"


def values_in(data, scratch):
    """Each tensor's flat values, or its error."""
    archive = open_archive(io.BytesIO(data))
    rebuilder, found = rebuild.Rebuilder(archive, scratch), {}
    for keys, node in find_tensors(archive.pickle).tensors:
        try:
            found[".".join(keys)] = [value for block in rebuilder.tensor(node).blocks for value in block.tolist()]
        except READ_ERRORS as error:
            found[".".join(keys)] = str(error)
    return found


@pytest.mark.parametrize("name", ["zip", "legacy", "protocol5"])
def test_reads_what_torch_saved(load, name):
    lake = load(DATA / f"{name}.pt", run="saved")

    rows = lake.sql("SELECT name, dtype FROM tensors ORDER BY seq").rows()
    assert [row[0] for row in rows] == list(RECORDED)
    assert [row[1] for row in rows[: len(DTYPES)]] == DTYPES
    for key, expected in RECORDED.items():
        values = lake.tensor("saved", key)
        if values.dtype.kind == "c":
            values = np.stack([values.real, values.imag], -1)
        np.testing.assert_array_equal(values.astype(float), np.array(expected, float), key, strict=True)
    counts = dict(lake.sql("SELECT code, count FROM diagnostics").rows())
    # The unknown object; the sparse tensor and the object array.
    assert (counts["pickled_object"], counts["unreadable_tensor"]) == (1, 2)


def test_a_pickle_that_asks_for_a_call_has_no_effect(load, dumps, tmp_path, monkeypatch):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    items = [opcodes("a"), opcodes(MakesAFolder()), opcodes("b"), b"cplanted\nf\n)R", opcodes("x"), view((2,), (1,))]
    (dumps / "a.pt").write_bytes(zipped(b"}(" + b"".join(items) + b"u.", np.float32([1, 2]).tobytes()))

    assert load(dumps).tensor("dumps", "x").tolist() == [1, 2]
    assert not (tmp_path / "called").exists()
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(
    ("kind", "storage", "expected"),
    [
        ("Float", np.array([9, 1, 2], ">f4").tobytes(), [1, 2]),
        ("BFloat16", bytes.fromhex("0000 3f80 4000"), [1, 2]),
        ("ComplexFloat", np.array([9, 1 + 2j, 3j], ">c8").tobytes(), [1 + 2j, 3j]),
    ],
)
def test_big_endian(tmp_path, kind, storage, expected, compression):
    data = zipped(view((2,), (1,), 1, kind) + b".", storage, order="big", compression=compression)
    assert values_in(data, tmp_path) == {"": expected}


def test_large_tensors_come_in_blocks(tmp_path):
    values = np.arange(3 << 19, dtype=np.float32)
    for data in zipped(view(values.shape, (1,)) + b".", values.tobytes()), zipped(pickle.dumps(values, 2)):
        archive = open_archive(io.BytesIO(data))
        blocks = list(rebuild.Rebuilder(archive, tmp_path).tensor(archive.pickle.value).blocks)
        assert len(blocks) > 1
        np.testing.assert_array_equal(np.concatenate(blocks), values)


def test_checksums_are_verified_where_there_are_any(tmp_path):
    data = zipped(view((1,), (1,)) + b".", b"abcdefgh").replace(b"abcd", b"abcX")
    assert "checksum" in values_in(data, tmp_path)[""]
    assert values_in((DATA / "no_checksums.pt").read_bytes(), tmp_path) == {"": list(range(12))}


def test_a_bad_view_costs_only_itself(tmp_path):
    views = [view((3,), (1,)), view((1 << 30,), (0,)), view((1,), (1,), -1), view((1,), (1,), kind="QUInt4x2")]
    found = values_in(zipped(b"(" + b"".join(views) + view((2,), (1,)) + b"t.", bytes(8)), tmp_path)

    assert "needs 3 elements, and its storage has 2" in found["0"]
    assert "limit" in found["1"]
    assert "damaged" in found["2"]
    assert "QUInt4x2Storage, is not supported" in found["3"]
    assert found["4"] == [0, 0]


def test_a_cut_legacy_file_keeps_the_storages_before_the_cut(tmp_path):
    found = values_in((DATA / "legacy.pt").read_bytes()[:-1], tmp_path)
    assert sum(found[name] == [1, 2, 4] for name in DTYPES) >= len(DTYPES) - 1


@pytest.mark.parametrize(
    ("pickled", "message"),
    [
        (b"]" + b"2\x86" * 60 + b".", "repeats objects"),
        (b"\x8e" + (1 << 60).to_bytes(8, "little") + b".", "cut off"),
        (b"j\xff\xff\xff\xff.", "damaged at byte"),
        (b"N" * 2000 + b".", "limit of 1,000 opcodes"),
    ],
)
def test_bombs_are_refused(tmp_path, monkeypatch, pickled, message):
    monkeypatch.setattr(inert_pickle, "MAX_OPCODES", 1000)
    with pytest.raises(BadInputError, match=message):
        values_in(zipped(pickled), tmp_path)


def test_cycles_deep_nesting_and_costly_keys_leave_the_rest(tmp_path):
    cycle, deep, costly_key = b"]2a", b")" + b"\x85" * 50_000, b"})" + b"2\x86" * 60 + b"Ns"
    data = zipped(b"(" + cycle + deep + costly_key + view((1,), (1,)) + b"t.", bytes(4))
    assert values_in(data, tmp_path) == {"3": [0]}


@pytest.mark.parametrize("target", ["legacy file", "zip file", "pickle"])
def test_mutations_give_only_clean_errors(tmp_path, monkeypatch, target):
    monkeypatch.setattr(rebuild, "FREE_ELEMENTS", 0)
    with zipfile.ZipFile(DATA / "zip.pt") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    original = (DATA / f"{target.split()[0]}.pt").read_bytes() if "file" in target else members["zip/data.pkl"]
    chance, opened = random.Random(1), 0
    for _ in range(int(os.environ.get("TRACEMILL_MUTATIONS", "150"))):
        data = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice([chance.randrange(256), *b"\0\1\xffNKh)]}"])
        if target == "pickle":
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                for name, member in (members | {"zip/data.pkl": bytes(data)}).items():
                    archive.writestr(name, member)
            data = buffer.getvalue()
        with suppress(*READ_ERRORS):
            opened += bool(values_in(bytes(data), tmp_path))
    assert opened > 10


def test_a_folder_is_one_source_and_a_cut_file_costs_only_itself(load, dumps):
    whole = (DATA / "no_checksums.pt").read_bytes()
    (dumps / "10_last.pt").write_bytes(whole)
    (dumps / "2_first.pt").write_bytes(whole)
    (dumps / "3_cut.pt").write_bytes(whole[:400])
    for name in ("4_a", "5_b"):
        (dumps / f"{name}.pt").write_bytes(zipped(pickle.dumps({"out": GRID}, 2)))
    lake = load(dumps)

    rows = lake.sql("SELECT name, seq FROM tensors ORDER BY seq").rows()
    assert rows == [("first", 2), ("a.out", 4), ("b.out", 5), ("last", 10)]
    assert lake.sql("SELECT DISTINCT source_id FROM tensors").height == 1
    assert "3_cut.pt: it is cut off" in lake.sql("SELECT message FROM diagnostics").item()


def test_an_etrecord_is_not_a_torch_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("program/data.pkl", b"N.")
        archive.writestr("ETRECORD_V0", b"")
    assert not any(entry.matches(Probe(InputFile.at(tmp_path / "model.pt"))) for entry in pytorch.FORMATS)
