"""Ops that came, went, or are called more often or on other shapes. Counts have no noise, so one run shows it."""

from collections import defaultdict
from collections.abc import Sequence

from tracemill.display.units import figure, shortened
from tracemill.lake.catalog import query
from tracemill.lake.database import Database, Row

_NAMED = 4


def recounts_of(database: Database, runs: Sequence[str]) -> dict[str, list[str]]:
    """For each run, what differs from the one before it. New ops come first, then the costliest."""
    found = defaultdict(list)
    for row in database.rows(query("recounts"), list(runs), runs=runs):
        found[row["run"]].append(_described(row))
    return found


def in_brief(recounts: Sequence[str]) -> str:
    more = f"; and {len(recounts) - _NAMED:,} more" if len(recounts) > _NAMED else ""
    return "; ".join(recounts[:_NAMED]) + more


def _described(row: Row) -> str:
    op, before, after = shortened(row["op"], 80), row["earlier_calls"], row["calls"]
    if not before:
        return f"{op} appeared"
    if not after:
        return f"{op} is gone"
    if row["has_other_calls"]:
        return f"{op} runs {figure(round(after, 1))} times a step, not {figure(round(before, 1))}"
    return f"{op} has other shapes" + (f", such as {shortened(row['new_shapes'], 80)}" if row["new_shapes"] else "")
