"""Turn the rule tables into the macros that the views call.

Joining names to a table of patterns would compile each pattern once per row. A macro's patterns are constants.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from tracemill.lake.quoting import sql_text
from tracemill.lake.rules import Rule, Rules

_NOT_COMPUTE = ("communication", "copy", "fill", "wait")
_KERNEL = "name, namespace, template"


def rule_macros(rules: Rules) -> Iterator[str]:
    """Each macro gives the answer of the first rule that fits, and NULL if none does."""
    yield _macro("rule_family", _KERNEL, [(rule, rule.family) for rule in rules.kernel])
    # Most views need only this much, which spares them the many patterns of the compute families.
    kinds = [(rule, rule.family if rule.family in _NOT_COMPUTE else None) for rule in rules.kernel]
    yield _macro("rule_kind", _KERNEL, kinds)
    yield _macro("rule_acts_as", _KERNEL, [(rule, rule.acts_as) for rule in rules.kernel])
    yield _macro("rule_collective", "name", [(rule, rule.collective) for rule in rules.collective])
    yield _macro("rule_marker", "name", [(rule, rule.marker) for rule in rules.step])
    # One search rejects nearly every span, and DuckDB runs it once per distinct name.
    yield f"CREATE OR REPLACE MACRO rule_is_launcher(name) AS {_any_fits(rules.launcher)};"
    yield f"CREATE OR REPLACE MACRO rule_is_marker(name) AS {_any_fits(rules.step)};"


def _macro(name: str, parameters: str, answers: Sequence[tuple[Rule, str | None]]) -> str:
    while answers and answers[-1][1] is None:
        answers = answers[:-1]
    branches = (
        f"\n    WHEN {_any_fits(rule for rule, _ in same)} THEN {'NULL' if answer is None else sql_text(answer)}"
        for answer, same in groupby(answers, key=lambda pair: pair[1])
    )
    return f"CREATE OR REPLACE MACRO {name}({parameters}) AS CASE{''.join(branches)}\nEND;"


def _any_fits(rules: Iterable[Rule]) -> str:
    tables = [rule.patterns for rule in rules]
    names = "|".join(f"(?:{patterns['name']})" for patterns in tables if len(patterns) == 1)
    merged = [{"name": names}] * bool(names) + [patterns for patterns in tables if len(patterns) > 1]
    return " OR ".join(
        " AND ".join(f"regexp_matches({part}, {sql_text(pattern)}, 'i')" for part, pattern in patterns.items())
        for patterns in merged
    )
