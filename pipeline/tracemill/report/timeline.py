"""The timeline of one step on a few ranks, with the critical path across them."""

import re
from functools import partial

from tracemill.display.units import duration, plural, shortened
from tracemill.lake.catalog import query
from tracemill.lake.database import Row
from tracemill.report.chart import ChartKind, Drawing, Spec
from tracemill.report.drawing import PATH_COLOURS, RED, WIDTH, Unit, canvas, category, colours, mark, quantity, rescaled

# The detail that the ranks share, for zooming in. Work under NARROW_PIXELS is merged, in stretches of twice that.
PIXELS, NARROW_PIXELS = 3200, 2
MOST_THREADS, MOST_STREAMS = 3, 6

_PLACES = ("path", "ranges", "host", "stream", "communication")
_LANE_HEIGHT, _BAR_HEIGHT = 24, 16
# A narrower bar has no room for a name that can be recognised.
_NAMED_PIXELS = 44
# Work that is merged into a faint bar must still be seen.
_LEAST_OPACITY = 0.25
_INK = {"condition": {"test": "datum.kind === 'compute' && !(datum.filled < 0.7)", "value": "white"}, "value": "#111"}


def _draw(which: str, found: list[Row]) -> Drawing:
    spans = [row for row in found if row["place"] != "summary"]
    if not spans:
        return Drawing({}, [], "")
    scaled, unit = rescaled(spans, "step_ns", "start_ns", "end_ns")
    has_ranks = len({row["rank"] for row in spans}) > 1
    bars = [_bar(row, placed, has_ranks) for row, placed in zip(spans, scaled, strict=True)]
    ordered = sorted(spans, key=_lane_order)
    lanes = {_lane(row, row["lane"], has_ranks): row for row in ordered}
    for bar in bars:
        if bar.get("runs_on") not in lanes:
            bar.pop("runs_on", None)
    tops = {row["rank"]: lane for lane, row in reversed(lanes.items())}
    marks = [{"top": lane} for lane in tops.values() if has_ranks]
    marks += [{"accused": lane} for lane, row in lanes.items() if row["is_culprit"] and has_ranks]
    used = {row["kind"] for row in spans}
    colour = colours("kind", {kind: value for kind, value in PATH_COLOURS.items() if kind in used})
    colour["legend"] = {"orient": "bottom", "symbolType": "square"}
    picture = _panel(colour, list(lanes), scaled[0]["step_ns"], unit)
    summary = [row for row in found if row["place"] == "summary"]
    return Drawing(picture, bars + marks, _note(which, ordered, len(lanes), summary))


def _lane(row: Row, lane: str | None, has_ranks: bool) -> str | None:
    return f"rank {row['rank']}: {lane}" if has_ranks and lane else lane


def _lane_order(row: Row) -> tuple[object, ...]:
    """A thread's ranges lie above its operators, and stream 7 above stream 20."""
    group = _PLACES.index("host" if row["place"] == "ranges" else row["place"])
    numbers = [(len(number), number) for number in re.findall(r"\d+", row["lane"])]
    return row["rank"] or 0, group, numbers, _PLACES.index(row["place"]), row["lane"]


def _bar(row: Row, scaled: Row, has_ranks: bool) -> Row:
    """Only what is known is kept: the page stays small, and a tooltip leaves out a field that its row lacks."""
    width_ns, is_merged = row["end_ns"] - row["start_ns"], row["spans"] > 1
    name = (row["operator"] or row["kernel"] or row["kind"]).removeprefix("autograd::engine::evaluate_function: ")
    filled = round(max(row["busy_ns"] / width_ns, _LEAST_OPACITY), 2)
    bar = {
        "lane": _lane(row, row["lane"], has_ranks),
        "start": scaled["start_ns"],
        "end": scaled["end_ns"],
        "kind": row["kind"],
        "name": shortened(name, 90),
        "shapes": row["input_shapes"] and shortened(row["input_shapes"], 70),
        "module": row["module"] and shortened(row["module"], 50),
        "kernel": row["operator"] and row["kernel"] and not is_merged and shortened(row["kernel"], 60),
        "time": duration(row["busy_ns"] if is_merged else row["whole_ns"]),
        "merged": is_merged and row["spans"],
        "filled": filled < 1 and filled,
        "runs_on": _lane(row, row["runs_on"], has_ranks),
    }
    return {key: value for key, value in bar.items() if value is not None and value is not False}


