"""Gather a lake's findings and charts into one HTML file that works offline."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import islice
from pathlib import Path

from jinja2 import Template

from tracemill.analysis.comparisons import Comparison, comparisons_of
from tracemill.analysis.diff import Diff, diff
from tracemill.analysis.findings import Finding, findings_of
from tracemill.analysis.inspection.command import fault_of, inspect
from tracemill.analysis.outputs import drafted
from tracemill.analysis.summary import RunSummary, iteration_times
from tracemill.display.units import figure, plural
from tracemill.errors import TracemillError
from tracemill.lake.catalog import query
from tracemill.lake.database import Database
from tracemill.report.changes import diff_chart
from tracemill.report.chart import Chart
from tracemill.report.charts import COMPARISON_CHARTS, RUN_CHARTS, make_charts
from tracemill.report.inspection import inspection_chart
from tracemill.report.privacy import path_remover
from tracemill.report.tables import MOST_ROWS, TEMPLATES, Table, problem_rows, run_rows
from tracemill.report.vega import vega_script

DEFAULT_NAME = "report.html"
# With Vega's 0.9 MB and the tables, this keeps a page under 5 MB.
MOST_CHART_BYTES = 3_000_000
MOST_CHARTED = 100
_MOST_OPEN = 16
# These charts take 30 to 150 kB each, so only the first few runs with traces get them.
_DETAILED = ("timeline", "roofline")
_MOST_DETAILED = 8
_MOST_MARKERS = 10


@dataclass(frozen=True)
class KnownResults:
    """What the caller has already, so that it is not computed again."""

    summaries: Sequence[RunSummary]
    comparisons: Sequence[Comparison]
    findings: Sequence[Finding] | None


@dataclass
class Section:
    title: str
    # The run whose findings lead here.
    run: str
    lines: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    # By name, each chart that fits on the page, as JSON.
    specs: dict[str, str] = field(default_factory=dict)


def write_report(
    database: Database,
    output: Path | None,
    runs: Sequence[str] | None,
    diffs: Sequence[tuple[str, str]],
    known: KnownResults,
) -> Path:
    """Report on `runs`, by default all, and on their comparisons."""
    path = output or database.store.root / DEFAULT_NAME
    with database.current():
        runs = runs or [row["run"] for row in run_rows(database, None)]
        names = list(dict.fromkeys([*runs, *(run for pair in diffs for run in pair)]))
        for run in names:
            database.require_run(run)
        findings = findings_of(database, names) if known.findings is None else known.findings
        sections = _sections(database, names, diffs, findings, known)
        library = vega_script() if any(section.specs for section in sections) else None
        page = _template(database, library).render(
            title=", ".join(names) if 0 < len(names) <= 3 else plural(len(names), "run"),
            version=version("tracemill"),
            findings=findings[:MOST_ROWS],
            more_findings=max(0, len(findings) - MOST_ROWS),
            anchors={section.run: number for number, section in reversed(list(enumerate(sections)))},
            runs=Table.of(run_rows(database, names)),
            sections=sections,
            most_open=_MOST_OPEN,
            most_detailed=_MOST_DETAILED if len(_traced(database, names)) > _MOST_DETAILED else None,
            uncharted=max(0, len(names) - MOST_CHARTED),
            problems=Table.of(problem_rows(database, names) if names else []),
            library=library,
        )
    with drafted(path, database.store, is_chosen=output is not None) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def _template(database: Database, library: str | None) -> Template:
    """Every text on the page passes through one filter, except Vega's own script."""
    roots = [root for run in database.manifest.runs.values() for root in run.roots]
    private = path_remover([*roots, str(database.store.root)])

    def filtered(value: object) -> object:
        return type(value)(private(str(value))) if isinstance(value, str) and value != library else value

    return TEMPLATES.overlay(finalize=filtered, cache_size=0).get_template("page.html")


