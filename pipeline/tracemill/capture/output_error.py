"""How far a model's outputs are from the reference's, for the sensitivity scan and for the check of a plan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Masks are this large, and would drown every other value's energy.
MASK_MAGNITUDE = 1e30
# Logits are taken this many values at a time, since their doubles can take gigabytes.
_BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Measurement:
    """What a model gave when it was run with a plan applied."""

    sqnr_db: float
    # In nats per position. This and the next are None unless the output is logits.
    kl: float | None
    top1_agreement: float | None
    size_bytes: int


@dataclass
class Noise:
    """Sums over tensors and batches. `logits` is the place among the outputs of those, if there are any."""

    logits: int | None = None
    error: float = 0.0
    signal: float = 0.0
    divergence: float = 0.0
    agreeing: int = 0
    positions: int = 0

    def add(self, exact: Sequence[Any], noisy: Sequence[Any]) -> None:
        for place, (right, found) in enumerate(zip(exact, noisy, strict=True)):
            if not isinstance(right, np.ndarray) or right.dtype.kind != "f":
                continue
            if right.shape != found.shape:
                self.error = self.divergence = math.nan
                continue
            wide = right.astype(np.float64)
            counts = np.abs(wide) < MASK_MAGNITUDE
            self.error += float(np.square(found[counts] - wide[counts]).sum())
            self.signal += float(np.square(wide[counts]).sum())
            if place == self.logits:
                self.add_logits(right, found)

    def add_logits(self, exact: Any, noisy: Any) -> None:
        if not exact.ndim or (classes := exact.shape[-1]) < 2:
            return
        exact, noisy, step = exact.reshape(-1, classes), noisy.reshape(-1, classes), _BLOCK_VALUES // classes + 1
        with np.errstate(all="ignore"):
            for start in range(0, len(exact), step):
                ours, theirs = (_log_softmax(rows[start : start + step]) for rows in (exact, noisy))
                self.divergence += float(np.where(ours == -np.inf, 0, np.exp(ours) * (ours - theirs)).sum())
        self.agreeing += int((exact.argmax(1) == noisy.argmax(1)).sum())
        self.positions += len(exact)

    @property
    def ratio(self) -> float | None:
        """The energy of the error over that of the signal."""
        return self.error / self.signal if self.signal > 0 and math.isfinite(self.error) else None

    @property
    def kl(self) -> float | None:
        """KL(exact || noisy) in nats per position."""
        return max(self.divergence, 0) / self.positions if self.positions and math.isfinite(self.divergence) else None

    def measurement(self, size_bytes: int) -> Measurement:
        """An output with NaN or infinity meets no goal."""
        sqnr_db = -math.inf if self.ratio is None else -10 * math.log10(self.ratio) if self.ratio else math.inf
        if not self.positions:
            return Measurement(sqnr_db, None, None, size_bytes)
        kl = math.inf if self.kl is None else self.kl
        return Measurement(sqnr_db, kl, self.agreeing / self.positions, size_bytes)


def _log_softmax(rows: Any) -> Any:
    shifted = rows.astype(np.float64) - rows.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
