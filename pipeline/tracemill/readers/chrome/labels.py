"""Work on the dictionary-encoded label columns of a batch, once per distinct label."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tracemill.readers.chrome.nesting import Array

Columns = dict[str, Any]


def mapped(labels: Any, numbers: Mapping[Any, int]) -> Array:
    """The number for each label; 0 for other labels. None stands for NULL."""
    table = np.array([numbers.get(label, 0) for label in (*labels.dictionary.to_pylist(), None)], np.int64)
    found: Array = table[labels.indices.fill_null(-1).to_numpy()]
    return found


def is_among(labels: Any, *wanted: str | None) -> Array:
    return mapped(labels, dict.fromkeys(wanted, 1)).astype(bool)


def rows_of(columns: Columns, places: Array, *names: str) -> list[tuple[Any, ...]]:
    """These columns' values at a few places."""
    return list(zip(*(columns[name].take(places).to_pylist() for name in names), strict=True))
