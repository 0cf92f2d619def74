"""Record a training that leaks, and ten nights of one that gets slower: `python tools/record_cpu_samples.py`."""

import gzip
import json
import tempfile
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile, record_function, schedule

ROOT = Path(__file__).parent.parent
NIGHTS, FIRST_SLOW_NIGHT, STEPS = 10, 7, 6


def record(path, after_forward, **options):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 256))
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=0.01), torch.randn(1024, 256)
    steps = schedule(wait=0, warmup=3, active=STEPS, repeat=1)
    with profile(activities=[ProfilerActivity.CPU], schedule=steps, record_shapes=True, **options) as profiler:
        for _ in range(3 + STEPS):
            with record_function("forward"):
                output = model(batch)
            after_forward(output)
            output.square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()
    with tempfile.TemporaryDirectory() as scratch:
        profiler.export_chrome_trace(f"{scratch}/trace.json")
        trace = json.loads(Path(scratch, "trace.json").read_text())
    kept = {key: value for key, value in trace.items() if key not in ("traceName", "host_name")}
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(kept).encode(), mtime=0))


def log_median(output):
    output.detach().flatten().sort().values[output.numel() // 2].item()


if __name__ == "__main__":
    torch.set_num_threads(1)
    history = []
    record(ROOT / "sample_traces/cpu_leak/trace.json.gz", lambda out: history.append(out.detach()), profile_memory=True)
    for night in range(1, NIGHTS + 1):
        after_forward = log_median if night >= FIRST_SLOW_NIGHT else lambda _: None
        record(ROOT / f"sample_nights/night{night:02}.json.gz", after_forward)
