"""Inspect one pair of a stored comparison."""

import math

import numpy as np

from tracemill.analysis.compare.stored import PairValues, pair_values
from tracemill.analysis.comparisons import stored_comparison
from tracemill.analysis.inspection.axes import axes_of
from tracemill.analysis.inspection.causes import causes_of
from tracemill.analysis.inspection.orders import axis_order
from tracemill.analysis.inspection.result import AxisErrors, Element, ErrorBin, Histograms, Inspection
from tracemill.analysis.inspection.tally import AxisSums, Range, histogram_of, range_of, tally_of
from tracemill.errors import TracemillError, UsageError
from tracemill.lake.database import Database, Row

_SHOWN_BINS, _WORST_INDICES, _HISTOGRAM_BINS = 256, 5, 64
_FAULT = "SELECT op, step, rank FROM suspects WHERE reference_run = ? AND target_run = ? AND is_fault AND place = 1"


def fault_of(database: Database, reference: str, target: str) -> Row | None:
    """Where the order is unknown and several are faulty, the worst."""
    stored_comparison(database, reference, target)
    return next(iter(database.rows(_FAULT, reference, target, runs=[reference, target])), None)


def inspect(
    database: Database, reference: str, target: str, op: str | None, wanted: dict[str, int | None]
) -> Inspection:
    with database.current():
        fault = fault_of(database, reference, target)
        if op is None:
            if not fault:
                raise UsageError(f"'{target}' has no fault against '{reference}'. Name the op to inspect.")
            op = fault["op"]
        if fault and fault["op"] == op and all(value is None for value in wanted.values()):
            wanted = {"step": fault["step"], "rank": fault["rank"]}
        with pair_values(database, reference, target, op, wanted) as values, np.errstate(all="ignore"):
            if values.row["status"] == "not_comparable":
                raise TracemillError(f"'{op}' cannot be inspected: {values.row['note']}.")
            return inspection_of(values)


def inspection_of(values: PairValues) -> Inspection:
    row, shape = values.row, values.shape
    ranges = range_of(values.references()), range_of(values.targets())
    if row["status"] == "compared":
        shape = max(shape, values.target_shape, key=len) if len(shape) <= 1 else shape
        axes = axes_of(shape, f"{row['op']} {row['op_type'] or ''}") if all(shape) else []
        tally = tally_of(values.references(), values.targets(), axes, ranges[1])
        causes, errors = causes_of(values, shape, tally, ranges), [_errors(sums) for sums in tally.axes]
        worst = [Element(tuple(map(int, np.unravel_index(flat, shape))), *both) for _, flat, *both in tally.worst]
    else:
        cause = axis_order(values.references, values.targets, shape, values.target_shape)
        causes, errors, worst = [cause] if cause else [], [], []
    return Inspection(
        **{key: row[key] for key in ("reference_run", "target_run", "op", "step", "rank", "call", "status", "sqnr_db")},
        shape=shape,
        target_shape=values.target_shape,
        nonfinite_mismatches=tally.nonfinite if row["status"] == "compared" else 0,
        causes=causes,
        axes=errors,
        histograms=_histograms(values, ranges),
        worst=worst,
    )


def _histograms(values: PairValues, ranges: tuple[Range, Range]) -> Histograms:
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    if low > high:
        return Histograms([], [], [])
    edges = 2 * np.linspace(low / 2, (high if high > low else low + max(1, abs(low))) / 2, _HISTOGRAM_BINS + 1)
    return Histograms(
        edges.tolist(), *(histogram_of(side(), edges).tolist() for side in (values.references, values.targets))
    )


def _errors(sums: AxisSums) -> AxisErrors:
    axis, total = sums.axis, sums.noise.sum()

    def pooled(start: int, stop: int) -> ErrorBin:
        count, signal, noise, nonfinite = (
            each[start:stop].sum() for each in (sums.count, sums.signal, sums.noise, sums.nonfinite)
        )
        return ErrorBin(
            start * sums.width,
            min(stop * sums.width, axis.size),
            math.sqrt(noise / count) if count else None,
            math.sqrt(signal / count) if count else None,
            float(10 * np.log10(signal / noise)) if signal or noise else None,
            float(noise / total) if total else 0.0,
            int(nonfinite),
        )

    width = -(-len(sums.count) // _SHOWN_BINS)
    bins = [pooled(start, start + width) for start in range(0, len(sums.count), width)]
    order = np.lexsort((-sums.noise, -sums.nonfinite))[:_WORST_INDICES].tolist()
    worst = [pooled(index, index + 1) for index in order if sums.noise[index] or sums.nonfinite[index]]
    return AxisErrors(axis.name, axis.dims, axis.size, bins, worst)
