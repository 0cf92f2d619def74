"""Dumps of PyTorch's flight recorder, as pickle or JSON: one file for each rank, which only its name gives."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath

from tracemill.errors import BadInputError
from tracemill.readers.format import Bundle, Format, Surroundings
from tracemill.storage.compression import compression_of
from tracemill.storage.files import HEAD_BYTES, InputFile, Probe

# Few enough that a large job is read in parallel, and enough that it becomes few Parquet files.
RANKS_PER_SOURCE = 256
# A file that was cut before this may not show what it is.
_STUB_BYTES = 256

_PICKLE = re.compile(rb"\x80[\x02-\x05](?:\x95.{8})?}.*?[\0\x09\x11](?:pg_config|collective_seq_id)", re.DOTALL)
_JSON = re.compile(rb'"pg_config"\s*:\s*\{\s*(?:\}|"[^"]*"\s*:\s*\{)|"collective_seq_id"\s*:')
_JSON_START = re.compile(rb'\{\s*"(?:version|entries|pg_config|pg_status|nccl_\w+|comm_lib_version)"')
_EXTENSIONS = re.compile(r"(?:\.[A-Za-z]+)+$")
_RANK = re.compile(r"(?<!local)(?<!local[-_])rank[-_ =.]?([0-9]+)", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"([0-9]+)[^0-9]*$")


def _matches(probe: Probe) -> bool:
    head = probe.head
    if compression_of(head):
        with suppress(BadInputError):
            head = next(probe.file.blocks(HEAD_BYTES), b"")
    if _PICKLE.match(head):
        return b"version" in head or b"entries" in head
    return bool(_JSON_START.match(probe.text) and _JSON.search(probe.text))


def rank_and_series(path: PurePath) -> tuple[int | None, str]:
    """The rank in a file's name, else in its folder's, and the path that is left without it."""
    folder, name = path.parent.as_posix(), _EXTENSIONS.sub("", path.name)
    text = f"{folder}/{name}"
    found = (
        _RANK.search(text, len(folder))
        or _LAST_NUMBER.search(text, len(folder))
        or _RANK.search(text, len(folder) - len(path.parent.name))
    )
    if not found or len(found[1]) > 7:
        return None, text
    return int(found[1]), f"{text[: found.start(1)]}*{text[found.end(1) :]}"


def _in_batches(files: Sequence[InputFile], surroundings: Surroundings) -> Iterator[Bundle]:
    """A folder's dumps, with the stubs that are named like them: of ranks that died while dumping."""
    folders: defaultdict[PurePath, dict[PurePath, InputFile]] = defaultdict(dict)
    for file in files:
        folders[file.path if file.path == surroundings.root else file.path.parent][file.path] = file
    for folder, members in folders.items():
        patterns = set(map(_pattern, members))
        for file in () if folder in members else surroundings.files_in(folder):
            if file.size < _STUB_BYTES and _pattern(file.path) in patterns:
                members.setdefault(file.path, file)
        batches: defaultdict[int, list[InputFile]] = defaultdict(list)
        for path in sorted(members):
            batches[(rank_and_series(path)[0] or 0) // RANKS_PER_SOURCE].append(members[path])
        for number, batch in batches.items():
            yield Bundle(folder if number == min(batches) else batch[0].path, tuple(batch))


def _pattern(path: PurePath) -> str:
    return re.sub(r"[0-9]+", "0", path.name)


FORMATS = (Format("flight_recorder", _matches, f"{__name__}.reader:read", bundle=_in_batches),)
