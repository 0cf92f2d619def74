"""Write the benchmarks' inputs, of any size. They are the same on every machine.

    workload.py traces FOLDER [--ranks 4] [--mb 128] [--gzip] [--small]
    workload.py tensors FOLDER [--layers 128] [--mb 1024]

A trace is sample_traces/cuda_h200, a real one, played again and again, with DDP's all-reduces added to each step.
Only its matrix products and attention keep their shapes. Most traces have none, and they slow the baselines most.
"""

import argparse
import gzip
import random
from pathlib import Path

import msgspec
import numpy as np

RECORDING = Path(__file__).resolve().parents[1] / "sample_traces/cuda_h200/trace.json.gz"
STEP = "ProfilerStep#"
COUNTERS = ("External id", "correlation", "Ev Idx", "Sequence number")
SHAPED = ("mm", "attention_forward", "attention_backward")
ID_STRIDE = 1 << 20
BUCKETS, BUCKET_ELEMENTS = 5, 6_553_600


def all_reduce(link, start, step, ranks):
    """One bucket's events, on a thread of their own."""
    call = {"Collective name": "allreduce", "dtype": "Float", "In msg nelems": BUCKET_ELEMENTS}
    call |= {"Out msg nelems": BUCKET_ELEMENTS, "Group size": ranks, "In split size": "[]", "Out split size": "[]"}
    call |= {"Process Group Name": "0", "Process Group Description": "default_pg", "External id": link}
    host = {"ph": "X", "pid": step["pid"], "tid": step["tid"] + 1}
    device = {"ph": "X", "cat": "kernel", "pid": 0, "tid": 20, "ts": start + 50, "dur": 400.0}
    launch = {"External id": link, "correlation": link}
    return [
        host | {"cat": "cpu_op", "name": "record_param_comms", "ts": start, "dur": 40.0, "args": call},
        host | {"cat": "user_annotation", "name": "nccl:all_reduce", "ts": start + 5, "dur": 30.0, "args": {}},
        host | {"cat": "cuda_runtime", "name": "cudaLaunchKernelExC", "ts": start + 10, "dur": 9.0, "args": launch},
        device
        | {"name": "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "args": call | launch | {"device": 0, "stream": 20}},
    ]


def seed_events(recorded, ranks, is_small):
    steps = [event for event in recorded if event["name"].startswith(STEP) and event["cat"] == "user_annotation"]
    events = list(steps if is_small else (event for event in recorded if event["ph"] != "M"))
    for event in events:
        if "args" in event and not event["name"].endswith(SHAPED):
            event["args"] = {key: value for key, value in event["args"].items() if "Input" not in key}
    for number, step in enumerate(steps):
        for bucket in range(BUCKETS):
            start = round(step["ts"] + step["dur"] * (0.5 + 0.07 * bucket))
            events += all_reduce(ID_STRIDE - 1 - number * BUCKETS - bucket, start, step, ranks)
    length = max(step["ts"] + step["dur"] for step in steps) - min(step["ts"] for step in steps)
    return [event for event in events if event.get("cat") != "Trace"], len(steps), round(length) + 50


def replayed(event, turn, steps, length, chance):
    moved = event | {"ts": round(event["ts"] + turn * length, 3)}
    if "id" in event:
        moved["id"] += turn * ID_STRIDE
    if arguments := event.get("args"):
        moved["args"] = arguments | {key: arguments[key] + turn * ID_STRIDE for key in COUNTERS if key in arguments}
    if event["name"].startswith(STEP):
        moved["name"] = f"{STEP}{int(event['name'].removeprefix(STEP)) + turn * steps}"
    elif event.get("cat") == "kernel":
        # Times that repeat exactly would compress better than real ones.
        moved["dur"] = round(event["dur"] * chance.uniform(0.95, 1), 3)
    return moved


def text_of(value):
    return msgspec.json.format(msgspec.json.encode(value), indent=0)


def write_traces(folder, options):
    header = msgspec.json.decode(gzip.decompress(RECORDING.read_bytes()))
    recorded, chance = header.pop("traceEvents"), random.Random(0)
    events, steps, length = seed_events(recorded, max(options.ranks, 2), options.small)
    pieces = [b",\n  ".join(text_of(event) for event in recorded if event["ph"] == "M" and not options.small)]
    pieces, size = [piece for piece in pieces if piece], 0
    for turn in range(1 if options.small else 1 << 30):
        pieces.append(b",\n  ".join(text_of(replayed(event, turn, steps, length, chance)) for event in events))
        if (size := size + len(pieces[-1])) >= options.mb * 1e6:
            break
    for rank in range(options.ranks):
        path = folder / f"rank-{rank}.json{'.gz' * options.gzip}"
        place = {"distributedInfo": {"backend": "nccl", "rank": rank, "world_size": options.ranks}}
        with gzip.GzipFile(path, "wb", 4, mtime=0) if options.gzip else path.open("wb") as file:
            file.write(text_of(header | place)[:-1] + b',\n"traceEvents": [')
            file.writelines(b"," * bool(number) + b"\n  " + piece for number, piece in enumerate(pieces))
            file.write(b"\n]}\n")


def write_tensors(folder, options):
    """Two runs of float32 layers. The target's error grows a hundredfold halfway."""
    generator, count = np.random.default_rng(0), int(options.mb * 1e6 / options.layers) // 4096
    for layer in range(options.layers):
        exact, error = generator.standard_normal((2, count, 1024), np.float32)
        error *= 1e-3 if 2 * layer < options.layers else 0.1
        for run, values in (("reference", exact), ("target", exact + error)):
            (folder / run).mkdir(exist_ok=True)
            np.save(folder / run / f"{layer:04}_block{layer}.npy", values)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=("traces", "tensors"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mb", type=int, default=128, help="per trace, or per run of tensors")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--layers", type=int, default=128)
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--small", action="store_true", help="only the steps and their collectives, once")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    (write_traces if options.kind == "traces" else write_tensors)(options.folder, options)


if __name__ == "__main__":
    main()
