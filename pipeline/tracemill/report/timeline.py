"""The timeline of one typical step, with its critical path."""

import re

from tracemill.display.units import duration, plural, shortened
from tracemill.lake.catalog import query
from tracemill.lake.database import Row
from tracemill.report.chart import ChartKind, Drawing, Spec
from tracemill.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    WIDTH,
    Unit,
    canvas,
    category,
    colours,
    mark,
    quantity,
    rescaled,
)

# The lanes' labels take the rest of the width.
PIXELS = WIDTH - 40
# Shorter work than this cannot be told apart or pointed at, so it is merged, in stretches of twice that.
NARROW_PIXELS = 2
MOST_THREADS, MOST_STREAMS = 3, 6

_KINDS = {"host": PURPLE, "launch": SKY, "compute": BLUE, "communication": ORANGE, "copy": GREEN, "gap": GREY}
_KINDS |= {"unknown": "#6e7781"}
_PLACES = ("path", "ranges", "host", "stream", "communication")
_LANE_HEIGHT, _BAR_HEIGHT = 26, 17
# A narrower bar has no room for a name that can be recognised.
_NAMED_PIXELS = 44
# Work that is merged into a faint bar must still be seen.
_LEAST_OPACITY = 0.25
_INK = {"condition": {"test": "datum.kind === 'compute' && !(datum.filled < 0.7)", "value": "white"}, "value": "#111"}


def _draw(found: list[Row]) -> Drawing:
    spans = [row for row in found if row["place"] != "summary"]
    if not spans:
        return Drawing({}, [], "")
    scaled, unit = rescaled(spans, "step_ns", "start_ns", "end_ns")
    bars = [_bar(row, placed) for row, placed in zip(spans, scaled, strict=True)]
    lanes = list(dict.fromkeys(row["lane"] for row in sorted(spans, key=_lane_order)))
    for bar in bars:
        if bar.get("runs_on") not in lanes:
            bar.pop("runs_on", None)
    split = _split([row for row in found if row["place"] == "summary"])
    used = {row["kind"] for row in found}
    colour = colours("kind", {kind: value for kind, value in _KINDS.items() if kind in used})
    colour["legend"] = {"orient": "bottom", "symbolType": "square"}
    panels = [_split_panel(colour, spans[0]), _lanes_panel(colour, lanes, scaled[0]["step_ns"], unit)]
    return Drawing({"vconcat": panels, "spacing": 14}, split + bars, _note(spans[0], len(lanes)))


def _lane_order(row: Row) -> tuple[object, ...]:
    """A thread's ranges lie above its operators, and stream 7 above stream 20."""
    group = _PLACES.index("host" if row["place"] == "ranges" else row["place"])
    numbers = [(len(number), number) for number in re.findall(r"\d+", row["lane"])]
    return group, numbers, _PLACES.index(row["place"]), row["lane"]


def _bar(row: Row, scaled: Row) -> Row:
    """Only what is known is kept: the page stays small, and a tooltip leaves out a field that its row lacks."""
    width_ns, is_merged = row["end_ns"] - row["start_ns"], row["spans"] > 1
    name = row["operator"] or row["kernel"] or row["kind"]
    bar = {
        "lane": row["lane"],
        "start": scaled["start_ns"],
        "end": scaled["end_ns"],
        "kind": row["kind"],
        "name": shortened(name, 90),
        "shapes": row["input_shapes"] and shortened(row["input_shapes"], 90),
        "module": row["module"] and shortened(row["module"], 60),
        "kernel": row["operator"] and row["kernel"] and shortened(row["kernel"], 70),
        "time": duration(row["busy_ns"] if is_merged else row["whole_ns"]),
        "merged": row["spans"] if is_merged else None,
        "filled": round(max(row["busy_ns"] / width_ns, _LEAST_OPACITY), 2),
        "runs_on": row["runs_on"],
    }
    if (room := int(width_ns / row["step_ns"] * PIXELS)) >= _NAMED_PIXELS:
        bar |= {"room": room - 6, "label": shortened(name.removeprefix("autograd::engine::evaluate_function: "), 90)}
    return {key: value for key, value in bar.items() if value is not None}


