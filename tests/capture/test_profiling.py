import time

import pytest

from builders import rows

torch = pytest.importorskip("torch")

from tracemill.capture import CaptureWarning, DumpLayers, Profile, Schedule  # noqa: E402


class Nap(torch.nn.Module):
    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds

    def forward(self, x):
        time.sleep(self.seconds)
        return x * 2


def loop(model, steps, *tools):
    for _ in range(steps):
        with tools[0].step(), tools[-1].step() if tools[1:] else torch.no_grad():
            model(torch.ones(4, 4))


@pytest.mark.parametrize(
    ("schedule", "steps", "traces"),
    [(Schedule(1, 4), [1, 2, 3], 1), (Schedule(1, every=2), [1, 3, 5], 3), (Schedule(4, 100), [4, 5], 1)],
)
def test_a_window_is_one_trace_with_the_runs_own_step_numbers(out, load, schedule, steps, traces):
    with Profile(out, schedule) as profile:
        loop(torch.nn.Linear(4, 4), 6, profile)
    lake = load(out)

    assert rows(lake, "SELECT step FROM iterations WHERE NOT is_stub ORDER BY step") == [(step,) for step in steps]
    assert len(lake.show("sources")) == traces
    assert rows(lake, "FROM diagnostics") == []


@pytest.mark.parametrize(("level", "has"), [("basic", (0, 0, 0)), ("detailed", (1, 1, 0)), ("optrace", (1, 1, 1))])
def test_each_level_adds_to_the_one_before(out, load, level, has):
    model = torch.nn.Linear(4, 4)
    with Profile(out, Schedule(), model, level=level) as profile:
        loop(model, 1, profile)

    assert rows(
        load(out),
        """SELECT EXISTS (FROM events WHERE json_exists(args, '$."Input Dims"')), EXISTS (FROM memory_timeline),
            EXISTS (FROM module_times)""",
    ) == [has]


def test_module_times_join_to_the_dumped_layers(tmp_path, load):
    for run, seconds in (("a", 0.03), ("b", 0.01)):
        model = torch.nn.Sequential(Nap(seconds), Nap(0))
        profile = Profile(tmp_path / run, Schedule(0, 2), model, level="optrace")
        loop(model, 3, profile, DumpLayers(tmp_path / run, Schedule(2), model, include="Nap"))
    lake = load(tmp_path / "a", tmp_path / "b")
    lake.compare("a", "b")

    (first, second) = rows(lake, "SELECT op, reference_ns, target_ns FROM op_tradeoffs ORDER BY op")
    assert (first[0], second[0]) == ("0", "1")
    assert first[1] >= 30e6 and first[2] >= 10e6
    assert rows(lake, "SELECT DISTINCT calls, steps FROM module_times") == [(2, 2)]


def test_a_profiler_that_cannot_start_is_a_warning(out):
    with torch.profiler.profile() as users_own, pytest.warns(CaptureWarning, match="cannot start at step 0"):
        loop(torch.nn.Linear(4, 4), 1, Profile(out, Schedule()))

    assert "aten::linear" in [event.name for event in users_own.events()]


@pytest.mark.parametrize("order", [1, -1])
def test_a_profile_that_times_another_tool_says_so(out, load, order):
    model = torch.nn.Linear(4, 4)
    tools = [Profile(out, Schedule(0, 1)), DumpLayers(out, Schedule(), model)]
    with pytest.warns(CaptureWarning, match="times that tool too"):
        loop(model, 1, *tools[::order])

    assert rows(load(out), "SELECT code FROM diagnostics") == [("capture_overhead",)]