def _sections(
    database: Database,
    names: list[str],
    diffs: Sequence[tuple[str, str]],
    findings: Sequence[Finding],
    known: KnownResults,
) -> list[Section]:
    """Runs with findings come first, and a run's comparisons before its own charts."""
    runs = list(dict.fromkeys([*(finding.run for finding in findings), *names]))[:MOST_CHARTED]
    pairs = [(c.reference, c.target) for c in database.manifest.comparisons if c.target in runs][:MOST_CHARTED]
    found = [*_comparison_sections(database, pairs, known.comparisons), *_diff_sections(database, runs, pairs, diffs)]
    found += _run_sections(database, runs, known.summaries)
    order = {run: place for place, run in enumerate(runs)}
    sections = sorted(found, key=lambda section: order.get(section.run, -1))
    room = MOST_CHART_BYTES
    for section in sections:
        # A large timeline must not cost a run its other charts.
        for is_detailed in (False, True):
            charts = [chart for chart in section.charts if (chart.name in _DETAILED) == is_detailed]
            # `<` is spelt out, so that no name can end the script that holds it.
            specs = {c.name: json.dumps(c.spec, separators=(",", ":")).replace("<", "\\u003c") for c in charts}
            # Escaping makes the SQL longer.
            if (size := sum(map(len, specs.values())) + sum(len(chart.sql) * 5 // 4 for chart in charts)) <= room:
                section.specs, room = section.specs | specs, room - size
    return [section for section in sections if section.lines or section.charts or section.tables]


def _traced(database: Database, runs: list[str]) -> list[str]:
    traced = {source.run for source in database.manifest.sources.values() if "trace_events" in source.tables}
    return [run for run in runs if run in traced]


def _run_sections(database: Database, runs: list[str], known: Sequence[RunSummary]) -> list[Section]:
    sections = {run: Section(run, run) for run in runs}
    detailed = _traced(database, runs)[:_MOST_DETAILED]
    for kind in RUN_CHARTS:
        subjects = [(run,) for run in (detailed if kind.name in _DETAILED else runs)]
        for (run,), chart in make_charts(database, kind, subjects).items():
            sections[run].charts.append(chart)
    for section in sections.values():
        section.charts = [chart for chart in section.charts if not _repeats(chart, section.charts)]
    times = {summary.run: summary.iterations for summary in known}
    times |= iteration_times(database, [run for run in runs if run not in times])
    for run, section in sections.items():
        for time in times.get(run, [])[:_MOST_MARKERS]:
            section.lines.append(f"An iteration takes {time.describe()} ({time.kind}).")
    failed = database.rows(query("report_failed_ops"), runs, runs=runs)
    for run in {row["run"] for row in failed}:
        own = [row | {"run": None} for row in failed if row["run"] == run]
        sections[run].tables["The first ops that failed verification"] = Table.of(own)
    return list(sections.values())


def _repeats(chart: Chart, beside: list[Chart]) -> bool:
    """A single step is told in words, and an NPU's ops have a chart of their own."""
    if chart.name == "ops" and any(other.name == "npu_cycles" for other in beside):
        return all(row["total_cycles"] is not None for row in chart.rows)
    return chart.name == "iterations" and sum(row["samples"] for row in chart.rows) == 1


def _comparison_sections(
    database: Database, pairs: Sequence[tuple[str, str]], known: Sequence[Comparison]
) -> list[Section]:
    if not pairs:
        return []
    sections: dict[tuple[str, ...], Section] = {
        pair: Section(f"Precision: {pair[1]} against {pair[0]}", pair[1]) for pair in pairs
    }
    comparisons = {(each.reference_run, each.target_run): each for each in known}
    missing = comparisons_of(database, [pair for pair in pairs if pair not in comparisons])
    for comparison in (*comparisons.values(), *missing):
        if section := sections.get((comparison.reference_run, comparison.target_run)):
            section.lines.append(_described(comparison))
    for kind in COMPARISON_CHARTS:
        for pair, chart in make_charts(database, kind, pairs).items():
            sections[pair].charts.append(chart)
    # Each reads two tensors again.
    for pair in islice((pair for pair in pairs if fault_of(database, *pair)), _MOST_DETAILED):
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


def _diff_sections(
    database: Database, runs: list[str], compared: Sequence[tuple[str, str]], asked: Sequence[tuple[str, str]]
) -> Iterator[Section]:
    """Those that were asked for; else those of compared runs, or of the only two, if they ran the same ops."""
    for base, new in asked:
        yield _diff_section(diff(database, base, new))
    likely = compared or ([(min(runs), max(runs))] if len(runs) == 2 else [])
    has_steps = {row["run"] for row in database.rows("SELECT DISTINCT run FROM iterations")} if likely else set()
    timed = [pair for pair in likely if has_steps.issuperset(pair)]
    for base, new in () if asked else timed[:3]:
        result = diff(database, base, new)
        in_both = sum(op["change"] not in ("added", "removed") for op in result.ops)
        if result.iteration and (compared or in_both >= len(result.ops) / 2):
            yield _diff_section(result)


def _diff_section(result: Diff) -> Section:
    section = Section(f"Speed: {result.new} against {result.base}", result.new)
    changes = [result.iteration, *result.other_iterations[:9]] if result.iteration else []
    section.lines = [line.strip() for change in changes for line in change.describe()] or [
        f"Cannot be compared: {result.problem}."
    ]
    section.charts = list(filter(None, [diff_chart(result)]))
    if result.bandwidth:
        section.tables["Bandwidth"] = Table.of(result.bandwidth, 10)
    return section
