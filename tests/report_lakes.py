"""Lakes for the report's tests."""

import numpy as np

import tracemill
from builders import SAMPLES, kernel, launch, span, step, write_trace

HOSTILE = """</script><img src=x onerror="window.hacked=1">'{{ 7*7 }} ${x} <!-- $1 {chosen}"""


def of_the_samples(folder):
    tracemill.ingest(SAMPLES, folder / "lake", batch=True)
    lake = tracemill.open(folder / "lake")
    lake.compare("distilgpt2_fp32", "distilgpt2_fault")
    lake.compare("etdump_fp32", "etdump_int8")
    return lake


def training_step(number, late_us=0, name="gemm"):
    """1 ms: 300 us of compute, and an all-reduce of 4 MB that ends at 900 us."""
    at, group = 1000 * number, {"Group size": 2, "Process Group Name": "0", "Collective name": "allreduce"}
    message = group | {"In msg nelems": 10**6, "Out msg nelems": 10**6, "dtype": "Float"}
    return [
        step(number, at, 1000),
        span(name, at + 1, 20),
        launch(2 * number + 1, at + 2),
        kernel(name, at + 100, 300 + late_us, 2 * number + 1),
        launch(2 * number + 2, at + 30),
        kernel("ncclDevKernel_AllReduce", at + 400 + late_us, 500 - late_us, 2 * number + 2, args=message),
    ]


def with_hostile_names(folder):
    """The name is that of runs, ops, tensors, layers, files and a tag."""
    for run, late_us in (("a", 0), ("b", 100)):
        events = [event for number in range(3) for event in training_step(number, late_us, HOSTILE)]
        write_trace(folder / run / "<b>&trace.json", [*events, span("__proto__", 5, 9), span("constructor", 40, 9)])
        layers = {name: np.arange(64.0) for name in ("first", "second", "third")}
        np.savez(folder / run / "layers.npz", **layers, **{HOSTILE.replace("/", ""): np.arange(64.0) + late_us})
        (folder / run / "<i>broken.npy").write_text("<script>")
        values = [1, 1, 1, 1, 1 + late_us]
        lines = (f"t - INFO - {HOSTILE}_weight_max \t iteration={n} \t value={v:.4f}\n" for n, v in enumerate(values))
        (folder / run / "stats.log").write_text("".join(lines))
        tracemill.ingest(folder / run, folder / "lake", run=run + HOSTILE, tags={HOSTILE: HOSTILE})
    lake = tracemill.open(folder / "lake")
    lake.compare("a" + HOSTILE, "b" + HOSTILE)
    return lake


def with_a_straggler(folder):
    """Rank 7 of 8 computes for 400 us longer. In step 4, all ranks first write a checkpoint for 3 ms."""
    for rank in range(8):
        events = [span("checkpoint", 4000, 3000, "user_annotation")]
        for number in range(8):
            marker, *work = training_step(number, 400 * (rank == 7))
            work += [span(f"aten::op{n}", 1000 * number + 40 + 4 * n, 1 + n / 4) for n in range(10)]
            work += [span("cudaDeviceSynchronize", 1000 * number + 90, 815, "cuda_runtime")]
            marker |= {"ts": marker["ts"] + 3000 * (number > 4), "dur": 4000 if number == 4 else 1000}
            events += [marker, *(event | {"ts": event["ts"] + 3000 * (number >= 4)} for event in work)]
        for event in events:
            event["args"] |= {"Group size": 8} if "Group size" in event["args"] else {}
        write_trace(folder / f"job/{rank}.json", events, rank, distributedInfo={"world_size": 8})
    tracemill.ingest(folder / "job", folder / "lake")
    return tracemill.open(folder / "lake")


def large(folder):
    """2,000 ranks, of which 700 is late; and 5,000 layers at 60 dB, which fall to 10 dB at layer 3333."""
    for rank in range(2000):
        events = [event for number in range(4) for event in training_step(number, 400 * (rank == 700))]
        for event in events:
            event["args"] |= {"Group size": 2000} if "Group size" in event["args"] else {}
        write_trace(folder / f"dumps/job/{rank}.json", events, rank, distributedInfo={"world_size": 2000})
    random = np.random.default_rng(0)
    values, noise = random.normal(size=(2, 5000, 64))
    noise *= np.where(np.arange(5000) < 3333, 1e-3, 10**-0.5)[:, None]
    for run, layers in (("reference", values), ("target", values + noise)):
        (folder / "dumps" / run).mkdir()
        named = {f"model.decoder.layers.{number}.self_attention.output": layer for number, layer in enumerate(layers)}
        np.savez(folder / "dumps" / run / "layers.npz", **named)
    tracemill.ingest(folder / "dumps", folder / "lake", batch=True)
    lake = tracemill.open(folder / "lake")
    lake.compare("reference", "target", precision="float16")
    return lake