def _split(summary: list[Row]) -> list[Row]:
    rows, start = [], 0.0
    for row in sorted(summary, key=lambda row: list(_KINDS).index(row["kind"])):
        label = f"{row['kind']} {row['share']:.0%}"
        # About 6 pixels per letter.
        fitting = (each for each in (label, f"{row['share']:.0%}") if 6 * len(each) + 8 < row["share"] * PIXELS)
        part = {"kind": row["kind"], "share": row["share"], "time": duration(row["mean_ns"])}
        rows.append(part | {"start": start, "end": (start := start + row["share"]), "label": next(fitting, "")})
    return rows


def _lane_axis(column: str, lanes: list[str]) -> Spec:
    axis = {"ticks": False, "domain": False, "labelPadding": 6, "minExtent": 90, "labelLimit": 200}
    return category(column, title=None, scale={"domain": lanes}, axis=axis)


def _split_panel(colour: Spec, step: Row) -> Spec:
    title = "path, in all" if step["marker"] is None else "path, mean step"
    place = {
        "x": quantity("start", axis=None, scale={"domain": [0, 1]}),
        "y": {key: value for key, value in _lane_axis("", [title]).items() if key != "field"} | {"datum": title},
    }
    tooltip = [category("kind"), category("time", title="mean time on the path"), quantity("share", format=".1%")]
    where = "isValid(datum.share)"
    parts = mark("bar", place | {"x2": {"field": "end"}, "color": colour, "tooltip": tooltip}, where, size=_BAR_HEIGHT)
    labels = mark("text", place | {"text": category("label"), "color": _INK, "tooltip": tooltip}, where, align="left")
    labels["mark"] |= {"dx": 4, "fontSize": 11}
    return canvas(parts, labels, height=_LANE_HEIGHT, width=PIXELS)


def _lanes_panel(colour: Spec, lanes: list[str], length: float, unit: Unit) -> Spec:
    start = quantity("start", title=unit.title("time"), scale={"domain": [0, length], "nice": False})
    # Hair-thin work gets half a pixel, or it would not be drawn at all.
    extent = {"x": start, "x2": {"field": "shown_end"}}
    lane = {"y": _lane_axis("lane", lanes)}
    fields = (
        "{'name': datum.name, 'shapes': datum.shapes, 'module': datum.module, 'kernel': datum.kernel, "
        "'kind': datum.kind, 'on': datum.runs_on, 'time': datum.time, 'merged spans': datum.merged}"
    )
    tip = {"tooltip": {"expr": fields}}
    paint = {"color": colour, "opacity": quantity("filled", scale=None, legend=None)}
    # A thin white edge tells neighbours apart, but would blot out the narrow ones.
    edge = {"stroke": "white", "strokeWidth": {"expr": f"datum.end - datum.start > {6 * length / PIXELS} ? 0.6 : 0"}}
    bars = mark("bar", extent | lane | paint, "datum.lane", size=_BAR_HEIGHT, **edge, **tip)
    underline = extent | {"y": _lane_axis("runs_on", lanes)}
    path = mark("bar", underline, "datum.runs_on", size=3, yOffset=_BAR_HEIGHT / 2 + 2.5, color=RED, **tip)
    names = {"x": start, "text": category("label"), "color": _INK} | lane
    labels = mark("text", names, "datum.room", align="left", dx=3, fontSize=10, limit={"expr": "datum.room"}, **tip)
    widened = {"calculate": f"max(datum.end, datum.start + {length / PIXELS / 2})", "as": "shown_end"}
    return canvas(bars, path, labels, height=_LANE_HEIGHT * len(lanes), width=PIXELS) | {"transform": [widened]}


def _note(step: Row, lanes: int) -> str:
    rank = "" if step["rank"] is None else f" on rank {step['rank']}"
    if step["marker"] is None:
        note = f"The whole trace{rank}, as it marks no steps: {duration(step['step_ns'])}."
    else:
        which = f"{shortened(step['marker'], 40)} {step['step']}{rank}"
        note = f"{which}, the step nearest the median: its path takes {duration(step['step_ns'])}."
        note += " The top bar is the mean over all such steps and ranks."
    note += f" Red marks where the path runs. Spans under {NARROW_PIXELS} pixels are merged, paler where there are gaps"
    note += ", and named after what took most time."
    hidden = step["lanes"] - lanes
    return note + (f" Left out: {plural(hidden, 'less busy lane')}." if hidden else "")


_BARS = query("chart_timeline", pixels=PIXELS, narrow=NARROW_PIXELS, threads=MOST_THREADS, streams=MOST_STREAMS)
TIMELINE = ChartKind("timeline", "A typical step", _BARS, _draw, pick=query("chart_typical_step"))
