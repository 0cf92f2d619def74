"""Turn the rule tables into the macros that the views call.

Joining names to a table of patterns would compile each pattern once per row. A macro's patterns are constants.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby

from tracemill.lake.quoting import sql_text
from tracemill.lake.rules import DeviceRule, Rule, Rules

_KERNEL = "name, namespace, template"


def rule_macros(rules: Rules) -> dict[str, str]:
    """Each macro's statement, by its name. It gives the answer of the first rule that fits, and NULL if none does."""
    bodies = {
        "rule_family": (_KERNEL, _first_answer([(rule, rule.family) for rule in rules.kernel])),
        "rule_acts_as": (_KERNEL, _first_answer([(rule, rule.acts_as) for rule in rules.kernel])),
        "rule_collective": ("name", _first_answer([(rule, rule.collective) for rule in rules.collective])),
        "rule_marker": ("name", _first_answer([(rule, rule.marker) for rule in rules.step])),
        # One search rejects nearly every span, and DuckDB runs it once per distinct name.
        "rule_is_launcher": ("name", _any_fits(rules.launcher)),
        "rule_is_marker": ("name", _any_fits(rules.step)),
        "rule_is_tf32": ("name", _any_fits(rules.tf32)),
        "rule_peak_gb_s": ("name", _first_figure([(rule, str(rule.gb_s)) for rule in rules.device])),
        "rule_peak_tflop_s": ("name, dtype", _first_figure([(rule, _peak_by_dtype(rule)) for rule in rules.device])),
    }
    return {name: f"CREATE OR REPLACE MACRO {name}({inputs}) AS {body};" for name, (inputs, body) in bodies.items()}


def _first_answer(answers: Sequence[tuple[Rule, str | None]]) -> str:
    while answers and answers[-1][1] is None:
        answers = answers[:-1]
    branches = (
        f"\n    WHEN {_any_fits(rule for rule, _ in same)} THEN {'NULL' if answer is None else sql_text(answer)}"
        for answer, same in groupby(answers, key=lambda pair: pair[1])
    )
    return f"CASE{''.join(branches)}\nEND"


def _first_figure(figures: Sequence[tuple[Rule, str]]) -> str:
    branches = (f"\n    WHEN {_any_fits([rule])} THEN ({figure})::DOUBLE" for rule, figure in figures)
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
