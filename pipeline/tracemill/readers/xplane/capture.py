"""What the two forms of a capture have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple


class Line(NamedTuple):
    """A thread of the host, or a stream or other row of a device."""

    plane: str
    id: str
    name: str


class Event(NamedTuple):
    line: Line
    # The display name if there is one, and then the other is the stat `long_name`.
    name: str
    start_ns: int
    dur_ns: int
    # In JSON every value is text.
    stats: dict[str, Any]


class Label(NamedTuple):
    """A metadata event of a Chrome trace, such as a `thread_name`."""

    plane: str
    line: Line | None
    kind: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Capture:
    labels: list[Label]
    # Each call starts again from the first event.
    events: Callable[[], Iterator[Event]]


def integer(value: object) -> int | None:
    try:
        return int(str(value))
    except ValueError:
        return None


def nanoseconds(picoseconds: int) -> int:
    return (picoseconds + 500) // 1000
