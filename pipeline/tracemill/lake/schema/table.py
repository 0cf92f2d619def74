"""What a table is. Declaring one registers it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

TABLES: dict[str, "Table"] = {}


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, str]
    # A comparison's tables have `comparison_id` where a source's have `run` and `source_id`.
    owner: Literal["source", "comparison"] = "source"
    # Columns with few repeats, for which a dictionary is wasted work.
    high_cardinality: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        TABLES[self.name] = self
