"""A DuckDB connection that follows a lake's manifest."""

import json
import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
from filelock import BaseFileLock, FileLock

from tracemill.errors import DamageError, QueryError, UsageError, unknown_name
from tracemill.lake.catalog import all_views, tables_behind, views_behind
from tracemill.lake.explanations import explained
from tracemill.lake.manifest import Manifest
from tracemill.lake.quoting import sql_text
from tracemill.lake.run_filter import Node, Parameters, filtered_runs, named_runs
from tracemill.lake.script import bindings, empty_relations, unbindings
from tracemill.lake.store import Store

Row = dict[str, Any]

_LISTS_VIEWS = re.compile(r"\b(?:show|pragma|information_schema|duckdb_\w+|sqlite_\w+)\b", re.IGNORECASE)
_CREATES = re.compile(r'\bcreate\b[\w\s]*?\b(?:view|macro|function)\s+(?:if not exists\s+)?"?(\w+)', re.IGNORECASE)
_SIZE = re.compile(r"\s*(\d{1,15}(?:\.\d+)?)\s*([KMGT])(i?)B?\s*", re.IGNORECASE)
# A repair may mend a file and leave the manifest as it is, so a failure must not be remembered.
_BIND_AGAIN = "whatever a failure leaves"
_SPILL_PREFIX = "tracemill-spill-"
# Each DuckDB thread holds buffers that cannot spill, so a small limit on a big machine needs fewer threads.
_BYTES_A_THREAD = 125_000_000
_connections: weakref.WeakSet[duckdb.DuckDBPyConnection] = weakref.WeakSet()


