"""The models: the package's SQL files, and those in the folder that `$TRACEMILL_VIEWS` names.

A file opens with a comment: what one row is, a blank comment line, then a `column  description` line per column.
Lines such as `-- @stored: run` declare how it is built; docs/architecture.md lists them.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.resources import files
from pathlib import Path
from typing import Literal, cast

import msgspec

from tracemill.errors import UsageError
from tracemill.lake.parsing import names_read, parse_tree, sql_text
from tracemill.storage.text import decoded

Level = Literal["lender", "source", "run", "comparison"]

VIEWS_VARIABLE = "TRACEMILL_VIEWS"
FINDING_PREFIX = "_finding_"
SQL_FOLDER = Path(str(files("tracemill.sql")))
# What each model reads and the types of its columns. Asking DuckDB takes seconds, so `make docs` does it.
GRAPH_FILE = SQL_FOLDER / "graph.json"

_FINDINGS, _QUERIES = "findings", "queries"
_NO_FINDING = """SELECT '' AS run, '' AS kind, 0::DOUBLE AS effect, '' AS finding,
    0::DOUBLE AS saving_ns, 0::DOUBLE AS saving_share, 0::DOUBLE AS together_ns, '' AS evidence, '' AS remedy,
    [0] AS culprit_ranks, '' AS culprit_op
WHERE false"""
_HEAD = re.compile(r"(?:\s*--[^\n]*\n)*")
_CREATE = re.compile(r"\s*CREATE\s+(?:OR\s+REPLACE\s+)?VIEW\s+\S+\s+AS\s+", re.IGNORECASE)
_ENDING = re.compile(r";(?:\s|--[^\n']*)*\Z")
_COLUMN_LINE = re.compile(r"([a-z0-9_]+) {2,}(\S.*)")
_SETTING_LINE = re.compile(r"@(stored|inline|needs|function|columns):? ?(.*)")


@dataclass(frozen=True)
class View:
    """A SQL view, with its query, its description and the meaning of each column."""

    name: str
    topic: str
    description: str
    query: str
    columns: dict[str, str] = field(default_factory=dict)
    # The file, if it is one of the user's.
    path: str | None = None

    @property
    def is_public(self) -> bool:
        """Whether the view is public. The names of private ones start with `_` or `stg_`."""
        return not self.name.startswith(("_", "stg_"))

    @property
    def statement(self) -> str:
        """The CREATE VIEW statement. A user's view is bound immediately, so an error in it names its file."""
        return f"CREATE OR REPLACE VIEW {self.name} {'' if self.path else 'WITH (DEFER_BINDING) '}AS\n{self.query}\n;"

    @property
    def summary(self) -> str:
        """The first sentence of the description."""
        return re.split(r"(?<=\.)\s", self.description, maxsplit=1)[0]


@dataclass(frozen=True)
class Model(View):
    settings: dict[str, str] = field(default_factory=dict)
    # Models, raw relations and macros.
    reads: frozenset[str] = frozenset()
    types: dict[str, str] = field(default_factory=dict)

    @property
    def stored(self) -> Level | None:
        return cast(Level | None, self.settings.get("stored"))

    @property
    def ordering(self) -> str:
        """The query's final ORDER BY clause, which a view of its stored rows repeats."""
        _, keywords, keys = self.query.rpartition("\nORDER BY ")
        return keywords + keys if keywords and "function" not in self.settings else ""


class Compiled(msgspec.Struct, array_like=True):
    reads: list[str]
    types: dict[str, str]


Models = Mapping[str, Model]


def all_models() -> Models:
    if not (folder := os.environ.get(VIEWS_VARIABLE)):
        return packaged_models()
    own = {model.name: model for model in _own_files(Path(folder).expanduser())}
    models = {**packaged_models(), **own}
    if kinds := [name for name in own if name.startswith(FINDING_PREFIX)]:
        gathered = models["_other_findings"]
        query = "\nUNION ALL BY NAME ".join([gathered.query, *map(_of_kind, kinds)])
        models[gathered.name] = replace(gathered, query=query, reads=gathered.reads | set(kinds))
    try:
        order = TopologicalSorter({name: sorted(models.keys() & models[name].reads) for name in models}).static_order()
        return {name: models[name] for name in order}
    except CycleError as error:
        circle = ", ".join(filter(None, (models[name].path for name in error.args[1][1:])))
        raise UsageError(f"A view cannot read itself, as these do by way of {error.args[1][1]}: {circle}.") from None


@cache
def packaged_models() -> Models:
    """Each after those that it reads."""
    graph = msgspec.json.decode(GRAPH_FILE.read_bytes(), type=dict[str, Compiled])
    models = packaged_files()
    return {name: replace(models[name], reads=frozenset(each.reads), types=each.types) for name, each in graph.items()}


