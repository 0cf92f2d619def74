"""The timeline, the roofline and the time by operator, against arithmetic."""

import re

import pytest

import report_lakes
import tracemill
from builders import kernel, launch, span, step, write_trace
from tracemill.report import sections
from tracemill.report.timeline import MOST_STREAMS, NARROW_PIXELS, PIXELS


def bars_of(chart, lane, *columns):
    return [tuple(row[column] for column in columns) for row in chart.rows if row["lane"] == lane]


def waiting_step(number, at, kernel_us):
    """The host launches at 10 us, the kernel starts at 20 us, and the step ends 30 us after it."""
    return [
        step(number, at, kernel_us + 50),
        span("aten::mm", at + 5, 10),
        launch(number + 1, at + 10),
        kernel("Cijk_Ailk", at + 20, kernel_us, number + 1),
        span("cudaDeviceSynchronize", at + 16, kernel_us + 4, "cuda_runtime"),
    ]


def test_the_timeline_is_of_the_median_step_and_marks_its_path(dumps, load):
    events, at = [], 0
    for number, kernel_us in enumerate([100, 950, 150, 350]):
        events += waiting_step(number, at, kernel_us)
        at += kernel_us + 50
    write_trace(dumps / "a.json", events)

    chart = load(dumps).chart("timeline", "dumps")

    # The periods are 1,000, 200 and 400 us.
    assert "ProfilerStep 3," in chart.note and "400 us" in chart.note
    assert bars_of(chart, "critical path", "kind", "start_ns", "end_ns", "runs_on") == [
        ("host", 0, 10_000, "host"),
        ("launch", 10_000, 20_000, "host"),
        ("compute", 20_000, 370_000, "stream 7"),
        ("host", 370_000, 400_000, "host"),
    ]
    assert bars_of(chart, "stream 7", "operator", "kernel", "whole_ns") == [("aten::mm", "Cijk_Ailk", 350_000)]
    assert bars_of(chart, "host", "operator") == [("aten::mm",), ("cudaDeviceSynchronize",)]
    shares = {row["kind"]: row["share"] for row in chart.rows if row["place"] == "summary"}
    assert shares == pytest.approx({"host": 120 / 1600, "launch": 30 / 1600, "compute": 1450 / 1600})


def test_a_large_trace_without_steps_is_merged_without_losing_time(dumps, load):
    streams = MOST_STREAMS + 2
    events = [span("op", 10 * n, 4) for n in range(20_000)]
    events += [kernel(f"kernel {n}", 10 * n, 3, stream=n % streams) for n in range(20_000)]
    write_trace(dumps / "a.json", events)

    chart = load(dumps).chart("timeline", "dumps")

    host = bars_of(chart, "host", "spans", "busy_ns")
    assert len(host) <= PIXELS / NARROW_PIXELS
    assert [sum(column) for column in zip(*host, strict=True)] == [20_000, 20_000 * 4_000]
    assert "whole trace" in chart.note and "Left out: 2 less busy lanes" in chart.note


def test_communication_has_its_own_lane(dumps, load):
    write_trace(dumps / "a.json", [event for number in range(3) for event in report_lakes.training_step(number)])

    chart = load(dumps).chart("timeline", "dumps")

    assert bars_of(chart, "communication, stream 7", "operator", "start_ns", "end_ns") == [
        ("all_reduce", 400_000, 900_000)
    ]


def test_a_product_is_placed_under_its_devices_roof_and_named_by_its_operator(dumps, load):
    inputs = {"Input Dims": [[3000, 3000]] * 2, "Input type": ["c10::BFloat16"] * 2}
    events = [span("aten::mm", 0, 10, args=inputs), launch(1, 2), kernel("Cijk_Ailk_Bljk", 20, 540, 1)]
    write_trace(dumps / "a.json", events, deviceProperties=[{"id": 0, "name": "NVIDIA A100-SXM4-80GB"}])
    lake = load(dumps)

    point, *roof = lake.chart("roofline", "dumps").spec["datasets"]["rows"]

    # 2 * 3000^3 FLOPs in 540 us, on three matrices of 2 * 3000^2 bytes. NVIDIA gives 312 TFLOP/s and 2,039 GB/s.
    assert (point["flops_per_byte"], point["tflop_s"]) == (1000, 100)
    assert (roof[1]["flops_per_byte"], roof[1]["tflop_s"]) == pytest.approx((312_000 / 2039, 312))
    assert roof[0]["tflop_s"] == pytest.approx(roof[0]["flops_per_byte"] * 2.039)
    drawn = lake.chart("operators", "dumps").spec["datasets"]["rows"]
    assert [(row["label"], row["device_ns"]) for row in drawn] == [
        ("aten::mm [3000x3000, 3000x3000]", 540),
        ("gemm", 540),
    ]


