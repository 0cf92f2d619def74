"""The views that ship in the package, with the descriptions at the head of their SQL files.

A file opens with a comment: what one row is, a blank comment line, then a `column  description` line a column.
Views named `stg_*` are private, and need no column lines.
"""

import re
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files

_COLUMN_LINE = re.compile(r"([a-z0-9_]+) {2,}(\S.*)")
_RELATION = re.compile(r"(?:\b(?:FROM|JOIN)\s+|, (?=stg_))([a-z0-9_]+)")
_SUBQUERY = re.compile(r"\b([a-z0-9_]+) AS (?:NOT )?(?:MATERIALIZED )?\(")
_TABLE = re.compile(r"\braw_([a-z0-9_]+)")


@dataclass(frozen=True)
class View:
    name: str
    topic: str
    description: str
    columns: dict[str, str]
    statement: str

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("stg_")

    @property
    def reads(self) -> set[str]:
        return set(_RELATION.findall(self.statement)) - set(_SUBQUERY.findall(self.statement))

    @property
    def summary(self) -> str:
        return re.split(r"(?<=\.)\s", self.description, maxsplit=1)[0]


@cache
def all_views() -> dict[str, View]:
    """Every view, each after those that it reads."""
    views = {
        file.name.removesuffix(".sql"): _parse(file.name.removesuffix(".sql"), topic.name, file.read_text("utf-8"))
        for topic in files("tracemill.sql").iterdir()
        if topic.is_dir()
        for file in topic.iterdir()
        if file.name.endswith(".sql")
    }
    needs = {name: sorted(views.keys() & views[name].reads) for name in sorted(views)}
    return {name: views[name] for name in TopologicalSorter(needs).static_order()}


def views_behind(sql: str) -> list[View]:
    """The views that a query may use, each after those that it reads."""
    views = all_views()
    needed = views.keys() & re.findall(r"\w+", sql.lower())
    for name in reversed(views):
        if name in needed:
            needed |= views[name].reads
    return [view for name, view in views.items() if name in needed]


def tables_behind(sql: str) -> set[str]:
    """The names, without `raw_`, of the stored tables that a query may read."""
    return {
        name for text in (sql.lower(), *(view.statement for view in views_behind(sql))) for name in _TABLE.findall(text)
    }


def public_views() -> dict[str, View]:
    """The views that users are promised, by topic and name."""
    ordered = sorted(all_views().values(), key=lambda view: (view.topic, view.name))
    return {view.name: view for view in ordered if view.is_public}


def _parse(name: str, topic: str, text: str) -> View:
    comment, _, body = text.partition("CREATE VIEW ")
    prose: list[str] = []
    columns: dict[str, str] = {}
    for raw_line in comment.splitlines():
        line = raw_line[3:]
        if column := _COLUMN_LINE.fullmatch(line):
            columns[column[1]] = column[2]
        elif columns:
            columns[next(reversed(columns))] += f" {line.strip()}"
        else:
            prose.append(line)
    return View(name, topic, " ".join(" ".join(prose).split()), columns, f"CREATE OR REPLACE VIEW {body.strip()}")
