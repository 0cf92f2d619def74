"""The commands: exit codes, which stream gets what, and the output formats."""

import csv
import io
import json
import os
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

from builders import step, write_trace
from tracemill.cli.main import main
from tracemill.cli.terminal import print_table
from tracemill.errors import QueryError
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
        (["query", "/* nothing */"], 2, "empty"),
        (["query", "--file", "missing.sql"], 2, "Cannot read missing.sql"),
        (["query", "SELECT 1", "--file", "a.sql"], 2, "not both"),
        (["query", "SELECT '\udcff'"], 2, "not UTF-8"),
        (["query", "SELECT nmae FROM events"], 1, "No column of events is named 'nmae'. Did you mean 'name'?"),
        (["query", "SELECT dur FROM events"], 1, "Did you mean 'dur_ns'?"),
        (["query", "SELECT e.nmae FROM events e"], 1, "Did you mean 'name'?"),
        (["query", "SELECT * EXCLUDE (nmae) FROM events"], 1, "Did you mean 'name'?"),
        (["query", "FROM events JOIN iterations USING (sourceid)"], 1, "Did you mean 'source_id'?"),
        (["query", "SELECT run FROM events GROUP BY run HAVING dur_sn > 1"], 1, "Did you mean 'dur_ns'?"),
        (["query", "SELECT totl FROM (SELECT 1 AS total)"], 1, "Did you mean 'total'?"),
        (["query", "SELECT busbw_gb_s FROM events"], 1, "It is in collectives"),
        (["query", "SELECT name FROM (SELECT run FROM events)"], 1, '"name" not found'),
        (["query", "CREATE VIEW mine AS SELECT 1; FROM mien"], 1, "Did you mean 'mine'?"),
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


def test_views_finds_a_column(cli):
    assert "\ncollectives " in cli("views", "busbw_gb_s").out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_of_statements_gives_its_last_result(query, tmp_path, encoding):
    sql = "-- one; two\r\nCREATE VIEW v AS SELECT 'é;' AS a;\r\nSELECT 1;\r\n/* ; */ FROM v; -- end"
    (tmp_path / "a.sql").write_bytes(sql.encode(encoding))

    assert query("--file", "a.sql", "-f", "csv").out == "a\né;\n"
    assert "Give it with --file" in query("a.sql").err


@pytest.mark.parametrize("arguments", [[], ["-"], ["--file", "-"]])
def test_sql_comes_from_standard_input(query, monkeypatch, arguments):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"SELECT 6 * 7 AS a\n")))

    assert query(*arguments, "-f", "csv").out == "a\n42\n"


@pytest.mark.parametrize(
    ("sql", "warns"),
    [
        ("SELECT run FROM events WHERE run = 'dump'", True),
        ("SELECT run FROM events e JOIN runs USING (run) WHERE 'dump' = e.run", True),
        ("SET threads = 1; SELECT op FROM op_precision WHERE target_run IN ('dumps', 'dump')", True),
        ("SELECT run FROM events WHERE run = 'dumps' AND name = 'dump'", False),
        ("SELECT run FROM (SELECT 'a' AS run) WHERE run = 'dump'", False),
    ],
)
def test_a_misspelt_run_in_sql_is_a_warning(cli, dumps, load, sql, warns):
    write_trace(dumps / "a.json", [step(0, 0, 10)])
    load(dumps)

    done = cli("query", sql, "-f", "json")

    assert (done.returncode, done.out) == (0, "[]\n")
    assert done.err == ("No run is named 'dump'. Did you mean 'dumps'?\n" if warns else "")


def test_the_library_explains_a_run_in_double_quotes(dumps, load):
    write_trace(dumps / "a.json", [step(0, 0, 10)])

    with pytest.raises(QueryError, match="Text takes single quotes: 'dumps'"):
        load(dumps).sql('FROM events WHERE run = "dumps"')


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


@pytest.mark.parametrize(
    "text",
    [
        *("<script>alert(1)</script>", "__init__", "_a_ b_c_", "é_ _é", "~~x~~", "**x**", "`x`", "$x$", "&lt; &#35;"),
        *("[a](b)", "![a](b)", "a|b", "a\\|b", "a\\", "<http://a.b>", "http://a.b/~c", "www.a.b", "a@b.c"),
    ],
)
def test_text_stays_text_in_every_markdown_cell(query, text):
    sql = f"""SELECT t AS "{text}", [t] AS a_list, {{'k': t}} AS a_struct, to_json(t) AS j FROM (SELECT '{text}' t)"""

    out = query(sql, "-f", "markdown").out

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(out)
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.type == "inline"]
    headings = [text, "a_list", "a_struct", "j"]
    values = [text, json.dumps([text]), json.dumps({"k": text}), json.dumps(text, ensure_ascii=False)]
    assert cells == [[("text", cell)] for cell in headings + values]
    assert "a_list" in out
    # GitHub's maths and bare links are beyond this parser.
    assert not any(sign in out for sign in ("$x$", "p://", "www.", "a@"))


@pytest.mark.parametrize(
    "locale", [{"PYTHONIOENCODING": "cp1252"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}]
)
def test_pipes_get_utf8_whatever_the_locale(process, lake_path, locale):
    Store(lake_path).create()
    options = {"env": os.environ | locale, "encoding": "utf-8"}

    for format_ in ("csv", "table"):
        assert "層é" in process("query", "SELECT '層é' AS a", "-f", format_, **options).stdout
    assert "層é" in process("query", "FROM 層é", **options).stderr
    assert process("--help", **options).returncode == 0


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
