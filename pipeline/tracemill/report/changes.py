"""The chart of what changed between two runs."""

from tracemill.analysis.diff import Diff, operators_sql, ops_sql
from tracemill.lake.database import Row
from tracemill.report.chart import Chart, Drawing
from tracemill.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    bars,
    colours,
    known,
    labelled,
    mark,
    quantity,
    rescaled,
    text,
)

_MOST_OPS = 20
_CHANGES = {"slower": RED, "added": ORANGE, "faster": GREEN, "removed": BLUE, "same": GREY}


def diff_chart(diff: Diff) -> Chart | None:
    compared, sql = _compared(diff)
    kind = "ns" if any(op["change_ns"] is not None for op in compared) else "cycles"
    # In the diff's order: those that changed first, by the size of the change.
    if not (ops := [op for op in compared if op[f"change_{kind}"] is not None][:_MOST_OPS]):
        return None
    columns = [f"{name}_{kind}" for name in ("change", "base", "new")] + ["noise_ns"] * (kind == "ns")
    rows, unit = rescaled(labelled(ops, "op"), *columns)
    palette = {change: colour for change, colour in _CHANGES.items() if any(row["change"] == change for row in rows)}
    title = unit.title(f"change of self time in {'a step' if diff.iteration else 'a trace'}")
    encoding = {
        "x": quantity(columns[0], title=title),
        "color": colours("change", palette),
        "tooltip": known(rows, text("op"), text("place"), *(unit.tooltip(c, c.partition("_")[0]) for c in columns)),
    }
    picture = bars(len(rows), mark("bar", encoding))
    note = f"{diff.main_change.describe()} " if diff.main_change else ""
    note += "The ops that changed most. Same means within the spread between steps, or 1%."
    if any(op[f"change_{kind}"] is None for op in compared):
        note += f" Ops without {'a time' if kind == 'ns' else 'cycles'} in both runs are left out."
    if {op["change"] for op in compared} == {"added", "removed"}:
        note += " No op has the same name in both runs."
    return Chart("diff", "What changed", sql, compared, Drawing(picture, rows, note))


def _compared(diff: Diff) -> tuple[list[Row], str]:
    """The rows to draw and their query. Operators take the place of kernels, if both runs record them."""
    sides = diff.base, diff.new, diff.iteration
    if not diff.operators:
        return diff.ops, ops_sql(*sides)
    rows = diff.operators + [op for op in diff.ops if op["place"] == "host"]
    rows.sort(key=lambda op: (op["change"] == "same", -abs(op["change_ns"] or 0), op["place"], op["op"] or ""))
    return rows, (
        f"SELECT * FROM (\nFROM ({operators_sql(*sides)})\nUNION ALL FROM ({ops_sql(*sides)}) WHERE place = 'host'\n)\n"
        "ORDER BY change = 'same', abs(change_ns) DESC, place, op"
    )
