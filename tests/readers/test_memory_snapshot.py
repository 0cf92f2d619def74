"""A snapshot's pickle is plain data, or it is refused."""

import pickle

import pytest

from builders import rows
from memory_snapshots import Allocator
from tracemill.errors import BadInputError
from tracemill.readers.memory_snapshot import plain_pickle
from tracemill.storage.files import InputFile


def snapshot(**extra):
    job = Allocator()
    job.alloc(10, 1)
    return job.snapshot() | extra


def loaded(tmp_path, data):
    (path := tmp_path / "s.pickle").write_bytes(data)
    return plain_pickle.load(InputFile.at(path))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_is_loaded_as_pickle_loads_it(tmp_path, protocol):
    value = snapshot(more=["x" * 300, 1.5, None, True, 2**63, -5, *((n, 70_000) for n in range(30_000))])

    assert loaded(tmp_path, pickle.dumps(value, protocol)) == value


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps(snapshot(more=print)),
        pickle.dumps(snapshot(more={((1, 2), (3, 4)): 0})),
        b"\x80\x04}r\xff\xff\xff\x7f.",
        b"\x80\x04\x8e\xff\xff\xff\xff\xff\0\0\0.",
    ],
    ids=["global", "nested tuple", "memo index", "length"],
)
def test_anything_else_is_refused(tmp_path, data):
    with pytest.raises(BadInputError, match="not plain data"):
        loaded(tmp_path, data)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CONTAINERS"])
def test_a_limit_is_named(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(plain_pickle, limit, 3)

    with pytest.raises(BadInputError, match=r"limit of 3 .*max_entries"):
        loaded(tmp_path, pickle.dumps(snapshot()))


def test_bad_files_fail_with_their_cause_and_a_stack_is_stored_once(dumps, load):
    job = Allocator()
    for _ in range(5):
        job.alloc(10, 1)
    whole = job.dump(dumps / "good.pickle").read_bytes()
    (dumps / "cut.pickle").write_bytes(whole[: len(whole) // 2])
    (dumps / "other.pickle").write_bytes(pickle.dumps({"segments": ["a sentence"]}))
    (dumps / "size.pickle").write_bytes(pickle.dumps(snapshot(device_traces=[[{"action": "alloc", "size": "8"}]])))

    lake = load(dumps)

    cut, good, other, size = rows(lake, "SELECT status, message FROM sources ORDER BY path")
    assert (cut, good, other[0]) == (("failed", "its pickle is cut off"), ("ok", None), "skipped")
    assert size[0] == "failed"
    assert "device 0" in size[1]
    assert rows(lake, "SELECT count(*) FROM raw_memory_frames") == [(4,)]
