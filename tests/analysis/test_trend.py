"""Trends over nightly runs, and the gate's three outcomes."""

import json
import os
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracemill
from builders import kernel, launch, span, step, write_trace
from tracemill.analysis.change_points import changes_in, with_drifts_joined
from tracemill.analysis.gate import Figure, measured
from tracemill.analysis.run_order import in_tag_order
from tracemill.cli.terminal import Page

DAY_US, START_US = 86_400 * 10**6, 1_767_225_600 * 10**6  # 2026-01-01
# The nights' names sort otherwise than their times. Night 3 is odd, and from night 7 attention takes 100 us more.
NAMES = [f"night{9 - night}" for night in range(10)]
JITTER = [0, 2, -1, 300, 1, -2, 0, 1, -1, 2]


def write_run(folder, times, day=0, attention=100, extra=(), rows=8, peak=None):
    events, at = [], START_US + day * DAY_US
    for number, dur in enumerate([times[0], *times]):
        events += [step(number, at, dur), span("attention", at + 10, attention)]
        events += [span("aten::add", at + 400, 5, args={"Input Dims": [[rows, 4]]})]
        events += [span(name, at + 410 + 2 * n, 1) for n, name in enumerate(extra)]
        at += dur
    if peak:
        memory = {"Bytes": peak, "Total Allocated": peak, "Total Reserved": peak, "Device Type": 1, "Device Id": 0}
        events.append(span("[memory]", at - 5, 0, "cpu_instant_event", args=memory) | {"ph": "i"})
    return write_trace(folder / "t.json", events)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp("trend")
    for night, (name, jitter) in enumerate(zip(NAMES, JITTER, strict=True)):
        slower = 100 * (night >= 7)
        details = {"extra": ["aten::sort"] * (night >= 5), "rows": 16 if night == 9 else 8}
        write_run(root / "nights" / name, [1000 + jitter + slower] * 6, night, 100 + slower, **details)
    runs = {
        "steady": [1000] * 10,
        "periodic": [1000, 1000, 1000, 1000, 4000] * 2,
        "one_hiccup": [1000] * 9 + [4000],
        "busy": [700, 1000, 1300, 850, 1150] * 2,
        "busy_slower": [840, 1200, 1560, 1020, 1380] * 2,
    }
    for run, times in runs.items():
        write_run(root / "pairs" / run, times, peak={"steady": 1000, "periodic": 1200}.get(run))
    undated = write_trace(root / "pairs/undated/t.json", [step(0, 0, 10)])
    os.utime(undated, (86_400 * 20_000,) * 2)
    tracemill.ingest(root / "nights", root / "lake", batch=True, jobs=1, tags={"job": "nightly"})
    tracemill.ingest(root / "pairs", root / "lake", batch=True, jobs=1)
    return root


@pytest.fixture(scope="module")
def lake(home):
    with tracemill.open(home / "lake") as opened:
        yield opened


def test_a_run_has_its_captures_time_or_else_its_files(lake):
    times = dict(lake.sql("SELECT run, date_trunc('day', time) FROM runs").rows())

    assert (times[NAMES[2]], times["undated"]) == (datetime(2026, 1, 3), datetime(2024, 10, 4))


def test_a_new_level_is_marked_with_its_op_and_one_odd_night_is_not(lake):
    trend = lake.trend(tags={"job": "nightly"})
    times = [point for point in trend.points if point.measure == "step_time"]

    assert [point.run for point in times] == NAMES
    assert [(p.run, p.earlier_level, p.level, p.cause) for p in times if p.is_change] == [
        (NAMES[7], 1_000_000, 1_101_000, "attention")
    ]
    assert [point.run for point in times if point.is_odd] == [NAMES[3]]
    assert len(lake.chart("trend", "night*").drawing.rows) == 10


def test_counts_and_shapes_need_no_second_night(lake):
    found = {point.run: point.cause for point in lake.trend("night*").changes if point.measure == "op_counts"}

    assert found == {NAMES[5]: "aten::sort appeared", NAMES[9]: "aten::add has other shapes, such as [[16,4]]"}
    assert lake.diff(NAMES[5], NAMES[4]).recounts == ["aten::sort is gone"]


