"""Read one source into a staging folder. This is all that a worker does."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tracemill.errors import BadInputError
from tracemill.lake.manifest import SourceRecord, printable
from tracemill.readers.format import Source
from tracemill.readers.registry import FORMATS

# Beside a source's tables: the stamp of each file whose content they hold.
STAMPS_FILE = "files.json"


@dataclass(frozen=True)
class ReadTask:
    source: Source
    # The identity that the source will have in the manifest.
    record: SourceRecord
    workspace: Path
    # How many cores this one source may use.
    cores: int = 1

    @property
    def staged(self) -> Path:
        return self.workspace / self.record.source_id

    def failure(self, cause: str) -> SourceRecord:
        return msgspec.structs.replace(self.record, status="failed", message=printable(cause))


def stamps_of(source: Source) -> dict[str, str]:
    return {printable(str(file.path)): file.stamp for file in (*source.files, *source.side_files)}


def read_source(task: ReadTask) -> SourceRecord:
    """Return the source's record. Whatever goes wrong is in the record, so that the batch goes on."""
    scratch = task.staged.with_suffix(".scratch")
    try:
        record = _read(task, scratch)
    except BadInputError as error:
        record = task.failure(str(error))
    except MemoryError:
        record = task.failure("there was not enough memory; try again with fewer --jobs")
    except OSError as error:
        record = task.failure(f"{error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
    except Exception as error:
        record = task.failure(f"the reader broke, which is a bug in tracemill: {type(error).__name__}: {error}")
    shutil.rmtree(scratch, ignore_errors=True)
    if not record.has_data:
        shutil.rmtree(task.staged, ignore_errors=True)
    return record


def _read(task: ReadTask, scratch: Path) -> SourceRecord:
    from tracemill.readers.sink import Sink

    source = task.source
    for folder in (task.staged, scratch):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    sink = Sink(task.staged, scratch, task.cores)
    try:
        FORMATS[str(task.record.format)].read(source, sink)
        tables = sink.tables.finish()
    finally:
        sink.tables.abandon()
    if sink.failed_files and not tables:
        first, *others = sink.failed_files
        return msgspec.structs.replace(task.failure(first.message), path=first.path, failed_files=others)
    if changing := [file for file in source.files if file.has_changed()]:
        sink.lose("still_being_written", f"{changing[0].path.name} changed while it was read; ingest it again later")
    unread = {failed.path for failed in sink.failed_files}
    stamps = {path: stamp for path, stamp in stamps_of(source).items() if path not in unread}
    (task.staged / STAMPS_FILE).write_bytes(msgspec.json.encode(stamps))
    losses = [diagnostic.message for diagnostic in sink.diagnostics.values() if diagnostic.severity == "error"]
    return msgspec.structs.replace(
        task.record,
        status="partial" if losses else "ok",
        message="; ".join(losses) or None,
        rank=sink.rank,
        properties={**source.options, **sink.properties},
        tables=tables,
        diagnostics=list(sink.diagnostics.values()),
        failed_files=sink.failed_files,
    )
