"""Show values in human units. A column's name says which unit it has."""

import math
from decimal import Decimal

_DURATIONS = ((1e9, "s"), (1e6, "ms"), (1e3, "us"), (1, "ns"))
_SIZES = ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B"))
# Points in time and identifiers are read digit by digit.
_EXACT_COLUMNS = ("ts_ns", "start_ns", "end_ns", "launch_ns", "finish_ns", "base_time_ns")
_UNIT_SUFFIXES = ("_ns", "_bytes", "_gb_s", "_db")


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, _DURATIONS)


def size(count: float) -> str:
    return _scaled(count, _SIZES)


def figure(value: float) -> str:
    """Four significant digits, and no exponent for everyday sizes."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: str, length: int = 70) -> str:
    return name if len(name) <= length else f"{name[: length - 1]}…"


def heading(column: str) -> str:
    """A column's name without the unit, where its cells carry their own."""
    suffix = next((suffix for suffix in _UNIT_SUFFIXES if column.endswith(suffix)), "")
    return column.removesuffix(suffix) if column.isidentifier() and column not in _EXACT_COLUMNS else column


def for_people(column: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float | Decimal) or column in _EXACT_COLUMNS:
        return str(value)
    number = float(value)
    if heading(column) != column:
        if column.endswith("_ns"):
            return duration(number)
        if column.endswith("_bytes"):
            return size(number)
        return f"{number:.1f} dB" if column.endswith("_db") else f"{figure(number)} GB/s"
    if column.endswith("share"):
        return f"{number:.1%}"
    if column.endswith("_cycles"):
        return f"{number:,.0f}"
    if column == "cosine":
        return f"{number:.6f}"
    return figure(value) if isinstance(value, float) else str(value)


def _scaled(value: float, units: tuple[tuple[float, str], ...]) -> str:
    if not math.isfinite(value):
        return str(value)
    factor, unit = next(((factor, unit) for factor, unit in units if abs(value) >= factor), units[-1])
    return f"{figure(value / factor)} {unit}"