def test_the_command_writes_json_and_markdown(home, command):
    printed = command("trend", "night*", "--format", "json", "--lake", home / "lake").stdout
    rows = [row for row in json.loads(printed) if row["measure"] == "step_time"]
    assert [(row["value"], row["is_change"]) for row in rows][6:8] == [(1_000_000, False), (1_101_000, True)]

    printed = command("trend", "night*", "--format", "markdown", "--lake", home / "lake").stdout
    assert f"- {NAMES[7]}: step time (ProfilerStep) rose from 1 ms to 1.101 ms (+10.1%). Cause: attention." in printed
    assert command("trend", "--order-by", "commit", "--lake", home / "lake").returncode == 2


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("steady", "steady", "--max-slowdown", 1), 0, "Passed"),
        (("steady", "periodic", "--max-slowdown", 10), 1, "Failed: the mean step (ProfilerStep) changed by +60.0%"),
        (("steady", "one_hiccup", "--max-slowdown", 10), 3, "+30.0%, mostly through one slow step"),
        (("steady", "one_hiccup", "--max-slowdown", 10), 3, "whether the slow one recurs"),
        (("night*", "steady", "--last", 2, "--max-slowdown", 1), 0, "changed by -9.1%"),
        (("busy", "busy_slower", "--max-slowdown", 10), 3, "Record 5 or more runs of the baseline"),
        (("night*", NAMES[7], "--max-slowdown", 5), 1, "changed by +10.1%"),
        (("night*", NAMES[6], "--max-slowdown", 5), 0, "Passed"),
        (("night*", NAMES[9], "--last", 2, "--max-slowdown", 5), 0, "Passed"),
        (("steady", "periodic", "--max-memory-growth", 19), 1, "peak memory changed by +20.0%"),
        (("steady", "periodic", "--max-memory-growth", 21), 0, "Passed"),
        (("steady", "periodic", "--max-bandwidth-drop", 50), 1, "no bandwidth in common"),
    ],
)
def test_the_gates_words_agree_with_its_status(home, command, arguments, status, words):
    done = command("diff", *arguments, "--format", "markdown", "--lake", home / "lake")

    assert done.returncode == status
    assert words in done.stderr
    assert words in done.stdout


def test_the_rates_of_false_alarms_and_misses():
    random = np.random.default_rng(7)
    unchanged, changed = (
        [bool(changes_in(random.normal(np.repeat([0, shift], 10)), 0.001)[0]) for _ in range(400)] for shift in (0, 2)
    )

    assert np.mean(unchanged) < 0.05
    assert np.mean(changed) > 0.8


@given(st.lists(st.integers(4, 40), min_size=1, max_size=4))
def test_clear_levels_are_found_where_they_begin(lengths):
    series = np.repeat(np.arange(len(lengths)) % 2, lengths)

    assert changes_in(series, 0.001) == (np.cumsum(lengths)[:-1].tolist(), [])


def test_a_change_that_is_reverted_after_two_nights_is_found():
    series = np.array([0, 1, -1, 0, 1, 20, 22, -1, 0, 1, -1, 1]) / 100

    assert changes_in(series, 0.001) == ([5, 7], [])


def test_a_drift_is_one_gradual_change_and_a_step_is_not_gradual():
    drift, stairs = np.arange(500) / 1000 + np.random.default_rng(0).normal(0, 0.002, 500), np.repeat([0, 0.1, 0.2], 5)

    assert list(with_drifts_joined(drift, *changes_in(drift, 0.001)).values()) == [True]
    assert with_drifts_joined(stairs, *changes_in(stairs, 0.001)) == {5: False, 10: False}


@pytest.mark.parametrize(
    ("baseline", "new", "change", "outcome"),
    [
        ([100] * 6 + [150] * 3, 150, 50, "failed"),
        ([100] * 6 + [50] * 3, 100, 100, "failed"),
        ([100] * 4 + [150] * 2 + [100] * 4, 100, 0, "passed"),
    ],
)
def test_a_change_within_the_baseline_is_no_noise_and_a_gain_is_kept(baseline, new, change, outcome):
    found = measured("max_slowdown", "", [Figure(value, 0.01, 20) for value in baseline], Figure(new, 0.01, 20))

    assert (found.change_percent, found.outcome(5)) == (change, outcome)


@pytest.mark.parametrize("values", ["1e-4 0.05 0.25 0.5 2", "-2 -1 9 10", "0.9 0.10", "2.9 2.11", "v1.9.2 v1.10.0"])
def test_a_tag_orders_as_a_number_or_a_version(values):
    rows = [{"run": value, "tags": {"key": value}} for value in values.split()]

    assert in_tag_order(rows[::-1], "key") == rows


def test_a_name_that_starts_a_line_of_markdown_opens_no_block(capsys):
    for text in ("# a", "> a", "1. a", "1.5 a"):
        Page(is_markdown=True).line(text)

    assert capsys.readouterr().out.splitlines() == [r"- \# a", r"- \> a", r"- 1\. a", "- 1.5 a"]


def write_steps(folder, day, ops_of_step, more=()):
    """Eight steps, each of its ops back to back and 10 us more."""
    events, at = list(more), 0
    for number in range(8):
        start = at
        for name, dur in ops_of_step(number):
            events.append(span(name, at + 1, dur))
            at += dur
        at += 10
        events.append(step(number, start, at - start))
    clock = {} if day is None else {"baseTimeNanoseconds": 1000 * (START_US + day * DAY_US)}
    return write_trace(folder / "t.json", events, **clock)


def memory(device_type):
    args = {"Bytes": 9, "Total Allocated": 9, "Total Reserved": 9, "Device Type": device_type, "Device Id": 0}
    return span("[memory]", 5, 0, "cpu_instant_event", args=args) | {"ph": "i"}


