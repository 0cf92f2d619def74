"""A DuckDB connection that follows a lake's manifest."""

import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import duckdb

from tracemill.errors import QueryError, unknown_name
from tracemill.lake.binding import Binder, Definitions
from tracemill.lake.catalog import all_views, packaged_views
from tracemill.lake.checksums import Verifier
from tracemill.lake.connection import Connection, memory_limit_bytes
from tracemill.lake.deriving import Deriver
from tracemill.lake.explanations import explained
from tracemill.lake.macros import rule_macros
from tracemill.lake.parsing import names_read, parse_tree
from tracemill.lake.pruning import inputs_of
from tracemill.lake.rules import load_rules
from tracemill.lake.run_filter import Focus, Parameters, focus_of, named_runs
from tracemill.lake.scope import Scope, contents_of
from tracemill.lake.store import Store

Row = dict[str, Any]

_LISTS_VIEWS = re.compile(r"\b(?:show|pragma|information_schema|duckdb_\w+|sqlite_\w+)\b", re.IGNORECASE)
# After these, the user's SQL may read a view without naming it, or undo its creation.
_OUTLASTS_QUERY = re.compile(
    r"(?:^|;|\*/)\s*(?:begin|start|rollback|abort|prepare|use|create[\w\s]*?\s(?:view|macro|function))\b",
    re.IGNORECASE | re.MULTILINE,
)


class Database:
    def __init__(
        self, store: Store, runs: Collection[str] | None = None, memory_limit: str | int | None = None
    ) -> None:
        """With `runs`, only their files are bound, and those of the runs that they were compared with."""
        self.memory_limit = memory_limit_bytes(memory_limit)
        self.store = store
        self._stamp = store.stamp()
        self.manifest = store.read()
        self._runs = [runs] if isinstance(runs, str) else runs
        self._scopes: dict[Focus | None, Scope] = {}
        # False once the user may hold the connection, or may have made views and macros that read other runs.
        self._may_narrow = True
        # Whoever holds the connection may query it at any time, when a derived table may be gone.
        self._is_lent = False
        # What the user's own views and macros may read, which any later query may do through them.
        self._read_by_users_own: set[str] = set()
        for run in self._runs or ():
            self.require_run(run)
        self.definitions = Definitions(all_views(), rule_macros(load_rules()))
        verifier = Verifier()
        self.deriver = Deriver(store.root, self.definitions, verifier, self.memory_limit)
        self._opened = Connection(self.memory_limit)
        self._connection = self._opened.duckdb
        self._binder = Binder(self._connection, store.root, self.definitions, verifier)

    @contextmanager
    def current(self, sql: str | None = "", focus: Focus | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
        """The connection, bound to the latest commit, whose files stay in place until the block ends.

        It has the views that `sql` needs; all of them for None. With a focus, the rest of the lake may be left out.
        """
        outlasts_query = bool(sql and _OUTLASTS_QUERY.search(sql))
        self._is_lent |= sql is None or outlasts_query
        self._may_narrow &= not self._is_lent
        with self.store.reading():
            try:
                scope = self.scope(focus if self._may_narrow else None)
                if self._is_lent or _LISTS_VIEWS.search(sql or ""):
                    self._binder.bind_all(scope)
                if sql:
                    names = names_read(self._connection, sql) | self._read_by_users_own
                    self._binder.bind(sorted(names), scope, None if self._is_lent else self.deriver.lookup)
                    if outlasts_query:
                        self._read_by_users_own = names
                        self._binder.forget_files()
                yield self._connection
            except duckdb.InterruptException:
                raise KeyboardInterrupt from None
            except duckdb.Error as error:
                raise QueryError(explained(error, sql or "", self.manifest.runs)) from None
            except RuntimeError as error:
                # This is how DuckDB reports a Ctrl-C that it noticed itself.
                if str(error) != "Query interrupted":
                    raise
                self._connection.interrupt()
                raise KeyboardInterrupt from None

    def for_query(self, sql: str, parameters: Parameters) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
        """`current`, for this one query alone: if it asks for some runs, the others' files are not opened."""
        focus = None
        if self._may_narrow:
            with suppress(duckdb.Error, RecursionError):
                tree = parse_tree(self._connection, sql)
                self._may_narrow = not tree["error"] or tree["error_type"] == "parser"
                focus = focus_of(tree, parameters)
        return self.current(sql, focus)

    def scope(self, focus: Focus | None = None) -> Scope:
        """What the views show as of the latest commit."""
        if (stamp := self.store.stamp()) != self._stamp:
            self.manifest, self._stamp, self._scopes = self.store.read(), stamp, {}
        if None not in self._scopes:
            self._scopes[None] = Scope.of(
                self.manifest if self._runs is None else self.manifest.narrowed_to(self._runs)
            )
        whole = self._scopes[None]
        if focus and focus not in self._scopes:
            comparisons = [c for c in whole.comparisons if focus.of_comparisons and c.target in focus.runs]
            self._scopes = {None: whole, focus: whole.part(focus.runs if focus.of_runs else (), comparisons)}
        return self._scopes[focus]

    def unknown_runs(self, sql: str) -> list[str]:
        """The names that a statement's conditions on `run` ask for, and that the lake did not have when it ran."""
        with suppress(duckdb.Error, RecursionError):
            return sorted(named_runs(parse_tree(self._connection, sql)) - self.manifest.runs.keys())
        return []

    def rows(self, sql: str, *parameters: object, focus: Focus | None = None) -> list[Row]:
        return list(self.stream(sql, *parameters, focus=focus))

    def stream(self, sql: str, *parameters: object, focus: Focus | None = None) -> Iterator[Row]:
        """Yield rows in bounded memory. Run no other query until the last has been taken."""
        with self.current(sql, focus) as connection:
            result = connection.execute(sql, parameters)
            names = [column[0] for column in result.description]
            while batch := result.fetchmany(4096):
                yield from (dict(zip(names, values, strict=True)) for values in batch)

    def has_data_for(self, sql: str, runs: Collection[str]) -> bool:
        """False if these runs have no file that the query reads. Planning one takes longer than finding that out."""
        inputs = inputs_of(re.findall(r"\w+", sql.lower()), packaged_views())
        return not inputs.isdisjoint(contents_of(s for s in self.manifest.sources.values() if s.run in runs))

    def require_run(self, run: str) -> None:
        if run not in self.manifest.runs and run not in (runs := self.store.read().runs):
            raise unknown_name("run", run, runs)

    def close(self) -> None:
        self._opened.close()
        self.deriver.close()
