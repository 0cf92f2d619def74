"""Name each path's run, so that two folders with one name never share a run by accident."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tracemill.errors import UsageError
from tracemill.ingestion.discovery import is_lake
from tracemill.lake.manifest import Manifest, RunRecord, escape_run, printable

# A run's name becomes a folder's, and file systems stop at 255 bytes.
MAX_ESCAPED_NAME = 240

_EXTENSIONS = re.compile(r"(?<=.)(?:\.pt\.trace|\.trace)?(?:\.[A-Za-z]\w*)?(?:\.gz|\.zst|\.tmp)?$")


@dataclass(frozen=True)
class Root:
    # With links resolved: what tells one folder from another.
    path: Path
    # As the user spelt it, made absolute: what the run is named after.
    given: Path


def find_roots(paths: Sequence[str | os.PathLike[str]], *, batch: bool, lake: Path) -> list[Root]:
    if "" in paths:  # An unset shell variable, which would mean the working folder.
        raise UsageError("A path is empty. Give . for the working folder.")
    given = [Path(os.path.abspath(os.path.expanduser(path))) for path in paths]  # noqa: PTH100, PTH111 (keeps links)
    for path in given:
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise UsageError(f"There is no file or folder at {printable(str(path))}.")
        if path.resolve().is_relative_to(lake) or is_lake(path):
            raise UsageError(f"{printable(str(path))} is a lake or lies in one. Give the folder of dumps as the path.")
    if batch:
        given = [child for path in given for child in _children(path) if not is_lake(child) and child != lake]
    roots: dict[Path, Root] = {}
    for path in given:
        real = Path(os.path.realpath(path))
        roots.setdefault(real, Root(real, path))
    return list(roots.values())


def assign_runs(
    roots: Sequence[Root], manifest: Manifest, *, run: str | None, prefix: str, strays: Collection[Path]
) -> dict[str, list[Path]]:
    """Give each root a run, and enter it in the manifest. A root keeps the name that it had.

    `strays` hold no dumps, and choose last: `job.log` must not cost the folder `job` its name.
    """
    own_names = Counter(next(_candidates(root, prefix)) for root in roots if root.path not in strays)
    assigned: dict[str, list[Path]] = {}
    for root in sorted(roots, key=lambda root: root.path in strays):
        spelling = printable(str(root.path))
        name = f"{prefix}{run}" if run is not None else _choose(root, spelling, prefix, manifest, own_names)
        if not name.strip() or not name.isprintable() or len(escape_run(name)) > MAX_ESCAPED_NAME:
            raise UsageError(f"{name!r} is empty, too long or unprintable as a run's name. Give another with --run.")
        record = manifest.runs.setdefault(name, RunRecord())
        record.roots = sorted({*record.roots, spelling})
        assigned.setdefault(name, []).append(root.path)
    return assigned


def _children(path: Path) -> list[Path]:
    try:
        return sorted(child for child in path.iterdir() if child.name[0] != ".") if path.is_dir() else [path]
    except OSError as error:
        raise UsageError(f"{printable(str(path))} cannot be listed: {error.strerror}.") from None


def _choose(root: Root, spelling: str, prefix: str, manifest: Manifest, own_names: Counter[str]) -> str:
    candidates = _candidates(root, prefix)
    names = [next(candidates) for _ in range(len(root.given.parts) + len(manifest.runs) + 2)]
    for name in names:
        if name in manifest.runs and spelling in manifest.runs[name].roots:
            return name
    # Namesakes in one command all get their parent's name, so that none looks like the main one.
    return next(name for name in names if name not in manifest.runs and own_names[name] <= 1)


def _candidates(root: Root, prefix: str) -> Iterator[str]:
    """`trace`, `monday/trace`, `jobs/monday/trace`, then `trace-2` and so on."""
    parts = [re.sub(r"[\0-\x1f\x7f-\x9f]", "_", printable(part)) for part in root.given.parts[1:]] or ["root"]
    if not root.path.is_dir():
        parts[-1] = _EXTENSIONS.sub("", parts[-1], count=1)
    for depth in range(1, min(len(parts), 3) + 1):
        yield prefix + "/".join(parts[-depth:])
    yield from (f"{prefix}{parts[-1]}-{number}" for number in count(2))
