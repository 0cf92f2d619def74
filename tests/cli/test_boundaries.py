"""What the command leaves to the library, and what it does not load."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tracemill.cli
from builders import SAMPLES

SQL = re.compile(r"\b(SELECT|FROM|WHERE|JOIN|QUALIFY|EXCLUDE|CREATE|(GROUP|ORDER) BY)\b")
PROMPTS_HELP = "SELECT ...;"


@pytest.mark.parametrize("path", sorted(Path(tracemill.cli.__file__).parent.glob("*.py")), ids=lambda path: path.name)
def test_the_command_holds_no_sql_and_does_not_reach_past_the_library(path):
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
    texts = {str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings}

    assert [text for text in texts - {PROMPTS_HELP} if SQL.search(text)] == []
    assert {"database", "connection"}.isdisjoint(node.attr for node in nodes if isinstance(node, ast.Attribute))


@pytest.mark.parametrize(
    "arguments",
    [("run", "gloo_2rank"), ("run", "etdump_fp32", "etdump_int8", "--compare", "etdump_fp32:etdump_int8")],
    ids=["trace", "comparison"],
)
def test_run_loads_neither_altair_nor_polars(lake_path, arguments):
    line = [sys.executable, "-X", "importtime", "-m", "tracemill", *arguments, "--lake", lake_path]

    imports = subprocess.run(line, cwd=SAMPLES, capture_output=True, text=True, check=True).stderr

    assert {"altair", "polars"} & set(re.findall(r"\| +(\w+)$", imports, re.MULTILINE)) == set()
