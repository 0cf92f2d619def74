"""The parts of the page: the charts and tables of a run, a comparison, a diff or a trend."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from tracemill.analysis.comparisons import Comparison
from tracemill.analysis.diff import Diff, diff
from tracemill.analysis.findings import Finding
from tracemill.analysis.inspection.command import fault_of, inspect
from tracemill.analysis.trend import trend
from tracemill.display.units import figure, plural
from tracemill.errors import TracemillError
from tracemill.lake.catalog import query
from tracemill.lake.database import Database, Row
from tracemill.report.changes import diff_chart
from tracemill.report.chart import Chart
from tracemill.report.charts import COMPARISON_CHARTS, RUN_CHARTS, make_charts
from tracemill.report.inspection import inspection_chart
from tracemill.report.memory import OLDER
from tracemill.report.tables import Table
from tracemill.report.trend import trend_chart

PROBLEMS = "problems"
# These charts take up to 600 kB each, so only the first few runs with traces get them, and long tables.
DETAILED = ("timeline", "slowest_step", "roofline")
MOST_DETAILED = 8
FEWEST_IN_A_TREND = 4
_LONG_TABLE, _SHORT_TABLE = 120, 10
_MOST_LINES = 10
# For each kind of finding, the charts and tables that show it. It links to the first two that the page has.
SHOWN_BY = {
    "divergence": ("sqnr", "inspect"),
    "anomaly": ("statistics",),
    "wrong_op": ("failed_ops",),
    "hang": ("hung_ranks",),
    "out_of_memory": ("memory", "memory_holders"),
    "memory_growth": ("memory", "memory_holders"),
    "unused_reserve": ("memory",),
    "stall": ("steps", "slowest_step"),
    "straggler": ("timeline", "stragglers"),
    "uneven_ranks": ("timeline", "stragglers"),
    "slow_matmul": ("operator_table", "roofline"),
    "float32_matmul": ("operator_table", "roofline"),
    "unfused_kernels": ("operators", "operator_table"),
    "unknown_graphs": ("operator_table",),
    "unclassified_kernels": ("operators", "operator_table"),
    "dominant_op": ("op_table", "npu_cycles"),
    "exposed_communication": ("device_time", "timeline"),
    "exposed_copies": ("device_time", "timeline"),
    "data_loader": ("timeline", "steps"),
    "sync_in_loop": ("timeline", "op_table"),
    "host_bound": ("timeline", "op_table"),
    **dict.fromkeys(("launch_bound", "pageable_copies", "unbalanced_pipeline", "unexplained_time"), ("timeline",)),
    **dict.fromkeys(("lost_kernels", "lost_launches"), ("timeline",)),
}


@dataclass
class Section:
    title: str
    # The run whose findings lead here.
    run: str | None
    lines: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    # By name, each with its title.
    tables: dict[str, tuple[str, Table]] = field(default_factory=dict)
    # By name, each chart that fits on the page, as JSON.
    specs: dict[str, str] = field(default_factory=dict)
    id: str = ""

    def titles(self) -> Iterator[tuple[str, str]]:
        yield from ((chart.name, chart.title) for chart in self.charts if chart.name in self.specs)
        yield from ((name, title) for name, (title, _) in self.tables.items())


def traced(database: Database, runs: Sequence[str]) -> list[str]:
    found = {source.run for source in database.manifest.sources.values() if "trace_events" in source.tables}
    return [run for run in runs if run in found]


def run_sections(database: Database, runs: list[str], findings: Sequence[Finding], most_detailed: int) -> list[Section]:
    sections = {run: Section(run, run) for run in runs}
    detailed = traced(database, runs)[:most_detailed]
    for kind in RUN_CHARTS:
        subjects = [(run,) for run in (detailed if kind.name in DETAILED else runs)]
        for (run,), chart in make_charts(database, kind, subjects).items():
            sections[run].charts.append(chart)
    for run, section in sections.items():
        kinds = [finding.kind for finding in findings if finding.run == run]
        leading = SHOWN_BY.get(kinds[0], ()) if kinds else ()
        section.charts.sort(key=lambda chart: chart.name not in leading or chart.name == "slowest_step")
        section.charts = [chart for chart in section.charts if _says_something(chart, section.charts, kinds)]
    for name, title, sql in (
        ("hung_ranks", "What each rank waits for", "report_hung_ranks"),
        ("memory_holders", "What holds the memory", "report_memory_holders"),
        ("failed_ops", "The first ops that failed verification", "report_failed_ops"),
        ("operator_table", "Operators, by their time on the device", "report_operators"),
        ("op_table", "Ops, by their self time", "report_ops"),
    ):
        rows: defaultdict[str, list[Row]] = defaultdict(list)
        for row in database.rows(query(sql), runs, _LONG_TABLE, runs=runs):
            rows[row.pop("run")].append(row)
        for run, own in rows.items():
            accused = {finding.culprit_op for finding in findings if finding.run == run}
            is_long = run in runs[:most_detailed] or run in detailed
            sections[run].tables[name] = (
                title,
                Table.of(own, _LONG_TABLE if is_long else _SHORT_TABLE, accused - {None}),
            )
    return list(sections.values())


def _says_something(chart: Chart, beside: list[Chart], findings: list[str]) -> bool:
    """A single figure is a headline, and a table has the ops."""
    names = {other.name for other in beside}
    match chart.name:
        case "iterations":
            return len({row["step"] for row in chart.rows}) > 1
        case "roofline":
            return any(row["peak_tflop_s"] and row["peak_gb_s"] for row in chart.rows)
        case "bandwidth" | "serving":
            return len(chart.rows) > 1
        case "memory":
            held = [row["size_bytes"] for row in chart.rows if row["holder"] != OLDER]
            is_flat = max(held, default=0) < 0.01 * max(row["size_bytes"] for row in chart.rows)
            return not is_flat or any("memory" in SHOWN_BY.get(kind, ()) for kind in findings)
        case "stragglers":
            return any(row["is_straggler"] for row in chart.rows) or "uneven_ranks" in findings
        case "ops":
            return names.isdisjoint(("operators", "npu_cycles")) and len(chart.rows) > 1
    return True


def comparison_sections(database: Database, comparisons: Sequence[Comparison]) -> list[Section]:
    sections: dict[tuple[str, ...], Section] = {
        (c.reference_run, c.target_run): Section(
            f"Precision: {c.target_run} against {c.reference_run}", c.target_run, [_described(c)]
        )
        for c in comparisons
    }
    for kind in COMPARISON_CHARTS:
        for pair, chart in make_charts(database, kind, list(sections)).items():
            sections[pair].charts.append(chart)
    # Each reads two tensors again.
    for pair in islice((pair for pair in sections if fault_of(database, *pair)), MOST_DETAILED):
        try:
            sections[pair].charts[1:1] = filter(None, [inspection_chart(inspect(database, pair[0], pair[1], None, {}))])
        except (TracemillError, OSError):
            sections[pair].lines.append("The fault's values cannot be read. `tracemill inspect` says why.")
    return list(sections.values())


def _described(comparison: Comparison) -> str:
    line = f"{plural(comparison.compared, 'pair')} of tensors were compared."
    if apart := comparison.not_compared + comparison.only_reference + comparison.only_target:
        line += f" {apart:,} more had no partner, or none that fits."
    if comparison.min_sqnr_db == math.inf:
        line += " Their finite values are all equal."
    elif comparison.min_sqnr_db is not None:
        line += f" Over their finite values, the lowest SQNR is {figure(round(comparison.min_sqnr_db, 1))} dB."
    return f"{line} The run's precision is taken to be {comparison.precision}."


def one_job(database: Database, runs: Sequence[str]) -> list[str]:
    """The runs of the job that most of these are of, in order of time."""
    return [row["run"] for row in database.rows(query("report_one_job"), list(runs), runs=runs)] if runs[1:] else []


def trend_section(database: Database, job: Sequence[str]) -> Section:
    found = trend(database, job, {}, None)
    charts = list(filter(None, [trend_chart(found)]))
    return Section(f"Trend of {plural(len(job), 'run')}", None, found.describe()[-_MOST_LINES:], charts)


def diff_sections(
    database: Database, asked: Sequence[tuple[str, str]], likely: Sequence[tuple[str, str]]
) -> list[Section]:
    """Those that were asked for, or else the first few of the likely ones that have a time in common."""
    if asked or not likely:
        return [_diff_section(diff(database, base, new)) for base, new in asked]
    has_steps = {row["run"] for row in database.rows("SELECT DISTINCT run FROM iterations")}
    results = (diff(database, *pair) for pair in islice(filter(has_steps.issuperset, likely), 3))
    return [_diff_section(result) for result in results if result.iteration]


def _diff_section(result: Diff) -> Section:
    section = Section(f"Speed: {result.new} against {result.base}", result.new)
    changes = [result.iteration, *result.other_iterations[: _MOST_LINES - 1]] if result.iteration else []
    section.lines = [line.strip() for change in changes for line in change.describe()] or [
        f"Cannot be compared: {result.problem}."
    ]
    section.charts = list(filter(None, [diff_chart(result)]))
    if result.bandwidth:
        section.tables["bandwidth_table"] = "Bandwidth", Table.of(result.bandwidth, _SHORT_TABLE)
    return section
