"""Build the stored tables: those of each lender, then of each trace, of each run and of each comparison.

A batch of them is one task, which runs the models in the order of their graph and skips those that can have no rows.
"""

import glob
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import TypeVar

import duckdb

from tracemill import owned
from tracemill.errors import DamageError, LakeError, QueryError, TracemillError
from tracemill.execution.choice import choose_executor, cores_per_task
from tracemill.execution.workers import Executor, InProcess, Processes, Threads, WorkerDied, stop_if_cancelled
from tracemill.lake.batches import DERIVED_FOLDER, About, Batch, Cover, cover_of, listing, missing, narrowed, seal
from tracemill.lake.catalog import Level, Model
from tracemill.lake.checksums import ABOUT_FILE, Checksum, Verifier, read_sealed
from tracemill.lake.connection import Connection
from tracemill.lake.definitions import Definitions, packaged_definitions
from tracemill.lake.explanations import explained
from tracemill.lake.manifest import SourceRecord
from tracemill.lake.parsing import sql_text
from tracemill.lake.scope import KEYS, Scope
from tracemill.lake.script import MANIFEST_RELATIONS, PREAMBLE, empty_view, files_of, statement_of, stored_rows
from tracemill.lake.store import DISK_FULL, Store

Result = TypeVar("Result")

# Of Parquet, which is about a twentieth of a trace's text. A task's memory grows with it.
BATCH_BYTES = 16_000_000
# A worker spends as long on starting and on planning as on this much.
SMALLEST_BATCH_BYTES = 4_000_000
# Each batch costs every query a file.
MOST_SMALL_BATCHES = 8

# The time for a small batch goes on planning, which takes one core a query. Most of these wait for another's model.
_PLANNERS = 4
# With Python's own, this keeps a process under 1 GB. What does not fit spills to disk.
_USUAL_MEMORY_BYTES = 600_000_000
# Each scan opens every file again, and opening one takes as long as reading this much of it.
_SMALL_FILE_BYTES = 64_000
# Quick to write: a small dictionary is soon given up on a column of times.
_FILE_OPTIONS = (
    "FORMAT parquet, COMPRESSION lz4_raw, DICTIONARY_SIZE_LIMIT 2048, WRITE_BLOOM_FILTER false, PARQUET_VERSION v2"
)
# DuckDB's estimates for these filters are far too low, and it would hash the wide side of each join. So the right side
# of a join is the one that is hashed.
_SETTINGS = (
    "SET GLOBAL preserve_insertion_order = false; SET GLOBAL disabled_optimizers = 'build_side_probe_side,join_order';"
)


@dataclass(frozen=True)
class Resources:
    jobs: int | None = None
    scheduler: str | None = None
    memory_limit: int | None = None


@dataclass(frozen=True)
class _Task:
    root: Path
    definitions: Definitions
    level: Level
    scope: Scope
    cover: Cover
    workspace: Path
    memory_limit: int | None
    threads: int | None
    models_at_once: int


def update(store: Store, resources: Resources) -> dict[str, TracemillError]:
    """Bring a lake's stored tables and `views.sql` up to its manifest. Return the error of each run that has none."""
    definitions = packaged_definitions()
    with store.reading(), store.workspace() as workspace:
        scope = Scope.of(store.read())
        cover, failures = build(store.root, scope, definitions, resources, store.root, workspace)
        # This only saves space and time.
        with suppress(OSError, duckdb.Error):
            for level, batches in cover.items():
                _merge(store.root, definitions, level, batches, workspace)
        store.publish_views()
    return failures


