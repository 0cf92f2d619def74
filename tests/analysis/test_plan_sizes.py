"""Plans by size and by KL, and the loop that checks them."""

import json

import numpy as np
import pytest

import tracemill
from tracemill import Measurement

# Noise, KL, extra time, and the float weight. Each quantised weight takes a quarter of that. The whole model takes
# 1,000 ns and 10 kB, and has twice the layers' KL. `table` and `head` share their weight in both precisions.
LAYERS = {
    "shift": (0.006, 0.01, 300, "a", 400),
    "small": (0.001, 0.04, 100, "b", 800),
    "table": (0.002, 0.03, -1, "c", 20_000),
    "head": (0.001, 0.02, 1, "c", 20_000),
}


def write_run(folder, time_scale, has_sizes=True):
    folder.mkdir()
    np.savez(folder / "layers.npz", out=np.ones(64) + 0.1)
    lines = [{"tracemill_capture": "sensitivity", "method": "arithmetic", "output_noise": 0.01, "target_ns": 1000}]
    lines[0] |= {"output_kl": 0.2, "target_bytes": 10_000} if has_sizes else {}
    for op, (noise, kl, extra_ns, name, size) in LAYERS.items():
        weights = [{"weight": name, "size_bytes": size // n, "is_quantised": n > 1} for n in (1, 4)]
        lines.append({"op": op, "output_noise": noise, "reference_ns": 100 + extra_ns * time_scale, "target_ns": 100})
        lines[-1] |= {"output_kl": kl, "weights": weights} if has_sizes else {}
    (folder / "sensitivity.jsonl").write_text("\n".join(map(json.dumps, lines)))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    runs, path = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("plan") / "lake"
    (runs / "exact").mkdir()
    np.savez(runs / "exact/layers.npz", out=np.ones(64))
    write_run(runs / "rough", 1)
    write_run(runs / "no_faster", 0.1)
    write_run(runs / "old", 0.1, has_sizes=False)
    tracemill.ingest(runs, path, batch=True)
    with tracemill.open(path) as opened:
        yield opened


@pytest.mark.parametrize(
    ("goal", "ops", "kl", "size_bytes", "is_met"),
    [
        ({"keep": 1}, ["small"], 0.12, 10_600, True),
        ({"max_size": 10_599}, ["shift"], 0.18, 10_300, True),
        ({"max_size": "10.9kB"}, ["small", "shift"], 0.1, 10_900, True),
        ({"max_size": 9_999}, [], 0.2, 10_000, False),
        # The shared weight comes back once, and its quantised form goes.
        ({"max_size": "31kB"}, ["small", "table", "head", "shift"], 0, 25_900, True),
        ({"max_kl": 0.13}, ["small"], 0.12, 10_600, True),
        ({"max_kl": 0.07}, ["small", "table"], 0.06, 30_600, True),
        # `table` would do, and takes no time, but it triples the size.
        ({"min_sqnr": 20.9}, ["shift"], 0.18, 10_300, True),
        ({"max_slowdown": 15}, ["small"], 0.12, 10_600, True),
    ],
)
def test_each_goal_gets_its_layers_and_their_size(lake, goal, ops, kl, size_bytes, is_met):
    plan = lake.plan("exact", "rough", **goal)

    assert (plan.ops, plan.kl, plan.size_bytes, plan.meets_goal) == (ops, pytest.approx(kl), size_bytes, is_met)


def test_time_counts_only_beyond_the_noise(lake):
    # Either layer would do. `shift` adds 3% of size and `small` 6%; in `rough` they add 30% and 10% of time.
    found = [lake.plan("exact", run, max_kl=0.19).ops for run in ("rough", "no_faster")]

    assert found == [["small"], ["shift"]]


def test_the_curve_and_the_chart_go_by_kl_and_count_a_tied_weight_once(lake):
    lake.plan("exact", "rough", keep=0)

    curve = lake.sql("FROM plan_curve WHERE target_run = 'rough'")

    assert curve["predicted_kl"].to_list() == pytest.approx([0.2, 0.12, 0.06, 0.02, 0])
    assert curve["predicted_bytes"].to_list() == [10_000, 10_600, 30_600, 25_600, 25_900]
    assert "predicted size (MB)" in repr(vars(lake.chart("plan", "exact", "rough")))


@pytest.mark.parametrize("goal", ["max_size", "max_kl"])
def test_an_old_file_plans_but_promises_no_size_or_kl(lake, goal):
    plan = lake.plan("exact", "old", min_sqnr=20.9)

    assert (plan.ops, plan.size_bytes, plan.kl) == (["shift"], None, None)
    with pytest.raises(tracemill.TracemillError, match=f"`{goal}=` needs"):
        lake.plan("exact", "old", **{goal: 1})


class Worse:
    """A model with half as much KL again as predicted, plus a floor, and 50 more bytes per kept layer."""

    def __init__(self, floor=0):
        self.floor, self.tried, self.finished = floor, [], None

    def measure(self, ops):
        self.tried.append(ops)
        kl = self.floor + sum(3 * figures[1] for op, figures in LAYERS.items() if op not in ops)
        return Measurement(20, kl, 0.5, 10_000 + sum(LAYERS[op][4] * 3 // 4 + 50 for op in ops))

    def finish(self):
        self.finished = self.tried[-1]


def test_a_check_adds_layers_until_the_goal_is_met(lake):
    plan = lake.plan("exact", "rough", max_kl=0.16, check=(check := Worse()))

    assert check.tried == [["small"], ["small", "shift"]] and check.finished == plan.ops
    assert (plan.measured.kl, plan.added_layers, plan.meets_goal) == (pytest.approx(0.15), 1, True)
    assert "Unchecked" not in str(plan.describe())


def test_a_check_says_when_no_layer_is_left_to_add(lake):
    plan = lake.plan("exact", "rough", max_kl=0.16, check=Worse(floor=1))

    assert (len(plan.ops), plan.meets_goal) == (4, False)


def test_a_check_drops_layers_from_a_model_that_came_out_too_large(lake):
    plan = lake.plan("exact", "rough", max_size=10_900, check=Worse())

    assert (plan.ops, plan.measured.size_bytes, plan.meets_goal) == (["small"], 10_650, True)


def test_the_command_states_the_size_and_how_far_off_it_may_be(lake, command):
    done = command("plan", "exact", "rough", "--max-size", "10.6kB", "-f", "json", "--lake", lake.path)

    assert [(row["op"], row["extra_bytes"]) for row in json.loads(done.stdout)] == [("small", 600)]
    assert "10.6 kB, from 10 kB (+6%)" in done.stderr and "Unchecked" in done.stderr
    assert "with a unit" in command("plan", "exact", "rough", "--max-size", "72", "--lake", lake.path).stderr