def packaged_files() -> dict[str, Model]:
    paths = (path for path in sorted(SQL_FOLDER.rglob("*.sql")) if path.parent.name != _QUERIES)
    parsed = (_parse(_name_of(path), path.parent.name, path.read_text("utf-8")) for path in paths)
    models = {model.name: model for model in parsed}
    kinds = [name for name in models if name.startswith(FINDING_PREFIX)]
    # A finding that is stored by itself is not of one run alone.
    for name, settings in (("_run_findings", {"stored": "run", "needs": "raw_sources"}), ("_other_findings", {})):
        selects = [_of_kind(kind) for kind in kinds if bool(models[kind].stored) != bool(settings)]
        query = "\nUNION ALL BY NAME ".join([_NO_FINDING, *selects])
        models[name] = Model(name, _FINDINGS, "One row per finding.", query, settings=settings)
    return models


def public_views() -> dict[str, View]:
    """The documented views and the user's own views, keyed by name and ordered by topic and name."""
    ordered = sorted(all_models().values(), key=lambda view: (view.topic, view.name))
    return {view.name: view for view in ordered if view.is_public}


def query(name: str, **parts: object) -> str:
    """A file of `sql/queries`, with each `{part}` filled in."""
    text = (SQL_FOLDER / _QUERIES / f"{name}.sql").read_text("utf-8")
    return filled(_parse(name, _QUERIES, text).query, parts)


def filled(template: str, parts: Mapping[str, object]) -> str:
    """In one pass, since a name may itself hold such a placeholder."""
    return re.sub(r"\{(\w+)\}", lambda found: str(parts.get(found[1], found[0])), template)


def behind(names: Iterable[str], models: Models, *, through_stored: bool = False) -> set[str]:
    """These names, and all that they read, however indirectly."""
    found, pending = set(), set(names)
    while pending:
        found.add(name := pending.pop())
        if name in models and (through_stored or not models[name].stored):
            pending |= models[name].reads - found
    return found


def _of_kind(name: str) -> str:
    return f"SELECT {sql_text(name.removeprefix(FINDING_PREFIX))} AS kind, * FROM {name}"


def _name_of(path: Path) -> str:
    is_kind = path.parent.name == _FINDINGS and path.stem != _FINDINGS and not path.stem.startswith("_")
    return FINDING_PREFIX * is_kind + path.stem


def _own_files(folder: Path) -> list[Model]:
    import duckdb

    parser = duckdb.connect()
    reserved = parser.sql("SELECT list(keyword_name) FROM duckdb_keywords() WHERE keyword_category = 'reserved'")
    paths = [path for pattern in ("*", f"{_FINDINGS}/*") for path in sorted(folder.glob(pattern))]
    taken = {*packaged_models(), *reserved.fetchall()[0][0]}
    models = []
    for path in (path for path in paths if path.suffix.lower() == ".sql" and not path.name.startswith(".")):
        name = FINDING_PREFIX * (path.parent != folder) + path.stem.lower()
        if not re.fullmatch(r"(?!raw_)[a-z_][a-z0-9_]*", name) or name in taken:
            rule = "that is not taken" if name in taken else "of letters, digits and underscores, without raw_"
            raise UsageError(f"{path} gives its name to a view or finding. Choose a name {rule}.")
        try:
            model = _parse(name, "your own", decoded(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise UsageError(f"{path} cannot be read: {error}.") from None
        reads = names_read(parse_tree(parser, model.query), model.query) - {name}
        models.append(replace(model, path=str(path), settings={}, reads=frozenset(reads)))
        taken.add(name)
    if not models:
        raise UsageError(f"${VIEWS_VARIABLE} names {folder}, which is no folder with .sql files.")
    return models


def _parse(name: str, topic: str, text: str) -> Model:
    """The query may stand alone, or in a CREATE VIEW."""
    head = _HEAD.match(text)[0]  # type: ignore[index]
    prose: list[str] = []
    columns: dict[str, str] = {}
    settings: dict[str, str] = {}
    for line in (line.strip()[3:] for line in head.splitlines()):
        if setting := _SETTING_LINE.fullmatch(line):
            settings[setting[1]] = setting[2]
        elif settings:
            settings[next(reversed(settings))] += line if line.startswith(" ") else ""
        elif column := _COLUMN_LINE.fullmatch(line):
            columns[column[1]] = column[2]
        elif columns:
            columns[next(reversed(columns))] += f" {line.strip()}"
        else:
            prose.append(line)
    body = text[len(head) :]
    sql = _ENDING.sub("", body[create.end() :] if (create := _CREATE.match(body)) else body).strip()
    return Model(name, topic, " ".join(" ".join(prose).split()), sql, columns, settings=settings)
