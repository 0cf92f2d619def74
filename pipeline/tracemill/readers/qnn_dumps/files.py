"""Group .raw files into sources, and find the files that describe them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import PurePath

from tracemill.errors import BadInputError
from tracemill.readers.format import Bundle, Surroundings
from tracemill.readers.json_text import is_json
from tracemill.readers.qnn_dumps.aimet import is_order_file, saved_at
from tracemill.storage.files import InputFile, Probe

# How far above the folder that holds `Result_N` to look. Further up, a file is likely to be another model's.
METADATA_LEVELS = 1
NET_LEVELS = 3

_RESULT = re.compile(r"Result_[0-9]+")
_NET = re.compile(rb'"model\.cpp"\s*:|"converter_command"\s*:|"permute_order_to_src"\s*:')
_METADATA = re.compile(rb"^(?:inferences_completed|execution_mode) *:|^[ -]*graph_name *:", re.MULTILINE)
_GRAPHS = re.compile(rb"(?:^|\r)graphs *:", re.MULTILINE)
_TEXT_SUFFIXES = (".json", ".yaml", ".yml", ".txt", ".gz", ".zst")


def is_net(probe: Probe) -> bool:
    return probe.text.startswith(b"{") and bool(_NET.search(probe.text))


def is_metadata(probe: Probe) -> bool:
    if b"graphs" not in probe.text:
        return False
    return bool(_GRAPHS.search(probe.text) and _METADATA.search(probe.text.replace(b"\r", b"\n")))


def is_dump_or_side_file(probe: Probe) -> bool:
    # Other tools use the suffix too, as PyTorch does for a memory timeline.
    if _is_raw(probe.file):
        return not is_json(probe)
    return is_order_file(probe.file) or is_net(probe) or is_metadata(probe)


def result_folder(path: PurePath, root: PurePath) -> PurePath | None:
    """The `Result_N` folder of a file. A tensor whose name has slashes lies in folders below it."""
    inside = (folder for folder in path.parents if folder == path.parent or folder.is_relative_to(root))
    return next((folder for folder in inside if _RESULT.fullmatch(folder.name)), None)


def bundles(files: Sequence[InputFile], surroundings: Surroundings) -> Iterator[Bundle]:
    root = surroundings.root

    @cache
    def found_in(folder: PurePath, is_wanted: Callable[[Probe], bool]) -> list[InputFile]:
        return [file for file in surroundings.files_in(folder) if _is_side_file(file, is_wanted)]

    groups: defaultdict[PurePath, list[InputFile]] = defaultdict(list)
    found = [(file, saved_at(file.path)) for file in filter(_is_raw, files)]
    # Other tools name their inputs as AIMET does.
    homes: dict[PurePath, list[InputFile]] = {saved.home: [] for _, saved in found if saved and not saved.is_input}
    for file, saved in found:
        if saved and saved.home in homes:
            homes[saved.home].append(file)
        else:
            groups[(result_folder(file.path, root) or file.path).parent].append(file)
    for home, members in homes.items():
        order_files = tuple(filter(is_order_file, surroundings.files_in(home)))
        yield Bundle(home if home.is_relative_to(root) else root, tuple(members), order_files)
    for folder, members in groups.items():
        nearest_first = [members[0].path.parent, folder, *folder.parents]
        side_files: list[InputFile] = []
        for is_wanted, levels in ((is_metadata, METADATA_LEVELS), (is_net, NET_LEVELS)):
            candidates = (found_in(place, is_wanted) for place in nearest_first[: levels + 2])
            side_files += next(filter(None, candidates), [])
        yield Bundle(folder if folder.is_relative_to(root) else root, tuple(members), tuple(side_files))


def _is_raw(file: InputFile) -> bool:
    # macOS puts a `._` file beside each one that it copies to another file system.
    return file.path.suffix.lower() == ".raw" and not file.path.name.startswith("._")


def _is_side_file(file: InputFile, is_wanted: Callable[[Probe], bool]) -> bool:
    try:
        return file.path.name.lower().endswith(_TEXT_SUFFIXES) and is_wanted(Probe(file))
    except (BadInputError, OSError):
        return False
