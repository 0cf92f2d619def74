"""A port of a Llama-style model, as an inference engine has it: other names, fused projections and a static cache.

Its RoPE rotates neighbouring channels, so the rows of the query's and key's weights are reordered to suit.
"""

import torch
import torch.nn.functional as F
from torch import nn

CACHED_TOKENS = 64
MISTAKES = ("RoPE base", "RoPE pairs", "decode position", "head groups", "epsilon", "gate and up swapped")


def linear(*weights):
    layer = nn.Linear(1, 1, bias=False)
    layer.weight = nn.Parameter(torch.cat(weights).detach())
    return layer


def norm(source, mistake=None):
    layer = nn.RMSNorm(len(source.weight), 1e-6 if mistake == "epsilon" else source.variance_epsilon)
    layer.weight = nn.Parameter(source.weight.detach().clone())
    return layer


class Mixer(nn.Module):
    def __init__(self, source, config, mistake):
        super().__init__()
        self.mistake, self.width = mistake, source.head_dim
        self.heads = config.num_attention_heads, config.num_key_value_heads, config.num_key_value_heads
        base = 1e4 if mistake == "RoPE base" else config.rope_parameters["rope_theta"]
        self.rates = base ** -torch.linspace(0, 1, self.width // 2 + 1)[:-1]
        query, key = source.q_proj.weight, source.k_proj.weight
        if mistake != "RoPE pairs":
            query, key = (w.unflatten(0, (-1, 2, self.width // 2)).transpose(1, 2).flatten(0, 2) for w in (query, key))
        self.packed, self.out = linear(query, key, source.v_proj.weight), linear(source.o_proj.weight)
        self.register_buffer("cache", torch.zeros(2, 1, self.heads[1], CACHED_TOKENS, self.width))

    def forward(self, x, positions):
        query, key, value = self.packed(x).unflatten(-1, (-1, self.width)).transpose(1, 2).split(self.heads, 1)
        is_late = self.mistake == "decode position" and len(positions) == 1
        turns = torch.polar(torch.ones(1), (positions + is_late)[:, None] * self.rates)
        query, key = (
            torch.view_as_real(torch.view_as_complex(each.float().unflatten(-1, (-1, 2))) * turns).flatten(-2).to(x)
            for each in (query, key)
        )
        self.cache[..., positions, :] = torch.stack([key, value])
        groups = self.heads[0] // self.heads[1]
        keys, values = self.cache.repeat(1, 1, groups, 1, 1) if self.mistake == "head groups" else self.cache
        is_seen = torch.arange(CACHED_TOKENS) <= positions[:, None]
        mixed = F.scaled_dot_product_attention(query, keys, values, is_seen, enable_gqa=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Stage(nn.Module):
    def __init__(self, source, config, mistake):
        super().__init__()
        self.norm_a, self.mixer = norm(source.input_layernorm, mistake), Mixer(source.self_attn, config, mistake)
        halves = source.mlp.gate_proj.weight, source.mlp.up_proj.weight
        self.norm_b, self.widen = norm(source.post_attention_layernorm), linear(*halves)
        self.narrow, self.is_swapped = linear(source.mlp.down_proj.weight), mistake == "gate and up swapped"

    def forward(self, x, positions):
        x = x + self.mixer(self.norm_a(x), positions)
        gate, up = self.widen(self.norm_b(x)).chunk(2, -1)[:: -1 if self.is_swapped else 1]
        return x + self.narrow(F.silu(gate) * up)


class SmallLlama(nn.Module):
    """`mistake` is one of MISTAKES, and is made in every block."""

    def __init__(self, source, mistake=None):
        super().__init__()
        self.table = nn.Embedding.from_pretrained(source.model.embed_tokens.weight.detach())
        self.stages = nn.ModuleList(Stage(layer, source.config, mistake) for layer in source.model.layers)
        self.last_norm, self.scores = norm(source.model.norm), linear(source.lm_head.weight)

    def forward(self, tokens, positions):
        x = self.table(tokens)
        for stage in self.stages:
            x = stage(x, positions)
        return self.scores(self.last_norm(x))
