"""Walk a path, and sort its files into sources and files to pass over."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, Literal

from tracemill.errors import BadInputError
from tracemill.lake.store import MANIFEST_FILE, VIEWS_FILE
from tracemill.readers.files import InputFile, Probe
from tracemill.readers.format import Format, Refusal, Source
from tracemill.readers.registry import FORMATS, REGISTRY

_TOOL_FOLDERS = frozenset({".git", ".venv", ".ipynb_checkpoints", "__pycache__", "__MACOSX"})


@dataclass(frozen=True)
class PassedOver:
    path: PurePath
    status: Literal["failed", "skipped"]
    message: str
    format: str | None = None
    size_bytes: int = 0


@dataclass
class Discovery:
    sources: list[tuple[Format, Source]] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)


@dataclass
class _Disk:
    root: PurePath
    options: Mapping[str, Any]
    _listings: dict[PurePath, list[InputFile]] = field(default_factory=dict)

    def files_in(self, folder: PurePath) -> Sequence[InputFile]:
        if folder not in self._listings:
            self._listings[folder] = [entry for entry in _entries(Path(folder)) if isinstance(entry, InputFile)]
        return self._listings[folder]


def discover(root: Path, options: Mapping[str, Any]) -> Discovery:
    found = Discovery()
    files: defaultdict[str, list[InputFile]] = defaultdict(list)
    for entry in _walk(root, set()):
        verdict = _identify(entry) if isinstance(entry, InputFile) else entry
        if isinstance(verdict, PassedOver):
            found.passed_over.append(verdict)
        elif isinstance(entry, InputFile):
            files[verdict.name].append(entry)
    disk = _Disk(root, options)
    claimed: set[PurePath] = set()
    for name, format_ in FORMATS.items():
        own_options = {option: options[option] for option in format_.options if options.get(option) is not None}
        own_files = [file for file in files[name] if file.path not in claimed]
        for bundle in format_.bundle(own_files, disk) if own_files else ():
            found.sources.append((format_, Source(bundle.path, bundle.files, bundle.side_files, root, own_options)))
            claimed.update(file.path for file in (*bundle.files, *bundle.side_files))
    found.passed_over = [entry for entry in found.passed_over if entry.path not in claimed]
    found.passed_over += [
        PassedOver(file.path, "skipped", "it describes a dump that is not beside it", name, file.size)
        for name, own_files in files.items()
        for file in own_files
        if file.path not in claimed
    ]
    return found


def is_lake(folder: Path) -> bool:
    return os.path.isfile(folder / MANIFEST_FILE) and os.path.isfile(folder / VIEWS_FILE)  # noqa: PTH113 (never raises)


def _walk(path: Path, visited: set[Path]) -> Iterator[InputFile | PassedOver]:
    pending: list[InputFile | PassedOver | Path] = [_look_at(path)]
    # Links are followed last, so that a folder goes by its own name and `latest -> step_9` is the repeat.
    links: list[Path] = []
    while pending or links:
        entry = pending.pop() if pending else links.pop(0)
        if not isinstance(entry, Path):
            yield entry
        elif is_lake(entry) or (entry.name in _TOOL_FOLDERS and entry != path):
            continue
        elif (real := entry.resolve()) in visited or (entry != path and path.is_relative_to(real)):
            yield PassedOver(entry, "skipped", f"a link to {real}, which is read under its own name or lies above")
        else:
            visited.add(real)
            for child in reversed(_entries(entry)):
                if isinstance(child, Path) and child.is_symlink():
                    links.append(child)
                else:
                    pending.append(child)


def _entries(folder: Path) -> list[InputFile | PassedOver | Path]:
    try:
        return [_look_at(folder / name) for name in sorted(entry.name for entry in folder.iterdir())]
    except OSError as error:
        return [PassedOver(folder, "failed", f"the folder cannot be listed: {error.strerror}")]


def _look_at(path: Path) -> InputFile | PassedOver | Path:
    try:
        status = path.stat()
    except OSError as error:
        if os.path.islink(path):  # noqa: PTH114 (never raises)
            return PassedOver(path, "skipped", f"a link that leads nowhere: {error.strerror}")
        return PassedOver(path, "failed", f"it cannot be reached: {error.strerror}")
    if stat.S_ISDIR(status.st_mode):
        return path
    if stat.S_ISREG(status.st_mode):
        return InputFile.of(path, status)
    return PassedOver(path, "skipped", "not a regular file")


def _identify(file: InputFile) -> Format | PassedOver:
    probe = Probe(file)
    name = probe.name.lower()
    expected = next((f.name for f in FORMATS.values() if name.endswith(f.suffixes) and name[0] != "."), None)
    try:
        entry = next((entry for entry in REGISTRY if entry.matches(probe)), None)
        if isinstance(entry, Format):
            return entry
        if isinstance(entry, Refusal):
            return PassedOver(file.path, "skipped", entry.message, entry.name, file.size)
        # Folders are full of JSON that is no dump, and is not damaged either.
        is_other_json = ".json" in name and probe.text.startswith((b"{", b"["))
        if expected is None or is_other_json:
            cause = "not a dump of any known format" if file.size else "the file is empty"
            return PassedOver(file.path, "skipped", cause, size_bytes=file.size)
        cause = f"it is cut off or damaged: it starts with {probe.head[:16]!r}" if file.size else "the file is empty"
    except BadInputError as error:
        cause = str(error)
    except OSError as error:
        cause = f"it cannot be read: {error.strerror}"
    return PassedOver(file.path, "failed", cause, expected, file.size)