def test_without_shapes_there_is_no_roofline_and_the_error_says_how_to_get_one(dumps, load):
    write_trace(dumps / "a.json", waiting_step(0, 0, 100))

    with pytest.raises(tracemill.TracemillError, match="record_shapes=True"):
        load(dumps).chart("roofline", "dumps")


def test_the_path_names_a_data_loader(dumps, load):
    events = [event for n in range(4) for event in (step(n, 1000 * n, 1000), span("load_batch", 1000 * n + 200, 400))]

    bars = load(write_trace(dumps / "a.json", events)).chart("timeline", "a").rows

    assert [(bar["operator"], bar["start_ns"], bar["end_ns"]) for bar in bars if bar["place"] == "path"] == [
        (None, 0, 200_000),
        ("load_batch", 200_000, 600_000),
        (None, 600_000, 1_000_000),
    ]


def test_only_the_first_runs_get_a_timeline_and_advice_shows_its_saving(tmp_path, load, monkeypatch):
    monkeypatch.setattr(sections, "MOST_DETAILED", 1)
    loading = [event for n in range(4) for event in (step(n, 100 * n, 100), span("load_batch", 100 * n, 40))]
    for run in ("a", "b"):
        write_trace(tmp_path / run / "trace.json", loading)

    text = load(tmp_path / "a", tmp_path / "b").report().read_text("utf-8")

    assert text.count('data-chart="timeline"') == 1 and "Only the first 1 runs" in text
    assert text.count(">saves 40 us per step (40%)<") == 2


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    with report_lakes.with_a_straggler(tmp_path_factory.mktemp("job")) as lake:
        yield lake


def test_of_many_ranks_the_timeline_has_the_culprit_and_a_typical_one_with_the_jobs_path(job):
    chart = job.chart("timeline", "job")

    assert {(row["rank"], row["is_culprit"]) for row in chart.rows if row["lane"]} == {(0, False), (7, True)}
    computing = [row for row in chart.rows if row["place"] == "path" and row["kind"] == "compute"]
    assert [(row["rank"], row["start_ns"], row["end_ns"]) for row in computing] == [(7, 100_000, 800_000)]


def test_the_slowest_step_and_the_breakdown_show_what_it_spent_its_time_on(job):
    assert job.chart("slowest_step", "job").note.startswith("ProfilerStep 4 on ")

    steps = job.chart("steps", "job").rows
    assert [(row["step"], row["part_ns"]) for row in steps if row["part"] == "checkpoint"] == [(4, 3_000_000)]
    assert {row["step"] for row in steps if row["is_slow"]} == {4}


def test_runs_of_one_job_open_with_their_trend_and_unrelated_ones_are_not_diffed(tmp_path, load):
    for night in range(4):
        write_trace(
            tmp_path / f"runs/night{night}/t.json", [e for n in range(3) for e in waiting_step(n, 200 * n, 150 - night)]
        )
    other = [event for n in range(3) for event in (step(n, 100 * n, 100), span("aten::mm", 100 * n, 5))]
    write_trace(tmp_path / "runs/other/t.json", [*other, *(span("aten::conv", 100 * n + 9, 5) for n in range(3))])
    lake = load(tmp_path / "runs", batch=True)

    def page(*runs):
        return lake.report(runs=runs or None).read_text("utf-8")

    assert page().index("Trend of 4 runs") < page().index('id="findings"')
    assert "Speed: night1 against night0" in page("night0", "night1")
    assert "Speed:" not in page("night0", "other")


def test_a_chart_with_nothing_to_say_is_left_out(dumps, load):
    inputs = {"Input Dims": [[3000, 3000]] * 2, "Input type": ["c10::BFloat16"] * 2}
    for rank in (0, 1):
        events = [step(0, 0, 600), span("aten::mm", 0, 10, args=inputs), launch(1, 2), kernel("Cijk_Ailk", 20, 540, 1)]
        write_trace(
            dumps / f"{rank}.json", events, rank, deviceProperties=[{"id": 0, "name": "A card of no known peak"}]
        )

    charts = re.findall(r'<figure id="[^"]+" data-chart="(\w+)"', load(dumps).report().read_text("utf-8"))

    assert sorted(charts) == ["device_time", "operators", "timeline"]
