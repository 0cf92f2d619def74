"""The `ingest` call."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from tracemill.errors import UsageError
from tracemill.ingestion.discovery import discover
from tracemill.ingestion.naming import assign_runs, find_roots
from tracemill.ingestion.outcome import IngestResult, Outcome
from tracemill.ingestion.plan import Plan, WhenGone, plan_run, stored_stamps
from tracemill.ingestion.task import ReadTask, read_source
from tracemill.lake.manifest import FailedFile, Manifest, RunRecord, SourceRecord
from tracemill.lake.store import LakePath, Store
from tracemill.workers import WorkerDied, choose_executor

PathName = str | os.PathLike[str]

# A commit rewrites the manifest, so sources are committed in batches; a killed ingest loses at most this much work.
COMMIT_SECONDS = 5.0


def ingest(
    paths: PathName | Sequence[PathName],
    lake: LakePath = None,
    *,
    run: str | None = None,
    batch: bool = False,
    jobs: int | None = None,
    step_marker: str | None = None,
    append: bool = False,
    mirror: bool = False,
    run_prefix: str = "",
    on_progress: Callable[[int, int], None] | None = None,
) -> IngestResult:
    """Read dumps into a lake. A file that cannot be read is reported in the result, and raises nothing.

    Each path is one run, named after it; with `batch`, each of its children is; with `run`, all are that one.
    The other arguments are the options of `tracemill ingest`. `on_progress` gets the bytes done and to do.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths:
        raise UsageError("Give at least one file or folder.")
    if append and mirror:
        raise UsageError("--append keeps old sources and --mirror drops them. Give only one.")
    if batch and run is not None:
        raise UsageError("--batch names each run after its folder, so it cannot go with --run. Try --run-prefix.")
    if jobs is not None and jobs < 1:
        raise UsageError("--jobs must be at least 1.")
    when_gone: WhenGone = "append" if append else "mirror" if mirror else "keep"
    options = {"step_marker": step_marker}

    store = Store(lake)
    roots = find_roots(paths, batch=batch, lake=store.root)
    store.create()
    store.sweep()
    discoveries = {root.path: discover(root.path, options) for root in roots}
    strays = {path for path, discovery in discoveries.items() if not discovery.sources}
    # Names are taken under the lock, so that two commands at once cannot give one name to two folders.
    with store.transaction() as manifest:
        plans = {
            name: plan_run(name, {p: discoveries[p] for p in own}, manifest.sources_of(name), store.root, when_gone)
            for name, own in assign_runs(roots, manifest, run=run, prefix=run_prefix, strays=strays).items()
        }
        if when_gone == "keep":
            _refuse_refills(plans)
        committer = _Committer(store, {name: manifest.runs[name] for name in plans}, when_gone)

    reads = sorted((read for plan in plans.values() for read in plan.reads), key=lambda read: -read[1].size_bytes)
    done_bytes, total_bytes = 0, sum(record.size_bytes for _, record in reads)
    report = on_progress or (lambda done, total: None)
    report(0, total_bytes)
    with store.workspace() as workspace:
        tasks = [ReadTask(source, record, workspace) for source, record in reads]
        try:
            with closing(choose_executor(jobs, total_bytes).run(read_source, tasks)) as results:
                for task, result in results:
                    committer.add(task, task.failure(result.message) if isinstance(result, WorkerDied) else result)
                    done_bytes += task.record.size_bytes
                    report(done_bytes, total_bytes)
        except KeyboardInterrupt:
            committer.commit()
            raise
        committer.commit(plans)
    return IngestResult(sorted(committer.outcomes, key=lambda outcome: (outcome.source.run, outcome.source.path)))


def _refuse_refills(plans: Mapping[str, Plan]) -> None:
    for name, plan in plans.items():
        if plan.is_refill:
            gone = next(orphan for orphan in plan.orphans if not orphan.retained)
            raise UsageError(
                f"Run '{name}' holds files that are gone (from {gone.path}), and there are new ones. Nothing was read. "
                "Choose: --append keeps both in the run; --mirror drops the old ones; "
                "--run-prefix TEXT puts the new ones in a run of their own."
            )