def build(
    root: Path,
    scope: Scope,
    definitions: Definitions,
    resources: Resources,
    home: Path,
    workspace: Path,
    verifier: Verifier | None = None,
) -> tuple[Cover, dict[str, TracemillError]]:
    """Add to `home` the batches that a scope lacks.

    A damaged batch counts as lacking. With a verifier all are looked at; otherwise those that others are built from.
    """
    listed = listing({root, home})
    while damaged := _damaged(scope, listed, definitions, verifier):
        for folder in damaged:
            with suppress(OSError):
                owned.delete_files([folder / ABOUT_FILE])
            del listed[folder]
    failures: dict[str, TracemillError] = {}
    for level in KEYS:
        sound = scope.without(failures) if failures else scope
        cover = cover_of(sound, listed, definitions.digests)
        pending, executor = _share_out(sound, level, missing(sound, cover, level), resources, workspace)
        while pending:
            tasks = []
            for units in pending:
                part = sound.only(level, units)
                below = cover_of(part, listed, definitions.digests)
                threads = _threads_for(part, executor, len(pending))
                is_free = isinstance(executor, InProcess) and resources.jobs != 1 and not resources.memory_limit
                limits = resources.memory_limit, threads, _PLANNERS if is_free and threads == 1 else 1
                tasks.append(_Task(root, definitions, level, part, below, workspace, *limits))
            pending = []
            with closing(executor.run(_build_batch, tasks)) as results:
                for task, result in results:
                    units = list(task.scope.versions[level])
                    if isinstance(result, Path):
                        listed |= _placed(result, home, level)
                    elif len(task.scope.runs) > 1 and len(units) > 1:
                        # One bad run must not cost the others their tables.
                        pending += [units[: len(units) // 2], units[len(units) // 2 :]]
                    else:
                        runs = [c.target for c in task.scope.comparisons] or list(task.scope.runs)
                        failures |= dict.fromkeys(runs, _error_of(result))
    return cover_of(scope, listed, definitions.digests), failures


def _damaged(scope: Scope, listed: Mapping[Path, About], definitions: Definitions, given: Verifier | None) -> set[Path]:
    cover, verifier = cover_of(scope, listed, definitions.digests), given or Verifier()
    parts = [scope] if given else [scope.only(level, set(missing(scope, cover, level))) for level in KEYS]
    covers = (narrowed(cover, part, definitions.digests) for part in parts)
    return {
        folder
        for folder in {batch.folder for each in covers for batches in each.values() for batch in batches}
        if any(verifier.damage_in(folder / name, checksum) for name, checksum in listed[folder].checksums.items())
    }


def _error_of(result: TracemillError | WorkerDied) -> TracemillError:
    return LakeError(f"The build stopped: {result.message}.") if isinstance(result, WorkerDied) else result


def _share_out(
    scope: Scope, level: Level, units: Sequence[str], resources: Resources, workspace: Path
) -> tuple[list[list[str]], Executor]:
    sizes = Counter[str]()
    for source, _ in scope.sources:
        sizes[source.source_id if KEYS[level] == "source_id" else source.run] += _size_of(source)
    total = sum(sizes[unit] for unit in units)
    is_small = total < 2 * SMALLEST_BATCH_BYTES or len(units) < 2
    executor = (
        InProcess()
        if not total or (is_small and resources.scheduler is None)
        else choose_executor(resources.jobs, 20 * total, resources.scheduler, workspace)
    )
    # A cluster's size is not known, so it gets small tasks.
    share = total / executor.count if isinstance(executor, Processes) else total * isinstance(executor, InProcess)
    most = min(max(1.1 * share, SMALLEST_BATCH_BYTES), BATCH_BYTES)
    batches: list[list[str]] = []
    filled = 0
    for unit in units:
        if not batches or filled + sizes[unit] > most:
            batches.append([])
            filled = 0
        batches[-1].append(unit)
        filled += sizes[unit]
    return batches, executor


def _threads_for(scope: Scope, executor: Executor, tasks: int) -> int | None:
    """Handing a small table between threads takes longer than computing it. None is one thread a core."""
    if sum(_size_of(source) for source, _ in scope.sources) < SMALLEST_BATCH_BYTES // 10:
        return 1
    return None if isinstance(executor, InProcess) else cores_per_task(executor, tasks)


def _size_of(source: SourceRecord) -> int:
    """Of the tables that SQL reads, which a tensor's values are not."""
    names = [name for table, names in source.tables.items() if not table.startswith("values_") for name in names]
    return sum(source.checksums[name].size if source.checksums else source.size_bytes // 20 for name in names)


def _placed(staged: Path, home: Path, level: Level) -> Mapping[Path, About]:
    owned.move(staged, folder := home / DERIVED_FOLDER / f"{level}-{uuid.uuid4().hex[:12]}")
    return {folder: about} if (about := read_sealed(folder / ABOUT_FILE, About)) else {}


def _merge(root: Path, definitions: Definitions, level: Level, batches: list[Batch], workspace: Path) -> None:
    """Copy the live rows out of batches that hold outdated ones, and many small batches into one."""
    small = [batch for batch in batches if batch.size_bytes < SMALLEST_BATCH_BYTES]
    groups = [small] if len(small) > MOST_SMALL_BATCHES else []
    groups += [[batch] for batch in batches if batch.has_others and not any(batch in group for group in groups)]
    for group in groups:
        if any(each.damage_in(b.folder / name) for b in group for name, each in b.about.checksums.items()):
            continue
        (staged := workspace / uuid.uuid4().hex).mkdir()
        with closing(Connection(_USUAL_MEMORY_BYTES)) as connection:
            for name in definitions.stored_at(level):
                if rows := stored_rows(name, level, group):
                    _store(connection.duckdb, rows, staged / f"{name}.parquet")
        seal(staged, definitions.digests[level], {u: b.about.versions[u] for b in group for u in b.units})
        _placed(staged, root, level)


def _store(connection: duckdb.DuckDBPyConnection, query: str, path: Path) -> bool:
    """Write a query's rows, and say whether there were any."""
    [(count,)] = connection.execute(f"COPY ({query}) TO {sql_text(str(path))} ({_FILE_OPTIONS})").fetchall()
    if not count:
        owned.delete_scratch(path)
    return bool(count)


def _build_batch(task: _Task) -> Path | TracemillError:
    """This is all that a worker does. A cluster may run a task twice, so each attempt has a folder of its own."""
    staged = task.workspace / uuid.uuid4().hex
    try:
        staged.mkdir()
        with closing(Connection(task.memory_limit or _USUAL_MEMORY_BYTES, task.threads)) as connection:
            _Builder(task, connection, staged).run()
        seal(staged, task.definitions.digests[task.level], task.scope.versions[task.level])
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except (duckdb.Error, OSError, TracemillError) as error:
        owned.delete_scratch(staged)
        if isinstance(error, TracemillError):
            return error
        if getattr(error, "errno", None) in DISK_FULL or "No space left" in str(error):
            return LakeError("No space is left on the disk for the stored tables. Free some, and run this again.")
        return QueryError(explained(error, "", ()) if isinstance(error, duckdb.Error) else str(error))
    return staged


class _Builder:
    """Makes each relation when it is first needed: a stored one as a file, and any other as a table in memory."""

    def __init__(self, task: _Task, database: Connection, folder: Path) -> None:
        self._task, self._database, self._folder = task, database, folder
        self._models = task.definitions.models
        self._has_rows: dict[str, Future[bool]] = {}
        self._made: dict[str, Future[None]] = {}
        self._sessions = {threading.get_ident(): database.duckdb}
        self._verifier = Verifier()

    @property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        if (thread := threading.get_ident()) not in self._sessions:
            self._sessions[thread] = self._database.session()
        return self._sessions[thread]

    def run(self) -> None:
        self._connection.execute(PREAMBLE + _SETTINGS)
        executor = Threads(count) if (count := self._task.models_at_once) > 1 else InProcess()
        list(executor.run(self._is_filled, self._task.definitions.stored_at(self._task.level)))

    def _is_filled(self, name: str) -> bool:
        if (model := self._models.get(name)) and model.stored in (None, self._task.level):
            return _once(self._has_rows, name, lambda: self._may_have_rows(model) and self._compute(model))
        return name in MANIFEST_RELATIONS or bool(self._files(name))

    def _may_have_rows(self, model: Model) -> bool:
        """Its needs are as declared, or else any input that comes from data files."""
        declared = model.settings.get("needs")
        needs = declared.split(", ") if declared else model.reads & self._task.definitions.of_data
        return not needs or any(map(self._is_filled, self._idle_first(needs)))

    def _idle_first(self, names: Iterable[str]) -> Iterator[str]:
        """What another thread is computing comes last."""
        pending = sorted(names)
        while pending:
            pending.sort(key=lambda name: name in self._has_rows and not self._has_rows[name].done())
            yield pending.pop(0)

    def _compute(self, model: Model) -> bool:
        for name in self._idle_first(model.reads):
            _once(self._made, name, partial(self._make, name))
        stop_if_cancelled()
        query, path = model.query.removesuffix(model.ordering), self._folder / f"{model.name}.parquet"
        if "inline" in model.settings:
            has_rows, rows = True, query
        elif "function" in model.settings:
            path = path if model.stored else self._task.workspace / uuid.uuid4().hex
            has_rows, rows = _call(model, self._connection, path), _file_rows(path)
        elif model.stored:
            has_rows, rows = self._patiently(lambda: _store(self._connection, query, path)), _file_rows(path)
        else:
            create = f"CREATE TABLE _rows_of_{model.name} AS {query}"
            has_rows = self._patiently(lambda: self._connection.execute(create).fetchall() != [(0,)])
            rows = f"FROM _rows_of_{model.name}"
        if has_rows:
            self._connection.execute(f"CREATE VIEW {model.name} WITH (DEFER_BINDING) AS {rows}")
        return has_rows

    def _patiently(self, work: Callable[[], bool]) -> bool:
        try:
            return work()
        except duckdb.OutOfMemoryException:
            if self._task.memory_limit:
                raise
            # Nobody asked for that limit, and some operations cannot spill.
            self._connection.execute("RESET memory_limit")
            return work()

    def _make(self, name: str) -> None:
        task, model = self._task, self._models.get(name)
        if model and not self._is_filled(name):
            self._connection.execute(empty_view(name, model.types))
            return
        if name in self._has_rows:
            return
        files = self._files(name)
        for path, checksum in files.items():
            if checksum and (cause := self._verifier.damage_in(path, checksum)):
                raise DamageError(f"{path} is missing or damaged: {cause}.")
        self._connection.execute(statement_of(name, task.definitions, task.scope, task.cover, task.root))
        sizes = [checksum.size for checksum in files.values() if checksum]
        if not model and sizes and sum(sizes) < _SMALL_FILE_BYTES * len(sizes):
            copy = f"_rows_of_{name}"
            self._connection.execute(
                f"CREATE TABLE {copy} AS FROM {name}; CREATE OR REPLACE VIEW {name} AS FROM {copy}"
            )

    def _files(self, name: str) -> dict[str, Checksum | None]:
        return files_of(name, self._task.definitions, self._task.scope, self._task.cover, self._task.root)


def _once(results: dict[str, Future[Result]], name: str, work: Callable[[], Result]) -> Result:
    """The first thread to ask does the work. The others wait for its result or its error."""
    if results.setdefault(name, mine := Future[Result]()) is mine:
        try:
            mine.set_result(work())
        except BaseException as error:
            mine.set_exception(error)
    return results[name].result()


def _file_rows(path: Path) -> str:
    return f"FROM read_parquet({sql_text(glob.escape(str(path)))}, hive_partitioning = false)"


def _call(model: Model, connection: duckdb.DuckDBPyConnection, path: Path) -> bool:
    """Give a model's function its queries as relations, and write the Arrow tables that it yields."""
    import pyarrow.parquet as pq

    relations = [connection.sql(statement.query) for statement in connection.extract_statements(model.query)]
    tables = (table.select(list(model.types)) for table in resolve_name(model.settings["function"])(*relations))
    tables = (table for table in tables if len(table))
    if (first := next(tables, None)) is None:
        return False
    numbers = {name: "DELTA_BINARY_PACKED" for name, kind in model.types.items() if kind == "BIGINT"}
    options = {"use_dictionary": [name for name in model.types if name not in numbers], "column_encoding": numbers}
    with pq.ParquetWriter(path, first.schema, store_schema=False, compression="lz4", **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table, 1 << 17)
    return True
