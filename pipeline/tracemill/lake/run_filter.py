"""Find the runs that a query is confined to, so that only their files need be opened.

DuckDB does not carry a filter on `run` through every join and shared subquery of the views. The input here is its
parse tree, from `json_serialize_sql`. Whatever is not plainly one view filtered by run or by target gives None.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracemill.lake.catalog import behind, packaged_views, public_views, reads_users_sql
from tracemill.lake.parsing import Node, nodes_of

Parameters = Sequence[object] | Mapping[str, object] | None

_RUN_COLUMNS = ("run", "reference_run", "target_run")


@dataclass(frozen=True)
class Focus:
    runs: frozenset[str]
    # What is wanted: their own data, the comparisons in which they are the target, or both.
    of_runs: bool = True
    of_comparisons: bool = False


def focus_of(tree: Node, parameters: Parameters) -> Focus | None:
    if len(statements := tree.get("statements", ())) != 1:
        return None
    select = statements[0]["node"]
    table = select.get("from_table", {})
    view = packaged_views().get(table.get("table_name", "").lower())
    key = next((name for name in ("run", "target_run") if view and name in view.columns), None)
    if not (view and key) or "column_name_alias" in table or select.get("cte_map"):
        return None
    # A finding of the user's may set one run against another.
    if any("subquery" in node for node in nodes_of(select)) or reads_users_sql(view.name):
        return None
    where = select.get("where_clause", {})
    named = parameters if isinstance(parameters, Mapping) else {str(n): v for n, v in enumerate(parameters or (), 1)}
    for condition in where["children"] if where.get("type") == "CONJUNCTION_AND" else [where]:
        if condition.get("type") == "COMPARE_EQUAL":
            column, values = condition["left"], [condition["right"]]
        elif condition.get("type") == "COMPARE_IN":
            column, *values = condition["children"]
        else:
            continue
        runs = [run for value in values if (run := _text(value, named)) is not None]
        names = [name.lower() for name in column.get("column_names", ())]
        if names in ([key], [table.get("alias", table["table_name"]).lower(), key]) and len(runs) == len(values):
            of_comparisons = "raw_comparisons" in behind([view.name], packaged_views())
            return Focus(frozenset(runs), key == "run", of_comparisons)
    return None


def named_runs(tree: Node) -> set[str]:
    """Every text that a query over the views tests a column of run names against, wherever it does so."""
    nodes = list(nodes_of(tree))
    if public_views().keys().isdisjoint(str(node.get("table_name", "")).lower() for node in nodes):
        return set()
    names: set[str] = set()
    for node in nodes:
        if node.get("type") in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"):
            sides = node.get("children") or [node["left"], node["right"]]
            if any(side.get("column_names", [""])[-1].lower() in _RUN_COLUMNS for side in sides):
                names.update(name for side in sides if (name := _text(side, {})) is not None)
    return names


def _text(node: Node, parameters: Mapping[str, object]) -> str | None:
    if node.get("class") == "PARAMETER":
        value = parameters.get(node["identifier"])
    else:
        literal = node.get("literal", {})
        value = literal.get("text") if literal.get("kind") == "STRING" else None
    return value if isinstance(value, str) else None