class Database:
    def __init__(
        self, store: Store, runs: Collection[str] | None = None, memory_limit: str | int | None = None
    ) -> None:
        """With `runs`, only their files are bound, and those of the runs that they were compared with."""
        limit = memory_limit_bytes(memory_limit)
        self.store = store
        self.manifest = store.read()
        self._runs = [runs] if isinstance(runs, str) else runs
        self._bound: object = None
        # False once the user may hold the connection, or may have made views and macros that read other runs.
        self._may_narrow = True
        self._defined: set[str] = set()
        self._visible = self.manifest
        # Each table that could not be bound, with the error.
        self._unbound: dict[str, str] = {}
        # The tables that each of the user's own views and macros reads.
        self._behind_users_own: dict[str, set[str]] = {}
        # The size and times of each file as it was when it was found to be sound.
        self._verified: dict[str, tuple[int, int, int]] = {}
        for run in self._runs or ():
            self.require_run(run)
        # Spills go neither to the working folder, which may hold dumps, nor to the lake, which may be read-only.
        _sweep_spills()
        spill = tempfile.mkdtemp(prefix=_SPILL_PREFIX)
        lease = FileLock(Path(spill, "lock"), thread_local=False)
        lease.acquire()
        self._clean_up = weakref.finalize(self, _drop_spill, spill, lease)
        self._connection = duckdb.connect(config={"temp_directory": spill, "autoinstall_known_extensions": False})
        # In Jupyter without ipywidgets the bar is already off, and DuckDB refuses to set it.
        if self._connection.sql("SELECT current_setting('enable_progress_bar')").fetchall() != [(False,)]:
            self._connection.execute("SET enable_progress_bar = false")
        self._connection.execute("\n".join(empty_relations()))
        _connections.add(self._connection)
        if limit:
            threads = f"least(current_setting('threads'), {max(1, limit // _BYTES_A_THREAD)})"
            self._connection.execute(f"SET memory_limit = '{limit}B'; SET threads = {threads}")

    @contextmanager
    def current(self, sql: str | None = "", runs: frozenset[str] | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
        """The connection, bound to the latest commit, whose files stay in place until the block ends.

        Creating every view takes a second, so it has those that `sql` needs; all of them for None.
        With `runs`, other runs may be left out.
        """
        self._may_narrow &= sql is not None
        with self.store.reading():
            try:
                is_stale = (wanted := (self.store.stamp(), runs)) != self._bound
                if is_stale and self._bound:
                    self._bound = _BIND_AGAIN
                    # Creating a view opens the files that are bound, and those may be gone.
                    self._connection.execute("\n".join(unbindings()))
                self._define(sql)
                if is_stale:
                    self._bind(self.store.read(), runs)
                    self._bound = _BIND_AGAIN if self._unbound else wanted
                self._verify(sql)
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
        runs = None
        if self._may_narrow:
            with suppress(duckdb.Error, RecursionError):
                tree = self._parsed(sql)
                self._may_narrow = not tree["error"] or tree["error_type"] == "parser"
                runs = filtered_runs(tree, parameters)
        # In a lake of these runs alone there is nothing to gain, and binding again has its cost.
        return self.current(sql, runs if runs and self.manifest.runs.keys() - runs else None)

    def unknown_runs(self, sql: str) -> list[str]:
        """The names that a statement's conditions on `run` ask for, and that the lake did not have when it ran."""
        with suppress(duckdb.Error, RecursionError):
            return sorted(named_runs(self._parsed(sql)) - self.manifest.runs.keys())
        return []

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        return list(self.stream(sql, *parameters))

    def stream(self, sql: str, *parameters: object) -> Iterator[Row]:
        """Yield rows in bounded memory. Run no other query until the last has been taken."""
        with self.current(sql) as connection:
            result = connection.execute(sql, parameters)
            names = [column[0] for column in result.description]
            while batch := result.fetchmany(4096):
                yield from (dict(zip(names, values, strict=True)) for values in batch)

    def has_data_for(self, sql: str, runs: Collection[str]) -> bool:
        """False if these runs have no file that the query reads. Planning one takes longer than finding that out."""
        stored = {table for source in self.manifest.sources.values() if source.run in runs for table in source.tables}
        return not stored.isdisjoint(tables_behind(sql))

    def require_run(self, run: str) -> None:
        if run not in self.manifest.runs and run not in (runs := self.store.read().runs):
            raise unknown_name("run", run, runs)

    def close(self) -> None:
        self._connection.close()
        self._clean_up()

    def _parsed(self, sql: str) -> Node:
        parse = f"SELECT json_serialize_sql({sql_text(sql)}, skip_empty := true, skip_null := true)"
        tree: Node = json.loads(self._connection.execute(parse).fetchall()[0][0])
        return tree

    def _define(self, sql: str | None) -> None:
        for view in all_views().values() if sql is None or _LISTS_VIEWS.search(sql) else views_behind(sql):
            if view.name not in self._defined:
                self._connection.execute(view.statement)
                self._defined.add(view.name)

    def _bind(self, manifest: Manifest, runs: Collection[str] | None) -> None:
        self.manifest = manifest
        visible = manifest if self._runs is None else manifest.narrowed_to(self._runs)
        self._visible = visible if runs is None else visible.narrowed_to(runs)
        self._unbound = {}
        for statement in bindings(self._visible, self.store.root):
            try:
                self._connection.execute(statement)
            except duckdb.Error as error:
                # Binding opens a table's first file. If that is damaged, queries of the other tables can still run.
                if isinstance(error, duckdb.InterruptException) or not (
                    table := re.match(r"CREATE OR REPLACE VIEW raw_(\w+)", statement)
                ):
                    raise
                self._unbound[table[1]] = str(error).partition("\n")[0]

    def _verify(self, sql: str | None) -> None:
        """Hold the files that a query may read against their checksums. DuckDB would decode a changed value."""
        tables = tables_behind(sql) if sql else set()
        if sql and (made := _CREATES.search(sql)):
            self._behind_users_own[made[1].lower()] = tables
        for word in self._behind_users_own.keys() & re.findall(r"\w+", (sql or "").lower()):
            tables |= self._behind_users_own[word]
        for record in self._visible.stored() if tables else ():
            for name in (name for table in tables & record.tables.keys() for name in record.tables[table]):
                path = f"{self.store.root}/{record.folder}/{name}"
                if name in record.checksums and self._verified.get(path, ()) != (stamp := _stamp(path)):
                    if cause := record.checksums[name].damage_in(Path(path)):
                        raise DamageError(f"{path} is missing or damaged: {cause}.")
                    self._verified[path] = stamp
        if failed := self._unbound.keys() if sql is None else tables & self._unbound.keys():
            raise DamageError(f"A file of the lake is missing or damaged: {self._unbound[min(failed)]}.")


def _stamp(path: str) -> tuple[int, int, int]:
    try:
        status = Path(path).stat()
    except OSError:
        return -1, -1, -1
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def interrupt_queries() -> None:
    """Stop every query of this process. Any thread may call this."""
    for connection in list(_connections):
        with suppress(duckdb.ConnectionException):
            connection.interrupt()


def memory_limit_bytes(given: str | int | None) -> int | None:
    """The limit that was given, else that of `$TRACEMILL_MEMORY_LIMIT`. A number is bytes; text needs a unit."""
    origin = "`memory_limit=`"
    if given is None:
        origin, given = "$TRACEMILL_MEMORY_LIMIT", os.environ.get("TRACEMILL_MEMORY_LIMIT")
        if not given:
            return None
    if isinstance(given, int):
        size = given
    elif match := _SIZE.fullmatch(given):
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2].upper()) + 1))
    else:
        raise UsageError(f"{origin} takes a size with a unit, such as 500MB or 4GiB, not '{given}'.")
    if not 16e6 <= size <= 1e15:
        raise UsageError(f"{origin} must be between 16MB and 1000TB, not '{given}'.")
    return size


def _drop_spill(folder: str, lease: BaseFileLock) -> None:
    lease.release()
    shutil.rmtree(folder, ignore_errors=True)


def _sweep_spills() -> None:
    """Delete what killed queries spilled."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_SPILL_PREFIX}*"):
        # A lock that is held raises Timeout, which is an OSError.
        with suppress(OSError):
            status = folder.lstat()
            if folder.is_symlink() or (os.name == "posix" and status.st_uid != os.getuid()):
                continue
            # A new, empty folder may be one whose owner is about to lock it.
            if any(folder.glob("duckdb_*")) or time.time() - status.st_mtime > 60:
                with FileLock(folder / "lock", blocking=False):
                    shutil.rmtree(folder, ignore_errors=True)
