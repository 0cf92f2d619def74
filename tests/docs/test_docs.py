"""The manual's commands, programs and queries run, and its links lead somewhere.

A page's fenced blocks run in order, in a scratch folder that has sample_traces/:

- `sh` and `console`: each command line that calls tracemill must exit 0. Others, such as pip and make, are passed over.
- `console`: commands follow `$ `, and each line shown below one, other than `...`, must be in its standard output.
- `python` must run, and shares its names with the page's earlier blocks.
- `sql` must run, and in the cookbook return rows.

A page starts from the lake of `make demo`, unless its first block makes a lake. Indented blocks, other languages, and
a block just after `<!-- not run: why -->` do not run, but their commands and flags must still exist.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

import tracemill
from tracemill.cli.main import app

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GENERATED = {"commands.md", "library.md", "views.md"}
PROGRAM = typer.main.get_command(app)
SHELL = ("sh", "console")


class Block(NamedTuple):
    place: str
    language: str
    text: str
    is_run: bool


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    found, previous = [], ""
    for token in tokens(page):
        if token.type in ("fence", "code_block"):
            is_run = token.info in (*SHELL, "python", "sql") and not previous.startswith("<!-- not run")
            found.append(Block(f"{page_name(page)}:{token.map[0] + 1}", token.info, token.content, is_run))
        previous = token.content if token.type == "html_block" else ""
    return found


def words(command):
    lexer = shlex.shlex(command.replace("\\\n", " "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(lexer)


def is_whole(command):
    """False where a backslash or an open quote carries it on to the next line."""
    try:
        words(command)
    except ValueError:
        return False
    return True


def calls(command):
    """The arguments of each call of tracemill in a command line."""
    parts = [[]]
    for word in words(command):
        if word in ("|", "||", "&&", ";", "&"):
            parts.append([])
        elif parts[-1] or not re.match(r"\w+=", word):
            parts[-1].append(word)
    return [part[1:] for part in parts if part[:1] == ["tracemill"]]


def commands(block):
    """Each command line that calls tracemill, with the output that is shown for it."""
    found, lines = [], iter(block.text.splitlines())
    for line in lines:
        if block.language == "console" and not line.startswith("$ "):
            assert found, f"{block.place}: a console block starts with a prompt"
            found[-1][1].append(line)
        elif block.language in SHELL or line.startswith(("tracemill ", "$ ")):
            command = line.removeprefix("$ ")
            while not is_whole(command):
                command += "\n" + next(lines)
            found.append((command, []))
    return [(command, shown) for command, shown in found if calls(command)]


def needs_a_shell(command):
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*\"""", "", command)
    return not command.startswith("tracemill ") or "://" in command or re.search(r"[|&;<>$`*?{~]", unquoted)


def run_command(command, folder):
    assert "://" not in command, f"This needs a server, so mark its block as not run: {command}"
    script = f'tracemill() {{ {shlex.quote(sys.executable)} -m tracemill "$@"; }}\n{command}'
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name != "TRACEMILL_LAKE"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def collapsed(text):
    """The spaces at the ends keep 3.8 from being found in 13.8."""
    return f" {' '.join(text.split())} "


def steps(page):
    return [block for block in blocks(page) if block.is_run and (block.language not in SHELL or commands(block))]


@pytest.fixture(scope="module")
def demo_lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    (folder / "sample_traces").symlink_to(ROOT / "sample_traces")
    demo = re.search(r"^demo:.*\n\t\$\(BIN\)/(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    run_command(f"{demo} --no-report", folder)
    return folder / "lake"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if steps(page)], ids=page_name)
def test_a_page_runs(page, tmp_path, monkeypatch, request, command):
    for folder in ("sample_traces", "sample_nights", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    for name in ("COLUMNS", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    if not re.search(r"tracemill[ .](run|ingest|capture)\b", steps(page)[0].text):
        shutil.copytree(request.getfixturevalue("demo_lake"), tmp_path / "lake")

    names = {"__name__": "__main__"}
    for block in steps(page):
        if block.language == "python":
            for extra in re.findall(r"^(?:import|from) (torch|transformers)\b", block.text, re.MULTILINE):
                pytest.importorskip(extra)
            exec(compile(block.text, block.place, "exec"), names)
        elif block.language == "sql":
            with tracemill.open("lake") as lake:
                rows = lake.sql(block.text)
            assert rows.height or page.name != "cookbook.md", f"{block.place} returns no rows"
        else:
            for typed, shown in commands(block):
                if page.name == "README.md" or needs_a_shell(typed):
                    output = run_command(typed, tmp_path)
                else:
                    done = command(*calls(typed)[0])
                    assert done.returncode == 0, f"{typed}\n{done.stdout}{done.stderr}"
                    output = done.stdout
                for line in shown:
                    if line.strip() not in ("", "..."):
                        assert collapsed(line) in collapsed(output), f"{block.place}: {line!r} is not in\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_commands_and_flags_of_a_page_exist(page):
    for block in blocks(page):
        for arguments in (each for command, _ in commands(block) for each in calls(command)):
            called = PROGRAM if arguments[0].startswith("-") else PROGRAM.commands.get(arguments[0])
            assert called, f"{block.place}: there is no command {arguments[0]}"
            known = {"-h", "--help"} | {flag for each in called.params for flag in (*each.opts, *each.secondary_opts)}
            used = {word.partition("=")[0] for word in arguments if re.match(r"--?[a-z]", word)}
            assert used <= known, block.place


def anchors(page):
    """As GitHub names headings."""
    parsed = tokens(page)
    titles = [parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_relative_links_of_a_page_resolve(page):
    inline = [child for token in tokens(page) for child in token.children or []]
    links = [urlsplit(link) for child in inline if (link := child.attrs.get("href") or child.attrs.get("src"))]
    relative = [(page.parent / unquote(link.path or page.name), link.fragment) for link in links if not link.scheme]

    assert [target for target, _ in relative if not target.exists()] == []
    headings = {target: anchors(target) for target in {target for target, anchor in relative if anchor}}
    assert [(target, anchor) for target, anchor in relative if anchor and anchor not in headings[target]] == []


def test_every_command_is_in_a_guide():
    guides = "\n".join(page.read_text(encoding="utf-8") for page in PAGES if page.name not in GENERATED)

    assert [name for name in PROGRAM.commands if not re.search(rf"tracemill {name}\b", guides)] == []
