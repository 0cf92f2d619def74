"""The chart of quality against size or time, as layers go back to high precision."""

from tracemill.display.units import shortened
from tracemill.lake.catalog import query
from tracemill.lake.database import Row
from tracemill.report.chart import ChartKind, Drawing
from tracemill.report.drawing import BLUE, WHOLE_NUMBERS, canvas, known, mark, number, quantity, rescaled, text


def _draw(found: list[Row]) -> Drawing:
    rows, unit = rescaled([row | {"op": shortened(row["op"] or "none", 120)} for row in found], "predicted_ns")
    if len({row["predicted_mb"] for row in rows}) > 1:
        across = quantity("predicted_mb", title="predicted size (MB)", scale={"zero": False})
    elif all(row["predicted_ns"] is not None for row in rows):
        across = quantity("predicted_ns", title=unit.title("predicted time per inference"), scale={"zero": False})
    else:
        across = quantity("kept", title="layers kept in high precision", axis=WHOLE_NUMBERS)
    tooltips = [text("kept", "layers kept"), text("op", "the last of them")]
    tooltips += [number("predicted_sqnr_db", "SQNR (dB)", ".1f"), unit.tooltip("predicted_ns", "time")]
    tooltips += [number("predicted_kl", "KL (nats)", ".3g"), number("predicted_mb", "size (MB)", ".4g")]
    if rows[0]["predicted_kl"] is None:
        quality = quantity("predicted_sqnr_db", title="predicted output SQNR (dB)", scale={"zero": False})
    else:
        quality = quantity("predicted_kl", title="predicted KL (nats per position)")
    encoding = {"x": across, "y": quality, "order": quantity("kept"), "tooltip": known(rows, *tooltips)}
    note = "Each point keeps one more layer in high precision, the most sensitive first. These are predictions."
    return Drawing(canvas(mark("line", encoding, point=True, color=BLUE, strokeWidth=1.5)), rows, note)


PLAN = ChartKind(
    "plan",
    "Quality against cost, as layers are restored",
    query("chart_plan"),
    _draw,
    ("reference_run", "target_run"),
)
