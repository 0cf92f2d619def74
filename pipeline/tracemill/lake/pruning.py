"""Leave out the branches of a union that can have no rows. Planning them would be most of a small query.

A branch may go if it is one line, `UNION ALL BY NAME SELECT ... FROM view`, and nothing that this view is made from is
in the scope. So the other branches must give every column.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from tracemill.lake.catalog import Views
from tracemill.lake.schema import TABLES
from tracemill.lake.scope import Scope
from tracemill.lake.views import View

_BRANCH = re.compile(r"\n *UNION ALL BY NAME SELECT .* FROM (\w+)$", re.MULTILINE)


def pruned(view: View, scope: Scope, views: Views) -> View:
    def kept(branch: re.Match[str]) -> str:
        inputs = inputs_of([branch[1]], views)
        is_empty = inputs and inputs.isdisjoint(scope.contents) and not views[branch[1]].path
        return "" if is_empty else branch[0]

    return view if view.path else replace(view, query=_BRANCH.sub(kept, view.query))


def inputs_of(names: Iterable[str], views: Views) -> set[str]:
    """The contents of which a scope needs at least one for any rows. A view of the manifest alone has none."""
    inputs, pending, seen = set(), set(names), set()
    while pending:
        seen.add(name := pending.pop())
        if view := views.get(name):
            inputs |= {view.only_with} if view.only_with else set()
            pending |= set() if view.only_with else view.reads - seen
        elif name.startswith("raw_") and name.removeprefix("raw_") in TABLES:
            inputs.add(name.removeprefix("raw_"))
    return inputs
