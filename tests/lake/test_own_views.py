from pathlib import Path

import pytest

import tracemill
from builders import rows, span, write_trace

EXAMPLE = Path(__file__).parents[2] / "examples/own_views"


@pytest.fixture
def trace(dumps):
    """Periods of 100, 200 and 300 us: a mean of 200, and a standard deviation of 100."""
    steps = [(0, 50), (50, 100), (150, 200), (350, 300)]
    return write_trace(
        dumps / "a.json", [span(f"ProfilerStep#{n}", *step, "user_annotation") for n, step in enumerate(steps)]
    )


@pytest.fixture
def own(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (path := tmp_path / "own" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        monkeypatch.setenv("TRACEMILL_VIEWS", str(tmp_path / "own"))

    return write


def test_the_example_shows_in_every_command_and_stays_out_of_the_lake(trace, command, lake_path, monkeypatch):
    monkeypatch.setenv("TRACEMILL_VIEWS", str(EXAMPLE))

    assert "Its ProfilerStep steps vary in length by 50%." in command("run", trace).stdout
    assert "vary in length by 50%" in (lake_path / "report.html").read_text()
    assert "how much its steps vary" in command("views").stdout
    assert "over the mean" in command("views", "step_jitter").stdout
    assert command("show", "step_jitter", "--run", "a", "--format", "csv").stdout.endswith("a,ProfilerStep,0.5\n")
    assert "step_jitter" not in (lake_path / "views.sql").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "select count(*) from Iterations, runs",
        'create or replace view mine as\r\nselect count(*) from "iterations";\r\n',
        "/* each rank's steps */ SELECT count(*) AS findings FROM iterations WHERE run <> 'x' -- all of them",
        "WITH iterations AS (FROM iterations) SELECT count(*) FROM iterations",
        "SELECT count(*) FROM query_table('iterations')",
        "SELECT count(*) FROM iterations; -- all of them\n",
        "-- Steps.\nSELECT count(*) FROM iterations".encode("utf-16"),
    ],
)
def test_a_view_may_be_written_in_any_style(trace, own, load, text):
    own({"Mine.SQL": text})

    assert load(trace).show("mine").rows() == [(4,)]


def test_a_view_without_a_description_can_be_shown_for_one_run(trace, own, load):
    own({"mine.sql": "SELECT run, count(*) FROM iterations GROUP BY run"})

    assert load(trace).show("mine", "a").rows() == [("a", 4)]


@pytest.mark.parametrize(
    ("files", "view", "cause"),
    [
        ({"mine.sql": "SELECT nothing FROM runs"}, "mine", "mine.sql does not work"),
        ({"mine.sql": "SELECT 1; SELECT 2"}, "mine", "mine.sql does not work"),
        ({"findings/mine.sql": "SELECT run FROM runs"}, "findings", "mine.sql does not work.*effect"),
        ({"runs.sql": "SELECT 1"}, "runs", "runs.sql.*not taken"),
        ({"order.sql": "SELECT 1"}, "runs", "order.sql.*not taken"),
        ({"my view.sql": "SELECT 1"}, "runs", "letters, digits"),
        ({"a.sql": "FROM b", "b.sql": "FROM a"}, "a", "read itself"),
        ({"notes.txt": ""}, "runs", "no folder with .sql files"),
    ],
)
def test_a_mistake_is_named_with_its_file(trace, own, load, files, view, cause):
    own(files)

    with pytest.raises(tracemill.UsageError, match=cause):
        load(trace).show(view)


def test_a_finding_without_a_sentence_is_none(trace, own, load):
    own({"findings/mine.sql": "SELECT run, 1 AS effect, NULL AS finding FROM runs"})

    assert load(trace).findings() == []


def test_a_broken_view_costs_only_itself(trace, own, load):
    own({"mine.sql": "SELECT nothing FROM runs"})

    assert rows(load(trace), "SELECT count(*) FROM iterations") == [(4,)]