def _panel(colour: Spec, lanes: list[str | None], length: float, unit: Unit) -> Spec:
    def lane(column: str) -> Spec:
        axis = {"ticks": False, "domain": False, "labelPadding": 6, "minExtent": 90, "labelLimit": 200}
        return {"y": category(column, title=None, scale={"domain": lanes}, axis=axis)}

    time = quantity("start", title=unit.title("time"), scale={"domain": [0, length], "nice": False})
    fields = (
        "{'name': datum.name, 'shapes': datum.shapes, 'module': datum.module, 'kernel': datum.kernel, "
        "'kind': datum.kind, 'on': datum.runs_on, 'time': datum.time, 'merged spans': datum.merged}"
    )
    style: Spec = {"tooltip": {"expr": fields}, "clip": True}
    left, right = "(zoom.start ? zoom.start[0] : 0)", f"(zoom.start ? zoom.start[1] : {length})"
    pixel = f"(({right} - {left}) / width)"
    room = f"((min(datum.end, {right}) - max(datum.start, {left})) / {pixel})"
    extent = {"x": time, "x2": {"field": "end"}}
    # A thin white edge tells neighbours apart, but would blot out the narrow ones.
    style["opacity"] = {"expr": "datum.filled || 1"}
    edge = {"stroke": "white", "strokeWidth": {"expr": f"{room} > 6 ? 0.6 : 0"}}
    bars = mark("bar", extent | lane("lane") | {"color": colour}, "datum.lane", size=_BAR_HEIGHT, **edge, **style)
    # A plain wheel still scrolls the page.
    zoom = {"type": "interval", "encodings": ["x"], "zoom": "wheel![event.ctrlKey || event.metaKey || event.shiftKey]"}
    bars["params"] = [{"name": "zoom", "select": zoom, "bind": "scales"}]
    below = _BAR_HEIGHT / 2 + 2.5
    path = mark("bar", extent | lane("runs_on"), "datum.runs_on", size=3, yOffset=below, color=RED, **style)
    names = {"x": time, "color": _INK} | lane("lane")
    placed = {"dx": {"expr": f"3 + max(0, {left} - datum.start) / {pixel}"}, "limit": {"expr": f"{room} - 6"}}
    # In a narrow bar, a prefix that nearly all names share would be all that is seen.
    placed["text"] = {"expr": "replace(datum.name, /^aten::/, '')"}
    where = f"datum.lane && {room} >= {_NAMED_PIXELS}"
    labels = mark("text", names, where, **style | placed | {"align": "left", "fontSize": 10, "opacity": 1})
    accused = mark("rule", lane("accused"), "datum.accused", strokeWidth=_LANE_HEIGHT, color=RED, opacity=0.09)
    borders = mark("rule", lane("top"), "datum.top", yOffset=-_LANE_HEIGHT / 2, color="#57606a")
    return canvas(accused, borders, bars, path, labels, height=_LANE_HEIGHT * len(lanes), width=WIDTH)


def _note(which: str, spans: list[Row], lanes: int, summary: list[Row]) -> str:
    step, ranks = spans[0], {row["rank"]: row for row in spans}
    place = "" if step["rank"] is None else f" on rank {step['rank']}"
    if len(ranks) > 1:
        place = f" on {len(ranks):,} of {step['ranks']:,} ranks" if step["ranks"] > len(ranks) else " on all ranks"
    if step["marker"] is None:
        note = f"The whole trace{place}, as it marks no steps: {duration(step['step_ns'])}."
    else:
        note = f"{shortened(step['marker'], 40)} {step['step']}{place}, {which}: {duration(step['step_ns'])}."
    note += " A red line marks where the critical path runs."
    if culprits := [str(rank) for rank, row in ranks.items() if row["is_culprit"] and len(ranks) > 1]:
        note += f" A finding accuses the shaded {'rank' if len(culprits) == 1 else 'ranks'} {', '.join(culprits)}."
    if summary and len(ranks) == 1 and "median" in which:
        shares = sorted((row for row in summary if row["share"] >= 0.005), key=lambda row: -row["share"])
        parts = ", ".join(f"{row['share']:.0%} {row['kind']}" for row in shares)
        note += f" In the mean step it is {parts}."
    note += " Very short spans are merged, and paler where there are gaps."
    hidden = sum(row["lanes"] for row in ranks.values()) - lanes
    return note + (f" Left out: {plural(hidden, 'less busy lane')}." if hidden else "")


_BARS = query("chart_timeline", pixels=PIXELS, narrow=NARROW_PIXELS, threads=MOST_THREADS, streams=MOST_STREAMS)
TIMELINE, SLOWEST_STEP = (
    ChartKind(name, title, _BARS, partial(_draw, which), pick=query("chart_timeline_steps", is_slowest=is_slowest))
    for name, title, which, is_slowest in (
        ("timeline", "A typical step", "the step nearest the median", False),
        ("slowest_step", "The slowest step", "the slowest", True),
    )
)
