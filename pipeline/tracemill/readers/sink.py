"""Where a reader puts what it finds: rows, facts about the source, and what it repaired, assumed or lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tracemill.lake.manifest import Diagnostic, FailedFile, Part, Severity, digest, printable
from tracemill.lake.tables import TableWriter
from tracemill.storage.files import InputFile


class Sink:
    def __init__(self, folder: Path, scratch: Path, cores: int = 1, source_id: str = "") -> None:
        self._folder, self._source_id = folder, source_id
        self.tables = TableWriter(folder)
        self.parts: list[Part] = []
        # A folder for temporary files, on the lake's disk; it is deleted after the read.
        self.scratch = scratch
        # How many cores the reader may keep busy.
        self.cores = cores
        self.rank: int | None = None
        # Small facts about the whole source; SQL sees them as `sources.properties`.
        self.properties: dict[str, Any] = {}
        self.diagnostics: dict[str, Diagnostic] = {}
        self.failed_files: list[FailedFile] = []

    @contextmanager
    def part(self, rank: int | None) -> Iterator["Sink"]:
        """Lend the sink of one rank of a file that holds several. The views see each part as a source of its own."""
        source_id = digest(self._source_id, len(self.parts)) if self.parts else self._source_id
        sink = Sink(self._folder, self.scratch, self.cores)
        sink.rank, sink.diagnostics = rank, self.diagnostics
        sink.tables = TableWriter(self._folder, prefix=f"{source_id}.")
        try:
            yield sink
            self.parts.append(Part(source_id, rank, sink.properties, sink.tables.finish()))
        finally:
            sink.tables.abandon()

    def finish(self) -> dict[str, list[str]]:
        """Close the files, and return each table's, the parts' included."""
        tables = self.tables.finish()
        for part in self.parts:
            for table, files in part.tables.items():
                tables.setdefault(table, []).extend(files)
        return tables

    def inform(self, code: str, message: str, count: int = 1) -> None:
        """Record something worth knowing that needs no attention."""
        self._record("info", code, message, count)

    def warn(self, code: str, message: str, count: int = 1) -> None:
        """Record a repair or an assumption."""
        self._record("warning", code, message, count)

    def lose(self, code: str, message: str, count: int = 1) -> None:
        """Record that part of the source could not be read, which makes it `partial`."""
        self._record("error", code, message, count)

    def fail_file(self, file: InputFile, cause: str) -> None:
        """Give up on one of the source's files, and go on with the others."""
        self.failed_files.append(FailedFile(printable(str(file.path)), printable(cause)))
        self.lose("unreadable_file", f"{file.path.name}: {cause}")

    def _record(self, severity: Severity, code: str, message: str, count: int) -> None:
        # One row a code: the first message stands as the example for all.
        self.diagnostics.setdefault(code, Diagnostic(severity, code, 0, printable(message))).count += count
