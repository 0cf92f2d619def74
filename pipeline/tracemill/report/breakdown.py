"""The chart of what each step spent its time on."""

from tracemill.display.units import shortened, shortened_apart
from tracemill.lake.catalog import query
from tracemill.lake.database import Row
from tracemill.report.chart import ChartKind, Drawing
from tracemill.report.drawing import PATH_COLOURS, RED, canvas, colours, mark, quantity, rescaled, text

_NAMED_COLOURS = ("#d55e00", "#8c564b", "#e377c2", "#17becf")


def _draw(found: list[Row]) -> Drawing:
    rows, unit = rescaled(found, "step_ns", "part_ns")
    names = shortened_apart((row["part"] for row in rows if row["part"]), 40)
    kinds = {kind: "host, other" if kind == "host" and names else kind for kind in PATH_COLOURS}
    for row in rows:
        name = row.pop("part")
        row |= {
            "part": f"{row['kind']}: {names[name]}" if name else kinds[row["kind"]],
            "name": name and shortened(name, 200),
        }
    used = dict.fromkeys(row["part"] for row in rows)
    palette = {label: PATH_COLOURS[kind] for kind, label in kinds.items() if label in used}
    palette |= dict(zip((part for part in used if part not in palette), _NAMED_COLOURS, strict=False))
    for row in rows:
        row["order"] = list(palette).index(row["part"])
    step = {"field": "step", "type": "ordinal", "axis": {"labelAngle": 0, "labelOverlap": True}}
    tooltips = [text("step"), text("part"), unit.tooltip("part_ns", "its time"), unit.tooltip("step_ns", "the step's")]
    parts = {"x": step, "y": quantity("part_ns", title=unit.title("time")), "order": quantity("order")}
    colour = colours("part", palette) | {"legend": {"orient": "bottom", "columns": 2}}
    bars = mark("bar", parts | {"color": colour, "tooltip": tooltips})
    slow = {"x": step, "y": quantity("step_ns", aggregate="max")}
    pointer = mark("point", slow, "datum.is_slow", shape="triangle-down", color=RED, filled=True, yOffset=-8, opacity=1)
    has_slow = any(row["is_slow"] for row in rows)
    note = "Each step's critical path." + " A red mark is a step that took a fifth longer than the median." * has_slow
    if (shown := len({row["step"] for row in rows})) < rows[0]["total"]:
        note += f" These are {shown} of {rows[0]['total']:,} steps: the slowest, and an even sample."
    return Drawing(canvas(bars, *[pointer] * has_slow), rows, note)


STEPS = ChartKind("steps", "What each step spent its time on", query("chart_steps"), _draw)
