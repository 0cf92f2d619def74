"""Small random networks that run in a chosen precision, with or without one planted fault."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import tracemill
from tracemill.analysis.compare.command import commit_comparison
from tracemill.analysis.compare.options import CompareOptions


def _to_grid(bits):
    def rounded(values):
        step = (values.max() - values.min()) / (2**bits - 1)
        return (np.round(values / step) * step).astype(np.float32) if np.isfinite(step) and step else values

    return rounded


def _to_fp8(values):
    scale = np.abs(values).max() / 448
    return (values / scale).astype(ml_dtypes.float8_e4m3fn).astype(np.float32) * np.float32(scale)


# How weights and activations are rounded. All but float16 are dumped as float32, which hides the precision.
PRECISIONS = {
    "float32": lambda values: values.astype(np.float32),
    "float16": lambda values: values.astype(np.float16),
    "bfloat16": lambda values: values.astype(ml_dtypes.bfloat16).astype(np.float32),
    "int8": _to_grid(8),
    "fp8": _to_fp8,
    "int5": _to_grid(5),
}

# What a faulty linear op makes of its input x and weight w.
FAULTS = {
    "scaled by 1.5": lambda x, w, rng: x @ w * 1.5,
    "weight in 3 bits": lambda x, w, rng: x @ _to_grid(3)(w),
    "output in 3 bits": lambda x, w, rng: _to_grid(3)(x @ w),
    "channels swapped": lambda x, w, rng: x @ rng.permutation(w, axis=1),
    "saturated": lambda x, w, rng: np.clip(x @ w, -0.5 * (x @ w).std(), 0.5 * (x @ w).std()),
    "one NaN": lambda x, w, rng: np.where(np.arange(len(x) * w.shape[1]).reshape(len(x), -1) == 5, np.nan, x @ w),
    "1% noise": lambda x, w, rng: x @ w + 0.01 * (x @ w).std() * rng.standard_normal((len(x), w.shape[1])),
}


@dataclass(frozen=True)
class Trial:
    seed: int
    precision: str
    fault: str | None

    def dumps(self):
        """The reference's tensors, the target's, and the name of the faulty op."""
        rng = np.random.default_rng(self.seed)
        depth, width, is_residual = int(rng.integers(4, 13)), int(rng.choice([32, 64])), rng.random() < 0.7
        shapes = {"up": (width, 2 * width), "down": (2 * width, width)}
        weights = {
            f"blocks.{block}.{part}": rng.standard_normal(shape) * np.sqrt(2 / shape[0])
            for block in range(depth)
            for part, shape in shapes.items()
        }
        start = rng.standard_normal((16, width))
        culprit = str(rng.choice(list(weights))) if self.fault else None

        def forward(rounded, faulty):
            dump = {}

            def emit(name, values):
                dump[name] = rounded(values)
                return dump[name].astype(np.float64)

            def linear(name, x):
                weight = rounded(weights[name]).astype(np.float64)
                return emit(name, FAULTS[self.fault](x, weight, rng) if name == faulty else x @ weight)

            x = rounded(start).astype(np.float64)
            for block in range(depth):
                normed = x / np.sqrt((x * x).mean(-1, keepdims=True))
                hidden = emit(f"blocks.{block}.act", np.maximum(linear(f"blocks.{block}.up", normed), 0))
                x = emit(f"blocks.{block}", linear(f"blocks.{block}.down", hidden) + (x if is_residual else 0))
            return dump

        with np.errstate(all="ignore"):
            return forward(PRECISIONS["float32"], None), forward(PRECISIONS[self.precision], culprit), culprit


def verdicts(trials, folder):
    """For each trial: the op that was made faulty, and the one that first_divergence names."""
    (folder / "dumps").mkdir(parents=True)
    culprits = []
    for index, trial in enumerate(trials):
        reference, target, culprit = trial.dumps()
        np.savez(folder / f"dumps/reference{index}.npz", **reference)
        np.savez(folder / f"dumps/target{index}.npz", **target)
        culprits.append(culprit)
    tracemill.ingest(folder / "dumps", folder / "lake", batch=True)
    with tracemill.open(folder / "lake") as lake:
        for index in range(len(trials)):
            commit_comparison(lake.database, f"reference{index}", f"target{index}", CompareOptions(), None)
        named = dict(lake.sql("SELECT target_run, op FROM first_divergence").rows())
    return [(culprit, named.get(f"target{index}")) for index, culprit in enumerate(culprits)]
