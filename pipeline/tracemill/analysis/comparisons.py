"""The comparisons that a lake holds."""

from collections.abc import Collection
from dataclasses import dataclass

from tracemill.analysis.records import columns_of, records_of_comparison
from tracemill.errors import UsageError
from tracemill.lake.database import Database
from tracemill.lake.manifest import ComparisonRecord


@dataclass(frozen=True)
class Comparison:
    """A row of `comparisons`."""

    reference_run: str
    target_run: str
    compared: int
    not_compared: int
    only_reference: int
    only_target: int
    min_sqnr_db: float | None
    precision: str
    is_precision_assumed: bool
    output: str | None
    output_sqnr_db: float | None
    unexamined_ranks: list[int]
    unmatched_mapping: list[str]
    output_kl: float | None = None
    top1_agreement: float | None = None


def stored_comparison(database: Database, reference: str, target: str) -> ComparisonRecord:
    for run in (reference, target):
        database.require_run(run)
    for record in database.manifest.comparisons:
        if (record.reference, record.target) == (reference, target):
            return record
    raise UsageError(f"'{target}' has not been compared with '{reference}'. Compare them first.")


def comparisons_of(database: Database, pairs: Collection[tuple[str, str]]) -> list[Comparison]:
    """Each pair is a reference and a target. One query serves them all."""
    if len(pairs) <= 1:
        return [found for pair in pairs for found in records_of_comparison(database, Comparison, "comparisons", *pair)]
    sql = f"SELECT {columns_of(Comparison)} FROM comparisons WHERE target_run IN ?"
    rows = database.rows(sql, [target for _, target in pairs])
    return [Comparison(**row) for row in rows if (row["reference_run"], row["target_run"]) in pairs]
