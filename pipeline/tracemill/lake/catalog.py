"""All the views: the package's, and those in the folder that `$TRACEMILL_VIEWS` names."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.resources import files
from pathlib import Path

from tracemill.errors import UsageError
from tracemill.lake.quoting import sql_text
from tracemill.lake.views import FINDING_PREFIX, View, parse_view
from tracemill.storage.text import decoded

VIEWS_VARIABLE = "TRACEMILL_VIEWS"

Views = Mapping[str, View]

_FINDINGS_FOLDER = "findings"
_OF_ONE_RUN, _OTHERS = "stg_run_findings", "stg_other_findings"
_NO_FINDING = """SELECT '' AS run, '' AS kind, 0::DOUBLE AS effect, '' AS finding,
    0::DOUBLE AS saving_ns, 0::DOUBLE AS saving_share, '' AS remedy
WHERE false"""


def all_views() -> Views:
    """Every view, each after those that it reads."""
    folder = os.environ.get(VIEWS_VARIABLE)
    return _with_findings([*_packaged_files(), *_own_files(Path(folder).expanduser())]) if folder else packaged_views()


@cache
def packaged_views() -> Views:
    return _with_findings(_packaged_files())


def public_views() -> dict[str, View]:
    """The documented views and the user's own views, keyed by name and ordered by topic and name."""
    ordered = sorted(all_views().values(), key=lambda view: (view.topic, view.name))
    return {view.name: view for view in ordered if view.is_public}


def behind(names: Iterable[str], views: Views) -> set[str]:
    """These names, and all that they read, however indirectly."""
    found, pending = set(), set(names)
    while pending:
        found.add(name := pending.pop())
        pending |= views[name].reads - found if name in views else set()
    return found


def reads_users_sql(name: str) -> bool:
    views = all_views()
    return any(views[each].path for each in behind([name], views) & views.keys())


@cache
def _packaged_files() -> list[View]:
    return [
        parse_view(_view_name(topic.name, file.name.removesuffix(".sql")), topic.name, file.read_text("utf-8"))
        for topic in files("tracemill.sql").iterdir()
        if topic.is_dir()
        for file in topic.iterdir()
        if file.name.endswith(".sql")
    ]


def _own_files(folder: Path) -> list[View]:
    import duckdb

    from tracemill.lake.parsing import names_read

    parser = duckdb.connect()
    reserved = parser.sql("SELECT list(keyword_name) FROM duckdb_keywords() WHERE keyword_category = 'reserved'")
    paths = [path for pattern in ("*", f"{_FINDINGS_FOLDER}/*") for path in sorted(folder.glob(pattern))]
    taken = {*(view.name for view in _packaged_files()), *reserved.fetchall()[0][0]}
    views = []
    for path in (path for path in paths if path.suffix.lower() == ".sql" and not path.name.startswith(".")):
        name = _view_name("" if path.parent == folder else _FINDINGS_FOLDER, path.stem.lower())
        if not re.fullmatch(r"(?!raw_)[a-z_][a-z0-9_]*", name) or name in taken:
            rule = "that is not taken" if name in taken else "of letters, digits and underscores, without raw_"
            raise UsageError(f"{path} gives its name to a view or finding. Choose a name {rule}.")
        try:
            view = parse_view(name, "your own", decoded(path.read_bytes()), str(path))
        except (OSError, ValueError) as error:
            raise UsageError(f"{path} cannot be read: {error}.") from None
        names = frozenset(names_read(parser, view.query))
        views.append(replace(view, stored_per=None, only_with=None, parsed_names=names))
        taken.add(name)
    if not views:
        raise UsageError(f"${VIEWS_VARIABLE} names {folder}, which is no folder with .sql files.")
    return views


def _view_name(topic: str, stem: str) -> str:
    return FINDING_PREFIX + stem if topic == _FINDINGS_FOLDER else stem


def _with_findings(parsed: list[View]) -> Views:
    """Findings that depend on one run alone are gathered in a derived table. The others are computed when asked for."""
    views = {view.name: view for view in parsed}
    kinds = sorted(name for name in views if name.startswith(FINDING_PREFIX))
    others = [name for name in kinds if views[name].path or "raw_comparisons" in behind([name], views)]
    of_one_run = [name for name in kinds if name not in others]
    views[_OF_ONE_RUN] = replace(_union(_OF_ONE_RUN, of_one_run), stored_per="run")
    views[_OTHERS] = _union(_OTHERS, others)
    needs = {name: sorted(views.keys() & views[name].reads) for name in sorted(views)}
    try:
        return {name: views[name] for name in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        circle = ", ".join(filter(None, (views[name].path for name in error.args[1][1:])))
        raise UsageError(f"A view cannot read itself, as these do by way of {error.args[1][1]}: {circle}.") from None


def _union(name: str, findings: list[str]) -> View:
    selects = (f"SELECT {sql_text(each.removeprefix(FINDING_PREFIX))} AS kind, * FROM {each}" for each in findings)
    return View(name, _FINDINGS_FOLDER, "One row per finding.", "\nUNION ALL BY NAME ".join([_NO_FINDING, *selects]))
