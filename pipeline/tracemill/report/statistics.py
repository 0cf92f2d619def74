"""The chart of logged statistics."""

from tracemill.display.units import shortened
from tracemill.lake.database import Row
from tracemill.report.chart import ChartKind, Drawing
from tracemill.report.drawing import GREY, RED, WHOLE_NUMBERS, canvas, category, known, mark, number, quantity, text


def _draw(found: list[Row]) -> Drawing:
    first = found[0]
    has_anomaly = first["first_bad_step"] is not None
    keys = ("step", "attempt", "rank", "value", "is_anomaly", "has_nonfinite")
    rows = [{key: row[key] for key in keys} | {"layer": shortened(row["layer"], 120)} for row in found]
    values = [row["value"] for row in found if row["value"] is not None]
    is_wide = bool(values) and min(values) > 0 and max(values) > 100 * min(values)
    statistic = " ".join(filter(None, (first["tensor"], first["stat"]))) or "value"
    attempt = [text("attempt")] * (len({row["attempt"] for row in rows}) > 1)
    step = quantity("step", title="step", axis=WHOLE_NUMBERS)
    scale = {"type": "log" if is_wide else "linear"}
    shared = {
        "x": step,
        "y": quantity("value", title=f"{shortened(statistic, 40)} (magnitude)", scale=scale),
        "detail": [category("layer"), category("attempt")],
        "tooltip": known(
            rows, text("layer"), text("rank"), text("step"), number("value", "magnitude", ".4~g"), *attempt
        ),
    }
    scope = "" if first["rank"] is None else f" This is rank {first['rank']}."
    if attempt:
        scope += " The job was restarted, and each attempt has its own line."
    if any(row["samples"] > 1 for row in found):
        scope += " A point is the largest of its stretch of steps."
    if not has_anomaly:
        lines = mark("line", shared | {"color": category("layer", title=None)}, point={"size": 14}, strokeWidth=1.2)
        note = "No series left its own history. These are the layers that reach the largest values."
        return Drawing(canvas(lines), rows, note + scope)

    start = first["first_bad_step"] if first["last_good_step"] is None else first["last_good_step"]
    onset = {"data": {"values": [{"from": start, "to": first["first_bad_step"]}]}}
    layers = [
        onset | mark("rect", {"x": quantity("from"), "x2": {"field": "to"}}, color=RED, opacity=0.12),
        onset | mark("rule", {"x": quantity("to")}, color=RED, strokeDash=[4, 3]),
    ]
    # Vega warns of a layer that has no rows.
    drawn = {row["is_anomaly"] for row in rows if row["value"] is not None}
    if False in drawn:
        layers.append(
            mark("line", shared, "!datum.is_anomaly", color=GREY, point={"color": GREY, "size": 10}, strokeWidth=1)
        )
    if True in drawn:
        layers.append(
            mark("line", shared, "datum.is_anomaly", color=RED, point={"color": RED, "size": 24}, strokeWidth=2)
        )
    layer = next((row["layer"] for row in rows if row["is_anomaly"]), "")
    when = f"between steps {start} and" if start != first["first_bad_step"] else "at step"
    note = f"Red is {layer}, which went wrong {when} {first['first_bad_step']}; grey is the same in other layers."
    if any(row["is_anomaly"] and row["has_nonfinite"] for row in rows):
        note += " A cross is NaN or infinity."
        crosses = {"x": step, "tooltip": [text("layer"), text("step")]}
        where = "datum.is_anomaly && datum.has_nonfinite"
        layers.append(mark("point", crosses, where, color=RED, shape="cross", filled=True, size=70, y=0))
    return Drawing(canvas(*layers), rows, note + scope)


STATISTICS = ChartKind(
    "statistics",
    "Statistics by step",
    """WITH lines AS (SELECT * FROM tensor_stats WHERE {chosen}),
anomalies AS (SELECT * FROM first_anomaly WHERE {chosen}),
-- The anomaly's statistic, else a magnitude.
shown AS (
    SELECT run, rank, tensor, stat, layer AS bad_layer, last_good_step, first_bad_step, detected_step FROM anomalies
    UNION ALL BY NAME
    SELECT * FROM (SELECT DISTINCT run, rank, tensor, stat FROM lines ANTI JOIN anomalies USING (run))
    QUALIFY row_number() OVER (PARTITION BY run ORDER BY
        list_position(['cur_amax', 'max', 'l2_norm', 'std'], stat), tensor = 'weight', tensor, stat, rank) = 1
),
series AS (
    SELECT *,
        coalesce(layer = bad_layer, false) AS is_anomaly,
        max(abs(value)) FILTER (isfinite(value)) OVER (PARTITION BY lines.run, layer) AS peak,
        -- At most 200 stretches a line. The anomaly's steps stand alone, or a stretch's largest would hide a collapse.
        (dense_rank() OVER (PARTITION BY lines.run ORDER BY step) - 1)
            // ceil(count(DISTINCT step) OVER (PARTITION BY lines.run) / 200)::BIGINT AS stretch,
        if(step IN (last_good_step, first_bad_step, detected_step), step, NULL) AS own_step
    FROM lines
    JOIN shown ON shown.run = lines.run
        AND (shown.rank, shown.tensor, shown.stat) IS NOT DISTINCT FROM (lines.rank, lines.tensor, lines.stat)
)
SELECT
    run, rank, tensor, stat, last_good_step, first_bad_step, layer, is_anomaly, attempt,
    arg_max(step, (abs(value), -step)) AS step, max(abs(value)) FILTER (isfinite(value)) AS value,
    bool_or(NOT isfinite(value)) AS has_nonfinite, count(*) AS samples
FROM series
GROUP BY run, rank, tensor, stat, last_good_step, first_bad_step, layer, is_anomaly, attempt, peak, stretch, own_step
QUALIFY dense_rank() OVER (PARTITION BY run ORDER BY NOT is_anomaly, peak DESC, layer) <= 8
ORDER BY run, layer, attempt, 10""",
    _draw,
)
