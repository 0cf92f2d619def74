"""The tables of the report and of a lake's summary in a notebook."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracemill.display.units import for_people, headings, shortened
from tracemill.lake.catalog import query
from tracemill.lake.database import Database, Row

TEMPLATES = Environment(
    loader=PackageLoader("tracemill.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
MOST_ROWS = 300
_LONGEST_CELL, _LONGEST_NAME = 600, 160


@dataclass(frozen=True)
class Table:
    headings: list[str]
    is_number: list[bool]
    # Each cell's text, and the number by which it sorts.
    cells: list[list[tuple[str, object]]]
    is_marked: list[bool]
    left_out: int

    @classmethod
    def of(cls, rows: Sequence[Row], most: int = MOST_ROWS, accused: Collection[object] = ()) -> "Table":
        """In human units, without empty columns. A row is marked if it `is_cause`, or its first cell is accused."""
        columns = [column for column in (rows[0] if rows else ()) if any(row[column] is not None for row in rows)]
        columns = [column for column in columns if column != "is_cause"]

        def cell(column: str, value: object) -> tuple[str, object]:
            key = f"{value:.9g}" if isinstance(value, int | float) else None
            return shortened(for_people(column, value), _LONGEST_CELL if column == "message" else _LONGEST_NAME), key

        def is_marked(row: Row) -> bool:
            names = row[columns[0]], f"{row[columns[0]]} {row.get('shapes')}"
            return bool(row.get("is_cause")) or any(name in accused for name in names)

        return cls(
            [name.replace("_", " ") for name in headings(columns)],
            [not any(isinstance(row[column], str | list) for row in rows) for column in columns],
            [[cell(column, row[column]) for column in columns] for row in rows[:most]],
            [is_marked(row) for row in rows[:most]],
            max(0, len(rows) - most),
        )

    @property
    def size(self) -> int:
        """About how many bytes it takes on a page."""
        return sum(len(text) + 40 for row in self.cells for text, _ in row)


def run_rows(database: Database, runs: Collection[str] | None) -> list[Row]:
    return database.rows(
        query("report_runs"),
        None if runs is None else list(runs),
    )


def problem_rows(database: Database, runs: Collection[str]) -> list[Row]:
    """What was lost, repaired or skipped, worst first. A page may be sent on, so paths are cut short."""
    rows = database.rows(
        query("report_problems"),
        list(runs),
    )
    return [row | {"first_file": "/".join(PurePath(row["first_file"]).parts[-2:])} for row in rows]


def lake_summary(database: Database) -> str:
    """Quick on any lake, as it reads only the manifest."""
    runs = run_rows(database, None)
    shown = {row["run"] for row in runs}
    comparisons = [c for c in database.manifest.comparisons if {c.reference, c.target} <= shown]
    return TEMPLATES.get_template("lake.html").render(
        name=database.store.root.name, count=len(runs), runs=Table.of(runs, 30), comparisons=comparisons[:10]
    )
