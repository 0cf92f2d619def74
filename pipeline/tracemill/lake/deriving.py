"""Compute the rows that a derived table lacks, and say how to read it."""

import glob
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb

from tracemill.lake.binding import Definitions, Lookup
from tracemill.lake.catalog import behind
from tracemill.lake.checksums import Verifier
from tracemill.lake.derived import Batch, DerivedTable
from tracemill.lake.manifest import digest
from tracemill.lake.pruning import pruned
from tracemill.lake.quoting import sql_text
from tracemill.lake.scope import Scope
from tracemill.lake.script import RAW_RELATIONS, raw_relation
from tracemill.lake.views import Unit, View
from tracemill.lake.workbench import Workbench

# Of dumps, per query. Memory grows with it, and the cost of planning shrinks.
BATCH_BYTES = 600_000_000

# DuckDB plans a query on one thread, so a second query fills the idle time. More were no faster.
QUERIES_AT_ONCE = 2
_KEY_COLUMNS = {"source": "source_id", "run": "run", "comparison": "comparison_id"}


class Deriver:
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
        self._memory_limit, self._threads = memory_limit, threads
        self._tables: dict[str, DerivedTable] = {}
        self._workbench: Workbench | None = None
        self._can_write = True

    def lookup(self, view: View, scope: Scope) -> str | None:
        """A query for the view's rows in this scope; None if the lake cannot take those that are missing."""
        assert view.stored_per
        if not (stored := self._stored(view, scope)) and self._can_write:
            try:
                for names in batches_of(scope, view.stored_per, self.missing(view, scope), BATCH_BYTES):
                    self._prepared(view, scope.only(view.stored_per, names), self.lookup)()
            except (OSError, duckdb.IOException):
                self._can_write = False
            return self._stored(view, scope)
        return stored

    def fill(self, views: Sequence[View], scope: Scope) -> None:
        """Compute these tables, which include all that they read, several at a time."""
        run_of = {source.source_id: source.run for source, _ in scope.sources}
        runs = {run_of[u] if view.stored_per == "source" else u for view in views for u in self.missing(view, scope)}
        # Queries that run together share the memory.
        if runs and not self._memory_limit:
            with suppress(OSError, duckdb.IOException):
                self._compute_together(views, scope.only("run", runs))
        for view in views:
            self.lookup(view, scope)

    def missing(self, view: View, scope: Scope) -> list[str]:
        """The sources, runs or comparisons without stored rows."""
        assert view.stored_per
        versions = scope.versions[view.stored_per]
        return _lacking(self._table(view).batches(versions), versions)

    def close(self) -> None:
        if self._workbench:
            self._workbench.close()

    def _stored(self, view: View, scope: Scope) -> str | None:
        assert view.stored_per
        versions = scope.versions[view.stored_per]
        batches = self._table(view).batches(versions)
        # Even for no units it takes a batch, which gives the columns.
        if not batches or _lacking(batches, versions):
            return None
        return _select(batches, _KEY_COLUMNS[view.stored_per]) + view.ordering

    def _compute_together(self, views: Sequence[View], scope: Scope) -> None:
        """All share one binding, so a table that needs another scope is left out, with those that read it."""
        named = {view.name: view for view in views}
        needs = {name: behind([name], self._definitions.views) & named.keys() - {name} for name in named}
        order = TopologicalSorter(needs)
        order.prepare()
        running: dict[Future[None], str] = {}
        # Two queries over a huge file would make each other spill.
        is_huge = any(source.size_bytes > BATCH_BYTES for source, _ in scope.sources)
        pool = ThreadPoolExecutor(1 if is_huge or self._threads == 1 else QUERIES_AT_ONCE)
        try:
            while (ready := order.get_ready()) or running:
                for view in map(named.__getitem__, ready):
                    assert view.stored_per
                    first_batch = next(batches_of(scope, view.stored_per, self.missing(view, scope), BATCH_BYTES))
                    if not first_batch:
                        order.done(view.name)
                    elif len(first_batch) == len(scope.versions[view.stored_per]):
                        running[pool.submit(self._prepared(view, scope, self._stored))] = view.name
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    future.result()
                    order.done(running.pop(future))
        finally:
            pool.shutdown(cancel_futures=True)

    def _prepared(self, view: View, scope: Scope, lookup: Lookup) -> Callable[[], None]:
        """A call that stores the view's rows for this scope. Any thread may make it, until another scope is bound."""
        assert view.stored_per
        table, versions = self._table(view), scope.versions[view.stored_per]
        table.make_folder()
        bench = self._workbench = self._workbench or Workbench(
            self._root, self._definitions, self._verifier, self._memory_limit, self._threads
        )
        own = pruned(view, scope, self._definitions.views)
        bench.binder.bind(sorted(own.reads), scope, lookup)
        return partial(table.add, versions, partial(bench.write, own.query, scope))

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


def _select(batches: list[Batch], key: str) -> str:
    def files(paths: list[Path]) -> str:
        listed = ", ".join(sql_text(glob.escape(path.as_posix())) for path in paths)
        return f"SELECT * FROM read_parquet([{listed}], hive_partitioning = false)"

    whole = [batch.path for batch in batches if not batch.has_others]
    selects = [files(whole)] if whole else []
    for batch in (batch for batch in batches if batch.has_others):
        selects.append(f"{files([batch.path])} WHERE {key} IN ({', '.join(map(sql_text, batch.units)) or 'NULL'})")
    return f"SELECT * FROM ({' UNION ALL '.join(selects)})"
