"""The views for a connection that has no derived tables.

DuckDB expands a view anew wherever it is named, so planning grows exponentially with the depth of views that share
others. The deepest therefore carry all that they read as subqueries, each planned and computed once.
"""

from collections import Counter
from dataclasses import replace

from tracemill.lake.catalog import Views, behind
from tracemill.lake.views import View

# Characters of SQL after expansion. Planning this many takes about half a second.
_LARGE_EXPANSION = 250_000


def flattened(views: Views) -> Views:
    sizes: dict[str, int] = {}
    for name, view in views.items():
        sizes[name] = len(view.query) + sum(sizes.get(read, 0) * count for read, count in view.read_counts.items())
    return {
        name: _self_contained(view, views)
        if view.is_public and not view.path and sizes[name] > _LARGE_EXPANSION
        else view
        for name, view in views.items()
    }


def _self_contained(view: View, views: Views) -> View:
    names = behind(view.reads, views)
    # The user's own stay views, so that an error in one names its file.
    parts = [part for name, part in views.items() if name in names and not part.path]
    uses = sum((part.read_counts for part in (view, *parts)), Counter[str]())
    subqueries = ",\n".join(f"{part.name} AS {_storage(part, uses[part.name])} (\n{part.query}\n)" for part in parts)
    query = f"WITH {subqueries}\nSELECT * FROM (\n{view.query}\n)"
    return replace(view, query=query, parsed_names=frozenset(names - {part.name for part in parts}))


def _storage(part: View, uses: int) -> str:
    """A view that only labels the rows of a file is scanned by each reader, with that reader's filter."""
    is_scan = (
        any(name.startswith("raw_") for name in part.reads) and len(part.reads) == 1 and "GROUP BY" not in part.query
    )
    return "MATERIALIZED" if uses > 1 and (part.stored_per or not is_scan) else "NOT MATERIALIZED"
