"""Operators inside replayed graphs, and a server's steps by size."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracemill
from builders import kernel, launch, rows, span, step, write_trace
from tracemill.lake import captures

# Each launch: its operator, its kernel, the width of its product, and the kernel's time in us.
MODEL = [
    ("aten::mm", "gemm", 64, 30),
    ("aten::relu", "relu", 0, 5),
    ("aten::mm", "gemm", 256, 50),
    ("my::attn", "fa", 0, 9),
]


def operators(at, model, tokens, names_kernel=True, correlation=None):
    events = []
    for n, (operator, name, width, dur) in enumerate(model):
        ts, shapes = at + 100 * n, {"Input Dims": [[tokens, 32], [32, width]], "Input type": ["float", "float"]}
        events += [
            span(f"nn.Module: Layer_{at % 7}{n}", ts, 9, "python_function"),
            span(operator, ts + 1, 7, args=shapes),
        ]
        if correlation:
            events += [launch(correlation + n, ts + 2), kernel(name, ts + 10, dur, correlation + n)]
        elif names_kernel:
            events.append(span("hipLaunchKernel", ts + 2, 1, "cuda_runtime", args={"kernel": name, "correlation": ts}))
    return events


def capture(tokens, mode="FULL", pieces=(MODEL,), names_kernel=True):
    events = [step(0, 0, 9000), span(f"capture_{tokens}_{mode}", 10, 8000, "user_annotation")]
    for n, piece in enumerate(pieces, 1):
        ends = (("Begin", 1000 * n - 5), ("End", 1000 * n + 900))
        events += [span(f"hipStream{end}Capture", ts, 1, "cuda_runtime", args={"correlation": ts}) for end, ts in ends]
        events += operators(1000 * n, piece, tokens, names_kernel)
    return events


def served(*batches, pieces=(MODEL,), slowdown=1, name="execute_context_0(0)_generation_{0}({0})"):
    events = []
    for number, batch in enumerate(batches, 1):
        events.append(span(name.format(batch), at := 10**6 + 10_000 * number, 20, "user_annotation"))
        ts = at + 10
        for place, piece in enumerate(pieces):
            link = 10 * number + place
            events.append(span("hipGraphLaunch", at + 1 + 2 * place, 1, "cuda_runtime", args={"correlation": link}))
            for _, kernel_name, _, dur in piece:
                events.append(kernel(kernel_name, ts, dur * slowdown * (1 + batch // 16), link))
                ts += events[-1]["dur"]
    return events


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    root = tmp_path_factory.mktemp("graphs") / "dumps"
    halves, other = (MODEL[:2], MODEL[:2], MODEL[2:]), [("other::op", name, 8, 1) for name in ("gemm", "x", "y", "z")]
    copies = [span("hipMemcpyAsync", ts, 1, "cuda_runtime", args={"correlation": ts}) for ts in (1050, 1150)]
    runs = {
        "full": ({4: capture(4), 8: capture(8)}, served(3, 8, 8, 9)),
        "piecewise": ({4: capture(4, "PIECEWISE", halves), 5: capture(4)}, served(4, pieces=halves)),
        "wrong": ({4: capture(4, pieces=(other,))}, served(4)),
        "renamed": ({4: capture(4)}, served(4, pieces=([*MODEL[:3], ("", "fa2", 0, 9)],))),
        "eager": ({4: capture(4, names_kernel=False) + operators(100, MODEL, 4, correlation=1)}, served(4)),
        "modes": ({4: capture(4, "PIECEWISE", halves), 8: capture(8)}, served(3)),
        "draft": (
            {8: capture(8), 4: capture(4, pieces=(other,))},
            served(4, pieces=(MODEL, other), name="execute_context_0(0)_generation_4(8)"),
        ),
        "unseen_copies": ({4: capture(4) + copies}, served(4)),
        "long": ({}, served(*[2, 2, 320] * 200)),
        "heavy": ({}, served(*[32] * 6, *[2] * 4)),
        "light": ({}, served(*[32] * 4, *[2] * 9)),
        "slower": ({}, served(*[32] * 4, *[2] * 9, slowdown=2)),
        "lighter": ({}, served(*[1] * 9)),
    }
    for run, (captured, replays) in runs.items():
        for size, events in captured.items():
            write_trace(root / run / "capture_traces" / f"graph_capture_rank_0.{size}.json", events, rank=0)
        write_trace(root / run / "served.json", replays, rank=1 if run == "full" else 0)
    for size in (4, 16):
        warm_up = operators(100, MODEL, 4 * size, correlation=1)
        write_trace(root / "sglang" / f"bs_{size}_rank0.json", capture(4 * size)[2:] + warm_up, rank=0)
    write_trace(root / "sglang" / "served.json", served(3, name="step[TARGET_VERIFY bs=3 g_sq=12]"), rank=1)
    write_trace(root / "names.json", [span(name, 10 * n, 5, "user_annotation") for n, name in enumerate(NAMES)])
    tracemill.ingest(root, root.parent / "lake", batch=True, jobs=1)
    with tracemill.open(root.parent / "lake") as opened:
        yield opened


def replayed(lake, run, columns="operator"):
    return rows(lake, f"SELECT {columns} FROM kernels WHERE run = '{run}' AND launch LIKE '%Graph%' ORDER BY start_ns")


def test_a_step_takes_the_smallest_capture_that_holds_it_from_another_rank(lake):
    found = replayed(lake, "full", "step, operator, json(input_shapes)::VARCHAR, module, is_inferred")

    assert found[:12] == [
        (number, operator, f"[[{tokens},32],[32,{width}]]", f"Layer_6{n}", False)
        for number, tokens in enumerate((4, 8, 8))
        for n, (operator, _, width, _) in enumerate(MODEL)
    ]
    assert [row[1] for row in found[12:]] == [None] * 4
    assert rows(lake, "SELECT padding_share FROM serving_steps WHERE run = 'full'") == [(0.25,), (0,), (0,), (None,)]


def test_a_capture_is_no_step_and_adds_no_host_time(lake):
    assert rows(lake, "SELECT DISTINCT marker, rank FROM iterations WHERE run = 'full'") == [("decode", 1)]
    found = "SELECT sum(calls), sum(total_ns), sum(device_ns) FROM operator_times WHERE run = 'full'"
    assert rows(lake, f"{found} AND operator = 'aten::mm'") == [(6, 0, 3 * 80_000)]


def test_a_capture_is_no_rank_and_in_no_sum(lake):
    assert rows(lake, "SELECT ranks FROM runs WHERE run IN ('full', 'sglang')") == [(1,), (1,)]
    found = "SELECT op, calls FROM op_times WHERE run = 'sglang' AND op IN ('aten::mm', 'gemm')"
    assert rows(lake, found) == [("gemm", 2)]
    assert [row["rank"] for row in lake.chart("device_time", "sglang").rows] == [1]


@pytest.mark.parametrize(
    ("run", "tokens", "padding"),
    [
        ("sglang", [4 * 4] * 4, 1 - 3 / 4),
        ("modes", [8] * 4, 1 - 3 / 8),
        ("draft", [8] * 4 + [4] * 4, 0),
        ("unseen_copies", [4] * 4, 0),
    ],
)
def test_each_graph_finds_the_capture_of_its_size(lake, run, tokens, padding):
    assert [size for (size,) in replayed(lake, run, "json(input_shapes)[0][0]::INTEGER")] == tokens
    assert rows(lake, f"SELECT padding_share FROM serving_steps WHERE run = '{run}'") == [(padding,)]


def test_the_roofline_and_what_if_see_inside(lake):
    products = "SELECT calls, flops, time_ns FROM roofline WHERE run = 'full' AND operator = 'aten::mm' ORDER BY flops"

    assert rows(lake, products)[-1] == (2, 2 * 8 * 32 * 256, 100_000)
    assert lake.what_if("piecewise", {"aten::relu": 0}).saving_ns == 10_000


def test_the_kth_launch_of_a_step_replays_the_kth_piece(lake):
    modules = [module for (module,) in replayed(lake, "piecewise", "module")]

    assert modules == [f"Layer_{1000 * piece % 7}{n}" for piece in (1, 2, 3) for n in (0, 1)]


def test_what_does_not_match_stays_unknown_and_is_a_finding(lake):
    assert replayed(lake, "wrong") == [(None,)] * 4
    assert replayed(lake, "renamed") == [("aten::mm",), ("aten::relu",), ("aten::mm",), (None,)]
    ((claim, remedy),) = rows(
        lake, "SELECT claim, remedy FROM findings WHERE run = 'wrong' AND kind = 'unknown_graphs'"
    )
    assert claim.startswith("100% of the device's time")
    assert "capture_torch_profiler" in remedy


def test_an_eager_run_stands_in_where_no_launch_was_captured(lake):
    found = replayed(lake, "eager", "operator, json(input_shapes)::VARCHAR, is_inferred")

    assert found == [(operator, f"[[4,32],[32,{width}]]", True) for operator, _, width, _ in MODEL]


def test_a_capture_that_comes_later_reaches_the_stored_tables(dumps, load):
    write_trace(dumps / "served.json", served(4))
    assert replayed(load(dumps), "dumps")[0] == (None,)

    write_trace(dumps / "bs_4_rank0.json", capture(4)[2:])

    assert replayed(load(dumps), "dumps", "operator, input_shapes IS NOT NULL")[0] == ("aten::mm", True)


NAMES = {
    "execute_context_2(700)_generation_3(6)": (5, 700, 6, None),
    "execute_33_context_1(sq25sk90sqsq625sqsk2250)_generation_8(sq8sk900sqsq8sqsk900)": (9, 25, 8, 990),
    "execute_new_1_cached_7": (8, None, None, None),
    "execute_new_0_cached_7": (7, None, None, None),
    "step[EXTEND bs=15 toks=15360]": (15, 15360, 0, None),
    "step[DECODE bs=4]": (4, 0, 4, None),
    "step[DECODE bs=206 g_sq=412 g_sk=210944]": (206, 0, 412, 210944),
    "step[MIXED bs=8]": (8, None, None, None),
    "step[PREBUILT bs=4]": (4, None, None, None),
    "execute_context_n1_generation_n8": (None, None, None, None),
    "step[DECODE fork]": (None, 0, None, None),
    "[Executor] _forward_step 6: 2 ctx reqs, 64 ctx tokens, 32 gen reqs": (34, 64, 32, None),
    "[Executor] _forward_step 65: 1 ctx reqs, 0 gen reqs": (1, None, 0, None),
}


def test_each_engines_figures(lake):
    columns = "requests, prefill_tokens, decode_tokens, context_tokens"

    assert rows(lake, f"SELECT {columns} FROM serving_steps WHERE run = 'names'") == list(NAMES.values())


def test_sizes_are_never_pooled(lake):
    # 10 us pass before the first kernel, and the kernels take 94 us, or three times that.
    summary = "SELECT requests, steps, step_ns, round(tokens_per_s) FROM serving_summary WHERE run = 'heavy'"
    assert rows(lake, summary) == [(2, 4, 104_000, round(2 / 104e-6)), (32, 6, 292_000, round(32 / 292e-6))]
    headlines = rows(lake, "SELECT batch, iteration_ns FROM iteration_summary WHERE run = 'heavy'")
    assert headlines == [("32 requests", 292_000), ("2 requests", 104_000)]
    assert len(lake.chart("serving", "heavy").rows) == 2


def test_charts_pool_no_sizes(lake):
    # Each point stands for two small steps and a large one, which takes most of their time.
    points = lake.chart("iterations", "long").rows
    assert {(point["batch"], point["samples"]) for point in points} == {("320 requests", 1)}
    assert {row["step"] % 3 for row in lake.chart("timeline", "long").rows if row.get("step") is not None} == {2}


def test_a_lighter_load_is_no_speed_up(lake):
    same, slower, unlike = (lake.diff("heavy", run) for run in ("light", "slower", "lighter"))

    assert [change.slowdown_percent for change in (same.iteration, *same.other_iterations)] == [0, 0]
    assert {op["change"] for op in same.ops} == {"same"}
    assert (slower.iteration.batch, slower.iteration.new.median) == ("32 requests", 10_000 + 6 * 94_000)
    assert unlike.iteration is None
    assert "batch size" in unlike.problem
    assert not unlike.passes(100)


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=12), st.data())
def test_a_lost_kernel_never_gives_another_a_wrong_operator(names, data):
    origins = [captures.Origin(n, f"op{n}") for n in range(len(names))]
    lost = data.draw(st.integers(0, len(names)))
    kept = [n for n in range(len(names)) if n != lost]
    kernels = [{"name": names[n], "family": "gemm", "stream": "7", "start_ns": n, "end_ns": n} for n in kept]

    _, choices = captures._against_capture(kernels, captures._Launches(0, True, None, (1, 1), names, origins, set()))

    # In a run of one name at the very end, it cannot be told which was lost. The last is taken to be.
    is_certain = len(set(names[lost:])) != 1 or lost == len(names) - 1
    assert not is_certain or all(origins[n] in own for n, own in zip(kept, choices, strict=True))
