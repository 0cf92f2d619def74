"""What a first ingest names and reports, and what a later one keeps, replaces and drops."""

import dataclasses
import gzip
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tracemill
from builders import rows, span, step, write_trace
from tracemill.lake.store import Store
from tracemill.readers.registry import FORMATS


@pytest.fixture
def ingest(dumps, lake_path):
    return lambda *paths, **options: tracemill.ingest(paths or dumps, lake_path, **options)


def actions(result):
    return sorted(outcome.action for outcome in result.outcomes)


def trace(path, name="op"):
    return write_trace(path, [span(name, 1, 2)])


def save(folder, **values):
    folder.mkdir(exist_ok=True)
    for name, value in values.items():
        np.save(folder / f"{name}.npy", np.full(8, value, "float32"))


def cut(path):
    path.write_bytes(path.read_bytes()[:-4])


def stored(lake_path, sql):
    with tracemill.open(lake_path) as lake:
        return sorted(rows(lake, sql))


def event_names(lake_path):
    return [name for (name,) in stored(lake_path, "SELECT name FROM events")]


def means(lake_path):
    return stored(lake_path, "SELECT name, mean FROM tensors")


def test_only_what_changed_is_read_again(dumps, lake_path, ingest):
    trace(dumps / "a.json", "a")
    trace(dumps / "b.json", "old")
    assert actions(ingest()) == ["added", "added"]
    assert actions(ingest()) == ["unchanged", "unchanged"]

    trace(dumps / "b.json", "newer")
    trace(dumps / "c.json", "c")

    assert actions(ingest()) == ["added", "replaced", "unchanged"]
    assert event_names(lake_path) == ["a", "c", "newer"]


def test_an_option_rereads_only_the_formats_that_take_it(dumps, lake_path, ingest):
    write_trace(dumps / "a.json", [step(0, 0, 100), span("mine", 10, 30, "user_annotation")])
    save(dumps, x=1)
    ingest()

    assert actions(ingest(step_marker="mine")) == ["replaced", "unchanged"]
    assert stored(lake_path, "SELECT host_ns FROM iterations") == [(30_000,)]


def test_a_new_reader_version_rereads(dumps, ingest, monkeypatch):
    save(dumps, x=1)
    ingest()
    monkeypatch.setitem(FORMATS, "npy", dataclasses.replace(FORMATS["npy"], version=FORMATS["npy"].version + 1))

    assert actions(ingest()) == ["replaced"]


def test_a_lost_data_file_is_written_again(dumps, lake_path, ingest):
    save(dumps, x=1)
    ingest()
    next(lake_path.glob("data/*/*/tensors.parquet")).unlink()

    assert actions(ingest()) == ["replaced"]
    assert means(lake_path) == [("x", 1)]


def test_gone_files_are_kept_until_mirrored(dumps, lake_path, ingest):
    trace(dumps / "a.json", "a")
    trace(dumps / "b.json", "b")
    save(dumps, x=1, y=2)
    ingest()
    (dumps / "b.json").unlink()
    (dumps / "y.npy").unlink()

    assert actions(ingest()) == ["kept", "kept", "unchanged"]
    assert means(lake_path) == [("x", 1), ("y", 2)]
    assert actions(ingest(mirror=True)) == ["dropped", "replaced", "unchanged"]
    assert stored(lake_path, "SELECT name FROM events UNION ALL SELECT name FROM tensors") == [("a",), ("x",)]


@pytest.mark.parametrize("kind", ["events", "tensors"])
@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"append": True}, [("dumps", "new"), ("dumps", "old")]),
        ({"mirror": True}, [("dumps", "new")]),
        ({"run_prefix": "tue/"}, [("dumps", "old"), ("tue/dumps", "new")]),
    ],
)
def test_a_refilled_folder_needs_a_choice(dumps, lake_path, ingest, kind, choice, expected):
    def fill(name):
        shutil.rmtree(dumps)
        trace(dumps / f"{name}.json", name) if kind == "events" else save(dumps, **{name: 1})

    fill("old")
    ingest()
    fill("new")
    before = (lake_path / "lake.json").read_bytes()

    with pytest.raises(tracemill.UsageError, match=r"append=True.*mirror=True.*run_prefix="):
        ingest()
    assert (lake_path / "lake.json").read_bytes() == before
    assert ingest(**choice).ok
    assert set(actions(ingest(run_prefix=choice.get("run_prefix", "")))) <= {"unchanged", "kept"}
    assert stored(lake_path, f"SELECT run, name FROM {kind}") == expected


def test_appended_tensors_whose_files_return_are_not_counted_twice(dumps, lake_path, ingest):
    save(dumps, x=1)
    ingest()
    (dumps / "x.npy").unlink()
    save(dumps, y=2)
    ingest(append=True)
    save(dumps, x=3)

    assert ingest().ok
    assert means(lake_path) == [("x", 3), ("y", 2)]


@pytest.mark.parametrize("new_file", [None, b"garbage"])
def test_mirror_drops_nothing_when_nothing_takes_its_place(dumps, ingest, new_file):
    trace(dumps / "old.json")
    ingest()
    (dumps / "old.json").unlink()
    if new_file:
        (dumps / "new.json").write_bytes(new_file)

    assert actions(ingest(mirror=True)) == (["failed", "kept"] if new_file else ["kept"])


