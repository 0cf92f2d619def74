"""`lake.json`: which runs, sources and comparisons a lake holds, and in which files."""

from collections.abc import Collection
from hashlib import blake2b
from typing import Any, Literal
from urllib.parse import quote

import msgspec

from tracemill.errors import without_passwords
from tracemill.lake.checksums import Checksum

FORMAT_VERSION = 1
# File systems stop at 255 bytes.
_LONGEST_FOLDER_NAME = 240

Status = Literal["ok", "partial", "failed", "skipped"]
Severity = Literal["info", "warning", "error"]


class Diagnostic(msgspec.Struct):
    """A note on something that was repaired, assumed or lost while a source was read."""

    severity: Severity
    code: str
    count: int
    message: str


class FailedFile(msgspec.Struct):
    """A file of a source that could not be read, and why."""

    path: str
    message: str


class Part(msgspec.Struct):
    """One rank of a file that holds several. Its files' names start with its id."""

    source_id: str
    rank: int | None
    properties: dict[str, Any]
    tables: dict[str, list[str]]


class SourceRecord(msgspec.Struct, omit_defaults=True):
    """The manifest's record of one source: its path, format, status and stored tables."""

    source_id: str
    run: str
    path: str
    format: str | None
    status: Status
    message: str | None = None
    # A digest of the files' stamps, the options and the reader's version: what `ingest` checks for change.
    version: str = ""
    size_bytes: int = 0
    file_count: int = 1
    rank: int | None = None
    properties: dict[str, Any] = {}
    # Table name to its files, relative to `folder`.
    tables: dict[str, list[str]] = {}
    diagnostics: list[Diagnostic] = []
    failed_files: list[FailedFile] = []
    # Set by `--append`: the user knows that this source's files are gone, so it no longer signals a refill.
    retained: bool = False
    parts: list[Part] = []
    # Empty in a lake that has not been written to since there were checksums.
    checksums: dict[str, Checksum] = {}
    # As in the run's record.
    run_folder: str | None = None
    # When its latest file was written, from the epoch.
    modified_ns: int | None = None

    @property
    def has_data(self) -> bool:
        """Whether the source was read, fully or in part."""
        return self.status in ("ok", "partial")

    @property
    def folder(self) -> str:
        """The source's data folder, relative to the lake."""
        return f"data/run={self.run_folder or escape_run(self.run)}/{self.source_id}-{self.version}"


class RunRecord(msgspec.Struct, omit_defaults=True):
    roots: list[str] = []
    tags: dict[str, str] = {}
    # What stands for the run's name in its folder's, where the escaped name will not do.
    folder: str | None = None


class ComparisonRecord(msgspec.Struct):
    reference: str
    target: str
    options: dict[str, Any]
    # The version of each run that it was computed from.
    run_versions: dict[str, str]
    tables: dict[str, list[str]]
    checksums: dict[str, Checksum] = {}

    @property
    def runs(self) -> list[str]:
        """Every run that its views read. Times are joined live, so a change to a timing run does not retire it."""
        timings = (self.options.get(option) for option in ("reference_timing", "target_timing"))
        return [self.reference, self.target, *filter(None, timings)]

    @property
    def comparison_id(self) -> str:
        return digest(self.reference, self.target)

    @property
    def folder(self) -> str:
        return f"comparisons/{self.comparison_id}-{digest(self.options, self.run_versions)}"


class Manifest(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    runs: dict[str, RunRecord] = {}
    sources: dict[str, SourceRecord] = {}
    comparisons: list[ComparisonRecord] = []
    # Counts the changes, so that a manifest that was copied back from a backup is noticed.
    commit: int = 0

    def sources_of(self, run: str) -> list[SourceRecord]:
        return [source for source in self.sources.values() if source.run == run]

    def run_version(self, run: str) -> str:
        return digest(sorted(source.folder for source in self.sources_of(run) if source.has_data))

    def is_current(self, comparison: ComparisonRecord) -> bool:
        return all(self.run_version(run) == version for run, version in comparison.run_versions.items())

    def stored(self) -> list[SourceRecord | ComparisonRecord]:
        """The record of every folder that holds live data."""
        return [*(source for source in self.sources.values() if source.has_data), *self.comparisons]

    def folders(self) -> set[str]:
        return {record.folder for record in self.stored()}

    def add_run(self, name: str) -> RunRecord:
        """A run's record. A new run gets a folder that differs from the others' also on a disk that ignores case."""
        if name not in self.runs:
            escaped = escape_run(name)
            is_taken = any(name.lower() == other.lower() for other in self.runs)
            is_usable = len(escaped) <= _LONGEST_FOLDER_NAME and not is_taken
            self.runs[name] = RunRecord(folder=None if is_usable else short_name(name))
        return self.runs[name]

    def narrowed_to(self, runs: Collection[str]) -> "Manifest":
        """Keep these runs, and those that they were compared with."""
        comparisons = [c for c in self.comparisons if c.reference in runs or c.target in runs]
        kept = {*runs, *(run for comparison in comparisons for run in comparison.runs)}
        return Manifest(
            runs={name: run for name, run in self.runs.items() if name in kept},
            sources={key: source for key, source in self.sources.items() if source.run in kept},
            comparisons=comparisons,
        )


def digest(*parts: object) -> str:
    """Twelve hex digits: the longest text that DuckDB keeps inline, which makes joins on it fast."""
    return blake2b(msgspec.json.encode(parts, order="deterministic"), digest_size=6).hexdigest()


def escape_run(name: str) -> str:
    # Windows drops a dot at the end of a folder's name.
    escaped = quote(name, safe="")
    return f"{escaped[:-1]}%2E" if escaped.endswith(".") else escaped


def short_name(name: str) -> str:
    """A file name for a run of any name. No escaped name has a plus sign."""
    return f"{escape_run(name[:12])}+{digest(name)}"


def file_name_for(run: str) -> str:
    return escape_run(run) if len(escape_run(run)) <= _LONGEST_FOLDER_NAME else short_name(run)


def printable(text: str) -> str:
    """Text as a lake may hold it: without a URL's password, and with bytes that are not UTF-8 spelt out."""
    text = without_passwords(text)
    return text if text.isascii() else text.encode(errors="surrogateescape").decode("utf-8", "backslashreplace")
