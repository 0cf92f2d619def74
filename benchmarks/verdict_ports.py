"""Record ports under other names, with a prefill and decode steps, and the original's full pass. No map is given."""

import copy
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers
from torch import nn

from pretrained import MODELS
from tracemill.capture import DumpLayers, Schedule
from verdict_runs import HEALTHY_RUNS, PREFILL_TOKENS, Trial, captured

sys.path.append(str(Path(__file__).parent.parent / "examples"))
from small_llama import MISTAKES, SmallLlama

DECODE_STEPS = 4
# Each mistake of either port, and the original's module that has it.
CULPRITS = {
    "epsilon": ("input_layernorm", "ln_1"),
    "gate and up swapped": ("mlp.down_proj",),
    "another GELU": ("mlp.act",),
    "dropped bias": ("mlp.dense_h_to_4h", "mlp.c_fc"),
}
ATTENTION = ("self_attn", "attention", "attn")


class SplitBlock(nn.Module):
    """A block of GPT-2 or GPT-NeoX, whose fused projection is taken apart."""

    def __init__(self, source, config, mistake):
        super().__init__()
        self.mistake, self.heads, self.keys = mistake, config.num_attention_heads, None
        parts = copy.deepcopy(dict(source.named_modules()))
        if is_neox := "attention" in parts:
            names = (
                "input_layernorm attention.dense post_attention_layernorm mlp.dense_h_to_4h mlp.act mlp.dense_4h_to_h"
            )
            fused = parts["attention.query_key_value"]
            weights, biases = (
                t.unflatten(0, (self.heads, 3, -1)).transpose(0, 1).flatten(1, 2) for t in fused.parameters()
            )
            self.rotated = int(config.rope_parameters["partial_rotary_factor"] * config.hidden_size / self.heads)
        else:
            names = "ln_1 attn.c_proj ln_2 mlp.c_fc mlp.act mlp.c_proj"
            weights, biases = parts["attn.c_attn"].weight.T.chunk(3), parts["attn.c_attn"].bias.chunk(3)
        self.is_neox, self.thirds = is_neox, nn.ModuleList(nn.Linear(1, 1) for _ in range(3))
        for third, weight, bias in zip(self.thirds, weights, biases, strict=True):
            third.weight, third.bias = nn.Parameter(weight.contiguous()), nn.Parameter(bias.contiguous())
        self.first, self.merge, self.second, self.grow, self.bend, self.shrink = (parts[n] for n in names.split())
        if mistake == "epsilon":
            self.first.eps = 1e-3
        elif mistake == "another GELU":
            self.bend = nn.SiLU()
        elif mistake == "dropped bias":
            self.grow.bias.data.zero_()

    def forward(self, x, positions):
        normed = self.first(x)
        query, key, value = (third(normed).unflatten(-1, (self.heads, -1)).transpose(1, 2) for third in self.thirds)
        if self.is_neox:
            query, key = self.rotate(query, positions), self.rotate(key, positions)
        new = torch.stack([key, value])
        self.keys = torch.cat([self.keys, new], -2) if positions[0] else new
        scale = 1 / query.shape[-1] if self.mistake == "attention scale" else None
        mixed = F.scaled_dot_product_attention(query, *self.keys, is_causal=len(positions) > 1, scale=scale)
        attended = x + self.merge(mixed.transpose(1, 2).flatten(2))
        return attended + self.shrink(self.bend(self.grow(self.second(x if self.is_neox else attended))))

    def rotate(self, values, positions):
        base = 1e3 if self.mistake == "RoPE base" else 1e4
        angles = positions[:, None] * base ** -(torch.arange(0, self.rotated, 2) / self.rotated)
        (one, other), rest = values[..., : self.rotated].chunk(2, -1), values[..., self.rotated :]
        turned = one * angles.cos() - other * angles.sin(), other * angles.cos() + one * angles.sin()
        return torch.cat([*turned, rest], -1).to(values)


class SplitPort(nn.Module):
    def __init__(self, source, mistake=None):
        super().__init__()
        base = source.base_model
        blocks = base.h if hasattr(base, "h") else base.layers
        self.words, self.places = copy.deepcopy((base.get_input_embeddings(), getattr(base, "wpe", None)))
        self.body = nn.ModuleList(SplitBlock(block, source.config, mistake) for block in blocks)
        self.tidy = copy.deepcopy(base.ln_f if hasattr(base, "ln_f") else base.final_layer_norm)
        self.choose = copy.deepcopy(source.get_output_embeddings())

    def forward(self, tokens, positions):
        x = self.words(tokens) + (self.places(positions[None]) if self.places else 0)
        for block in self.body:
            x = block(x, positions)
        return self.choose(self.tidy(x))


@torch.no_grad()
def port_trials(name, precision, folder):
    def dump(run, mistake, seed):
        port = build(source, mistake).to(getattr(torch, precision)).eval()
        positions = torch.arange(PREFILL_TOKENS + DECODE_STEPS)
        with DumpLayers(folder / run, Schedule(), port) as tool:
            for piece in (positions[:PREFILL_TOKENS], *positions[PREFILL_TOKENS:].split(1)):
                with tool.step():
                    port(texts[seed][:, piece], piece)
        return captured(folder / run)

    model = MODELS[name]
    source = transformers.AutoModelForCausalLM.from_pretrained(
        model.repository, dtype=torch.float32, **model.cut
    ).eval()
    build, mistakes = SplitPort, ("epsilon", "another GELU", "dropped bias", "attention scale", "RoPE base")
    if source.config.model_type == "llama":
        build, mistakes = SmallLlama, MISTAKES
    texts = [model.inputs(seed)["input_ids"][:, : PREFILL_TOKENS + DECODE_STEPS] for seed in range(HEALTHY_RUNS)]
    for seed, text in enumerate(texts):
        with DumpLayers(folder / f"reference{seed}", Schedule(), source) as tool, tool.step():
            source(text, use_cache=False)
        healthy = dump(f"healthy{seed}", None, seed)
        yield Trial(f"healthy{seed}", f"reference{seed}")
    ops = [op for _, op in captured(folder / "reference0")]
    for number, mistake in enumerate(mistakes):
        faulty = dump(f"fault{number}", mistake, seed)
        key = next((key for key in healthy if (healthy[key] != faulty[key]).any()), None)
        # The original has no such tensor to measure the run's error by, so that is taken to be two roundings.
        least = max(1e-5, 2 * torch.finfo(getattr(torch, precision)).eps)
        if (
            key
            and torch.dist(*map(torch.tensor, (healthy[key], faulty[key]))) > least * torch.tensor(healthy[key]).norm()
        ):
            starts = tuple(f".0.{module}" for module in CULPRITS.get(mistake, ATTENTION))
            yield Trial(
                f"fault{number}", f"reference{seed}", mistake, [op for op in ops if any(s in op for s in starts)]
            )
