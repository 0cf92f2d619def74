import itertools
import json
import math
import random

import numpy as np
import pytest

import tracemill
from tracemill.analysis.knapsack import best_choices

# Each one's noise at the output, and what keeping it costs. The whole model has twice their noise, and takes 1,000.
LAYERS = {"big": (0.003, 500), "cheap": (0.0015, 10), "it's": (0.00045, 40), "quiet": (0.00005, -5)}


def write_runs(folder, is_timed=True):
    for run, error in (("exact", 0), ("rough", 0.1)):
        (folder / run).mkdir()
        np.savez(folder / run / "layers.npz", out=np.ones(64) + error)
    heading = {"tracemill_capture": "sensitivity", "method": "by hand", "output_noise": 0.01, "target_ns": 1000}
    rows = [
        {"op": op, "output_noise": noise} | ({"reference_ns": 100 + cost, "target_ns": 100} if is_timed else {})
        for op, (noise, cost) in LAYERS.items()
    ]
    (folder / "rough/sensitivity.jsonl").write_text("\n".join(map(json.dumps, [heading, *rows])))
    return folder


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    tracemill.ingest(write_runs(tmp_path_factory.mktemp("runs")), folder / "lake", batch=True)
    with tracemill.open(folder / "lake") as opened:
        yield opened


@pytest.mark.parametrize(
    ("goal", "ops", "noise", "time_ns", "is_met"),
    [
        ({"keep": 0}, [], 0.01, 1000, True),
        ({"keep": 2}, ["big", "cheap"], 0.001, 1510, True),
        ({"keep": 9}, list(LAYERS), 0, 1545, False),
        ({"min_sqnr": 21.5}, ["cheap"], 0.007, 1010, True),
        ({"min_sqnr": 22.1}, ["cheap", "it's"], 0.0061, 1050, True),
        ({"min_sqnr": 3}, [], 0.01, 1000, True),
        ({"max_slowdown": 5}, ["cheap", "it's", "quiet"], 0.006, 1045, True),
        ({"max_slowdown": 50}, ["big", "quiet"], 0.0039, 1495, True),
        ({"max_slowdown": -20}, ["quiet"], 0.0099, 995, False),
    ],
)
def test_each_goal_gets_its_layers_and_their_predictions(lake, goal, ops, noise, time_ns, is_met):
    plan = lake.plan("exact", "rough", **goal)

    assert (plan.ops, plan.time_ns, plan.meets_goal) == (ops, time_ns, is_met)
    assert 10 ** (-plan.sqnr_db / 10) == pytest.approx(noise)


def test_the_curve_agrees_with_the_plans(lake):
    plans = [lake.plan("exact", "rough", keep=count) for count in range(5)]

    curve = lake.show("plan_curve")

    assert curve["predicted_sqnr_db"].to_list() == pytest.approx([plan.sqnr_db for plan in plans])
    assert curve["predicted_ns"].to_list() == [1000, 1500, 1510, 1550, 1545]


@pytest.mark.parametrize("goal", [{}, {"keep": 1, "min_sqnr": 3}, {"keep": -1}, {"min_sqnr": math.nan}])
def test_a_goal_must_be_one_and_sound(lake, goal):
    with pytest.raises(tracemill.UsageError, match="keep="):
        lake.plan("exact", "rough", **goal)


def test_a_plain_dump_gets_no_advice(lake):
    with pytest.raises(tracemill.TracemillError, match="no measured sensitivities"):
        lake.plan("rough", "exact", keep=1)


def test_without_times_the_fewest_layers_are_kept_and_no_time_is_promised(dumps, load):
    lake = load(write_runs(dumps, is_timed=False), batch=True)

    plan = lake.plan("exact", "rough", min_sqnr=22.1)

    assert (plan.ops, plan.time_ns) == (["big"], None)
    with pytest.raises(tracemill.TracemillError, match="needs the time"):
        lake.plan("exact", "rough", max_slowdown=5)


def test_a_layer_that_the_float_model_fuses_away_costs_nothing_there(dumps, load):
    path = write_runs(dumps) / "rough/sensitivity.jsonl"
    path.write_text(path.read_text().replace('"reference_ns": 600, ', ""))

    assert load(dumps, batch=True).plan("exact", "rough", keep=1).time_ns == 1000 - 100


def test_keeping_every_layer_takes_the_references_time_where_that_was_measured(dumps, load):
    path = write_runs(dumps) / "rough/sensitivity.jsonl"
    path.write_text(path.read_text().replace('"target_ns": 1000', '"target_ns": 1000, "reference_ns": 1300'))

    assert load(dumps, batch=True).plan("exact", "rough", keep=4).time_ns == pytest.approx(1300)


def test_the_command_prints_rows_alone_and_calls_its_figures_predictions(lake, command):
    done = command("plan", "exact", "rough", "--keep", 3, "--format", "json", "--lake", lake.path)

    assert [row["op"] for row in json.loads(done.stdout)] == ["big", "cheap", "it's"]
    assert "Predicted output SQNR: 40.0 dB, up from 20.0 dB" in done.stderr
    assert json.loads(command("plan", "exact", "rough", "--keep", 0, "-f", "json", "--lake", lake.path).stdout) == []


@pytest.mark.parametrize("seed", range(10))
def test_no_subset_beats_the_best_choices(seed):
    chance = random.Random(seed)
    gains, costs = [chance.randrange(100) for _ in range(9)], [chance.randrange(-5, 40) for _ in range(9)]

    choices = best_choices(gains, costs)

    for choice in choices:
        assert (choice.cost, choice.forgone) == (
            sum(costs[n] for n in choice.items()),
            sum(gains) - sum(gains[n] for n in choice.items()),
        )
    for taken in itertools.product((0, 1), repeat=9):
        cost, forgone = np.dot(taken, costs), sum(gains) - np.dot(taken, gains)
        assert any(choice.cost <= cost and choice.forgone <= forgone for choice in choices)
