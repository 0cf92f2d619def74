"""Every kind of chart, and making them from a lake."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from tracemill.analysis.diff import diff
from tracemill.analysis.inspection.command import inspect
from tracemill.analysis.trend import trend
from tracemill.errors import TracemillError, UsageError, unknown_name
from tracemill.lake.catalog import filled
from tracemill.lake.database import Database, Row
from tracemill.lake.parsing import sql_text
from tracemill.report import (
    breakdown,
    memory,
    npu,
    operators,
    plan,
    precision,
    roofline,
    serving,
    statistics,
    timeline,
    timing,
)
from tracemill.report.changes import diff_chart
from tracemill.report.chart import Chart, ChartKind
from tracemill.report.inspection import inspection_chart
from tracemill.report.trend import trend_chart

# A run's name; or those of a reference and a target.
Subject = tuple[str, ...]

RUN_CHARTS = (
    timeline.TIMELINE,
    timeline.SLOWEST_STEP,
    breakdown.STEPS,
    timing.ITERATIONS,
    serving.SERVING,
    operators.OPERATORS,
    roofline.ROOFLINE,
    timing.DEVICE_TIME,
    timing.BANDWIDTH,
    timing.STRAGGLERS,
    timing.OPS,
    memory.MEMORY,
    npu.CYCLES,
    npu.TRAFFIC,
    statistics.STATISTICS,
)
COMPARISON_CHARTS = (precision.SQNR, precision.TRADEOFFS, plan.PLAN)

_KINDS = {kind.name: kind for kind in (*RUN_CHARTS, *COMPARISON_CHARTS)}


def make_charts(database: Database, kind: ChartKind, subjects: Sequence[Subject]) -> dict[Subject, Chart]:
    """For each subject that has the data. One query serves them all, as planning one takes longer than running it."""
    runs = {run for subject in subjects for run in subject}
    if not runs:
        return {}
    picked = database.rows(_sql(kind.pick, kind.keys, subjects)) if kind.pick else []
    if kind.pick and not picked:
        return {}
    charts = {}
    found = database.rows(_sql(kind.sql, kind.keys, subjects, picked), runs=runs)
    for subject, group in groupby(found, lambda row: tuple(row[key] for key in kind.keys)):
        rows = list(group)
        drawing = kind.draw([{key: value for key, value in row.items() if key not in kind.keys} for row in rows])
        if drawing.rows:
            sql = _sql(kind.sql, kind.keys, [subject], [row for row in picked if (row["run"],) == subject])
            charts[subject] = Chart(kind.name, kind.title, sql, rows, drawing)
    return charts


def one_chart(database: Database, name: str, runs: Subject) -> Chart:
    if name not in (names := (*_KINDS, "diff", "inspect", "trend")):
        raise unknown_name("chart", name, names)
    if name == "trend":
        if chart := trend_chart(trend(database, runs, {}, None)):
            return chart
        raise TracemillError("There is nothing to draw as 'trend'. It needs two runs with one measure.")
    runs, op = (runs[:2], runs[2]) if name == "inspect" and len(runs) == 3 else (runs, None)
    count = len(_KINDS[name].keys) if name in _KINDS else 2
    if len(runs) != count:
        raise UsageError(f"The chart '{name}' is of {'one run' if count == 1 else 'two runs'}, not of {len(runs)}.")
    with database.current():
        for run in runs:
            database.require_run(run)
        if name in _KINDS:
            chart = make_charts(database, _KINDS[name], [runs]).get(runs)
        elif name == "inspect":
            chart = inspection_chart(inspect(database, runs[0], runs[1], op, {}))
        else:
            chart = diff_chart(diff(database, runs[0], runs[1]))
    if chart is None:
        hint = (
            " Compare them first; time against error also needs their times." if count == 2 and name in _KINDS else ""
        )
        if name == "plan":
            hint = " Compare them first. The target also needs measured sensitivities."
        if name == "roofline":
            hint = " It needs matrix products, convolutions or attention, profiled with record_shapes=True."
        raise TracemillError(f"There is nothing to draw as '{name}' for {' and '.join(map(repr, runs))}.{hint}")
    return replace(chart, title=f"{chart.title}: {' against '.join(reversed(runs))}")


def _sql(template: str, keys: tuple[str, ...], subjects: Sequence[Subject], picked: Sequence[Row] = ()) -> str:
    parts = {
        "chosen": _condition(keys, subjects),
        "picked": ", ".join(f"({', '.join(map(_literal, row.values()))})" for row in picked),
        "sources": f"source_id IN ({', '.join(sql_text(row['source_id']) for row in picked)})",
    }
    return filled(template, parts)


def _condition(keys: tuple[str, ...], subjects: Sequence[Subject]) -> str:
    if len(keys) == 1 and len(subjects) > 1:
        return f"{keys[0]} IN ({', '.join(sql_text(run) for (run,) in subjects)})"
    conditions = [
        " AND ".join(f"{key} = {sql_text(run)}" for key, run in zip(keys, each, strict=True)) for each in subjects
    ]
    return conditions[0] if len(conditions) == 1 else f"({' OR '.join(conditions)})"


def _literal(value: str | int | None) -> str:
    return "NULL" if value is None else sql_text(value) if isinstance(value, str) else f"{value:d}::BIGINT"
