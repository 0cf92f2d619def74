"""Fill the derived tables before the queries that need them: those of large traces on workers, the rest here."""

from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from tracemill.errors import LakeError, TracemillError
from tracemill.execution.choice import choose_executor, cores_per_task
from tracemill.execution.workers import Processes
from tracemill.lake.binding import Definitions
from tracemill.lake.catalog import Views
from tracemill.lake.checksums import Verifier
from tracemill.lake.database import Database
from tracemill.lake.deriving import BATCH_BYTES, QUERIES_AT_ONCE, Deriver, batches_of
from tracemill.lake.pruning import pruned
from tracemill.lake.scope import Scope
from tracemill.lake.views import View

# A worker spends as long on starting and on planning as on the queries over this many bytes of traces.
_SMALLEST_BATCH_BYTES = 64_000_000
# What the summary and the report ask. Other tables wait until somebody needs them.
_OF_EVERY_RUN = ("findings", "top_ops", "collective_summary", "device_time", "roofline", "top_operators")


@dataclass(frozen=True)
class _Task:
    root: Path
    definitions: Definitions
    views: list[View]
    scope: Scope
    memory_limit: int | None
    threads: int


def precompute(database: Database, jobs: int | None = None, scheduler: str | None = None) -> None:
    """This only saves time: whatever is left undone, the first query that needs it computes."""
    with database.current(), suppress(LakeError):
        scope = database.scope()
        asked = [name for name in _OF_EVERY_RUN if database.has_data_for(name, scope.runs)]
        views = _stored_behind(asked, scope, database.definitions.views)
        with database.store.workspace() as workspace:
            _share_out(database, [view for view in views if view.stored_per == "source"], jobs, scheduler, workspace)
        _fill_with(database.deriver, views, scope)


def _share_out(database: Database, views: list[View], jobs: int | None, scheduler: str | None, workspace: Path) -> None:
    scope = database.scope()
    lacking = {name for view in views for name in database.deriver.missing(view, scope)}
    sizes = {source.source_id: source.size_bytes for source, _ in scope.sources if "trace_events" in source.tables}
    names = [name for name in scope.versions["source"] if name in lacking]
    total = sum(sizes.get(name, 0) for name in names)
    if not total or (scheduler is None and total < 2 * _SMALLEST_BATCH_BYTES):
        return
    executor = choose_executor(jobs, total, scheduler, workspace)
    # A cluster's size is not known, so it gets small tasks.
    share = 1.1 * total / executor.count if isinstance(executor, Processes) else 0
    batches = list(batches_of(scope, "source", names, min(max(int(share), _SMALLEST_BATCH_BYTES), BATCH_BYTES)))
    # This process fills a few cores by itself, and would plan the queries once where each worker plans them again.
    is_as_fast_here = isinstance(executor, Processes) and executor.count <= QUERIES_AT_ONCE and total <= BATCH_BYTES
    if scheduler is None and (is_as_fast_here or len(batches) == 1):
        return
    limit, threads = database.memory_limit, cores_per_task(executor, len(batches))
    tasks = [
        _Task(database.store.root, database.definitions, views, scope.only("source", batch), limit, threads)
        for batch in batches
    ]
    with closing(executor.run(_fill, tasks)) as results:
        list(results)


def _fill(task: _Task) -> None:
    with closing(Deriver(task.root, task.definitions, Verifier(), task.memory_limit, task.threads)) as deriver:
        _fill_with(deriver, task.views, task.scope)


def _fill_with(deriver: Deriver, views: list[View], scope: Scope) -> None:
    try:
        deriver.fill(views, scope)
    except duckdb.InterruptException:
        raise
    except (duckdb.Error, TracemillError):
        # The query that needs these rows will meet the same error, and explain it.
        return


def _stored_behind(names: list[str], scope: Scope, views: Views) -> list[View]:
    """The tables of sources and runs that these views read in this scope, each after those that it reads."""
    needed, pending = set(), set(names)
    while pending:
        needed.add(name := pending.pop())
        pending |= pruned(views[name], scope, views).reads & views.keys() - needed
    return [view for name, view in views.items() if name in needed and view.stored_per in ("source", "run")]
