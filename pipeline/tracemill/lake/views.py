"""One view, read from its SQL file.

A file opens with a comment: what one row is, a blank comment line, then a `column  description` line per column.
Views named `stg_*` are private, and need no column lines. A last line such as `Stored per source.` says that each
source's rows depend on that source alone, and that they are worth keeping as a derived table. One such as
`Only with qaic_trace.` says that it has no rows without a source of that format; `Only with device work.` likewise.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, cast

Unit = Literal["source", "run", "comparison"]

FINDING_PREFIX = "stg_finding_"
# Otherwise DuckDB plans a view when it is created, and again when it is used.
DEFERRED = "WITH (DEFER_BINDING) "

_HEAD = re.compile(r"(?:\s*--[^\n]*\n)*")
_CREATE = re.compile(r"\s*CREATE\s+(?:OR\s+REPLACE\s+)?VIEW\s+\S+\s+AS\s+", re.IGNORECASE)
_ENDING = re.compile(r";(?:\s|--[^\n']*)*\Z")
_COLUMN_LINE = re.compile(r"([a-z0-9_]+) {2,}(\S.*)")
_STORED_LINE = re.compile(r"Stored per (source|run|comparison)\.")
_CONDITION_LINE = re.compile(r"Only with (\w+|device work)\.")
_COMMENT_OR_TEXT = re.compile(r"--[^\n]*|'[^']*'")
_RELATION = re.compile(r"(?:\b(?:from|join)\s+|,\s*(?=stg_)|\b(?=rule_))(\w+)")
_SUBQUERY = re.compile(r"\b(\w+) as (?:not )?(?:materialized )?\(")


@dataclass(frozen=True)
class View:
    """A SQL view, with its query, its description and the meaning of each column."""

    name: str
    topic: str
    description: str
    query: str
    columns: dict[str, str] = field(default_factory=dict)
    stored_per: Unit | None = None
    only_with: str | None = None
    # The file, if it is one of the user's.
    path: str | None = None
    # What the parser found in it. The package's own SQL has a fixed style, and needs no parser.
    parsed_names: frozenset[str] | None = None

    @property
    def is_public(self) -> bool:
        """Whether the view is public, as opposed to a private `stg_` view."""
        return not self.name.startswith("stg_")

    @property
    def statement(self) -> str:
        """The CREATE VIEW statement. A user's view is bound immediately, so an error in it names its file."""
        return f"CREATE OR REPLACE VIEW {self.name} {'' if self.path else DEFERRED}AS\n{self.query}\n;"

    @cached_property
    def read_counts(self) -> Counter[str]:
        """How often the query refers to each name that may be a view, table or macro."""
        if self.parsed_names is not None:
            return Counter(self.parsed_names - {self.name})
        code = _COMMENT_OR_TEXT.sub("", self.query).lower()
        own = {self.name, *_SUBQUERY.findall(code)}
        return Counter(name for name in _RELATION.findall(code) if name not in own)

    @cached_property
    def reads(self) -> set[str]:
        """The names in the query that may be views, tables or macros."""
        return set(self.read_counts)

    @property
    def summary(self) -> str:
        """The first sentence of the description."""
        return re.split(r"(?<=\.)\s", self.description, maxsplit=1)[0]

    @property
    def ordering(self) -> str:
        """The query's final ORDER BY clause, which a derived table must repeat."""
        _, keywords, keys = self.query.rpartition("\nORDER BY ")
        return keywords and keywords + keys


def parse_view(name: str, topic: str, text: str, path: str | None = None) -> View:
    """The query may stand alone, or in a CREATE VIEW."""
    head = _HEAD.match(text)[0]  # type: ignore[index]
    prose: list[str] = []
    columns: dict[str, str] = {}
    stored_per = only_with = None
    for line in (line.strip()[3:] for line in head.splitlines()):
        if stored := _STORED_LINE.fullmatch(line):
            stored_per = cast(Unit, stored[1])
        elif condition := _CONDITION_LINE.fullmatch(line):
            only_with = condition[1]
        elif column := _COLUMN_LINE.fullmatch(line):
            columns[column[1]] = column[2]
        elif columns:
            columns[next(reversed(columns))] += f" {line.strip()}"
        else:
            prose.append(line)
    body = text[len(head) :]
    query = _ENDING.sub("", body[create.end() :] if (create := _CREATE.match(body)) else body).strip()
    return View(name, topic, " ".join(" ".join(prose).split()), query, columns, stored_per, only_with, path)