@pytest.mark.parametrize("damage", [b"", b'{"traceEvents": 5}'])
def test_a_failed_reread_keeps_the_good_trace(dumps, lake_path, ingest, damage):
    path = trace(dumps / "a.json", "good")
    ingest()
    path.write_bytes(damage)

    ((failed, cause),) = ingest().failures

    assert failed == str(path)
    assert "read earlier is kept" in cause
    assert event_names(lake_path) == ["good"]
    trace(path, "mended")
    assert ingest().is_clean


def test_one_damaged_file_does_not_cost_a_folder_its_good_copy(dumps, lake_path, ingest):
    save(dumps, x=1, y=2)
    ingest()
    cut(dumps / "y.npy")

    for _ in range(2):
        ((path, cause),) = ingest().failures
        assert path == str(dumps / "y.npy")
        assert "--mirror" in cause
    assert means(lake_path) == [("x", 1), ("y", 2)]
    assert not ingest(mirror=True).ok
    assert means(lake_path) == [("x", 1)]


def test_deleting_a_file_that_failed_its_reread_keeps_the_good_copy(dumps, lake_path, ingest):
    save(dumps, x=1)
    ingest()
    cut(dumps / "x.npy")
    assert not ingest().ok
    (dumps / "x.npy").unlink()

    assert actions(ingest()) == ["kept"]
    assert means(lake_path) == [("x", 1)]


def test_deleting_a_file_that_never_was_read_clears_its_failure(dumps, ingest):
    save(dumps, x=1, y=2)
    cut(dumps / "y.npy")
    (dumps / "bad.json").write_text("garbage")
    assert len(ingest().failures) == len(ingest().failures) == 2
    (dumps / "y.npy").unlink()
    (dumps / "bad.json").unlink()

    assert ingest().is_clean


def test_bad_files_do_not_stop_a_batch_and_the_dumps_stay_as_they_are(dumps, lake_path, ingest):
    def listing():
        return {path: path.stat().st_ctime_ns for path in dumps.rglob("*")}

    trace(dumps / "job" / "a.json")
    (dumps / "job" / "bad.json").write_text("garbage")
    (dumps / "job.log").write_text("done")
    before = listing()

    result = ingest(batch=True)

    assert result.runs == ["job"]
    assert not result.ok
    assert listing() == before
    assert stored(lake_path, "SELECT parse_filename(path), status FROM sources") == [
        ("a.json", "ok"),
        ("bad.json", "failed"),
        ("job.log", "skipped"),
    ]


def test_folders_with_one_name_get_runs_of_their_own(tmp_path, ingest):
    monday, tuesday, friday = (trace(tmp_path / day / "out" / "a.json").parent for day in ("mon", "tue", "fri"))

    assert ingest(monday, tuesday).runs == ["mon/out", "tue/out"]
    assert ingest(friday).runs == ["out"]
    again = ingest(tuesday)
    assert (again.runs, actions(again)) == (["tue/out"], ["unchanged"])


def test_a_lake_inside_the_dumps_is_not_read(dumps):
    trace(dumps / "a.json")
    tracemill.ingest(dumps, dumps / "lake")

    assert actions(tracemill.ingest(dumps, dumps / "lake")) == ["unchanged"]


def test_a_change_to_either_side_retires_a_comparison(tmp_path, lake_path, ingest):
    save(tmp_path / "reference", x=1)
    save(tmp_path / "target", x=3)
    ingest(tmp_path / "reference", tmp_path / "target")
    with tracemill.open(lake_path) as lake:
        for side, value, error in (("target", 5, 3 - 1), ("reference", 2, 5 - 1)):
            assert lake.compare("reference", "target")["max_abs_err"].to_list() == [error]
            ingest(tmp_path / side)
            assert len(Store(lake_path).read().comparisons) == 1
            save(tmp_path / side, x=value)
            ingest(tmp_path / side)
            assert lake.show("op_precision").is_empty()


@pytest.mark.parametrize(
    ("paths", "options", "cause"),
    [
        ([""], {}, "path is empty"),
        (["~no-such-user/x"], {}, "no file or folder"),
        ([], {"append": True, "mirror": True}, "only one"),
        ([], {"batch": True, "run": "x"}, "run_prefix="),
        ([], {"jobs": 0}, "at least 1"),
        ([], {"run": " "}, "as a run's name"),
        ([], {"run": "a\nb"}, "as a run's name"),
    ],
)
def test_wrong_usage_is_refused(ingest, paths, options, cause):
    with pytest.raises(tracemill.UsageError, match=cause):
        ingest(*paths, **options)


def test_workers_do_not_run_a_script_without_a_main_guard_again(tmp_path, dumps):
    save(dumps / "a", x=1)
    save(dumps / "b", x=2)
    script = tmp_path / "script.py"
    script.write_text("import tracemill\nprint('start')\nprint(tracemill.ingest('dumps', batch=True, jobs=2).runs)\n")

    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120)

    assert (done.stdout, done.stderr) == ("start\n['a', 'b']\n", "")


def test_a_gzip_with_a_wrong_checksum_fails(dumps, ingest):
    path = trace(dumps / "a.json.gz")
    packed = gzip.compress(path.read_bytes())
    path.write_bytes(packed[:-8] + bytes(4) + packed[-4:])

    ((_, cause),) = ingest().failures

    assert "gzip stream is corrupt" in cause


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_whose_name_is_not_utf8_is_not_taken_for_gone(dumps, lake_path, ingest):
    ingest(trace(dumps / os.fsdecode(b"caf\xe9.json"), "a"), run="both")
    ingest(trace(dumps / "b.json", "b"), run="both", mirror=True)

    assert event_names(lake_path) == ["a", "b"]
