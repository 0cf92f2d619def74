"""A server's trace, at two lengths. Its cost should be in proportion to its kernels."""

import json

KERNELS = 20


def event(name, category, ts, dur, place=1, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": place, "tid": place, "ts": ts, "dur": dur, "args": args}


def captured(size):
    yield event(f"capture_{size}_FULL", "user_annotation", 0, 1000)
    yield event("hipStreamBeginCapture", "cuda_runtime", 1, 1)
    for n in range(1, KERNELS + 1):
        inputs = {"Input Dims": [[size, 512], [512, 64 * n]], "Input type": ["c10::Half"] * 2}
        yield event("aten::mm", "cpu_op", 10 * n, 5, **inputs)
        yield event("hipLaunchKernel", "cuda_runtime", 10 * n + 1, 1, kernel=f"gemm_{n % 7}", correlation=n)
    yield event("hipStreamEndCapture", "cuda_runtime", 900, 1)


def replayed(steps):
    for step in range(1, steps + 1):
        at, size = 10**6 + 250 * step, 1 + step % 32
        yield event(f"execute_context_0(0)_generation_{size}({size})", "user_annotation", at, 20)
        yield event("hipGraphLaunch", "cuda_runtime", at + 1, 5, correlation=step)
        for n in range(1, KERNELS + 1):
            yield event(f"gemm_{n % 7}", "kernel", at + 10 * n, 9, 0, correlation=step)


def write(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.write('{"traceEvents": [\n')
        file.writelines(f"{',' * bool(number)}{json.dumps(each)}\n" for number, each in enumerate(events))
        file.write("]}")


def serving(bench):
    folders = {steps: bench.folder / f"serving-{steps}" for steps in (10_000, 100_000)}
    for steps, folder in folders.items():
        for size in (8, 16, 32):
            write(folder / f"capture_traces/graph_capture_{size}.json", captured(size))
        write(folder / "served.json", replayed(steps))
    short, long = bench.side_by_side(*([bench.tracemill("ingest", folder)] for folder in folders.values()))
    yield (
        f"ingest 100,000 replayed steps of {KERNELS} kernels",
        f"{long.seconds:.1f} s, {long.largest_mb:.0f} MB per process",
        f"10,000 steps: {short.seconds:.1f} s",
        f"{long.seconds / short.seconds:.1f} times as long",
    )
