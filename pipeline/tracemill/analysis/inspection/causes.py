"""Name what explains a pair's error. A wrong cause is worse than none, so each must explain nearly all of it."""

import math
from collections.abc import Iterator

import numpy as np

from tracemill.analysis.compare.stored import PairValues
from tracemill.analysis.inspection.orders import axis_order, index_order
from tracemill.analysis.inspection.result import Cause
from tracemill.analysis.inspection.tally import AxisSums, Range, Tally, gathered
from tracemill.display.units import figure, plural
from tracemill.lake.values import Array

_EXPLAINED = 0.9
# An error within this many dB of the format's own rounding is rounding, whatever its form.
_ROUNDING_DB = 12
# One index stands out if its error, for the size of its values, has this many times the others' energy.
_STANDS_OUT = 100
# Healthy rounding of one weight changes a gain by less than this.
_LEAST_GAIN = 0.02
# A fit to fewer values explains them by chance.
_FEWEST_VALUES = 4
# An outlier costs the other channels at least two bits. At most this many channels, and one in 16, count as outliers.
_OUTLIER_RATIO, _MOST_OUTLIERS = 4, 8
_GRID_VALUES = 1 << 18
_FLOAT16_MAX = 65504


def causes_of(values: PairValues, shape: tuple[int, ...], tally: Tally, ranges: tuple[Range, Range]) -> list[Cause]:
    """At most one for NaN and infinity, and one for the finite values. `ranges` are the two sides' extremes."""
    with np.errstate(all="ignore"):
        found = (
            next(filter(None, each), None)
            for each in (_nonfinite(values, tally, ranges), _finite(values, shape, tally, ranges))
        )
        return [cause for cause in found if cause]


def _nonfinite(values: PairValues, tally: Tally, ranges: tuple[Range, Range]) -> Iterator[Cause]:
    largest = max(-ranges[1][0], ranges[1][1])
    if tally.overflows > _EXPLAINED * tally.infinities and largest <= _FLOAT16_MAX:
        yield Cause(
            "float16_overflow",
            f"Float16 overflows: the target has {plural(tally.overflows, 'infinite value')} where the reference "
            f"reaches float16's limit of 65,504. The reference goes up to {figure(max(map(abs, ranges[0])))}.",
        )
    if tally.infinities and 0 < largest <= tally.least_infinite:
        is_half = values.row["target_dtype"] == "float16"
        yield Cause(
            "float16_overflow" if is_half else "overflow",
            f"{'Float16' if is_half else 'A value'} overflows before the result is stored: the target has "
            f"{plural(tally.infinities, 'infinite value')}, just where the reference is largest "
            f"({figure(tally.least_infinite)} or more in size). It is finite up to {figure(largest)}.",
        )
    for sums in tally.axes:
        (bad, *more), name = np.flatnonzero(sums.nonfinite) if tally.nonfinite else [0], sums.axis.name
        if sums.width == 1 and not more and tally.nonfinite >= max(_FEWEST_VALUES, sums.count[bad]):
            reason = f"One {name} is bad: all {tally.nonfinite:,} differences in NaN or infinity are in {name} {bad}."
            yield Cause(f"bad_{name}", reason)


def _finite(
    values: PairValues, shape: tuple[int, ...], tally: Tally, ranges: tuple[Range, Range]
) -> Iterator[Cause | None]:
    """The most specific first."""
    if not (0 < tally.noise < math.inf and 0 < tally.signal < math.inf):
        return
    is_discrete, exact = values.row["is_discrete"], [sums for sums in tally.axes if sums.width == 1]
    channels = next((sums for sums in exact if sums.axis.name == "channel"), None)
    if ranges[1][0] == ranges[1][1]:
        if ranges[0][0] < ranges[0][1] and tally.noise > tally.signal / _STANDS_OUT:
            yield Cause("constant", f"Every finite value of the target is {figure(ranges[1][0])}.", 1.0)
        return
    if channels and not is_discrete:
        yield _outlier(values, channels, tally)
    if _db(tally.signal, tally.noise) > (values.row["rounding_db"] or math.inf) - _ROUNDING_DB:
        return
    yield axis_order(values.references, values.targets, shape, shape)
    for sums in exact:
        yield index_order(values.references, values.targets, sums, math.prod(shape))
    if is_discrete or tally.count < 2 * _FEWEST_VALUES:
        return
    yield _clipping(tally, ranges[0])
    yield _scale(tally, exact)
    yield from (_one_index(sums, tally) for sums in exact)
    if channels:
        yield _offsets(channels, tally)


