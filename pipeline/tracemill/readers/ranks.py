"""Read ranks out of names: of files, and of the processes of a merged trace."""

import re
from collections.abc import Collection
from pathlib import PurePath

# A place in a job, as (data, pipeline, tensor)-parallel indices, or as one global rank.
Place = tuple[int, ...]

_RANK = re.compile(r"(?<![a-z])(?<!lora[-_ ])(?<!local[-_ ])(?<!low[-_ ])rank[-_ =]?(\d{1,9})(?!\d)", re.IGNORECASE)
# SGLang writes TP-1-PP-0 in file names and [TP01-PP00] in merged traces. Its expert index follows from these.
_AXIS = re.compile(r"(?<![A-Za-z])([DPT]P)-?(\d{1,6})(?!\d)")


def place_in(text: str) -> Place | None:
    if ranks := {int(number) for number in _RANK.findall(text)}:
        return (ranks.pop(),) if len(ranks) == 1 else None
    axes = {axis: int(number) for axis, number in _AXIS.findall(text)}
    return (axes.get("DP", 0), axes.get("PP", 0), axes["TP"]) if "TP" in axes else None


def numbered(places: Collection[Place]) -> dict[Place, int]:
    """Each place's rank: its last index if that tells them apart, else its position in order."""
    if len({place[-1] for place in places}) == len(places):
        return {place: place[-1] for place in places}
    return {place: rank for rank, place in enumerate(sorted(places))}


def rank_in_path(path: PurePath) -> int | None:
    """The rank that a file's name gives, else the nearest folder's. `path` is relative to what the user named."""
    for name in reversed(path.parts):
        # Beyond the first replica and stage, a rank depends on the job's size, which one name does not give.
        if (place := place_in(name)) is not None:
            is_global = len(place) == 1 or (not any(place[:-1]) and name.count("TP-") == 1)
            return place[-1] if is_global else None
    return None
