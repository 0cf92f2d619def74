"""All the SQL that answers depend on: the models, and the macros that the rule tables become.

Joining names to a table of patterns would compile each pattern once per row. A macro's patterns are constants.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from tracemill.lake.catalog import Level, Models, behind, packaged_models
from tracemill.lake.manifest import digest
from tracemill.lake.parsing import sql_text
from tracemill.lake.rules import DeviceRule, Rule, Rules, load_rules
from tracemill.lake.schema import TABLES
from tracemill.lake.scope import KEYS

_KERNEL = "name, namespace, template"
_DEVICE = "name, processors"
# For the sentences of findings.
_PROSE = {
    "shown_duration": (
        "ns",
        "CASE WHEN ns >= 999_995_000_000 THEN printf('%,d s', round(ns / 1e9)::BIGINT) "
        "WHEN ns >= 999_500_000 THEN printf('%.2f s', ns / 1e9) WHEN ns >= 999_500 "
        "THEN printf('%.3g ms', ns / 1e6) ELSE printf('%.3g us', ns / 1e3) END",
    ),
    "shown_size": (
        "bytes",
        "CASE WHEN bytes >= 999_500_000_000 THEN printf('%.2f TB', bytes / 1e12) "
        "WHEN bytes >= 999_500_000 THEN printf('%.3g GB', bytes / 1e9) WHEN bytes >= 999_500 "
        "THEN printf('%.3g MB', bytes / 1e6) WHEN bytes >= 999.5 THEN printf('%.3g kB', bytes / 1e3) "
        "ELSE printf('%.0f B', bytes / 1) END",
    ),
    # As `figure` in display/units.py.
    "shown_number": (
        "number, digits",
        "CASE WHEN abs(number) BETWEEN 1000 - 500 / pow(10, digits) AND 1e15 THEN printf('%,d', round(number)::BIGINT) "
        "ELSE printf('%.' || digits || 'g', number::DOUBLE) END",
    ),
    # With enough digits to tell it from 1.
    "shown_gain": (
        "gain",
        "CASE WHEN abs(gain) BETWEEN 999.5 AND 1e15 THEN printf('%,d', round(gain)::BIGINT) ELSE "
        "printf('%.' || greatest(3, 2 - floor(log10(greatest(abs(gain - 1), 1e-9))))::INTEGER || 'g', gain) END",
    ),
    "shown_list": ("items", "array_to_string(items[:8], ', ') || if(len(items) > 8, ', ...', '')"),
}


@dataclass(frozen=True)
class Definitions:
    models: Models
    # Each macro's statement, by its name.
    macros: dict[str, str]

    def stored_at(self, level: Level) -> list[str]:
        return [name for name, model in self.models.items() if model.stored == level]

    @cached_property
    def of_data(self) -> set[str]:
        """The relations whose rows come from data files, and not from the manifest or from constants alone."""
        names = {f"raw_{name}" for name in TABLES}
        for name, model in self.models.items():
            names |= {name} if model.stored or "needs" in model.settings or not names.isdisjoint(model.reads) else set()
        return names

    @cached_property
    def digests(self) -> dict[Level, str]:
        """What tells stored tables from those of other SQL, other rules or another DuckDB, whose hashes may differ."""
        import duckdb

        texts = {name: (m.query, m.settings, _code_of(m.settings.get("function"))) for name, m in self.models.items()}
        parts = {level: sorted(behind(self.stored_at(level), self.models, through_stored=True)) for level in KEYS}
        return {
            level: digest(level, duckdb.__version__, [texts.get(name) or self.macros.get(name) for name in names])
            for level, names in parts.items()
        }


def packaged_definitions() -> Definitions:
    """With the user's rules, and without the user's views, which are never stored."""
    return _with_macros(tuple(rule_macros(load_rules()).items()))


@cache
def _with_macros(macros: tuple[tuple[str, str], ...]) -> Definitions:
    return Definitions(packaged_models(), dict(macros))


@cache
def _code_of(function: str | None) -> str | None:
    spec = function and find_spec(function.rpartition(".")[0])
    return Path(str(spec.origin)).read_text("utf-8") if spec else None


def rule_macros(rules: Rules) -> dict[str, str]:
    """Each macro's statement, by its name. It gives the answer of the first rule that fits, and NULL if none does."""
    bodies = _PROSE | {
        "rule_family": (_KERNEL, _first_answer([(rule, rule.family) for rule in rules.kernel])),
        "rule_acts_as": (_KERNEL, _first_answer([(rule, rule.acts_as) for rule in rules.kernel])),
        "rule_collective": ("name", _first_answer([(rule, rule.collective) for rule in rules.collective])),
        "rule_marker": ("name", _first_answer([(rule, rule.marker) for rule in rules.step])),
        "rule_is_launcher": ("name", _any_fits(rules.launcher)),
        "rule_is_tf32": ("name", _any_fits(rules.tf32)),
        "rule_peak_gb_s": (_DEVICE, _first_figure([(rule, str(rule.gb_s)) for rule in rules.device])),
        "rule_peak_tflop_s": (
            f"{_DEVICE}, dtype",
            _first_figure([(rule, _peak_by_dtype(rule)) for rule in rules.device]),
        ),
    }
    thresholds = {each.name: each for each in reversed(rules.threshold)}
    rows = (
        f"{{name: {sql_text(name)}, value: {each.value}::DOUBLE, reason: {sql_text(each.reason)}}}"
        for name, each in sorted(thresholds.items())
    )
    bodies["rule_thresholds"] = "", f"[{', '.join(rows)}]"
    macros = {name: f"CREATE OR REPLACE MACRO {name}({inputs}) AS {body};" for name, (inputs, body) in bodies.items()}
    for name, each in thresholds.items():
        literal = f"{each.value}::DOUBLE" if isinstance(each.value, float) else each.value
        macros[name] = f"CREATE OR REPLACE MACRO threshold.{name}() AS {literal};"
    return macros


def _first_answer(answers: Sequence[tuple[Rule, str | None]]) -> str:
    while answers and answers[-1][1] is None:
        answers = answers[:-1]
    branches = (
        f"\n    WHEN {_any_fits(rule for rule, _ in same)} THEN {'NULL' if answer is None else sql_text(answer)}"
        for answer, same in groupby(answers, key=lambda pair: pair[1])
    )
    return f"CASE{''.join(branches)}\nEND"


def _first_figure(figures: Sequence[tuple[DeviceRule, str]]) -> str:
    branches = (
        f"\n    WHEN {_any_fits([rule])} AND coalesce(processors >= {rule.processors}, true) THEN ({figure})::DOUBLE"
        for rule, figure in figures
    )
    return f"CASE{''.join(branches)}\nEND"


def _peak_by_dtype(rule: DeviceRule) -> str:
    branches = "".join(f" WHEN {sql_text(dtype)} THEN {peak}" for dtype, peak in rule.tflop_s.items())
    return f"CASE dtype{branches} END" if branches else "NULL"


def _any_fits(rules: Iterable[Rule]) -> str:
    tables = [rule.patterns for rule in rules]
    names = "|".join(f"(?:{patterns['name']})" for patterns in tables if len(patterns) == 1)
    merged = [{"name": names}] * bool(names) + [patterns for patterns in tables if len(patterns) > 1]
    return " OR ".join(
        " AND ".join(f"regexp_matches({part}, {sql_text(pattern)}, 'i')" for part, pattern in patterns.items())
        for patterns in merged
    )