def _outlier(values: PairValues, sums: AxisSums, tally: Tally) -> Cause | None:
    """A few channels far above the rest, and a grid that spans them and accounts for the error."""
    order = np.argsort(-sums.peak, kind="stable")
    peaks = sums.peak[order[: min(_MOST_OUTLIERS, max(1, len(order) // 16)) + 1]]
    if not peaks[0] >= _OUTLIER_RATIO * peaks[-1] > 0:
        return None
    count = int(np.argmax(peaks * _OUTLIER_RATIO <= peaks[0]))
    top, rest = order[:count], order[count:]
    noise = sums.noise[rest].sum()
    # A clipped outlier does not set the scale.
    if sums.noise[top].mean() > 16 * sums.noise[rest].mean():
        return None
    flat = np.arange(min(_GRID_VALUES, math.prod(values.shape)))
    reference, target = gathered(values.references(), flat), gathered(values.targets(), flat)
    step, per = _step(reference, target), "The"
    if not step and sums.axis.stride == 1 and (rows := min(32, len(flat) // sums.axis.size)):
        sides = (side[: rows * sums.axis.size].reshape(rows, -1) for side in (reference, target))
        steps = [_step(*row) for row in zip(*sides, strict=True)]
        step, per = (
            max(steps) if np.count_nonzero(steps) > _EXPLAINED * rows else 0,
            "Each row has its own; the largest",
        )
    # Three bits are the fewest that have such a grid.
    if not 0 < 3 * step <= 1.01 * peaks[0] or noise > step**2 / 4 * sums.count[rest].sum():
        return None
    names = ", ".join(map(str, top))
    who = f"Outlier channel {names} sets" if count == 1 else f"Outlier channels {names} set"
    return Cause(
        "outlier_channel",
        f"{who} the quantiser's scale, reaching {figure(peaks[0])} where the others stay within "
        f"{figure(peaks[count])}. {per} step is {figure(step)}, which leaves them "
        f"{_db(sums.signal[rest].sum(), noise):.1f} dB.",
        float(noise / tally.noise),
    )


def _step(reference: Array, target: Array) -> float:
    """The spacing of the target's values, if it merges the reference's and their error is that of rounding; else 0."""
    levels = np.unique(target)
    if not 1 < len(levels) <= len(np.unique(reference)) / 2:
        return 0.0
    step = float(np.diff(levels).min())
    return step if np.mean((target - reference) ** 2) <= step**2 / 4 else 0.0


def _clipping(tally: Tally, extremes: Range) -> Cause | None:
    # A lone extreme, or one that rounding made equal to another, is short by a little in any run.
    ends = [
        (end, extreme)
        for end, extreme in zip(tally.ends, extremes, strict=True)
        if end.clipped > 0.8 * end.beyond and abs(extreme - end.limit) > 0.05 * abs(extreme)
    ]
    clipped, share = sum(end.clipped for end, _ in ends), sum(end.noise for end, _ in ends) / tally.noise
    is_piled = any(end.clipped > 1 for end, _ in ends) or (clipped > 1 and ends[0][0].limit == -ends[1][0].limit)
    # Clipping comes with a quantiser's rounding, so it need only be the larger part.
    if not is_piled or share < 0.5:
        return None
    limits = " and ".join(figure(end.limit) for end, _ in ends)
    limits += ", the limit of float16" if abs(ends[0][0].limit) == _FLOAT16_MAX else ""
    return Cause(
        "clipping",
        f"The target is clipped at {limits}, where the reference reaches {' and '.join(figure(x) for _, x in ends)}. "
        f"That cuts {plural(clipped, 'value')} ({100 * clipped / tally.count:.3g}%), {_part(share)}.",
        share,
    )


def _scale(tally: Tally, axes: list[AxisSums]) -> Cause | None:
    gain = tally.products / tally.signal
    share = gain * tally.products / tally.noise
    # An unrelated target of small values fits a factor of 0 well.
    if share < _EXPLAINED or (1 - share) * tally.noise > 0.1 * (1 + gain) ** 2 * tally.signal:
        return None
    for sums in axes:
        # One huge channel or token must not speak for the others.
        if not abs(np.nanmedian(sums.products / sums.signal) - gain) < abs(gain) / 4:
            return None
    return Cause("scale", f"The target is the reference times {_factor(gain)}, {_part(share)}.", share)


def _one_index(sums: AxisSums, tally: Tally) -> Cause | None:
    bad, name = int(sums.noise.argmax()), sums.axis.name
    noise, signal, share = sums.noise[bad], sums.signal[bad], float(sums.noise[bad] / tally.noise)
    rest_noise, rest_signal = np.delete(sums.noise, bad).sum(), np.delete(sums.signal, bad).sum()
    # Large values have large errors in any run.
    if (
        share < _EXPLAINED
        or sums.count[bad] < _FEWEST_VALUES
        or not noise * rest_signal > _STANDS_OUT * rest_noise * signal
    ):
        return None
    # One wrong element lies in both a channel and a token, and is the fault of neither.
    if tally.worst[0][0] < math.inf and tally.worst[0][0] ** 2 > 0.8 * noise:
        return None
    gain = float(sums.products[bad] / signal)
    left, shifted = noise - gain * sums.products[bad], noise - sums.error[bad] ** 2 / sums.count[bad]
    if abs(gain) > _LEAST_GAIN and left < min(shifted, (1 - _EXPLAINED) * noise):
        is_zero = abs(1 + gain) < 1e-9
        if is_zero or left < 0.1 * (1 + gain) ** 2 * signal:
            share = float((noise - left) / tally.noise)
            what = "zero in the target" if is_zero else f"scaled by {_factor(gain)}"
            return Cause(f"scaled_{name}", f"{name.capitalize()} {bad} is {what}, {_part(share)}.", share)
    if name == "channel" and shifted < (1 - _EXPLAINED) * noise:
        share = float((noise - shifted) / tally.noise)
        return Cause(
            "offset", f"Channel {bad} is offset by {figure(sums.error[bad] / sums.count[bad])}, {_part(share)}.", share
        )
    others = f"have {_db(rest_signal, rest_noise):.1f} dB" if rest_noise else "are exact"
    reason = f"One {name} is bad: {name} {bad} has {share:.0%} of the error, at {_db(signal, noise):.1f} dB."
    return Cause(f"bad_{name}", f"{reason} The others {others}.", share)


def _offsets(sums: AxisSums, tally: Tally) -> Cause | None:
    counts = np.maximum(sums.count, 1)
    share = float(np.sum(sums.error**2 / counts) / tally.noise)
    # Where the rows are nearly equal, so is any error in them.
    varying = 1 - np.sum(sums.reference**2 / counts) / tally.signal
    if np.median(counts) < _FEWEST_VALUES or not max(1 - share, 1e-6) < (1 - _EXPLAINED) * varying:
        return None
    offsets = sums.error / counts
    largest = int(np.abs(offsets).argmax())
    if offsets.std() < 0.1 * abs(offsets.mean()):
        return Cause("offset", f"Every channel is offset by about {figure(offsets.mean())}, {_part(share)}.", share)
    return Cause(
        "offset",
        f"Channels have constant offsets, as from a wrong or missing bias, {_part(share)}. "
        f"The largest is {figure(offsets[largest])}, in channel {largest}.",
        share,
    )


def _factor(gain: float) -> str:
    """With enough digits to tell it from 1."""
    return f"{1 + gain:.{max(4, 3 - math.floor(math.log10(abs(gain))))}g}"


def _part(share: float) -> str:
    return f"which explains {share:.0%} of the error"


def _db(signal: float, noise: float) -> float:
    return float(10 * (np.log10(signal) - np.log10(noise)))
