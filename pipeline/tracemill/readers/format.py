"""What a reader must provide: how to recognise its files, which belong together, and how to read them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Protocol

from tracemill.errors import BadInputError
from tracemill.storage.files import InputFile, Probe

if TYPE_CHECKING:
    from tracemill.readers.sink import Sink


@dataclass(frozen=True)
class Bundle:
    """Files that are read together."""

    path: PurePath
    files: tuple[InputFile, ...]
    # Files that only describe the others. Several bundles may share one.
    side_files: tuple[InputFile, ...] = ()


@dataclass(frozen=True)
class Source(Bundle):
    """One unit of work for a reader."""

    # The file or folder that the user named.
    root: PurePath = field(default_factory=PurePath)
    # The options of `ingest` that this format asked for and the user set.
    options: Mapping[str, Any] = field(default_factory=dict)

    def relative(self, file: InputFile) -> PurePath:
        """A file's path below the root; just its name if it is the root, or lies outside."""
        return below(self.root, file.path)


def below(root: PurePath, path: PurePath) -> PurePath:
    return path.relative_to(root) if path != root and path.is_relative_to(root) else PurePath(path.name)


class Surroundings(Protocol):
    """Lets a format find the side files of its own."""

    root: PurePath
    options: Mapping[str, Any]

    def files_in(self, folder: PurePath) -> Sequence[InputFile]:
        """The files directly in a folder, which may lie outside the root."""


def each_alone(files: Sequence[InputFile], surroundings: Surroundings) -> Iterable[Bundle]:
    return (Bundle(file.path, (file,)) for file in files)


def by_folder(files: Sequence[InputFile], surroundings: Surroundings) -> Iterable[Bundle]:
    """One bundle a folder, so that many small files become few Parquet files."""
    folders: defaultdict[PurePath, list[InputFile]] = defaultdict(list)
    for file in files:
        folders[file.path if file.path == surroundings.root else file.path.parent].append(file)
    return (Bundle(folder, tuple(members)) for folder, members in folders.items())


@dataclass(frozen=True)
class Format:
    name: str
    matches: Callable[[Probe], bool]
    # "module:function" of a `read(source, sink)`. It is named, not imported, so that finding files stays quick.
    reader: str
    # Raise this when the reader's output changes: `ingest` then reads its sources again.
    version: int = 1
    bundle: Callable[[Sequence[InputFile], Surroundings], Iterable[Bundle]] = each_alone
    options: tuple[str, ...] = ()
    # More options for each file, from the names of all of them, which are relative to the root.
    hints: Callable[[Sequence[PurePath]], Mapping[PurePath, Mapping[str, Any]]] = lambda _: {}
    # A file with such a name that no format matches is a damaged dump, not something else.
    suffixes: tuple[str, ...] = ()

    def read(self, source: Source, sink: "Sink") -> None:
        module, _, function = self.reader.partition(":")
        if (sound := _without_damaged(source, sink)).files:
            getattr(import_module(module), function)(sound, sink)


def _without_damaged(source: Source, sink: "Sink") -> Source:
    for file in source.side_files:
        try:
            file.verify()
        except BadInputError as error:
            raise BadInputError(f"{file.path.name}: {error}") from None
    sound = []
    for file in source.files:
        try:
            file.verify()
            sound.append(file)
        except BadInputError as error:
            sink.fail_file(file, str(error))
    return replace(source, files=tuple(sound))


@dataclass(frozen=True)
class Refusal:
    """A kind of file that is known, and not read."""

    name: str
    matches: Callable[[Probe], bool]
    message: str
