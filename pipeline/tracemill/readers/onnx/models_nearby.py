"""Find the .onnx files that may describe a dump."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from tracemill.readers.format import Bundle, Surroundings
from tracemill.storage.files import InputFile

Bundler = Callable[[Sequence[InputFile], Surroundings], Iterable[Bundle]]


def is_model(file: InputFile) -> bool:
    return file.path.suffix.lower() == ".onnx"


def with_models(bundler: Bundler) -> Bundler:
    """Add the models in a dump's folder or, if there is none, in the nearest above it within the ingested one."""

    def bundle(files: Sequence[InputFile], surroundings: Surroundings) -> Iterator[Bundle]:
        found: dict[PurePath, list[InputFile]] = {}
        for each in bundler(files, surroundings):
            own = each.files[0].path.parent
            for folder in (own, *(above for above in own.parents if above.is_relative_to(surroundings.root))):
                if folder not in found:
                    found[folder] = [file for file in surroundings.files_in(folder) if is_model(file)]
                if found[folder]:
                    break
            yield replace(each, side_files=(*each.side_files, *found[folder]))

    return bundle
