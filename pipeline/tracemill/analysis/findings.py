"""What stands out in some runs."""

from collections.abc import Collection
from dataclasses import dataclass

from tracemill.analysis.records import columns_of
from tracemill.lake.database import Database


@dataclass(frozen=True)
class Finding:
    """A row of `findings`."""

    run: str
    kind: str
    effect: float | None
    finding: str
    saving_ns: float | None
    saving_share: float | None
    claim: str = ""
    evidence: str | None = None
    remedy: str | None = None
    together_ns: float | None = None
    culprit_ranks: list[int] | None = None
    culprit_op: str | None = None
    saving_text: str | None = None


def findings_of(database: Database, runs: Collection[str] | None) -> list[Finding]:
    """Of these runs, or of all; in the view's order."""
    sql = f"SELECT {columns_of(Finding)} FROM findings"
    if runs is None:
        return [Finding(**row) for row in database.rows(sql)]
    with database.current():
        for run in runs:
            database.require_run(run)
        return [Finding(**row) for row in database.rows(f"{sql} WHERE run IN ?", list(runs), runs=runs)] if runs else []
