"""Undo nested changes last first, in whatever order they are given up.

A Trainer ends its callbacks in the order in which it began them, but dispatch modes and wrapped methods are stacks.
"""

from collections.abc import Callable

_pending: list[Callable[[], object]] = []
_released: list[Callable[[], object]] = []


def in_reverse_order(undo: Callable[[], object]) -> Callable[[], None]:
    """Return a function that runs `undo` as soon as everything registered after it has been undone."""

    def release() -> None:
        _released.append(undo)
        while _pending and _pending[-1] in _released:
            _released.remove(_pending[-1])
            _pending.pop()()

    _pending.append(undo)
    return release
