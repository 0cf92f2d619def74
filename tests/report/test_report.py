"""The charts' figures, and what the page holds."""

import re

import numpy as np
import pytest

import report_lakes
import tracemill
from builders import span, write_trace
from tracemill.lake.store import Store
from tracemill.report import page

CHARTS = [
    ("iterations", "gloo_2rank"),
    ("timeline", "synthetic_nccl_4rank"),
    ("slowest_step", "cuda_h200"),
    ("steps", "cuda_h200"),
    ("operators", "cuda_h200"),
    ("roofline", "cuda_h200"),
    ("device_time", "synthetic_nccl_4rank"),
    ("bandwidth", "gloo_2rank"),
    ("stragglers", "gloo_2rank"),
    ("ops", "synthetic_nccl_4rank"),
    ("serving", "synthetic_serving"),
    ("memory", "cpu_leak"),
    ("npu_cycles", "synthetic_optrace"),
    ("npu_traffic", "synthetic_optrace"),
    ("statistics", "stats_diverging"),
    ("sqnr", "distilgpt2_fp32", "distilgpt2_fault"),
    ("tradeoffs", "etdump_fp32", "etdump_int8"),
    ("diff", "etdump_fp32", "etdump_int8"),
]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    with report_lakes.of_the_samples(tmp_path_factory.mktemp("samples")) as lake:
        yield lake


@pytest.fixture
def pair(tmp_path, load):
    for run, late_us in (("base", 0), ("new", 100)):
        for rank in (0, 1):
            events = [event for number in range(3) for event in report_lakes.training_step(number, late_us * rank)]
            write_trace(tmp_path / run / f"{rank}.json", events, rank, distributedInfo={"world_size": 2})
    return load(tmp_path / "base", tmp_path / "new")


@pytest.mark.parametrize("asked", CHARTS, ids=lambda asked: asked[0])
def test_a_chart_is_valid_vega_lite_with_tooltips_and_its_sql_gives_its_rows(samples, asked):
    chart = samples.chart(*asked)

    assert samples.sql(chart.sql).to_dicts() == chart.rows != []
    assert "tooltip" in chart.altair.to_json(validate=True)


def test_the_plotted_values_are_in_the_units_of_their_axes(pair):
    def plotted(name, *columns):
        chart = pair.chart(name, *(["base", "new"] if name == "diff" else ["new"]))
        rows = [tuple(row[column] for column in columns) for row in chart.spec["datasets"]["rows"]]
        return rows, str(chart.spec)

    rows, spec = plotted("iterations", "rank", "step", "median_ns")
    assert rows == [(rank, step, 1) for rank in (0, 1) for step in (1, 2)] and "period (ms)" in spec
    # Three steps, from 100 us to 2,900 us.
    rows, spec = plotted("device_time", "compute_ns", "exposed_comm_ns", "idle_ns")
    assert rows == [(0.9, 1.5, 0.4), (1.2, 1.2, 0.4)] and "time (ms)" in spec
    rows, spec = plotted("stragglers", "rank", "wait_caused_ns")
    assert rows == [(1, 300), (0, 0)] and "others (us)" in spec
    # 4 MB in 500 us on one rank, and in 400 us on the other.
    assert plotted("bandwidth", "size", "busbw_p50_gb_s")[0] == [("4 MB", (8 + 10) / 2)]
    rows, spec = plotted("diff", "op", "place", "change_ns")
    assert ("gemm", "device", 50) in rows and "a step (us)" in spec


@pytest.mark.parametrize("numbers", [range(200), [10, 11, 12, 5010, 5011, 5012]], ids=["many", "far apart"])
def test_up_to_200_steps_are_not_pooled(dumps, load, numbers):
    write_trace(dumps / "a.json", [event for number in numbers for event in report_lakes.training_step(number)])

    assert {row["samples"] for row in load(dumps).chart("iterations", "dumps").rows} == {1}


def test_pooled_statistics_are_real_samples_and_keep_a_brief_collapse(dumps, load):
    values = [0.0001 if number == 702 else 1 + number % 7 / 100 for number in range(1000)]
    lines = (f"t - INFO - fc_activation_std \t iteration={n} \t value={v:.4f}\n" for n, v in enumerate(values))
    dumps.mkdir(exist_ok=True)
    (dumps / "stats.log").write_text("".join(lines))

    chart = load(dumps).chart("statistics", "dumps")

    drawn = {row["step"]: row["value"] for row in chart.rows}
    assert drawn == pytest.approx({number: values[number] for number in drawn})
    assert 702 in drawn and len(drawn) <= 203 and "largest of its stretch" in chart.note


