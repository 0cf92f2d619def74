"""Log each layer's statistics, under TransformerEngine's names."""

import math
import os
from collections.abc import Iterator
from typing import Unpack

import torch

from tracemill.capture.files import write_lines
from tracemill.capture.loss_scale import LossScale
from tracemill.capture.modules import Patterns
from tracemill.capture.settings import Schedule
from tracemill.capture.taps import Tapped, TappingTool
from tracemill.capture.tool import PrecisionOptions, Sample
from tracemill.capture_records import Heading, Statistics

# Values are widened to float64 this many at a time, which bounds the memory taken from the device.
BLOCK_VALUES = 1 << 22
# Each format's largest value, and the largest that rounds to zero: half its smallest subnormal.
_FP8_RANGES = {"e4m3": (448.0, 2.0**-10), "e5m2": (57344.0, 2.0**-17)}


class LogStatistics(TappingTool):
    """Log the outputs and `weight` of the modules that `include` and `exclude` select, as in DumpLayers."""

    _FILES = ("statistics.jsonl",)

    def __init__(
        self,
        output: str | os.PathLike[str],
        schedule: Schedule,
        model: "torch.nn.Module | None" = None,
        *,
        include: Patterns = "*",
        exclude: Patterns = (),
        weights: bool = True,
        gradients: bool = False,
        **precision: Unpack[PrecisionOptions],
    ) -> None:
        super().__init__(
            output, schedule, model, include=include, exclude=exclude, weights=weights, gradients=gradients, **precision
        )

    def _capture(self, sample: Sample) -> None:
        rows: list[Statistics] = []
        loss_scale = LossScale(sample.undo)

        def add(tapped: Tapped, values: torch.Tensor) -> None:
            # Biases start at zero and then grow by any factor, which would look like a fault.
            is_bias = tapped.is_weight and "bias" in tapped.name.rpartition(".")[2]
            if values.is_floating_point() and values.numel() and not is_bias:
                kinds = ("weight", "wgrad") if tapped.is_weight else ("output", "gradient")
                layer = tapped.name.removesuffix(".weight") if tapped.is_weight else tapped.name
                figures = statistics_of(values, "e5m2" if tapped.is_gradient else "e4m3")
                if values.element_size() <= 2:
                    figures["dtype_max"] = torch.finfo(values.dtype).max
                if tapped.is_gradient and loss_scale.value is not None:
                    figures["loss_scale"] = loss_scale.value
                rows.append(Statistics(layer, kinds[tapped.is_gradient], figures))

        heading = Heading("statistics", sample.step, sample.rank, sample.precision)
        sample.undo.callback(write_lines, sample.folder / "statistics.jsonl", heading, rows)
        self._tap(sample, add)


def statistics_of(values: torch.Tensor, fp8: str) -> dict[str, float]:
    """All but the counts are of the finite values. Shares are percentages of all the elements."""
    count = negative_infinities = 0
    low, high, least, total, total_magnitude = math.inf, -math.inf, math.inf, 0.0, 0.0
    for block in _blocks(values):
        negative_infinities += int(block.isneginf().sum())
        if len(finite := block[block.isfinite()]):
            magnitudes = finite.abs()
            count += len(finite)
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
            least = min(least, float(magnitudes.masked_fill(magnitudes == 0, math.inf).min()))
            total, total_magnitude = total + float(finite.sum()), total_magnitude + float(magnitudes.sum())
    counts: dict[str, float] = {"nonfinite_count": values.numel() - count}
    if negative_infinities:
        counts["negative_inf_count"] = negative_infinities
    if not count:
        return counts

    mean, amax = total / count, max(-low, high)
    largest, vanishing = _FP8_RANGES[fp8]
    deviations = 0.0
    underflows = scaled_underflows = overflows = 0
    for block in _blocks(values):
        finite = block[block.isfinite()]
        deviations += float((finite - mean).square().sum())
        magnitudes = finite[finite != 0].abs()
        underflows += int((magnitudes <= vanishing).sum())
        scaled_underflows += int((magnitudes <= vanishing * amax / largest).sum())
        overflows += int((magnitudes > largest).sum())
    return counts | {
        "min": low,
        "max": high,
        "mean": mean,
        **({"std": math.sqrt(deviations / (count - 1))} if count > 1 else {}),
        "l1_norm": total_magnitude,
        "l2_norm": math.sqrt(deviations + count * mean * mean),
        "cur_amax": amax,
        "dynamic_range": math.log2(amax) - math.log2(least) if amax else math.inf,
        "fp8_current_scaling_underflows%": 100 * scaled_underflows / values.numel(),
        f"unscaled_{fp8}_underflows%": 100 * underflows / values.numel(),
        f"unscaled_{fp8}_overflows%": 100 * overflows / values.numel(),
    }


def _blocks(values: torch.Tensor) -> Iterator[torch.Tensor]:
    for block in values.reshape(-1).split(BLOCK_VALUES):
        # Many other accelerators have no float64.
        yield (block if block.is_cuda else block.cpu()).double()
