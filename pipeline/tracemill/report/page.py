"""Gather a lake's findings and charts into one HTML file that works offline."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from jinja2 import Template

from tracemill.analysis.comparisons import Comparison, comparisons_of
from tracemill.analysis.findings import Finding, findings_of
from tracemill.analysis.outputs import drafted
from tracemill.analysis.summary import RunSummary, summaries_of
from tracemill.display.units import plural
from tracemill.lake.database import Database
from tracemill.report import sections as parts
from tracemill.report.overview import card_of
from tracemill.report.privacy import path_remover
from tracemill.report.sections import DETAILED, Section
from tracemill.report.tables import MOST_ROWS, TEMPLATES, Table, problem_rows, run_rows
from tracemill.report.vega import vega_script

DEFAULT_NAME = "report.html"
# With Vega's 0.9 MB and the findings, this keeps a page under 5 MB.
MOST_CHART_BYTES = 3_300_000
MOST_CHARTED = 100
_MOST_OPEN = 16


@dataclass(frozen=True)
class KnownResults:
    """What the caller has already, so that it is not computed again."""

    summaries: Sequence[RunSummary]
    comparisons: Sequence[Comparison]
    findings: Sequence[Finding] | None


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
        job = parts.one_job(database, names)
        trends = [parts.trend_section(database, job)] if len(job) >= parts.FEWEST_IN_A_TREND else []
        # After a trend the latest runs matter most, and otherwise those with findings.
        latest = job[::-1] if trends else []
        charted = list(dict.fromkeys([*latest[:1], *(f.run for f in findings if f.run not in latest), *latest, *names]))
        charted = charted[:MOST_CHARTED]
        comparisons = _comparisons(database, charted, known.comparisons)
        compared = [(each.reference_run, each.target_run) for each in comparisons]
        likely = compared or ([(job[0], job[1])] if len(job) == len(names) == 2 else [])
        most_detailed = 2 if latest[-1:] and len(job) == len(names) else parts.MOST_DETAILED
        found = [*parts.comparison_sections(database, comparisons), *parts.diff_sections(database, diffs, likely)]
        found += parts.run_sections(database, charted, findings, most_detailed)
        order = {run: place for place, run in enumerate(charted)}
        sections = _fitted([*trends, *sorted(found, key=lambda section: order.get(section.run or "", -1))])
        summaries = {summary.run: summary for summary in known.summaries}
        summaries |= {
            each.run: each for each in summaries_of(database, [run for run in charted if run not in summaries])
        }
        shown = [finding for finding in findings if finding.run in order][:MOST_ROWS]
        library = vega_script() if any(section.specs for section in sections) else None
        page = _template(database, library).render(
            title=", ".join(names) if 0 < len(names) <= 3 else plural(len(names), "run"),
            version=version("tracemill"),
            trends=trends,
            cards=[card_of(summaries[run], comparisons, shown, sections) for run in charted],
            more_findings=len(findings) - len(shown),
            runs=Table.of(run_rows(database, names)),
            sections=sections[len(trends) :],
            most_open=1 + len(names) - len(job) if trends else _MOST_OPEN,
            most_detailed=most_detailed if len(parts.traced(database, names)) > most_detailed else None,
            uncharted=max(0, len(names) - MOST_CHARTED),
            problems=Table.of(problem_rows(database, names) if names else []),
            library=library,
        )
    with drafted(path, database.store, is_chosen=output is not None) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def _comparisons(database: Database, runs: list[str], known: Sequence[Comparison]) -> list[Comparison]:
    pairs = [(c.reference, c.target) for c in database.manifest.comparisons if c.target in runs][:MOST_CHARTED]
    found = {(each.reference_run, each.target_run): each for each in known}
    missing = comparisons_of(database, [pair for pair in pairs if pair not in found])
    found |= {(each.reference_run, each.target_run): each for each in missing}
    return [found[pair] for pair in pairs if pair in found]


def _template(database: Database, library: str | None) -> Template:
    """Every text on the page passes through one filter, except Vega's own script."""
    roots = [root for run in database.manifest.runs.values() for root in run.roots]
    private = path_remover([*roots, str(database.store.root)])

    def filtered(value: object) -> object:
        return type(value)(private(str(value))) if isinstance(value, str) and value != library else value

    return TEMPLATES.overlay(finalize=filtered, cache_size=0).get_template("page.html")


def _fitted(sections: list[Section]) -> list[Section]:
    """Give the sections their ids and as many of their charts as there is room for, in order."""
    room = MOST_CHART_BYTES - sum(table.size for section in sections for _, table in section.tables.values())
    # A large timeline must not cost another run its small charts.
    for is_detailed in (False, True):
        for section in sections:
            for chart in (chart for chart in section.charts if (chart.name in DETAILED) == is_detailed):
                # `<` is spelt out, so that no name can end the script that holds it.
                spec = json.dumps(chart.spec, separators=(",", ":")).replace("<", "\\u003c")
                # Escaping makes the SQL longer.
                if (size := len(spec) + len(chart.sql) * 5 // 4) <= room:
                    section.specs[chart.name], room = spec, room - size
    kept = [section for section in sections if section.lines or section.charts or section.tables]
    for number, section in enumerate(kept):
        section.id = f"section-{number}"
    return kept
