"""Create, on one connection, just the views that a query needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb

from tracemill.errors import DamageError, UsageError
from tracemill.lake.catalog import Views
from tracemill.lake.checksums import Verifier
from tracemill.lake.flattening import flattened
from tracemill.lake.pruning import pruned
from tracemill.lake.scope import Scope, StoredFile
from tracemill.lake.script import RAW_RELATIONS, raw_relation, variables
from tracemill.lake.views import DEFERRED, FINDING_PREFIX, View

# Gives a query that reads a view's derived table; None if the view must be computed.
Lookup = Callable[[View, Scope], str | None]

# Each scan opens every file again, and opening one takes as long as reading this much of it.
_SMALL_FILE_BYTES = 64_000
_MANY_FILES = 16


@dataclass(frozen=True)
class Definitions:
    """All the SQL that answers depend on."""

    views: Views
    macros: dict[str, str]


class Binder:
    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        root: Path,
        definitions: Definitions,
        verifier: Verifier,
        *,
        scans_often: bool = False,
    ) -> None:
        """With `scans_often`, a table that lies in many small files is read once, into DuckDB's own storage."""
        self._scans_often = scans_often
        self._connection = connection
        self._root = root
        self._views = definitions.views
        self._verifier = verifier
        self._macros = definitions.macros
        # The statement that made each relation, or the scope that it was made for.
        self._made: dict[str, object] = {}

    def bind(self, names: Iterable[str], scope: Scope, lookup: Lookup | None) -> None:
        """Make these relations answer for a scope. Names that are no relation's are passed over."""
        views = self._views if lookup else self._live_views
        statements: dict[str, str | None] = {}

        def visit(name: str) -> None:
            if name in statements:
                return
            if name in RAW_RELATIONS:
                statements[name] = None
            elif name in self._macros:
                statements[name] = self._macros[name]
            elif (view := views.get(name)) and lookup and view.stored_per and (stored := lookup(view, scope)):
                statements[name] = f"CREATE OR REPLACE VIEW {name} {DEFERRED}AS {stored}"
            elif view:
                view = pruned(view, scope, views) if lookup else view
                for needed in sorted(view.reads):
                    visit(needed)
                statements[name] = view.statement

        # A lookup may bind this connection to another scope, so all come first.
        for name in names:
            visit(name)
        for name, statement in statements.items():
            if statement is None:
                self._verify(name, scope)
        self._create(statements, scope)

    def bind_all(self, scope: Scope) -> None:
        """Every view, with no derived table and no verification."""
        views = {name: view.statement for name, view in self._live_views.items()}
        self._create({**dict.fromkeys(RAW_RELATIONS), **self._macros, **views}, scope)

    def forget_files(self) -> None:
        """A rollback may undo the last binding."""
        self._made = {name: made for name, made in self._made.items() if not isinstance(made, Scope)}

    @cached_property
    def _live_views(self) -> Views:
        return flattened(self._views)

    def _create(self, statements: dict[str, str | None], scope: Scope) -> None:
        if self._made.get("variables") is not scope:
            self._connection.execute("\n".join(variables(scope)))
            self._made["variables"] = scope
        for name, statement in statements.items():
            if self._made.get(name) != (statement or scope):
                self._execute(name, statement or self._raw_statement(name, scope))
                self._made[name] = statement or scope

    def _raw_statement(self, name: str, scope: Scope) -> str:
        statement = raw_relation(name, scope, self._root)
        if self._scans_often and _are_many_and_small(scope.files.get(name.removeprefix("raw_"), [])):
            statement += f"CREATE OR REPLACE TABLE copy_of_{name} AS FROM {name};"
            statement += f"CREATE OR REPLACE VIEW {name} AS FROM copy_of_{name};"
        return statement

    def _execute(self, name: str, statement: str) -> None:
        is_users = name in self._views and self._views[name].path
        try:
            if is_users and len(self._connection.extract_statements(statement)) > 1:
                raise duckdb.ParserException("it holds more than one statement.")
            self._connection.execute(statement)
            if is_users and name.startswith(FINDING_PREFIX):
                self._connection.execute(f"SELECT run, effect::DOUBLE, finding FROM {name} LIMIT 0")
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            # Binding opens a table's first file.
            if name in RAW_RELATIONS:
                raise DamageError(f"A file of the lake is missing or damaged: {cause}.") from None
            if is_users:
                raise UsageError(f"The SQL in {self._views[name].path} does not work: {cause}") from None
            raise

    def _verify(self, relation: str, scope: Scope) -> None:
        """Hold the files that a query may read against their checksums. DuckDB would decode a changed value."""
        for file in scope.files.get(relation.removeprefix("raw_"), ()):
            path = f"{self._root}/{file.folder}/{file.name}"
            if file.checksum and (cause := self._verifier.damage_in(path, file.checksum)):
                raise DamageError(f"{path} is missing or damaged: {cause}.")


def _are_many_and_small(files: list[StoredFile]) -> bool:
    sizes = [file.checksum.size for file in files if file.checksum]
    return len(sizes) == len(files) >= _MANY_FILES and sum(sizes) < _SMALL_FILE_BYTES * len(files)
