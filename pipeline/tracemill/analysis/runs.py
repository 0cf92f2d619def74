"""The runs that a lake holds."""

import re
from collections.abc import Collection, Mapping, Sequence

from tracemill.errors import unknown_name
from tracemill.lake.store import LakePath, Store


def run_names(lake: LakePath = None) -> list[str]:
    """The names of a lake's runs, in order. It runs no query, so it is quick."""
    return sorted(Store(lake).read().runs)


def runs_matching(runs: Collection[str], patterns: Sequence[str]) -> list[str]:
    """Each is a run's name, or a pattern in which * stands for any text."""
    found = []
    for pattern in patterns:
        matcher = re.compile(".*".join(map(re.escape, pattern.split("*"))))
        if not (own := [pattern] if pattern in runs else sorted(filter(matcher.fullmatch, runs))):
            raise unknown_name("run", pattern, runs)
        found += own
    return list(dict.fromkeys(found))


def runs_query(store: Store, tags: Mapping[str, str], is_brief: bool) -> tuple[str, list[object]]:
    if not is_brief:
        columns = "*"
    elif any(run.tags for run in store.read().runs.values()):
        columns = "* EXCLUDE (roots, sources) REPLACE (nullif(tags, MAP {}) AS tags)"
    else:
        columns = "* EXCLUDE (roots, sources, tags)"
    sql = f"SELECT {columns} FROM runs WHERE {' AND '.join(['true', *['tags[?] = ?'] * len(tags)])}"
    return sql, [text for tag in tags.items() for text in tag]
