"""Train small models on bytes of text under LogStatistics, healthy or with a planted fault. It needs PyTorch."""

import random
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import torch
from torch import nn
from torch.nn import functional

from tracemill.capture import LogStatistics, Schedule

WIDTH, LENGTH, STEPS = 32, 16, 120
PRECISIONS = (torch.float16, torch.bfloat16, torch.float32)
FAULTS = ("weight_jump", "runaway_weight", "output_jump", "overflow", "nan_gradient")


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).chunk(3, -1)
        mask = torch.full((LENGTH, LENGTH), -torch.inf).triu(1)
        return x + torch.as_tensor(self.out((q @ k.mT / WIDTH**0.5 + mask).softmax(-1) @ v))


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + torch.as_tensor(super().forward(x))


class Convolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv1d(WIDTH, WIDTH, 2), nn.BatchNorm1d(WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.norm(self.conv(functional.pad(x.mT, (1, 0))))).mT


class Gated(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH)
        self.gate, self.up, self.down = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.norm(x)
        return x + torch.as_tensor(self.down(functional.silu(self.gate(y)) * self.up(y)))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.into, self.cell = nn.Linear(WIDTH, WIDTH), nn.GRU(WIDTH, WIDTH, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.cell(self.into(x).float())[0])


def _feed_forward() -> nn.Module:
    return Residual(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH))


BODIES: dict[str, Callable[[], list[nn.Module]]] = {
    "transformer": lambda: [Attention(), _feed_forward(), Attention(), _feed_forward(), nn.LayerNorm(WIDTH)],
    "mlp": lambda: [nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()],
    "convolutional": lambda: [Convolution(), Convolution()],
    "gated": lambda: [Gated(), Gated(), nn.RMSNorm(WIDTH)],
    "recurrent": lambda: [Recurrent(), nn.Linear(WIDTH, WIDTH), nn.Tanh()],
    "post_norm": lambda: [Residual(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)), nn.LayerNorm(WIDTH)],
    "bottleneck": lambda: [nn.Linear(WIDTH, 8), nn.SiLU(), nn.Dropout(0.1), nn.Linear(8, WIDTH)],
}
# No rule or threshold may be chosen by looking at these.
HELD_OUT = ("post_norm", "bottleneck")


def train(folder: Path, kind: str, seed: int, fault: str | None) -> tuple[str, int]:
    """Log one run. Return the layer and step of the fault, which mean nothing if it is None."""
    draw = random.Random(f"{kind} {seed} {fault}")
    torch.manual_seed(draw.getrandbits(32))
    model = nn.Sequential(nn.Embedding(128, WIDTH), *BODIES[kind](), nn.Linear(WIDTH, 128))
    layers = {name: m for name, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv1d)}
    if draw.random() < 0.5:
        for module in (model[0], *layers.values()):
            nn.init.normal_(module.get_parameter("weight"), std=0.02)
    dtype, rate, warm_up = PRECISIONS[seed % 3], draw.choice([1e-3, 3e-3]), draw.choice([1, 20, 50])
    optimiser = torch.optim.AdamW(model.parameters())
    # A scale that starts too high and grows often has steps skipped both at the start and later.
    scaler = torch.amp.GradScaler(
        "cpu", 2.0 ** draw.choice([16, 24]), growth_interval=draw.choice([10, 2000]), enabled=dtype == torch.float16
    )
    name, start = draw.choice(list(layers)), draw.randrange(STEPS // 3, 2 * STEPS // 3)
    text = torch.tensor(list(topics["specialnames"].encode("ascii", "ignore")))
    with LogStatistics(folder, Schedule(every=draw.choice([2, 5, 10])), model, gradients=True) as log:
        for step in range(STEPS):
            if fault and step >= start:
                _plant(fault, layers[name], step == start, draw)
            optimiser.param_groups[0]["lr"] = rate * min(1, (step + 1) / warm_up)
            batch = text[torch.randint(len(text) - LENGTH, (4, 1)) + torch.arange(LENGTH + 1)]
            optimiser.zero_grad()
            with log.step():
                with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
                    logits = model(batch[:, :-1])
                loss = functional.cross_entropy(logits.float().flatten(0, 1), batch[:, 1:].flatten())
                torch.autograd.backward(scaler.scale(loss))
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimiser)
            scaler.update()
    return name, start


def _plant(fault: str, layer: nn.Module, is_first: bool, draw: random.Random) -> None:
    weight, size = layer.get_parameter("weight"), 10 ** draw.uniform(1.3, 3)
    if fault == "runaway_weight":
        weight.data *= 1.25
    elif is_first and fault == "weight_jump":
        weight.data *= size
    elif is_first and fault == "nan_gradient":
        weight.register_hook(lambda gradient: gradient * torch.nan)  # type: ignore[no-untyped-call]
    elif is_first:
        factor = size if fault == "output_jump" else 1e6
        layer.register_forward_hook(lambda module, inputs, output: output * factor)
