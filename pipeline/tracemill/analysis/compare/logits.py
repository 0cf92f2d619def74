"""How far two sets of logits are apart as distributions. Softmax ignores a shift, which SQNR counts as error."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from tracemill.analysis.compare.parts import whole_rows
from tracemill.analysis.compare.sums import BLOCK_VALUES, aligned
from tracemill.lake.tensors import StoredTensor
from tracemill.lake.values import Array

_NAMED = re.compile(r"logits|lm_head(?!\.)|unembed(?!\.)|^result_output$", re.IGNORECASE)
_SMALLEST_VOCABULARY = 100


def logits_in(tensors: Sequence[StoredTensor]) -> set[str]:
    """By their names, or else the last tensor if no layer before it is as wide."""
    outputs = [t for t in tensors if t.role in (None, "output") and t.shape[-1:] > (1,) and t.lowest < t.highest]
    outputs = [tensor for tensor in outputs if "float" in tensor.dtype or tensor.values.quantisation]
    if named := {tensor.name for tensor in outputs if _NAMED.search(tensor.name)}:
        return named
    last = max((tensor for tensor in outputs if tensor.seq is not None), key=lambda t: t.seq or 0, default=None)
    if not last or last.shape[-1] < _SMALLEST_VOCABULARY or last.lowest >= 0 or len(last.shape) > 3:
        return set()
    wide = [t for t in outputs if (t.step, t.rank, t.call) == (last.step, last.rank, last.call)]
    others = [t.shape[-1] for t in wide if (t.lowest, t.highest) != (last.lowest, last.highest)]
    return {last.name} if others and max(others) < last.shape[-1] else set()


def divergence(references: Iterable[Array], targets: Iterable[Array], classes: int) -> dict[str, object]:
    """Sums over the positions: KL(reference || target) in nats, and how often the likeliest class is the same."""
    positions = agreeing = 0
    total = 0.0
    both = (np.stack(pair, -1).ravel() for pair in aligned(references, targets))
    with np.errstate(all="ignore"):
        for rows in whole_rows(both, 2 * classes):
            for start in range(0, len(rows), step := max(1, BLOCK_VALUES // classes)):
                ours, theirs = (_log_softmax(rows[start : start + step, side::2]) for side in (0, 1))
                is_valid = ~np.isnan(ours).any(1)
                terms = np.where(ours > -np.inf, np.exp(ours) * (ours - theirs), 0).sum(1)
                total += float(np.where(np.isnan(terms), np.inf, terms.clip(0))[is_valid].sum())
                agreeing += int(((ours.argmax(1) == theirs.argmax(1)) & is_valid & ~np.isnan(terms)).sum())
                positions += int(is_valid.sum())
    return {"rows": positions, "sum_kl": total, "agreeing_rows": agreeing}


def _log_softmax(rows: Array) -> Array:
    shifted = rows.astype(np.float64) - rows.max(1, keepdims=True)
    found: Array = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return found