def test_exact_and_nan_tensors_are_drawn_at_no_number_of_decibels(tmp_path, load):
    ones = np.ones(8)
    np.savez(tmp_path / "good.npz", a=ones, b=ones, c=ones)
    np.savez(tmp_path / "bad.npz", a=ones, b=ones * 1.02, c=ones * np.nan)
    lake = load(tmp_path / "good.npz", tmp_path / "bad.npz")
    lake.compare("good", "bad")

    chart = lake.chart("sqnr", "good", "bad")
    chart.save(tmp_path / "chart.svg")

    exact, measured, nan = (row["height"] for row in chart.spec["datasets"]["rows"])
    axis = (tmp_path / "chart.svg").read_text().partition("Y-axis")[2]
    assert nan < 0 < measured == pytest.approx(20 * np.log10(50)) and exact > measured + 10
    assert re.findall(r">([^<]+)</text>", axis)[:7] == ["none", "0", "10", "20", "30", "40", "exact"]


def test_steps_are_not_passed_off_as_each_ranks_own(pair):
    assert "median of 3 steps" in pair.report().read_text("utf-8")


def test_a_diff_of_differently_named_ops_says_so(tmp_path, load):
    for run in ("a", "b"):
        write_trace(tmp_path / run / "trace.json", [span(f"op of {run}", 0, 10)])

    assert "No op has the same name" in load(tmp_path / "a", tmp_path / "b").chart("diff", "a", "b").note


def test_a_chart_is_a_cells_value_and_a_file(samples, tmp_path):
    chart = samples.chart("sqnr", "distilgpt2_fp32", "distilgpt2_fault")
    chart.save(tmp_path / "chart.svg")

    assert ">h.3.mlp.c_fc<" in (tmp_path / "chart.svg").read_text()
    assert chart._repr_mimebundle_()[0]["image/png"].startswith(b"\x89PNG")
    assert chart.data.filter("is_first_divergence")["op"].to_list() == ["h.3.mlp.c_fc"]
    assert "distilgpt2_fault against distilgpt2_fp32" in samples._repr_html_()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (("straglers", "gloo_2rank"), "Did you mean 'stragglers'"),
        (("ops", "gloo_2rnk"), "Did you mean 'gloo_2rank'"),
        (("sqnr", "gloo_2rank"), "two runs"),
        (("npu_cycles", "gloo_2rank"), "nothing to draw"),
        (("sqnr", "distilgpt2_fp32", "distilgpt2_bf16"), "Compare them first"),
    ],
)
def test_a_chart_that_cannot_be_drawn_says_why(samples, asked, message):
    with pytest.raises(tracemill.TracemillError, match=message):
        samples.chart(*asked)


def charts_in(path):
    return re.findall(r'<figure id="[^"]*" data-chart="(\w+)"', path.read_text("utf-8"))


def test_run_ends_with_a_report_of_only_what_there_is(dumps, lake_path, command, tmp_path):
    write_trace(dumps / "a.json", [event for number in range(3) for event in report_lakes.training_step(number)])
    (dumps / "b.npy").write_text("no array")

    assert "Report:" not in command("run", dumps, "--no-report").stderr
    assert not (lake_path / "report.html").exists()
    assert f"Report: {lake_path / 'report.html'}" in command("run", dumps).stderr
    expected = ["timeline", "device_time", "steps", "iterations", "operators"]
    assert charts_in(lake_path / "report.html") == expected
    text = (lake_path / "report.html").read_text("utf-8")
    assert text.index('id="findings"') < text.index("<figure") < text.index("dumps/b.npy")
    assert str(tmp_path) not in text


def test_the_command_chooses_runs_and_diffs(pair, command, tmp_path):
    assert command("report", "--run", "base", "-o", "one.html").returncode == 0
    assert "diff" not in charts_in(tmp_path / "one.html")
    assert command("report", "--run", "base", "--diff", "new:base", "-o", "two.html").returncode == 0
    assert "Speed: base against new" in (tmp_path / "two.html").read_text("utf-8")
    assert "Did you mean 'base'" in command("report", "--run", "bsae").stderr
    assert "Cannot write" in command("report", "-o", "no/such/folder.html").stderr


def test_two_runs_of_the_same_ops_get_a_diff_unasked(pair):
    assert charts_in(pair.report()).count("diff") == 1


def test_charts_that_do_not_fit_are_left_out_with_a_word(pair, monkeypatch):
    monkeypatch.setattr(page, "MOST_CHART_BYTES", 100)

    assert charts_in(report := pair.report()) == []
    assert "--run NAME" in report.read_text("utf-8")


def test_an_empty_lake_has_a_report(lake_path):
    Store(lake_path).create()
    with tracemill.open(lake_path) as lake:
        assert "Nothing stands out" in lake.report().read_text("utf-8")
        assert "0 runs" in lake._repr_html_()


def test_a_run_of_only_skipped_files_has_a_report_that_names_them(dumps, lake_path):
    write_trace(dumps / "good/a.json", report_lakes.training_step(0))
    (dumps / "other").mkdir()
    (dumps / "other/notes.txt").write_text("no dump")
    tracemill.ingest(dumps, lake_path, batch=True)

    with tracemill.open(lake_path) as lake:
        assert lake.summary("other").files == 0
        assert "other/notes.txt" in lake.report(runs=["other"]).read_text("utf-8")
