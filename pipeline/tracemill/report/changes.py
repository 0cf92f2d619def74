"""The chart of what changed between two runs."""

from tracemill.analysis.diff import Diff, ops_sql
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
    kind = "ns" if any(op["change_ns"] is not None for op in diff.ops) else "cycles"
    # In the diff's order: those that changed first, by the size of the change.
    if not (ops := [op for op in diff.ops if op[f"change_{kind}"] is not None][:_MOST_OPS]):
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
    note = "The ops that changed most. Same means within the spread between steps, or 1%."
    if any(op[f"change_{kind}"] is None for op in diff.ops):
        note += f" Ops without {'a time' if kind == 'ns' else 'cycles'} in both runs are left out."
    if {op["change"] for op in diff.ops} == {"added", "removed"}:
        note += " No op has the same name in both runs."
    sql = ops_sql(diff.base, diff.new, diff.iteration)
    return Chart("diff", "What changed", sql, diff.ops, Drawing(picture, rows, note))
