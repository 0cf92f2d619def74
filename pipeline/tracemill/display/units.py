"""Show values in human units. A column's name says which unit it has."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

DURATIONS = ((1e9, "s"), (1e6, "ms"), (1e3, "us"), (1, "ns"))
SIZES = ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B"))
RATES = ((1e9, "GB/s"), (1e6, "MB/s"), (1e3, "kB/s"), (1, "B/s"))
# Points in time and identifiers are read digit by digit.
_EXACT_COLUMNS = ("ts_ns", "start_ns", "end_ns", "launch_ns", "finish_ns", "base_time_ns")
_IDENTIFIER = re.compile(
    r"(?<![a-z])(?<!per_)(?:[pt]?id|step|rank|seq|sequence|line|index|position|address|correlation|stream|device|thread"
    r"|call|launch|inference|iteration|attempt|event|node|graph|block|channel|instruction|cycle|key|flags|port|year)\W*$",
    re.IGNORECASE,
)
_UNIT_SUFFIXES = {"_ns": "_time", "_bytes": "_size", "_gb_s": "_rate", "_db": "_db"}

_CPP = re.compile(r"(?:void |[\w:]+(?:<.*>)? (?=\w+::)|(?=\w+::|\w+<|\w+\(.*\)$))(?=[\w:]+(?:[<(].*)?$)")
_ANONYMOUS = "(anonymous namespace)::"
_PARENTHESES = re.compile(r"\([^()]*\)")
_LAMBDA = re.compile(r"::(?:\{lambda#\d+\}|operator(?: const)?(?=::)|'lambda\d*')")
_NAMESPACE = re.compile(r"\b\w+::")
# Longer names are cut first, since the passes below are not linear.
_LONGEST = 4096


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, DURATIONS)


def size(count: float) -> str:
    return _scaled(count, SIZES)


def rate(gb_s: float) -> str:
    return _scaled(gb_s * 1e9, RATES) if gb_s and math.isfinite(gb_s) else f"{gb_s:g} GB/s"


def figure(value: float, digits: int = 4) -> str:
    """So many significant digits, but every digit from 1,000 up, and no exponent for everyday sizes."""
    text = f"{value:.{digits}g}"
    return f"{value:,.0f}" if 1e3 <= abs(float(text)) < 1e15 else text


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: str, length: int = 70) -> str:
    """Fit a name. A C++ kernel's gives up what says least first, and a path its start."""
    if len(name) <= length:
        return name
    if name.startswith("/") and length > 1:
        return f"…{name[1 - length :]}"
    for form in plainer_forms(name):
        if len(form) <= length:
            return form
    # Kernels share a few templates, and differ in what those are given.
    template = re.match(r"(\w+)(<.*)", form)
    if template and length >= 16 and len(template[1]) > (kept := max(length // 3, length - len(template[2]))):
        form = f"{template[1][: kept - 1]}…{template[2]}"
    return _cut(form, length)


def shortened_apart(names: Iterable[str], length: int = 70) -> dict[str, str]:
    """Shorten names that are shown together. Those that would look alike show the part in which they differ."""
    short = {name: shortened(name, length) for name in names}
    head = length // 3
    # Telling some names apart may leave a smaller group that differs further on.
    for _ in range(3):
        groups = defaultdict(list)
        for name, text in short.items():
            if text != name:
                groups[text].append(name)
        for text, alike in groups.items():
            if len(alike) > 1:
                forms = [plainer_forms(name)[-1] for name in alike]
                forms = forms if len(set(forms)) > 1 else alike
                shared = os.path.commonprefix(forms)  # noqa: RUF071 (not paths)
                start = max(len(re.sub(r"[^\W_]{1,12}$", "", shared)), len(shared) - head)
                for name, form in zip(alike, forms, strict=True):
                    rest = form[max(0, min(start, len(form) - (length - head - 1))) :]
                    short[name] = _cut(form if start <= head else f"{text[:head].rstrip('…')}…{rest}", length)
    return short


def heading(column: str) -> str:
    """A column's name without the unit, where its cells carry their own."""
    suffix = next((suffix for suffix in _UNIT_SUFFIXES if column.endswith(suffix)), "")
    return column.removesuffix(suffix) if column.isidentifier() and column not in _EXACT_COLUMNS else column


def headings(columns: Sequence[str]) -> list[str]:
    """Columns that only their units tell apart say what they measure."""
    short = [heading(column) for column in columns]
    return [
        name + _UNIT_SUFFIXES.get(column.removeprefix(name), "") * (short.count(name) > 1)
        for name, column in zip(short, columns, strict=True)
    ]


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
        return f"{number:.1f} dB" if column.endswith("_db") else rate(number)
    if column.endswith("share"):
        return f"{number:.1%}"
    if column.endswith("_cycles"):
        return f"{number:,.0f}"
    if column == "cosine":
        return f"{number:.6f}"
    if isinstance(value, float):
        return figure(value)
    return str(value) if _IDENTIFIER.search(column) else f"{value:,}"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _scaled(value: float, units: tuple[tuple[float, str], ...]) -> str:
    if not math.isfinite(value):
        return str(value)
    # Rounding comes first, or 999.96 ms would be shown as 1,000 ms.
    rounded = float(f"{value:.4g}")
    factor, unit = next(((factor, unit) for factor, unit in units if abs(rounded) >= factor), units[-1])
    return f"{figure((rounded if abs(value) < factor else value) / factor)} {unit}"


def plainer_forms(name: str) -> list[str]:
    """Ever shorter forms: without the return type and arguments, then without namespaces. Other text has one form."""
    text = name[:_LONGEST].replace(_ANONYMOUS, "")
    prefix = _CPP.match(text)
    if not prefix or not ("<" in text or text.endswith(")")):
        return [name]
    text = call = _without_arguments(text[prefix.end() :])
    # What is left in parentheses are casts, and the arguments of the functions that enclose a lambda.
    while (shorter := _PARENTHESES.sub("", text)) != text:
        text = shorter
    return [call, _NAMESPACE.sub("", _LAMBDA.sub("", text)).replace(" >", ">").replace(", ", ",")]


def _without_arguments(text: str) -> str:
    depth = 0
    for place in reversed(range(len(text))) if text.endswith(")") else ():
        depth += (text[place] == ")") - (text[place] == "(")
        if depth == 0:
            return text[:place]
    return text