class _Committer:
    def __init__(self, store: Store, runs: Mapping[str, RunRecord], when_gone: WhenGone) -> None:
        self.outcomes: list[Outcome] = []
        self._store = store
        self._runs = runs
        self._when_gone = when_gone
        self._finished: list[tuple[SourceRecord, Path]] = []
        self._entered: set[str] = set()
        self._last_commit = time.monotonic()

    def add(self, task: ReadTask, record: SourceRecord) -> None:
        self._finished.append((record, task.staged))
        if time.monotonic() - self._last_commit > COMMIT_SECONDS:
            self.commit()

    def commit(self, plans: Mapping[str, Plan] | None = None) -> None:
        """Commit the finished sources. With `plans` it is the last commit, which alone drops anything."""
        finished, self._finished = self._finished, []
        with self._store.transaction() as manifest:
            for record, staged in finished:
                if record.has_data:
                    self._store.place(staged, record.folder)
                self._enter(record, manifest)
            for name, plan in (plans or {}).items():
                self._settle(name, plan, manifest)
        self._last_commit = time.monotonic()

    def _enter(self, record: SourceRecord, manifest: Manifest) -> None:
        manifest.runs.setdefault(record.run, self._runs[record.run])
        self._entered.add(record.source_id)
        previous = manifest.sources.get(record.source_id)
        if previous and previous.has_data and (failures := self._failed_rereads(previous, record)):
            paths = {failed.path for failed in failures}
            previous.failed_files = [*(f for f in previous.failed_files if f.path not in paths), *failures]
            first, *others = failures
            failure = msgspec.structs.replace(
                record, status="failed", path=first.path, message=first.message, failed_files=others
            )
            self.outcomes.append(Outcome("failed", failure))
            return
        manifest.sources[record.source_id] = record
        if record.has_data:
            self.outcomes.append(Outcome("replaced" if previous and previous.has_data else "added", record))
        else:
            self.outcomes.append(Outcome("failed" if record.status == "failed" else "skipped", record))

    def _failed_rereads(self, previous: SourceRecord, record: SourceRecord) -> list[FailedFile]:
        """The files whose good copy would be lost if `record` took the place of `previous`."""
        if not record.has_data:
            failures = [FailedFile(record.path, record.message or ""), *record.failed_files]
            return [FailedFile(f.path, f"{f.message}; the copy that was read earlier is kept") for f in failures]
        if self._when_gone == "mirror" or not record.failed_files:
            return []
        held = stored_stamps(previous, self._store.root)
        advice = "its whole folder is kept as it was read earlier; --mirror takes the folder as it is now"
        return [FailedFile(f.path, f"{f.message}; {advice}") for f in record.failed_files if f.path in held]

    def _settle(self, run: str, plan: Plan, manifest: Manifest) -> None:
        self.outcomes += [Outcome("unchanged", record) for record in plan.unchanged]
        all_read = all(
            (stored := manifest.sources.get(record.source_id)) and stored.has_data and stored.version == record.version
            for _, record in plan.reads
        )
        for record in plan.passed_over:
            self._enter(record, manifest)
        # Old data goes only when all that takes its place is in.
        for record in plan.superseded:
            if record.source_id not in self._entered and (all_read or not record.has_data):
                manifest.sources.pop(record.source_id, None)
        # A folder with nothing readable is more often a disk that is not mounted than a wish to empty the run.
        is_mirrored = (
            self._when_gone == "mirror"
            and all_read
            and bool(plan.reads or plan.unchanged)
            and not any(record.status == "failed" for record in plan.passed_over)
        )
        for record in plan.orphans:
            if record.source_id in self._entered or record.source_id not in manifest.sources:
                continue
            if is_mirrored:
                self.outcomes.append(Outcome("dropped", manifest.sources.pop(record.source_id)))
            else:
                manifest.sources[record.source_id].retained |= self._when_gone == "append"
                self.outcomes.append(Outcome("kept", record))
        if not manifest.sources_of(run):
            manifest.runs.pop(run, None)
