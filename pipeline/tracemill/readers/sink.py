"""Where a reader puts what it finds: rows, facts about the source, and what it repaired, assumed or lost."""

from pathlib import Path
from typing import Any

from tracemill.lake.manifest import Diagnostic, FailedFile, Severity, printable
from tracemill.lake.tables import TableWriter
from tracemill.readers.files import InputFile


class Sink:
    def __init__(self, folder: Path, scratch: Path, cores: int = 1) -> None:
        self.tables = TableWriter(folder)
        # A folder for temporary files, on the lake's disk; it is deleted after the read.
        self.scratch = scratch
        # How many cores the reader may keep busy.
        self.cores = cores
        self.rank: int | None = None
        # Small facts about the whole source; SQL sees them as `sources.properties`.
        self.properties: dict[str, Any] = {}
        self.diagnostics: dict[str, Diagnostic] = {}
        self.failed_files: list[FailedFile] = []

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
