"""What a terminal, a pipe and a shell see: widths, colour, short names and completion."""

import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import step, write_trace
from terminals import on_terminal
from tracemill.display.units import shortened, shortened_apart
from tracemill.lake.store import Store

ADD = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, std::array<char*, 3ul> >"
    "(int, at::native::CUDAFunctor_add<float>, std::array<char*, 3ul>)"
)
GELU = (
    "void at::native::kernel<4, at::native::(anonymous namespace)::gelu(at::TensorIteratorBase&)::{lambda()#1}"
    "::operator()() const::{lambda(float)#1}>(int)"
)


@pytest.mark.parametrize(
    ("name", "length", "expected"),
    [
        (ADD, 200, ADD),
        (ADD, 110, ADD[len("void ") : ADD.index("(")]),
        (ADD, 72, "vectorized_elementwise_kernel<4,CUDAFunctor_add<float>,array<char*,3ul>>"),
        (ADD, 36, "vectorized_…<4,CUDAFunctor_add<floa…"),
        (GELU, 40, "kernel<4,gelu>"),
        ("ncclDevKernel_AllReduce(ncclDevComm*, unsigned long)", 30, "ncclDevKernel_AllReduce"),
        ("Memcpy HtoD (Pageable -> Device)", 20, "Memcpy HtoD (Pageab…"),
        ("aten::native_layer_norm", 20, "aten::native_layer_…"),
    ],
)
def test_a_kernel_name_gives_up_what_says_least(name, length, expected):
    assert shortened(name, length) == expected


def test_names_that_would_look_alike_show_where_they_differ():
    names = [f"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tile{tile}_warpgroupsize1x1x1_cublas" for tile in (64, 128)]

    assert list(shortened_apart(names, 24).values()) == ["sm90_xmm…tile64_warpgro…", "sm90_xmm…tile128_warpgr…"]


@given(st.lists(st.lists(st.sampled_from(["void ", "a::", "kernel", *"<>(), /"])).map("".join)), st.integers(1, 40))
def test_a_short_name_always_fits(names, length):
    assert all(len(text) <= length for text in shortened_apart(names, length).values())


@pytest.mark.parametrize("columns", [80, 120])
def test_a_table_fits_the_terminal_and_honours_no_color(lake_path, columns):
    Store(lake_path).create()
    sql = f"SELECT '{ADD}' AS op, 1500 AS dur_ns FROM range(1) UNION ALL SELECT run, 0 FROM runs WHERE run = 'a'"

    with on_terminal("query", sql, "--lake", lake_path, columns=columns, NO_COLOR="1") as terminal:
        shown = terminal.rest()

    assert "\x1b" not in shown
    assert re.search(r"CUDAFunctor_add<float>.* 1\.5 us", shown)
    assert "No run is named 'a'" in shown
    assert max(map(len, shown.splitlines())) == columns


@pytest.mark.parametrize("arguments", [["views"], ["query", "FROM range(3)"], ["query", "FROM range(99999)", "-fcsv"]])
def test_a_closed_pipe_ends_the_command_quietly(lake_path, arguments):
    Store(lake_path).create()
    reader, writer = os.pipe()
    os.close(reader)

    line = [sys.executable, "-m", "tracemill", *arguments, "--lake", lake_path]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)

    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("show iteration_s", ["iteration_summary"]),
        ("views iteration_s", ["iteration_summary"]),
        ("show events --run ni", [r"night\ \$1"]),
        *((f"{start} ni", [r"night\ \$1"]) for start in ("compare a", "diff", "export", "remove a")),
        ("remove --lake missing ni", []),
    ],
)
def test_the_shell_completes_views_and_runs(process, dumps, load, line, names):
    write_trace(dumps / "a.json", [step(0, 0, 10)])
    load(dumps, run="night $1")
    asked = {"_TRACEMILL_COMPLETE": "complete_bash", "COMP_WORDS": f"tracemill {line}"}

    done = process(env=os.environ | asked | {"COMP_CWORD": str(len(line.split()))})

    assert (done.stdout.strip().splitlines(), done.stderr) == (names, "")


def test_help_imports_nothing_heavy():
    code = "import sys, tracemill.cli.main; print(*sys.modules)"

    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert {"duckdb", "polars", "prompt_toolkit", "pyarrow"}.isdisjoint(modules)
