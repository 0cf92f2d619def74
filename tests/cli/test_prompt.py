"""The interactive SQL prompt."""

import time

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from builders import step, write_trace
from terminals import on_terminal
from tracemill.api import is_complete, statements
from tracemill.cli.prompt import Names

# The code that turns on bracketed paste, which is sent once the prompt takes keys.
READY = "\x1b[?2004h"


@pytest.fixture
def lake(dumps, load):
    write_trace(dumps / "a.json", [step(0, 0, 10)])
    return load(dumps, run="bob's run")


def test_a_sitting(lake):
    def answer(keys):
        terminal.type(keys)
        terminal.until("\x1b[?2004l")
        return terminal.until(READY)

    with on_terminal("query", "--lake", lake.path) as terminal:
        terminal.until(READY)
        assert "10 us" in answer("SELECT host_ns\rFROM iterations WHERE run = 'bo\t; -- done\r")
        assert "10 us" in answer("\x1b[A\r")
        assert "Did you mean 'name'?" in answer("SELECT nmae FROM events;\r")
        assert "No rows" not in answer("CREATE VIEW mine AS SELECT 6 * 7;\r")
        answer("SELECT 'dropped\x03")
        assert "42" in answer("FROM mine;\r")
        assert "bob's run" in answer(".runs\r")
        assert "period_ns" in answer(".views iterations\r")
        assert "Did you mean '.help'?" in answer(".hlep\r")
        assert "Ctrl-D" in answer(".help\r")

        terminal.type("SELECT 1000 + 1; SELECT sum(hash(range)) FROM range(1000000000000000);\r")
        terminal.until("1,001")
        time.sleep(0.3)  # Lets the query begin. The outcome is the same if it has not.
        terminal.type("\x03")
        assert "Cancelled." in terminal.until(READY)
        assert "42" in answer("FROM mine;\r")

        terminal.type("\x04")
        assert "Traceback" not in terminal.rest()
        assert terminal.process.wait() == 0


@pytest.mark.parametrize(
    ("text", "completions"),
    [
        ("SELECT * FROM iteration_s|", ["iteration_summary"]),
        ("SELECT PERI| FROM iterations", ["period_ns"]),
        ("SELECT i.peri| FROM iterations i", ["period_ns"]),
        ("SELECT peri| FROM events", []),
        ("-- it's\nFROM runs WHERE formats = 'a''b' AND run = 'b|", ["bob''s run'"]),
        ("FROM runs WHERE run = 'bob''s|'", ["bob''s run"]),
        (".q|", [".quit"]),
        (".views iteration_s|", ["iteration_summary"]),
    ],
)
def test_tab_completes_what_can_stand_at_the_cursor(lake, text, completions):
    document = Document(text.replace("|", ""), text.index("|"))

    assert [found.text for found in Names(lake).get_completions(document, CompleteEvent())] == completions


@pytest.mark.parametrize("text", ["", "-- a", "SELECT 'é€';", "SELECT 1; -- it's", "SELECT 1;\n/* a */ "])
def test_a_semicolon_ends_a_statement(text):
    assert is_complete(text)


@pytest.mark.parametrize("text", ["SELECT 1", "SELECT ';", 'SELECT ";', "SELECT $$;", "SELECT 1 -- ;", "FROM a; /* ;"])
def test_a_semicolon_in_quotes_or_comments_does_not(text):
    assert not is_complete(text)


def test_statements_are_split_only_at_real_semicolons():
    assert statements("SELECT 'é€;';; -- a;\nFROM b") == ["SELECT 'é€;'", "FROM b"]
