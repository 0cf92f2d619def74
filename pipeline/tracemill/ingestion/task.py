"""Read one source into a staging folder. This is all that a worker does."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tracemill.errors import BadInputError
from tracemill.lake.checksums import STAMPS_FILE, checksums_of
from tracemill.lake.manifest import SourceRecord, printable
from tracemill.lake.store import DISK_FULL
from tracemill.owned import delete_scratch
from tracemill.readers.format import Format, Source
from tracemill.readers.registry import format_named


@dataclass(frozen=True)
class ReadTask:
    source: Source
    # The identity that the source will have in the manifest.
    record: SourceRecord
    workspace: Path
    # How many cores this one source may use.
    cores: int = 1

    def failure(self, cause: str) -> SourceRecord:
        return msgspec.structs.replace(self.record, status="failed", message=printable(cause))


@dataclass(frozen=True)
class ReadResult:
    record: SourceRecord
    # The folder that holds the source's tables, if it has any.
    staged: Path | None = None


def stamps_of(source: Source) -> dict[str, str]:
    return {printable(str(file.path)): file.stamp for file in (*source.files, *source.side_files)}


def read_source(task: ReadTask) -> ReadResult:
    """Whatever goes wrong is in the result's record, so that the batch goes on."""
    # A cluster may run a task again while the first attempt is still writing, or is being committed.
    staged = task.workspace / f"{task.record.source_id}-{uuid.uuid4().hex[:12]}"
    scratch = staged.with_suffix(".scratch")
    try:
        format_ = format_named(str(task.record.format))
    except BadInputError as error:
        return ReadResult(task.failure(str(error)))
    try:
        record = _read(task, format_, staged, scratch)
    except BadInputError as error:
        record = task.failure(str(error))
    except MemoryError:
        record = task.failure("there was not enough memory; try again with fewer --jobs")
    except OSError as error:
        if error.errno in DISK_FULL:
            record = task.failure("no space is left on the lake's disk; free some, and ingest it again")
        else:
            record = task.failure(f"{error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
    except Exception as error:
        record = task.failure(format_.bug(error))
    delete_scratch(scratch)
    if record.has_data:
        return ReadResult(record, staged)
    delete_scratch(staged)
    return ReadResult(record)


def _read(task: ReadTask, format_: Format, staged: Path, scratch: Path) -> SourceRecord:
    from tracemill.readers.sink import Sink

    source = task.source
    staged.mkdir()
    scratch.mkdir()
    sink = Sink(staged, scratch, task.cores, task.record.source_id)
    try:
        format_.read(source, sink)
        tables = sink.finish()
    finally:
        sink.tables.abandon()
    if sink.failed_files and not tables:
        first, *others = sink.failed_files
        return msgspec.structs.replace(task.failure(first.message), path=first.path, failed_files=others)
    if changing := [file for file in source.files if file.has_changed()]:
        sink.lose("still_being_written", f"{changing[0].path.name} changed while it was read; ingest it again later")
    unread = {failed.path for failed in sink.failed_files}
    stamps = {path: stamp for path, stamp in stamps_of(source).items() if path not in unread}
    (staged / STAMPS_FILE).write_bytes(msgspec.json.encode(stamps))
    losses = [diagnostic.message for diagnostic in sink.diagnostics.values() if diagnostic.severity == "error"]
    return msgspec.structs.replace(
        task.record,
        status="partial" if losses else "ok",
        message="; ".join(losses) or None,
        rank=sink.rank,
        properties={**source.options, **sink.properties},
        tables=tables,
        parts=sink.parts,
        checksums=checksums_of(staged),
        diagnostics=list(sink.diagnostics.values()),
        failed_files=sink.failed_files,
        modified_ns=max((ns for file in source.files if 0 < (ns := file.modified_ns or 0) < 2**63), default=None),
    )
