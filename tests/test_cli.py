"""The commands: exit codes, which stream gets what, and the output formats."""

import csv
import io
import json
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

from builders import step, write_trace
from tracemill.cli.main import main
from tracemill.cli.terminal import print_table
from tracemill.lake.catalog import public_views
from tracemill.lake.store import Store


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Like `command`, but in this process, which is several times quicker."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tracemill", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        return SimpleNamespace(returncode=exit_.value.code, **capsys.readouterr()._asdict())

    return run


@pytest.fixture
def query(cli, lake_path):
    Store(lake_path).create()
    return lambda *arguments: cli("query", *arguments)


def test_run_prints_findings_to_stdout_and_the_files_to_stderr(command, dumps):
    write_trace(dumps / "job" / "a.json", [step(number, number * 2500, 2500) for number in range(3)])
    for run, value in (("fp32", 1), ("int:8", 1.5)):
        (dumps / run).mkdir()
        np.save(dumps / run / "layer.npy", np.float32([value, 2]))

    done = command("run", "--batch", dumps, "--compare", "fp32:int:8")

    assert done.returncode == 0
    assert "2.5 ms" in done.stdout
    assert "layer" in done.stdout
    assert "added" in done.stderr


def test_exit_codes_of_ingest(cli, dumps):
    empty = cli("ingest", dumps)
    assert (empty.returncode, empty.out) == (1, "")
    assert "Nothing readable" in empty.err

    write_trace(dumps / "a.json", [step(0, 0, 10)])
    assert cli("ingest", dumps, "--strict").returncode == 0
    (dumps / "notes.txt").write_text("hello")
    assert [cli("ingest", dumps, *flags).returncode for flags in ([], ["--strict"])] == [0, 1]

    (dumps / "bad.json").write_text("garbage")
    failed = cli("ingest", dumps)
    assert failed.returncode == 1
    assert f"Failed: {dumps / 'bad.json'}: " in failed.err


def test_a_partial_file_fails_only_strict_also_when_it_is_unchanged(cli, dumps):
    path = write_trace(dumps / "a.json", [step(0, 0, 10), step(1, 10, 10)])
    path.write_bytes(path.read_bytes()[:-20])

    first = cli("ingest", dumps)

    assert (first.returncode, cli("ingest", dumps, "--strict").returncode) == (0, 1)
    assert "Partly read" in first.err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["ingest", "missing"], 2, "no file or folder"),
        (["ingest", "lake"], 2, "is a lake"),
        (["run", ".", "--compare", "a"], 2, "REFERENCE:TARGET"),
        (["views", "iteration"], 2, "Did you mean 'iterations'"),
        (["show", "events", "--run", "a"], 2, "No run is named 'a'"),
        (["remove", "a"], 2, "No run is named 'a'"),
        (["runs", "--lake", "~no-such-user"], 1, "no lake"),
        (["query", "SELECT 1", "--format", "parquet"], 2, "--output"),
        (["query", "SELECT 1", "--output", "missing/a.csv"], 1, "Cannot write missing/a.csv"),
        (["query", "SELECT INTERVAL 1 DAY", "--output", "a.parquet"], 1, "cast it"),
        (["query", ""], 2, "empty"),
        (["query", "SELEC 1"], 1, "syntax error"),
    ],
)
def test_errors_say_the_cause(cli, lake_path, arguments, code, message):
    Store(lake_path).create()

    done = cli(*arguments)

    assert (done.returncode, done.out) == (code, "")
    assert message in done.err


def test_show_runs_and_remove_use_the_lake_from_the_environment(cli, dumps, lake_path, monkeypatch):
    monkeypatch.setenv("TRACEMILL_LAKE", "elsewhere")
    write_trace(dumps / "a.json", [step(0, 0, 10)])
    write_trace(dumps / "b.json", [step(0, 0, 20)])
    cli("ingest", "--batch", dumps)

    assert [row["host_ns"] for row in json.loads(cli("show", "iterations", "--run", "b", "-f", "json").out)] == [20_000]
    assert cli("remove", "b").returncode == 0
    assert [row["run"] for row in json.loads(cli("runs", "-f", "json").out)] == ["a"]
    assert not lake_path.exists()


def test_views_need_no_lake(cli):
    assert [line.split()[0] for line in cli("views").out.splitlines()] == list(public_views())
    assert "period_ns" in cli("views", "iterations").out


def test_json_is_strict_and_exact(query):
    sql = """SELECT 9007199254740993 AS n, 'nan'::DOUBLE AS n, ['-inf'::DOUBLE, NULL] AS n_1,
             '{"inf": NaN, "a": [-Infinity, "x\\" nan"]}'::JSON AS args"""

    assert json.loads(query(sql, "-f", "json").out, parse_constant=pytest.fail) == [
        {"n": 2**53 + 1, "n_2": "nan", "n_1": ["-inf", None], "args": {"inf": "nan", "a": ["-inf", 'x" nan']}}
    ]
    assert query("SELECT 1 WHERE false", "-f", "json").out == "[]\n"


def test_csv_disarms_formulas_and_leaves_numbers_alone(query):
    sql = "SELECT 'a,\"b\"' AS a, NULL AS b, '-1' AS pid, '=1+1' AS d, '-1+1' AS e, [1, 2]::INT[2] AS f"

    _, row = csv.reader(io.StringIO(query(sql, "-f", "csv").out))

    assert row == ['a,"b"', "", "-1", "'=1+1", "'-1+1", "[1, 2]"]


def test_markdown_escapes_its_own_signs(query):
    assert query("SELECT 'a|b<c' AS x, 2 AS y", "-f", "markdown").out == "| x | y |\n|---|---|\n| a\\|b\\<c | 2 |\n"


@pytest.mark.filterwarnings("error")
def test_parquet_is_chosen_by_the_suffix_and_has_distinct_columns(query, tmp_path):
    assert query("SELECT 1 AS a, 2 AS a", "-o", "out.parquet").returncode == 0
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [{"a": 1, "a_1": 2}]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_query_that_fails_half_way_leaves_the_old_output(query, tmp_path, name):
    (tmp_path / name).write_text("old")

    done = query("SELECT if(range < 300000, repeat('x', 20), error('late')) FROM range(400000)", "-o", name)

    assert done.returncode == 1
    assert "late" in done.err
    assert "Cannot write" not in done.err
    assert (tmp_path / name).read_text() == "old"
    assert {entry.name for entry in tmp_path.iterdir()} == {"lake", name}


def test_a_table_has_units_shows_codes_as_text_and_says_when_it_is_cut(query):
    done = query("SELECT 1500000 AS dur_ns, '[red]' || chr(27) AS name FROM range(201)")

    assert done.out.count("1.5 ms  [red]\\x1b\n") == 200
    assert "first 200 rows" in done.err


@pytest.fixture
def screen(monkeypatch):
    """A terminal of 50 columns."""
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("TERM", "xterm")
    file = io.StringIO()
    file.isatty = lambda: True
    return file


def test_a_narrow_terminal_shortens_text_and_never_numbers(screen):
    print_table(["name", "ts_ns"], [["k" * 200, 1_700_000_000_123_456_789], ["/a" * 50 + "/rank7.json", 1]], screen)

    *_, name, path = screen.getvalue().splitlines()
    assert name == "k" * 28 + "…  1700000000123456789"
    assert path.split() == ["…" + ("/a" * 50 + "/rank7.json")[-28:], "1"]


def test_too_many_columns_become_records_in_which_nothing_is_cut(screen):
    print_table(["a", "b", "c"], [["x" * 120] * 3], screen)

    assert screen.getvalue().count("x") == 3 * 120
