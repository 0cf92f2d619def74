import pytest

from builders import kernel, launch, rows, span, step, write_trace

VLLM = ("execute_context_1(512)_generation_0(0)", "execute_context_0(0)_generation_{0}({0})")
SGLANG = ("step[EXTEND bs=1 toks=512]", "step[DECODE bs={0}]")


def served(names, prefill_us, decode_us, runs_ahead=False):
    """A prefill and four decodes. A host that runs ahead queues them all in its first 50 us."""
    events, free = [], 1000
    for n, dur in enumerate([prefill_us, *[decode_us] * 4], 1):
        at = 990 + 10 * n if runs_ahead else free + 30
        start = max(free, at + 2)
        events += [span(names[n > 1].format(4), at, 5, "user_annotation"), launch(n, at + 1)]
        events.append(kernel("gemm", start, dur, n))
        free = start + dur
    return events


@pytest.mark.parametrize("names", [VLLM, SGLANG])
def test_prefill_and_decode_are_timed_apart(dumps, load, names):
    lake = load(write_trace(dumps / "t.json", [step(0, 0, 9000), *served(names, 900, 100)]))

    found = rows(lake, "SELECT marker, iterations, iteration_ns FROM iteration_summary")

    assert found == [("decode", 4, 102_000), ("prefill", 1, 902_000)]


def test_a_decode_step_does_not_include_the_queue_before_it(dumps, load):
    lake = load(write_trace(dumps / "t.json", served(VLLM, 900, 100, runs_ahead=True)))

    found = rows(lake, "SELECT iteration_ns, basis FROM iteration_summary WHERE marker = 'decode'")

    assert found == [(100_000, "median period")]


def test_diff_holds_decode_against_decode(dumps, load):
    write_trace(dumps / "base.json", served(VLLM, 900, 100))
    write_trace(dumps / "new.json", served(SGLANG, 800, 150))

    change = load(dumps, batch=True).diff("base", "new")

    assert [each.marker for each in (change.iteration, *change.other_iterations)] == ["decode", "prefill"]
    assert [(op["base_ns"], op["new_ns"]) for op in change.ops if op["place"] == "device"] == [(100_000, 150_000)]


@pytest.mark.parametrize(
    ("marker", "steps"), [("batch[*]", 2), (r"batch\[\d\d\]", 1), ("^batch", 3), ("batch[7]", 1), ("batch[", 0)]
)
def test_a_marker_can_be_a_pattern_and_one_that_matches_nothing_warns(dumps, load, marker, steps):
    names = ["batch[7]", "batch[10]", "batches", "a batch[1]"]
    trace = write_trace(dumps / "t.json", [span(name, 10 * n, 5, "user_annotation") for n, name in enumerate(names)])

    lake = load(trace, step_marker=marker)

    assert rows(lake, "SELECT count(*) FROM iterations") == [(steps,)]
    assert rows(lake, "SELECT code FROM diagnostics") == [("no_step_marker",)] * (steps == 0)


def test_the_mean_keeps_the_optimizers_step_under_gradient_accumulation(dumps, command):
    ends = [1000, 2000, 3000, 4000, 7000]
    write_trace(
        dumps / "t.json",
        [step(n, start, end - start) for n, (start, end) in enumerate(zip([0, *ends], ends, strict=False))],
    )

    assert "1 ms, the median period of 5 steps; mean 1.5 ms" in command("run", dumps, "--no-report").stdout


def test_sampling_just_after_the_range_is_part_of_the_step(dumps, load):
    events = []
    for n in range(1, 5):
        at = 200 * n
        events += [span(VLLM[1].format(8), at, 5, "user_annotation"), launch(2 * n, at), launch(2 * n + 1, at + 9)]
        events += [kernel("gemm", at, 100, 2 * n), kernel("softmax", at + 100, 90, 2 * n + 1)]

    assert rows(load(write_trace(dumps / "t.json", events)), "SELECT iteration_ns FROM iteration_summary") == [
        (190_000,)
    ]
