"""Load the formats that other packages declare. A package that is broken costs only its own."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from importlib.metadata import EntryPoint, entry_points

from tracemill.errors import BadInputError
from tracemill.readers.format import Format
from tracemill.storage.files import Probe

GROUP = "tracemill.readers"

_log = logging.getLogger("tracemill")


@dataclass
class Plugins:
    formats: dict[str, Format] = field(default_factory=dict)
    # One sentence for each entry point that could not be used.
    problems: list[str] = field(default_factory=list)


def load_plugins(taken_names: Collection[str]) -> Plugins:
    plugins = Plugins()
    try:
        points = entry_points(group=GROUP)
    except Exception as error:  # One package's malformed entry_points.txt hides those of all.
        return Plugins(problems=[f"No reader plugin is loaded, since some package's entry points are damaged: {error}"])
    # Sorted, so that every machine of a cluster settles a clash in the same way.
    for point in sorted(points, key=lambda point: (point.name, point.value)):
        package = point.dist.name if point.dist else point.module
        try:
            format_ = _load(point, {*taken_names, *plugins.formats})
        except (Exception, SystemExit) as error:
            plugins.problems.append(
                f"The reader '{point.name}' of the package {package} cannot be loaded, so its files are not read: "
                f"{type(error).__name__}: {error}. Repair or uninstall that package."
            )
        else:
            plugins.formats[format_.name] = _guarded(replace(format_, package=package))
    return plugins


def _load(point: EntryPoint, taken_names: Collection[str]) -> Format:
    format_ = point.load()
    if not isinstance(format_, Format):
        raise TypeError(f"{point.value} is a {type(format_).__name__}, not a Format")
    if format_.name in taken_names:
        raise ValueError(f"another format is named '{format_.name}'")
    return format_


def _guarded(format_: Format) -> Format:
    """Its tests see other formats' files too, and a bug in one must not end the ingest."""
    has_warned = False

    def guard(test: Callable[[Probe], bool]) -> Callable[[Probe], bool]:
        def guarded(probe: Probe) -> bool:
            nonlocal has_warned
            try:
                return test(probe)
            except (BadInputError, OSError):
                raise
            except Exception as error:
                if not has_warned:
                    _log.warning("%s was not tried as '%s': %s", probe.file.path, format_.name, format_.bug(error))
                has_warned = True
                return False

        return guarded

    return replace(format_, matches=guard(format_.matches), keeps_whole=guard(format_.keeps_whole))
