"""Device work under the names of its operators: in the summary, by module, and in a diff."""

import json

from builders import kernel, launch, rows, span, step, write_trace


def job(path, gemm="sgemm", gemm_us=400, loading_us=10, shapes=((8, 16), (16, 4)), convolution="cudnn"):
    """Each of three steps loads data, runs two Linear modules and a convolution, launches a bare kernel, and waits."""
    events, now = [], 1000
    for number in range(3):
        start, link = now, 10 * number
        events.append(span("load_batch", now, loading_us, "user_annotation"))
        now += loading_us
        free = now + 5
        events.append(span("nn.Module: Net_0", now, 20, "python_function"))
        for layer in range(2):
            events += [
                span(f"nn.Module: Linear_{layer}", now + 1, 8, "python_function"),
                span("aten::mm", now + 2, 6, args={"Input Dims": shapes} if shapes else {}),
                *(launch(link + 1, now + 3), kernel(gemm, free, gemm_us + layer, link + 1)),
                *(launch(link + 2, now + 5), kernel("splitKreduce_kernel", free + gemm_us + layer, 10, link + 2)),
            ]
            now, free, link = now + 10, free + gemm_us + layer + 10, link + 2
        events += [span(f"aten::{convolution}_convolution", now + 1, 3), launch(link + 1, now + 2)]
        events += [kernel(convolution, free, 50, link + 1), launch(link + 2, now + 6)]
        events.append(kernel("bare", free + 50, 30, link + 2))
        events.append(span("cudaDeviceSynchronize", now + 8, free + 81 - now - 8, "cuda_runtime"))
        now = free + 82
        events.append(step(number, start, now - start))
    return write_trace(path, events)


def test_top_operators_fall_back_to_the_kernel(dumps, load):
    lake = load(job(dumps / "t.json"))

    assert rows(lake, "SELECT op, shapes, module, modules, kernel, calls, device_ns FROM top_operators") == [
        ("aten::mm", "[8x16, 16x4]", "Linear_1", 2, "sgemm", 6, 3 * (410_000 + 411_000)),
        ("aten::cudnn_convolution", None, None, 0, "cudnn", 3, 150_000),
        ("bare", None, None, 0, "bare", 3, 90_000),
    ]


def test_the_summary_names_operators_and_says_how_to_record_shapes(dumps, command):
    with_shapes = command("run", job(dumps / "a.json")).stdout
    without = command("run", job(dumps / "b.json", shapes=None), "--lake", "other").stdout

    assert "aten::mm" in with_shapes and "[8x16, 16x4]" in with_shapes and "sgemm" not in with_shapes
    assert "record_shapes=True" in without and "record_shapes=True" not in with_shapes


def test_modules_are_timed_from_python_stacks(dumps, load):
    lake = load(job(dumps / "t.json"))

    assert rows(lake, "SELECT module, calls, steps, host_ns, device_ns, share FROM module_times") == [
        ("Net_0", 3, 3, 20_000, 821_000, 1),
        ("Linear_1", 3, 3, 8000, 411_000, 411 / 821),
        ("Linear_0", 3, 3, 8000, 410_000, 410 / 821),
    ]


def test_two_vendors_compare_by_operator(dumps, load, command):
    job(dumps / "base.json")
    job(dumps / "new.json", "Cijk_Alik", 600, shapes=((8, 16), (16, 4), ()), convolution="miopen")
    job(dumps / "bare.json", gemm_us=600, shapes=None)
    lake = load(dumps, batch=True)

    result = lake.diff("base", "new")

    assert [(op["op"], op["change"], op["change_ns"], op["new_calls"]) for op in result.operators] == [
        ("aten::mm [8x16, 16x4]", "slower", 400_000, 2),
        ("aten::convolution", "same", 0, 1),
        ("bare", "same", 0, 1),
    ]
    main = result.main_change
    assert (main.place, main.change_ns, main.op, main.op_change_ns) == ("device", 400_000, "aten::mm", 400_000)
    assert [op["op"] for op in lake.diff("base", "bare").operators if op["change"] != "same"] == ["aten::mm"]
    chart = lake.chart("diff", "base", "new")
    assert lake.database.rows(chart.sql) == chart.rows
    assert "Cijk" not in command("diff", "base", "new").stdout
    assert "Cijk" in command("diff", "base", "new", "--kernels").stdout
    assert json.loads(command("diff", "base", "new", "-f", "json").stdout)["main_change"]["op"] == "aten::mm"


def test_a_diff_leads_with_the_host_if_that_explains_it(dumps, load, command):
    job(dumps / "base.json")
    job(dumps / "new.json", gemm_us=420, loading_us=2010)
    lake = load(dumps, batch=True)

    main = lake.diff("base", "new").main_change

    assert (main.place, main.change_ns, main.other_change_ns) == ("host", 2_000_000, 40_000)
    assert (main.op, lake.diff("new", "base").main_change.op_change_ns) == ("load_batch", -2_000_000)
    assert lake.diff("base", "base").main_change is None
    printed = command("diff", "base", "new").stdout
    assert printed.index("on the host") < printed.index("host ops") < printed.index("by operator")
