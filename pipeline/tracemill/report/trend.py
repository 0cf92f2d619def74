"""The chart of a job's figures over its runs."""

from itertools import groupby

from tracemill.analysis.trend import MEASURES, Trend
from tracemill.display.units import shortened
from tracemill.lake.database import Row
from tracemill.report.chart import Chart, Drawing, Spec
from tracemill.report.drawing import BLUE, GREY, RED, canvas, known, mark, quantity, rescaled, text

MOST_RUNS = 400
_MOST_PANELS = 6
_UNITS = {"gb_s": "GB/s", "db": "dB"}


def trend_chart(trend: Trend) -> Chart | None:
    runs = trend.runs[-MOST_RUNS:]
    places = {run: place for place, run in enumerate(runs)}
    rows: list[Row] = []
    panels: list[Spec] = []
    recounts = {point.run: point.cause for point in trend.changes if point.measure == "op_counts"}
    for (job, measure, series), group in groupby(trend.points, lambda point: (point.job, point.measure, point.series)):
        points = [point for point in group if point.run in places]
        is_repeat = measure == "mean_step_time" and all(
            p.describe() not in trend.describe() for p in points if p.is_change
        )
        if len(points) < 2 or measure == "op_counts" or is_repeat or len(panels) == _MOST_PANELS:
            continue
        name, unit = MEASURES[measure]
        value, level = f"value_{unit}", f"level_{unit}"
        own = [
            {"panel": len(panels), "place": places[p.run], "run": p.run, "time": p.time and f"{p.time:%Y-%m-%d %H:%M}"}
            | {value: p.value, level: p.level, "is_change": p.is_change, "cause": p.cause, "ops": recounts.get(p.run)}
            | {"label": shortened(p.cause or "", 30)}
            for p in points
        ]
        own, scaled = (own, None) if unit in _UNITS else rescaled(own, value, level)
        title, where = f"{name} ({scaled.name if scaled else _UNITS[unit]})", f"datum.panel === {len(panels)}"
        x: Spec = {"field": "run", "type": "ordinal", "sort": {"field": "place", "op": "min"}, "title": None}
        x["axis"] = {"labelOverlap": "parity", "labelAngle": -30, "labelLimit": 100}
        tooltips = known(own, *map(text, ("run", "time", "cause", "ops")), quantity(value, title=title, format=",.4~r"))
        y = quantity(value, title=title, scale={"zero": False, "padding": 20})
        layers = (
            mark("line", {"x": x, "y": quantity(level)}, where, color=GREY, interpolate="step"),
            mark("rule", {"x": x, "tooltip": tooltips}, f"{where} && datum.ops", color=GREY, strokeDash=[4, 3]),
            mark("point", {"x": x, "y": y, "tooltip": tooltips}, where, color=BLUE, filled=True, size=50),
            mark("point", {"x": x, "y": y, "tooltip": tooltips}, f"{where} && datum.is_change", color=RED, size=160),
            mark("text", {"x": x, "y": y, "text": text("label")}, f"{where} && datum.is_change", color=RED, dy=-14),
        )
        heading = ", ".join(filter(None, (series, job and f"the job of {job}")))
        panels.append(canvas(*layers, height=150) | ({"title": shortened(heading, 80)} if heading else {}))
        rows += own
    if not panels:
        return None
    note = "A red ring marks the first run of a new level, and a dashed line a run whose ops or shapes changed."
    note += f" These are the latest {MOST_RUNS} runs." * (len(trend.runs) > MOST_RUNS)
    data = [vars(point) for point in trend.points if point.run in places]
    return Chart("trend", "Trend", "SELECT * FROM run_measures", data, Drawing({"vconcat": panels}, rows, note))
