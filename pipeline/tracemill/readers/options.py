"""The options of `ingest` that are meant for readers. A format names those that it takes in `Format.options`."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracemill.errors import UsageError


def _positive(option: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise UsageError(f"`{option}=` must be above 0.")
    return float(value)


def _existing_file(option: str, path: str | os.PathLike[str]) -> str:
    if not Path(path).is_file():
        raise UsageError(f"`{option}=`: there is no file at {path}.")
    return os.path.realpath(path)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "clock_mhz": _positive,
    "tick_ns": _positive,
    "etrecord": _existing_file,
    "debug_buffer": _existing_file,
}


def checked_options(**given: Any) -> dict[str, Any]:
    """The options that are set, in the form in which a source records them."""
    return {
        option: _CHECKS[option](option, value) if option in _CHECKS else value
        for option, value in given.items()
        if value is not None
    }
