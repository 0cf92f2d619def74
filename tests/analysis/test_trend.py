"""Trends over nightly runs, and the gate's three outcomes."""

import json
import os
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracemill
from builders import span, step, write_trace
from tracemill.analysis.change_points import changes_in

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
        (("steady", "one_hiccup", "--max-slowdown", 10), 3, "Too noisy to tell: the mean step"),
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
