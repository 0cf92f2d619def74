"""The chart of what a server's batch size buys."""

from tracemill.lake.catalog import query
from tracemill.lake.database import Row
from tracemill.report.chart import ChartKind, Drawing
from tracemill.report.drawing import WIDTH, canvas, category, known, mark, number, part_shown, quantity, rescaled, text


def _draw(found: list[Row]) -> Drawing:
    rows, unit = rescaled(found, "step_ns")
    tokens = [row["tokens"] for row in rows]
    scale = {"type": "log", "base": 2, "domain": [min(tokens) / 1.5, max(tokens) * 1.5], "nice": False}
    tooltips = [text("marker"), *(number(name, name, ",d") for name in ("requests", "tokens", "steps"))]
    tooltips += [unit.tooltip("step_ns", "median step"), number("tokens_per_s", "tokens per second", ",.0f")]
    shared = {
        "x": quantity("tokens", title="tokens in the step", scale=scale, axis={"format": ",d"}),
        "color": category("marker", title=None),
        "tooltip": known(rows, *tooltips, number("padding_share", "padding", ".0%")),
    }
    figures = quantity("step_ns", title=unit.title("step time")), quantity("tokens_per_s", title="tokens per second")
    panels = [canvas(mark("point", shared | {"y": y}, filled=True, size=60), height=150, width=WIDTH) for y in figures]
    note = (
        "One point for each kind and size of step. In decoding, the step time is what a request waits for each token."
    )
    return Drawing({"vconcat": panels}, rows, note + part_shown(found, "the longest", "sizes"))


SERVING = ChartKind("serving", "Time per step and throughput by batch size", query("chart_serving"), _draw)
