"""Read ranks out of names: of files, and of the processes of a merged trace."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath

# Slowest first, as launchers number their processes.
_AXES = ("node", "dp", "pp", "tp", "ep", "local", "rank")
# A place in a job: an index for each axis, or -1 where the name gives none.
Place = tuple[int, ...]

_INDEX = re.compile(
    r"(?<![a-z])(?:(node|local|lora|low|[dpte]p)[-_ ]?rank|(?:global)?rank|([dpte]p))[-_ =.]?(\d{1,9})(?!\d)",
    re.IGNORECASE,
)


def place_in(text: str) -> Place | None:
    found = {((axis or bare).lower() or "rank", int(index)) for axis, bare, index in _INDEX.findall(text)}
    indices = dict(found)
    if len(indices) < len(found) or indices.keys().isdisjoint(_AXES):
        return None
    return tuple(indices.get(axis, -1) for axis in _AXES)


def numbered(places: Collection[Place]) -> dict[Place, int]:
    """Each place's rank: its rank or TP index if that tells them apart, else its position in order."""
    for axis in map(_AXES.index, ("rank", "tp")):
        if len({place[axis] for place in places} - {-1}) == len(places):
            return {place: place[axis] for place in places}
    return {place: rank for rank, place in enumerate(sorted(places))}


def rank_hints(paths: Sequence[PurePath]) -> dict[PurePath, dict[str, int]]:
    """A `Format.hints` for timelines: a file that names no rank itself gets the one in its path."""
    return {path: {"named_rank": rank} for path, rank in ranks_in_paths(paths).items()}


def ranks_in_paths(paths: Sequence[PurePath]) -> Mapping[PurePath, int]:
    """The ranks that files' names give, else their nearest folders'. The paths are relative to what the user named."""
    places = {path: next(filter(None, map(place_in, reversed(path.parts))), None) for path in paths}
    distinct = set(filter(None, places.values()))
    # A lone "tp8" is as likely to be the size of the job.
    if len(distinct) == 1 and min(distinct)[-1] < 0:
        return {}
    ranks = numbered(distinct)
    return {path: ranks[place] for path, place in places.items() if place}
