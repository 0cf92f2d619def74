"""The chart of memory over time, by what holds it."""

from collections import Counter

from tracemill.lake.catalog import query
from tracemill.lake.database import Row
from tracemill.report.chart import ChartKind, Drawing
from tracemill.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    canvas,
    colours,
    mark,
    quantity,
    rescaled,
    text,
)

OLDER = "(older than the history)"
_GROUPS = {OLDER: GREY, "(unknown)": GREY, "(other sites)": "#6e7781"}
_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, "#8c564b", "#e6d84a")


def _draw(found: list[Row]) -> Drawing:
    has_times = all(row["elapsed_ns"] is not None for row in found)
    # Points of one time would be stacked on each other.
    has_times = has_times and len({row["elapsed_ns"] for row in found}) == len({row["position"] for row in found})
    rows, unit = rescaled(found, "size_bytes", "reserved_bytes")
    rows, time_unit = rescaled(rows, "elapsed_ns")
    x = quantity("elapsed_ns", title=time_unit.title("time")) if has_times else quantity("position", title="event")
    sizes: Counter[str] = Counter()
    for row in found:
        sizes[row["holder"]] += row["size_bytes"]
    sites = [holder for holder, _ in sizes.most_common() if holder not in _GROUPS]
    palette = {group: colour for group, colour in _GROUPS.items() if group in sizes}
    palette |= dict(zip(sites, _COLOURS, strict=False))
    rows = [row | {"layer": list(palette).index(row["holder"])} for row in rows]
    areas = {
        "x": x,
        "y": quantity("size_bytes", title=unit.title("memory"), stack="zero"),
        "color": colours("holder", palette),
        "order": quantity("layer"),
        "tooltip": [text("holder"), unit.tooltip("size_bytes", "holds")],
    }
    layers = [mark("area", areas, interpolate="step-after")]
    first = rows[0]
    note = f"Memory in use on {first['device']}" + ("" if first["rank"] is None else f" of rank {first['rank']}")
    note += ", by the line or operator that allocated it. Each point is the highest of its stretch."
    if any(row["reserved_bytes"] for row in rows):
        line = {"x": x, "y": quantity("reserved_bytes")}
        layers.append(mark("line", line, "datum.layer == 0", color=RED, strokeWidth=1, interpolate="step-after"))
        note += " The red line is what the allocator reserved."
    if first["total"] > 1:
        note += f" This is one of {first['total']:,} histories: one that ran out of memory, or else the fullest."
    return Drawing(canvas(*layers), rows, note)


MEMORY = ChartKind("memory", "Memory by its largest holders", query("chart_memory"), _draw)