def all_reduce(number, elements):
    args = {"Collective name": "allreduce", "In msg nelems": elements, "Group size": 2, "dtype": "Float"}
    args["Out msg nelems"] = elements
    return [launch(number, 30 * number), kernel("ncclDevKernel_AllReduce", 30 * number + 2, 20, number, args=args)]


def served(prefill_us, decode_us):
    events, at = [], 1000
    for number in range(1, 11):
        is_decode = number > 5
        name, dur = ("step[DECODE bs=4]", decode_us) if is_decode else ("step[EXTEND bs=1 toks=512]", prefill_us)
        events += [span(name, at, 5, "user_annotation"), launch(number, at + 1)]
        events.append(kernel("paged" if is_decode else "flash", at + 2, dur, number))
        events.append(span("cudaDeviceSynchronize", at + 6, dur, "cuda_runtime"))
        at += dur + 30
    return events


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    root = tmp_path_factory.mktemp("others")
    runs = root / "runs"
    for night, items in enumerate([20, 22, 21, 23, 20, 22, 62, 60]):
        ops = [("mlp", 990), *[("item", 1)] * items, *[("sort", 1)] * (night >= 3) * (1 + night % 2)]
        write_steps(
            runs / f"data{night}", night, lambda n, ops=ops, on=night >= 4: ops + [("save", 1)] * (on and n == 3)
        )
    for night in range(6):
        write_steps(runs / f"job_a{night}", 2 * night, lambda _, on=night >= 3: [("attention", 990 + 200 * on)])
        write_steps(runs / f"job_b{night}", 2 * night + 1, lambda _: [("conv", 2990)])
        write_trace(runs / f"serve{night}/t.json", served(900 + 450 * (night >= 3), 100 + 20 * (night >= 3)))
    for place, night in enumerate([10, 8, 9]):
        os.utime(write_steps(runs / f"copy{night}", None, lambda _: [("mlp", 990)]), (0, 1.7e9 + place / 100))
    for night in range(3):
        file = write_steps(runs / f"cut{night}", night, lambda _: [("mlp", 990)])
        os.truncate(file, file.stat().st_size // (1 + (night == 1)))
    whole = [memory(0), memory(1), *all_reduce(1, 10), *all_reduce(2, 1000)]
    write_steps(runs / "whole", 0, lambda _: [("mlp", 990)], whole)
    write_steps(runs / "lesser", 1, lambda _: [("mlp", 990)], [memory(0), *all_reduce(1, 10), *all_reduce(2, 2000)])
    tracemill.ingest(runs, root / "lake", batch=True, jobs=1)
    with tracemill.open(root / "lake") as opened:
        yield opened


def changes_of(trend, measure):
    return [(point.run, point.level, point.cause) for point in trend.changes if point.measure == measure]


def test_jobs_that_take_turns_are_followed_apart(others):
    trend = others.trend("job_*")

    assert changes_of(trend, "step_time") == [("job_a3", 1000 * (990 + 200 + 10), "attention")]
    assert {point.job for point in trend.points} == {"job_a0", "job_b0"}
    assert others.trend(["job_a0", "job_b0"]).unlike_runs == ["job_b0"]
    assert others.trend(["job_a0", "serve0"]).changes == []


def test_each_kind_of_a_servers_step_has_its_own_cause(others):
    found = sorted(changes_of(others.trend("serve*"), "step_time"))

    assert found == [("serve3", 122_000, "paged"), ("serve3", 1_352_000, "flash")]


def test_ops_that_are_rare_or_depend_on_the_data_still_show_a_real_change(others):
    found = {run: cause for run, _, cause in changes_of(others.trend("data*"), "op_counts")}

    assert found == {"data3": "sort appeared", "data4": "save appeared", "data6": "item runs 62 times a step, not 22"}
    assert others.diff("data*", "data7").recounts == []


def test_copied_files_go_by_name(others):
    assert others.trend("copy*").runs == ["copy8", "copy9", "copy10"]
    assert others.diff("copy*", "copy10").baseline == ["copy8", "copy9"]


def test_a_broken_night_fails_later_ones_only_if_it_is_named(others):
    by_pattern = others.diff("cut*", "cut2")

    assert (by_pattern.passes(5), by_pattern.baseline, len(by_pattern.left_out)) == (True, ["cut0"], 1)
    assert not others.diff(["cut0", "cut1"], "cut2").passes(5)
    assert not others.diff("cut*", "cut1").passes(5)


@pytest.mark.parametrize(
    ("limit", "words"), [("max_memory_growth", "the device's memory"), ("max_bandwidth_drop", "of 4,000 bytes")]
)
def test_a_lesser_figure_does_not_pass_for_the_main_one(others, limit, words):
    found = others.diff("whole", "lesser").gate(**{limit: 50})

    assert (found.outcome, words in found.describe()) == ("failed", True)
    assert others.diff("whole", "whole").gate(**{limit: 50}).outcome == "passed"
