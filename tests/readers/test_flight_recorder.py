import gzip
import json
import pickle
from pathlib import PurePath

import pytest

import tracemill
from simulated_hangs import dump, entry, write
from tracemill.errors import BadInputError
from tracemill.readers.flight_recorder import plain_pickle, rank_and_series

GROUPS = {"0": range(600), "5": [300, 2]}
DUMP = dump(GROUPS, [entry(0, "0", 1, state="completed", duration_ms=1.5), entry(1, "5", 0, "send 1->0", p2p=1)])
WHOLE = pickle.dumps(DUMP, 2)
BAD = {
    "empty": (b"", "the file is empty"),
    "cut": (WHOLE[:-40], "cut off"),
    "cut_json": (json.dumps(DUMP).encode()[:-40], "cut off"),
    "code": (pickle.dumps(DUMP | {"more": print}, 2), "more than plain data"),
    "wrong_type": (pickle.dumps(dump(GROUPS, [entry(0, "0", 1, collective_seq_id="x")]), 2), "collective_seq_id"),
    "repeats": (
        pickle.dumps(dump(GROUPS, [entry(0, "0", 1, input_sizes=[[]] * 3000)] * 2000), 2),
        "limit of 4,000,000",
    ),
}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorder")
    as_json = json.dumps(DUMP, sort_keys=True, indent=1)
    forms = [pickle.dumps(DUMP, 5), gzip.compress(WHOLE), WHOLE, as_json.encode(), as_json.encode("utf-16")]
    write(folder / "runs/forms", dict(enumerate(forms)) | {300: WHOLE})
    for name, (content, _) in BAD.items():
        write(folder / "runs" / name, {0: WHOLE, 1: content})
    write(folder / "runs/no_rank", {"last": WHOLE})
    write(folder / "runs/not_a_rank", {1234: WHOLE})
    tracemill.ingest(sorted((folder / "runs").iterdir()), folder / "lake")
    with tracemill.open(folder / "lake") as opened:
        yield opened.connection


def test_every_form_and_every_equal_file_is_a_rank(lake):
    found = lake.execute(
        "SELECT rank, collective, state, input_shapes, dur_ns, site FROM recorded_collectives "
        "WHERE run = 'forms' AND record_id = 0 ORDER BY rank"
    ).fetchall()

    assert found == [(n, "all_reduce", "finished", "[[8]]", 1_500_000, "train.py:42") for n in (0, 1, 2, 3, 4, 300)]


def test_peers_are_numbered_within_the_group(lake):
    sql = "SELECT rank, peer FROM recorded_collectives WHERE run = 'forms' AND peer IS NOT NULL"

    assert lake.execute(sql).fetchall() == [(2, 300)]


def test_a_stack_is_stored_once_for_each_batch_of_ranks(lake):
    assert lake.execute("SELECT count(*) FROM raw_flight_frames WHERE run = 'forms'").fetchall() == [(2 * 3,)]


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_and_the_others_are_kept(lake, name):
    found = lake.execute("SELECT status, message FROM sources WHERE run = ? AND status = 'partial'", [name]).fetchall()

    assert len(found) == 1 and "trace_1: " in found[0][1] and BAD[name][1] in found[0][1]


@pytest.mark.parametrize(("run", "cause"), [("no_rank", "as in rank_3"), ("not_a_rank", "in none of its groups")])
def test_a_rank_is_never_guessed(lake, run, cause):
    [(status, message)] = lake.execute("SELECT status, message FROM sources WHERE run = ?", [run]).fetchall()

    assert status == "failed" and cause in message


@pytest.mark.parametrize("path", ["a/_dump_12", "a/job7_12.json.gz", "a/rank12_step300.pkl", "rank_12/dump.pickle"])
def test_the_rank_in_a_name(path):
    assert rank_and_series(PurePath("/jobs/5", path))[0] == 12


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_pickles_load_as_in_python(protocol):
    value = {
        "a": [1, -5, 300, 2**40, 2**63, 1.5, None, True, "é" * 400, "t.\x86"],
        "b": [str(n) for n in range(30_000)],
    }

    assert plain_pickle.load(pickle.dumps(value | {"c": ("x", "y")}, protocol)) == value | {"c": ["x", "y"]}


def test_a_pickle_cut_anywhere_is_called_cut():
    for size in range(len(WHOLE)):
        with pytest.raises(BadInputError, match="cut off"):
            plain_pickle.load(WHOLE[:size])


@pytest.mark.parametrize("data", [b"}N" + b"\x85" * 100 + b"Ns.", b"Nr\xff\xff\xff\x7f" + b"N" * 20 + b".", b"0."])
def test_nested_keys_and_huge_memos_are_refused(data):
    with pytest.raises(BadInputError):
        plain_pickle.load(b"\x80\x02" + data)
