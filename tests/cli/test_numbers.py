"""Numbers read as people write them, and `show` picks rows by rank and step."""

import re
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import pytest

import tracemill
from builders import kernel, launch, step, write_trace
from simulated_jobs import simulate, write_job
from statistics_logs import jump, rank_file, text_of
from tracemill.cli.results import print_results
from tracemill.display.units import for_people, headings


def syncing(rank, _number):
    for _ in range(1100):
        rank.kernel("gemm", 30)
        rank.sync()
        rank.host(None, 30)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    dumps = folder / "dumps"
    write_job(dumps / "syncs", simulate(syncing, steps=3))
    for rank in range(2):
        events = [step(number, number * 2000, 2000) for number in range(3)]
        events += [launch(0, 1), *(kernel("gemm", 5 + 4 * n, 3, n) for n in range(1201))]
        write_trace(dumps / "orphans" / f"{rank}.json", events, rank, distributedInfo={"world_size": 4096})
    values = np.random.default_rng(0).standard_normal(4096).astype(np.float32)
    for run, tensor in (("exact", values), ("scaled", 2048 * values), ("nan", np.nan * values)):
        (dumps / run).mkdir()
        np.save(dumps / run / "layer.npy", tensor)
    (dumps / "logged").mkdir()
    (dumps / "logged" / rank_file(0)).write_text(text_of({"fc1_activation_max": jump(2, 50_000)}))
    tracemill.ingest([dumps], folder / "lake", batch=True)
    with tracemill.open(folder / "lake") as opened:
        for target in ("scaled", "nan"):
            opened.store_comparison("exact", target)
        yield opened


def test_findings_and_summaries_have_no_exponent_and_no_unseparated_count(lake):
    pairs = [("exact", "scaled"), ("exact", "nan")]
    with redirect_stdout(StringIO()) as printed:
        print_results(lake, lake.run_names(), pairs, None, [], has_report=False, is_brief=False)
    text = "\n".join([printed.getvalue(), *(finding.finding for finding in lake.findings())])

    assert re.findall(r".*(?:\de[+-]\d|(?<![\w.])\d{4}).*", text) == []
    # Each of two ranks has 1,200 kernels without a launch, and one with.
    for expected in ("1,100 times", "2,400 of 2,402", "4,094 of its 4,096", "4,096 NaN", "times 2,048", "to 50,000"):
        assert expected in text


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("calls", 4096, "4,096"),
        ("count_star()", 4096, "4,096"),
        ("calls_per_step", 4096, "4,096"),
        ("tokens_per_s", 2835.2, "2,835"),
        ("mean", 999.96, "1,000"),
        ("mse", 1.5e-9, "1.5e-09"),
        ("dur_ns", 999_960_000, "1 s"),
        ("dur_ns", -999_960, "-1 ms"),
        ("dur_ns", 999_940, "999.9 us"),
        ("size_bytes", 999_999, "1 MB"),
        ("busbw_gb_s", 1.043e-05, "10.43 kB/s"),
        ("peak_gb_s", 4800.0, "4,800 GB/s"),
        *((name, 12345, "12345") for name in ("step", "last_rank", "seq", "source_id", "pid", "line", "max(step)")),
    ],
)
def test_a_cell(column, value, expected):
    assert for_people(column, value) == expected


def test_show_picks_a_rank_and_a_step(lake, command):
    assert lake.show("steps", "orphans", rank=1)["step"].sort().to_list() == [0, 1, 2]
    assert lake.show("steps", step=0)["run"].sort().to_list() == ["orphans", "orphans", "syncs"]

    done = command(
        "show", "steps", "--run", "orphans", "--rank", 0, "--step", 2, "--format", "csv", "--lake", lake.path
    )

    _heading, row = done.stdout.splitlines()
    assert ",2000000" in row


@pytest.mark.parametrize(
    ("view", "column", "value"), [("findings", "rank", 0), ("runs", "step", 1), ("thresholds", "run", "syncs")]
)
def test_show_names_a_column_that_the_view_lacks(lake, command, view, column, value):
    done = command("show", view, f"--{column}", value, "--lake", lake.path)

    assert done.returncode == 2
    assert f"'{view}' has no column '{column}'" in done.stderr


def test_columns_that_differ_only_in_their_unit_get_headings_that_differ():
    assert headings(["extra_ns", "extra_bytes", "sqnr_db"]) == ["extra_time", "extra_size", "sqnr"]
