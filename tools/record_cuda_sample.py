"""Record `sample_traces/cuda_h200`: a small transformer, trained in bfloat16 autocast. It needs a CUDA device.

python tools/record_cuda_sample.py sample_traces/cuda_h200
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.profiler import profile, record_function, schedule
from torch.utils.data import DataLoader, TensorDataset

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, TOKENS = 8192, 1024, 16, 2, 32, 512
# The first steps load kernels and allocate the optimizer's state.
WAIT, WARMUP, ACTIVE = 5, 2, 4
# These say where the trace was recorded.
PRIVATE_KEYS = ("host_name", "traceName", "trace_id")


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(TOKENS, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(TOKENS))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.tokens(tokens) + self.positions.weight
        for layer in self.layers:
            hidden = layer(hidden, self.mask, is_causal=True)
        return self.head(self.norm(hidden))


def record(path: Path, device: str) -> None:
    torch.manual_seed(0)
    model = Transformer().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    text = torch.randint(VOCABULARY, ((WAIT + WARMUP + ACTIVE) * BATCH, TOKENS + 1))
    batches = iter(DataLoader(TensorDataset(text), BATCH, pin_memory=True))
    with profile(
        schedule=schedule(wait=WAIT, warmup=WARMUP, active=ACTIVE, repeat=1),
        record_shapes=True,
        on_trace_ready=lambda done: done.export_chrome_trace(str(path)),
    ) as profiler:
        for _ in range(WAIT + WARMUP + ACTIVE):
            tokens = next(batches)[0].to(device, non_blocking=True)
            with record_function("forward"), torch.autocast(device, torch.bfloat16):
                loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
            with record_function("backward"):
                loss.backward()
            with record_function("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
            loss.item()
            profiler.step()


def main(folder: Path, device: str = "cuda") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        record(path := Path(scratch) / "trace.json", device)
        trace = {key: value for key, value in json.loads(path.read_text()).items() if key not in PRIVATE_KEYS}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "trace.json.gz").write_bytes(gzip.compress(json.dumps(trace).encode(), mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
