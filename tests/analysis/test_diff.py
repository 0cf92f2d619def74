import json
import runpy

import numpy as np
import pytest

from builders import SAMPLES, kernel, launch, span, step, write_trace

WORKLOAD = runpy.run_path(str(SAMPLES.parent / "benchmarks" / "etdump_workload.py"))


def training(path, lengths, kernels):
    """`kernels` maps a name to its microseconds in each step."""
    events, now, link = [], 1000, 0
    for number, length in enumerate(lengths):
        events.append(step(number, now, length))
        for name, durations in kernels.items():
            link += 1
            events += [launch(link, now + 1), kernel(name, now + 2, durations[number], link, stream=link)]
        now += length
    return write_trace(path, [*events, kernel("before the window", 1, 500)])


@pytest.fixture
def runs(dumps, load):
    training(dumps / "base.json", [1000] * 3, {"gemm": [100] * 3, "gone": [30] * 3, "noisy": [10, 90, 50]})
    kernels = {"gemm": [300] * 6, "fresh": [70] * 6, "noisy": [20, 100, 60] * 2}
    training(dumps / "new.json", [1200] * 6, kernels)
    training(dumps / "jittery.json", [1000, 900, 1020, 1150], {})
    write_trace(dumps / "unmarked.json", [span("aten::add", 1, 5)])
    return load(dumps, batch=True)


def test_ops_are_compared_for_each_step_and_ordered_by_effect(runs):
    result = runs.diff("base", "new")

    assert result.iteration.slowdown_percent == pytest.approx(20)
    assert not result.iteration.is_within_spread
    assert [(op["op"], op["change"], op["change_ns"]) for op in result.ops if op["place"] == "device"] == [
        ("gemm", "slower", 200_000),
        ("fresh", "added", 70_000),
        ("gone", "removed", -30_000),
        ("noisy", "same", 10_000),
    ]


def test_the_gate_trips_on_a_regression_and_on_runs_that_cannot_be_compared(runs, command):
    done = [
        command("diff", *arguments)
        for arguments in (
            ("base", "new", "--max-slowdown", 19),
            ("base", "new", "--max-slowdown", 21, "--format", "json"),
            ("base", "jittery", "--max-slowdown", 5),
            ("base", "unmarked", "--max-slowdown", 50),
            ("base", "nwe"),
        )
    ]

    assert [each.returncode for each in done] == [1, 0, 3, 1, 2]
    assert "20.0% slower" in done[0].stdout
    assert json.loads(done[1].stdout)["slowdown_percent"] == pytest.approx(20)
    assert "Too noisy to tell" in done[2].stderr
    assert "'unmarked' has no marked steps" in done[3].stderr


def test_an_npu_without_a_clock_is_compared_in_cycles(dumps, load):
    trace = json.loads((SAMPLES / "synthetic_optrace/optrace.json").read_text())
    for event in trace["traceEvents"]:
        event |= {key: 2 * event[key] for key in ("ts", "dur") if key in event}
    (dumps / "doubled.json").write_text(json.dumps(trace))

    result = load(SAMPLES / "synthetic_optrace", dumps).diff("synthetic_optrace", "dumps")

    assert (result.iteration.unit, result.iteration.slowdown_percent) == ("cycles", 100)
    # Four tiles of 33,000 cycles.
    assert [result.ops[0][key] for key in ("op", "change", "change_cycles")] == ["block1_conv", "slower", 132_000]


def test_etdumps_are_compared_by_node(load):
    result = load(SAMPLES / "etdump_fp32", SAMPLES / "etdump_int8").diff("etdump_fp32", "etdump_int8")

    # Method::execute, as ExecuTorch's own decoder gives it.
    assert (result.iteration.base.median, result.iteration.new.median) == (1_156_448, 1_196_964)
    assert all("quantize" in op["op"] for op in result.ops if op["change"] == "added")
    assert any(op["base_ns"] and op["new_ns"] and "convolution" in op["op"] for op in result.ops)


