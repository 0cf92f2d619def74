"""Charts of where a training step's time goes."""

from pathlib import PurePath

from tracemill.display.units import shortened, size
from tracemill.lake.catalog import query
from tracemill.lake.database import Row
from tracemill.report.chart import ChartKind, Drawing
from tracemill.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    WHOLE_NUMBERS,
    bars,
    canvas,
    category,
    colours,
    known,
    labelled,
    mark,
    number,
    part_shown,
    quantity,
    rescaled,
    text,
)

_MOST_BARS = 24


def _draw_iterations(found: list[Row]) -> Drawing:
    rows, unit = rescaled(found, "max_ns", "median_ns", "min_ns")
    has_markers = len({row["marker"] for row in rows}) > 1
    for row in rows:
        parts = [shortened(row["marker"], 30)] * has_markers + [f"rank {row['rank']}"] * (row["rank"] is not None)
        row["series"] = ", ".join(parts) or "median"
    is_pooled = any(row["samples"] > 1 for row in rows)
    bases = {row["basis"] for row in rows}
    basis = " or ".join(sorted(bases))
    first, last = min(row["step"] for row in rows), max(row["step"] for row in rows)
    tooltips = [text("marker"), text("batch"), text("step"), text("rank"), unit.tooltip("median_ns", basis)]
    if is_pooled:
        tooltips += [
            unit.tooltip("min_ns", "least"),
            unit.tooltip("max_ns", "most"),
            text("slowest_rank"),
            text("samples"),
        ]
    span = {"domain": [first - 0.3, last + 0.3], "nice": False}
    has_legend = len({row["series"] for row in rows}) > 1
    shared = {
        "x": quantity("step", title="step", axis=WHOLE_NUMBERS, scale=span),
        "color": category("series", title=None, sort=None, legend={} if has_legend else None),
        "tooltip": known(rows, *tooltips),
    }
    time = quantity("median_ns", title=unit.title(basis), scale={"domainMax": 1.1 * max(row["max_ns"] for row in rows)})
    line = mark("line", shared | {"y": time}, point=True, strokeWidth=1.5)
    spread = mark("rule", shared | {"y": quantity("min_ns"), "y2": {"field": "max_ns"}}, opacity=0.35, strokeWidth=3)
    picture = canvas(spread, line) if is_pooled else canvas(line)
    note = "A period runs from one step's finish to the next one's." if "period" in bases else ""
    if is_pooled:
        note += " Where ranks or steps are pooled, the point is their median and the bar their range."
    if len({row["batch"] for row in rows}) > 1:
        note += " The steps differ in size, and each point shows one size."
    return Drawing(picture, rows, note.strip() or "From a step's start to its last work.")


ITERATIONS = ChartKind(
    "iterations",
    "Iteration time",
    query("chart_iterations"),
    _draw_iterations,
)

_DEVICE_PARTS = {
    "compute_ns": ("compute", BLUE),
    "exposed_comm_ns": ("exposed communication", ORANGE),
    "exposed_copy_ns": ("exposed copies", GREEN),
    "idle_ns": ("idle", GREY),
}


