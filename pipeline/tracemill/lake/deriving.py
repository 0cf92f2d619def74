"""Compute the rows that a derived table lacks, and say how to read it."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import duckdb

from tracemill.lake.binding import Binder, Definitions
from tracemill.lake.catalog import behind
from tracemill.lake.checksums import Verifier
from tracemill.lake.connection import Connection
from tracemill.lake.derived import Batch, DerivedTable
from tracemill.lake.manifest import digest
from tracemill.lake.pruning import pruned
from tracemill.lake.quoting import sql_text
from tracemill.lake.scope import Scope
from tracemill.lake.script import RAW_RELATIONS, raw_relation
from tracemill.lake.views import Unit, View

# Of dumps, per query. Memory grows with it, and the cost of planning shrinks.
BATCH_BYTES = 600_000_000

# With Python's own, this keeps a process under 1 GB. What does not fit spills to disk.
_USUAL_MEMORY_BYTES = 700_000_000
_KEY_COLUMNS = {"source": "source_id", "run": "run", "comparison": "comparison_id"}


class Deriver:
    """Works on a connection of its own, which no setting or view of the user's can reach."""

    def __init__(
        self,
        root: Path,
        definitions: Definitions,
        verifier: Verifier,
        memory_limit: int | None,
        threads: int | None = None,
    ) -> None:
        self._root = root
        self._definitions = definitions
        self._verifier = verifier
        self._limits = memory_limit, threads
        self._tables: dict[str, DerivedTable] = {}
        self._connection: Connection | None = None
        self._can_write = True

    def lookup(self, view: View, scope: Scope) -> str | None:
        """A query for the view's rows in this scope; None if the lake cannot take those that are missing."""
        assert view.stored_per
        table, versions = self._table(view), scope.versions[view.stored_per]
        batches = table.batches(versions)
        if not _cover(batches, versions) and self._can_write:
            try:
                for names in batches_of(scope, view.stored_per, _lacking(batches, versions), BATCH_BYTES):
                    self._compute(view, scope.only(view.stored_per, names))
            except (OSError, duckdb.IOException):
                self._can_write = False
            batches = table.batches(versions)
        return _select(batches, _KEY_COLUMNS[view.stored_per]) + view.ordering if _cover(batches, versions) else None

    def missing(self, view: View, scope: Scope) -> list[str]:
        """The sources, runs or comparisons without stored rows."""
        assert view.stored_per
        versions = scope.versions[view.stored_per]
        return _lacking(self._table(view).batches(versions), versions)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _compute(self, view: View, scope: Scope) -> None:
        def write(path: Path) -> None:
            connection, binder = self._workbench
            own = pruned(view, scope, self._definitions.views)
            binder.bind(sorted(own.reads), scope, self.lookup)
            copy = f"COPY ({own.query}) TO {sql_text(str(path))} (FORMAT parquet, COMPRESSION lz4_raw)"
            try:
                connection.execute(copy)
            except duckdb.OutOfMemoryException:
                if self._limits[0]:
                    raise
                # Nobody asked for that limit, and some operations cannot spill.
                connection.execute(f"RESET memory_limit; {copy}")

        assert view.stored_per
        self._table(view).add(scope.versions[view.stored_per], write)

    @cached_property
    def _workbench(self) -> tuple[duckdb.DuckDBPyConnection, Binder]:
        memory_limit, threads = self._limits
        self._connection = Connection(memory_limit or _USUAL_MEMORY_BYTES, threads)
        connection = self._connection.duckdb
        # DuckDB's estimates for these filters are 100 times too low, and it would hash the wide side of each join.
        connection.execute(
            "SET preserve_insertion_order = false; SET disabled_optimizers = 'build_side_probe_side,join_order'"
        )
        return connection, Binder(connection, self._root, self._definitions, self._verifier)

    def _table(self, view: View) -> DerivedTable:
        if view.name not in self._tables:
            views = self._definitions.views
            names = sorted(behind([view.name], views))
            queries = [views[name].query for name in names if name in views]
            columns = [raw_relation(name, Scope(), None) for name in names if name in RAW_RELATIONS]
            macros = self._definitions.macros if any(name.startswith("rule_") for name in names) else ()
            sql_digest = digest(queries, columns, macros, duckdb.__version__)
            self._tables[view.name] = DerivedTable(self._root, view.name, sql_digest, self._verifier)
        return self._tables[view.name]


def batches_of(scope: Scope, unit: Unit, names: Sequence[str], most_bytes: int) -> Iterator[set[str]]:
    """At least one, so that an empty table has its columns. Runs and comparisons read little, and go together."""
    sizes = {source.source_id: source.size_bytes for source, _ in scope.sources if unit == "source"}
    batch: set[str] = set()
    filled = 0
    for name in names:
        if batch and filled + sizes.get(name, 0) > most_bytes:
            yield batch
            batch, filled = set(), 0
        batch.add(name)
        filled += sizes.get(name, 0)
    yield batch


def _lacking(batches: list[Batch], units: Iterable[str]) -> list[str]:
    found = {unit for batch in batches for unit in batch.units}
    return [unit for unit in units if unit not in found]


def _cover(batches: list[Batch], units: Iterable[str]) -> bool:
    """Even for no units it takes a batch, which gives the columns."""
    return bool(batches) and not _lacking(batches, units)


def _select(batches: list[Batch], key: str) -> str:
    def files(paths: list[Path]) -> str:
        listed = ", ".join(sql_text(glob.escape(path.as_posix())) for path in paths)
        return f"SELECT * FROM read_parquet([{listed}], hive_partitioning = false)"

    whole = [batch.path for batch in batches if not batch.has_others]
    selects = [files(whole)] if whole else []
    for batch in (batch for batch in batches if batch.has_others):
        selects.append(f"{files([batch.path])} WHERE {key} IN ({', '.join(map(sql_text, batch.units)) or 'NULL'})")
    return f"SELECT * FROM ({' UNION ALL '.join(selects)})"
