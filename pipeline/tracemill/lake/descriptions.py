"""Each data folder and each run describes itself, so that a lost manifest can be rebuilt."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from tracemill.lake.checksums import ABOUT_FILE, Record, read_sealed, sealed
from tracemill.lake.manifest import ComparisonRecord, Manifest, RunRecord, SourceRecord, digest

RUNS_FOLDER = "runs"
# Written after the manifest, so it is never ahead of one that is sound.
COMMIT_FILE = f"{RUNS_FOLDER}/commit.json"


class _Run(msgspec.Struct):
    """What changes after a data folder was written: the run's tags, and which sources it has now."""

    name: str
    record: RunRecord
    sources: list[SourceRecord]


class _Commit(msgspec.Struct):
    commit: int = 0


def commit_file(manifest: Manifest) -> bytes:
    return sealed(_Commit(manifest.commit))


def last_commit(root: Path) -> int:
    return (read_sealed(root / COMMIT_FILE, _Commit) or _Commit()).commit


def about_file(record: SourceRecord | ComparisonRecord, commit: int) -> bytes:
    """With the last commit before it, which tells the newer of two versions whatever a copy did to their times."""
    return sealed(msgspec.to_builtins(record) | {"commit": commit})


def recover_checksums(root: Path, manifest: Manifest) -> None:
    """A release from before checksums drops them from the manifest when it writes. The folders still have them."""
    for record in manifest.stored():
        if described := read_sealed(root / record.folder / ABOUT_FILE, type(record)):
            record.checksums = described.checksums


def own_run_files(root: Path) -> set[Path]:
    return set(root.glob(f"{RUNS_FOLDER}/{'[0-9a-f]' * 12}.json"))


def run_files(manifest: Manifest) -> dict[str, bytes]:
    """The path and the content of each run's description."""
    runs = {name: _Run(name, record, []) for name, record in manifest.runs.items()}
    for source in manifest.sources.values():
        runs[source.run].sources.append(source)
    return {f"{RUNS_FOLDER}/{digest(name)}.json": sealed(run) for name, run in runs.items()}


def data_folders(root: Path) -> list[Path]:
    return [*root.glob("data/run=*/*"), *root.glob("comparisons/*")]


def is_described(folder: Path) -> bool:
    return read_sealed(folder / ABOUT_FILE, dict) is not None


def rebuilt_manifest(root: Path) -> Manifest:
    manifest = Manifest(commit=max([last_commit(root), *map(_written_after, data_folders(root))]) + 1)
    for path in own_run_files(root):
        if run := read_sealed(path, _Run):
            manifest.runs[run.name] = run.record
            manifest.sources |= {source.source_id: source for source in run.sources}
    described = set(manifest.runs)
    for source in _oldest_first(root, "data/run=*/*", SourceRecord):
        if source.run not in described:
            manifest.runs.setdefault(source.run, RunRecord(folder=source.run_folder))
            manifest.sources[source.source_id] = source
    comparisons = filter(manifest.is_current, _oldest_first(root, "comparisons/*", ComparisonRecord))
    manifest.comparisons = list({comparison.comparison_id: comparison for comparison in comparisons}.values())
    return manifest


def _oldest_first(root: Path, pattern: str, kind: type[Record]) -> Iterator[Record]:
    """A superseded folder may still be there, beside the one that took its place."""
    for folder in sorted(root.glob(pattern), key=_written_after):
        if record := read_sealed(folder / ABOUT_FILE, kind):
            yield record


def _written_after(folder: Path) -> int:
    return (read_sealed(folder / ABOUT_FILE, _Commit) or _Commit()).commit