def _draw_device_time(found: list[Row]) -> Drawing:
    rows, unit = rescaled(found, "span_ns", *_DEVICE_PARTS)
    has_devices = len({(row["rank"], row["path"]) for row in rows}) < len(rows)
    for row in rows:
        owner = PurePath(row.pop("path") or "").name or f"rank {row['rank']}"
        row["name"] = f"{owner}, device {row['device']}" if has_devices else owner
    rows = labelled(rows, "name")
    names = {column: name for column, (name, _) in _DEVICE_PARTS.items()}
    time = quantity("time", title=unit.title("time"), stack="zero")
    parts = {
        "color": colours("part", dict(_DEVICE_PARTS.values())),
        "order": quantity("order"),
        "tooltip": [text("name"), *(unit.tooltip(*part) for part in names.items()), unit.tooltip("span_ns", "in all")],
    }
    if len(rows) <= _MOST_BARS:
        picture = bars(len(rows), mark("bar", parts | {"x": time}))
    else:
        axis = {"values": [row["label"] for row in rows[:: -(-len(rows) // 8)]], "labelAngle": 0, "ticks": False}
        place = category("label", sort=None, title=None, axis=axis, scale={"paddingInner": 0})
        picture = canvas(mark("bar", parts | {"x": place, "y": time}))
    picture["transform"] = [
        {"fold": list(names), "as": ["column", "time"]},
        {"calculate": f"{names}[datum.column]", "as": "part"},
        {"calculate": f"indexof({list(names)}, datum.column)", "as": "order"},
    ]
    note = "From each device's first work to its last. Exposed means that no compute ran beside it."
    return Drawing(picture, rows, note + part_shown(found, "an even sample,", "devices"))


DEVICE_TIME = ChartKind(
    "device_time",
    "Device time by rank",
    query("chart_device_time"),
    _draw_device_time,
)


def _draw_bandwidth(found: list[Row]) -> Drawing:
    rows, unit = rescaled(found, "mean_ns")
    for row in rows:
        row |= {"size": size(row["size_bytes"]), "collective": shortened(row["collective"] or "unknown", 40)}
    sizes = [row["size_bytes"] for row in rows]
    axis = {"labelExpr": "replace(format(datum.value, '~s') + 'B', /([kMGT]?B)/, ' $1')", "tickCount": 6}
    scale = {"type": "log", "domain": [min(sizes) / 2, max(sizes) * 2], "nice": False}
    percentiles = {"p50": "median", "p01": "1st percentile", "p99": "99th percentile"}
    shared = {
        "x": quantity("size_bytes", title="message size", scale=scale, axis=axis),
        "color": category("collective", title=None),
        "tooltip": [
            *map(text, ("collective", "size", "group_size", "calls")),
            unit.tooltip("mean_ns", "mean time"),
            *(number(f"busbw_{key}_gb_s", f"{name} (GB/s)") for key, name in percentiles.items()),
        ],
    }
    median = quantity("busbw_p50_gb_s", title="bus bandwidth (GB/s)")
    points = mark("point", shared | {"y": median}, filled=True, size=70, opacity=0.9)
    spread = mark("rule", shared | {"y": quantity("busbw_p01_gb_s"), "y2": {"field": "busbw_p99_gb_s"}}, opacity=0.45)
    note = "The median, and the 1st to 99th percentile. Waiting for a late rank counts, so this understates the link."
    return Drawing(canvas(spread, points), rows, note + part_shown(found, "the longest", "kinds of call"))


BANDWIDTH = ChartKind(
    "bandwidth",
    "Bus bandwidth against message size",
    query("chart_bandwidth"),
    _draw_bandwidth,
)


def _draw_stragglers(found: list[Row]) -> Drawing:
    rows, unit = rescaled(found, "wait_caused_ns", "waited_ns")
    for row in rows:
        row |= {"label": f"rank {row['rank']}", "verdict": "straggler" if row["is_straggler"] else "not a straggler"}
    encoding = {
        "x": quantity("wait_caused_ns", title=unit.title("wait that it caused the others")),
        "color": colours("verdict", {"straggler": RED, "not a straggler": BLUE}),
        "tooltip": [
            text("rank"),
            unit.tooltip("wait_caused_ns", "wait caused"),
            number("caused_share", "share of all waiting", ".1%"),
            text("times_last"),
            text("matched", "collectives"),
            unit.tooltip("waited_ns", "its own wait"),
        ],
    }
    picture = bars(len(rows), mark("bar", encoding))
    note = "The last rank to reach a collective caused the others' wait in it."
    return Drawing(picture, rows, note + part_shown(found, "the worst", "ranks"))


STRAGGLERS = ChartKind(
    "stragglers",
    "Stragglers",
    query("chart_stragglers"),
    _draw_stragglers,
)


def _draw_ops(found: list[Row]) -> Drawing:
    rows, panels = [], []
    for place in sorted({row["place"] for row in found}):
        own = [row for row in found if row["place"] == place]
        column = "self_ns" if all(row["self_ns"] is not None for row in own) else "total_cycles"
        own, unit = rescaled(labelled([row for row in own if row[column] is not None], "op"), column)
        tooltips = [*map(text, ("op", "op_type", "module", "calls")), unit.tooltip(column, "self time")]
        encoding = {
            "x": quantity(column, title=unit.title(f"self time on the {place}")),
            "tooltip": known(own, *tooltips, number("share", "share", ".1%")),
        }
        colour = BLUE if place == "device" else GREEN
        panels.append(bars(len(own), mark("bar", encoding, f"datum.place === '{place}'", color=colour)))
        rows += own
    note = "Summed over ranks and steps. Threads and streams overlap, so this is work and not latency."
    return Drawing({"vconcat": panels}, rows, note)


OPS = ChartKind(
    "ops",
    "Top ops",
    query("chart_ops"),
    _draw_ops,
)