def test_two_steps_are_too_few_to_call_a_small_change_real(dumps, load):
    training(dumps / "base.json", [1000] * 2, {"gemm": [100, 110]})
    training(dumps / "new.json", [1000] * 2, {"gemm": [120, 130]})

    [gemm] = [op for op in load(dumps, batch=True).diff("base", "new").ops if op["op"] == "gemm"]

    # Each mean has a standard error of 5 us, and Student's t for two degrees of freedom is 4.30.
    assert (gemm["change"], gemm["noise_ns"]) == ("same", pytest.approx(4.30 * 5000 * 2**0.5))


def write_methods(folder, methods):
    """`methods` maps the one op of each method to its nanoseconds in each inference, the cold one first."""
    profile, blocks = WORKLOAD["profile"], []
    for op, durations in methods.items():
        blocks.append((op, [profile("Program::load_method", -1, 1, 2)]))
        for ns in durations:
            events = [profile(f"native_call_{op}.out", 0, 10, 10 + ns), profile("Method::execute", -1, 10, 10 + ns)]
            blocks.append(("Execute", events))
    folder.mkdir()
    (folder / "etdump.etdp").write_bytes(WORKLOAD["encode"](blocks))


def test_a_cold_inference_does_not_hide_a_regression(dumps, load):
    write_methods(dumps / "base", {"add": [9000, 100]})
    write_methods(dumps / "new", {"add": [9000, 190, 200, 210]})

    lake = load(dumps, batch=True)

    result = lake.diff("base", "new")
    assert result.iteration.slowdown_percent == 100
    assert [(op["change"], op["change_ns"]) for op in result.ops] == [("slower", 100)]
    assert lake.sql("SELECT stddev_ns FROM step_op_times WHERE run = 'new'").rows() == [(10,)]


@pytest.mark.parametrize(("new", "change_ns"), [([9500], 500), ([9500, 70], -30)])
def test_an_op_is_held_cold_against_cold_or_warm_against_warm(dumps, load, new, change_ns):
    write_methods(dumps / "base", {"add": [9000, 100]})
    write_methods(dumps / "new", {"add": new})
    (op,) = load(dumps, batch=True).show("op_times", "base")["op"]
    for run in ("base", "new"):
        np.savez(dumps / run / "tensors.npz", **{op: np.ones(2)})
    lake = load(dumps, batch=True)
    lake.compare("base", "new")

    assert [op["change_ns"] for op in lake.diff("base", "new").ops] == [change_ns]
    assert lake.sql("SELECT saved_ns FROM op_tradeoffs").item() == -change_ns


def test_the_gate_goes_by_the_marker_that_slowed_most(dumps, load):
    for run, length in (("base", 100), ("new", 150)):
        inferences = [span("model_run", 1000 * n, length, "Session") for n in range(3)]
        write_trace(dumps / f"{run}.json", [*(step(n, 1000 * n, 1000) for n in range(9)), *inferences])

    result = load(dumps, batch=True).diff("base", "new")

    assert (result.iteration.marker, result.iteration.slowdown_percent) == ("model_run", 50)
    assert [(other.marker, other.slowdown_percent) for other in result.other_iterations] == [("ProfilerStep", 0)]
    assert not result.passes(10)


def test_summary_diff_and_chart_agree_on_one_cold_and_one_warm_inference(dumps, load):
    write_methods(dumps / "base", {"add": [9_000_000, 1_000_000]})
    write_methods(dumps / "new", {"add": [9_000_000, 2_000_000]})
    lake = load(dumps, batch=True)

    change = lake.diff("base", "new").iteration

    assert change.is_headline and not change.is_cold
    for run, side, warm_ns in (("base", change.base, 1_000_000), ("new", change.new, 2_000_000)):
        assert [time.iteration_ns for time in lake.summary(run).iterations] == [side.median] == [warm_ns]
        assert [row["median_ns"] for row in lake.chart("iterations", run).rows] == [warm_ns]


def test_a_diff_says_when_it_is_not_of_the_headlines(dumps, load):
    write_methods(dumps / "base", {"add": [9000, 100]})
    write_methods(dumps / "new", {"add": [9900]})

    change = load(dumps, batch=True).diff("base", "new").iteration

    assert (change.measure, change.is_cold, change.is_headline) == ("cold end-to-end time", True, False)
    assert change.slowdown_percent == 10 and "stands in" in change.describe()[-1]
