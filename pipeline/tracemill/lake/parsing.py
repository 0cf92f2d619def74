"""Ask DuckDB's parser about a query."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import duckdb

from tracemill.lake.quoting import sql_text

Node = dict[str, Any]


def parse_tree(connection: duckdb.DuckDBPyConnection, sql: str) -> Node:
    """Its `error` is true for anything but SELECT statements."""
    parse = f"SELECT json_serialize_sql({sql_text(sql)}, skip_empty := true, skip_null := true)"
    tree: Node = json.loads(connection.execute(parse).fetchall()[0][0])
    return tree


def names_read(connection: duckdb.DuckDBPyConnection, sql: str) -> set[str]:
    """The relations and functions that a statement names; every word, where the parser cannot tell.

    Words alone would not do, since some views share a name with a column.
    """
    with suppress(duckdb.Error, RecursionError):
        tree = parse_tree(connection, sql)
        keys = ("table_name", "function_name")
        names = {str(node[key]).lower() for node in nodes_of(tree) for key in keys if key in node}
        if not tree["error"] and names.isdisjoint(("query", "query_table")):
            return names
    return set(re.findall(r"\w+", sql.lower()))


def nodes_of(tree: object) -> Iterator[Node]:
    pending = [tree]
    while pending:
        if isinstance(item := pending.pop(), dict):
            yield item
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)
