"""Write sql/graph.json: what each model reads, from DuckDB's parser, and the types of its columns, from its binder."""

import json
import re
from graphlib import TopologicalSorter

import duckdb

from tracemill.lake.catalog import GRAPH_FILE, packaged_files
from tracemill.lake.definitions import rule_macros
from tracemill.lake.parsing import names_read, own_names, parse_tree
from tracemill.lake.rules import packaged_rules
from tracemill.lake.scope import Scope
from tracemill.lake.script import PREAMBLE, RAW_RELATIONS, empty_view, raw_relation


def graph_text():
    models, macros = packaged_files(), rule_macros(packaged_rules())
    connection = duckdb.connect()
    connection.execute(
        "\n".join([PREAMBLE, *macros.values(), *(raw_relation(n, Scope(), None) for n in RAW_RELATIONS)])
    )
    reads = {}
    for name, model in models.items():
        try:
            connection.extract_statements(model.query)
        except duckdb.Error as error:
            raise SystemExit(f"{name}: {error}") from None
        tree = parse_tree(connection, model.query)
        names = names_read(tree, model.query) - own_names(tree)
        reads[name] = sorted(names & {*models, *macros, *RAW_RELATIONS})
    lines = []
    for name in TopologicalSorter({name: [r for r in reads[name] if r in models] for name in models}).static_order():
        try:
            for statement in connection.extract_statements(models[name].query):
                types = {column: kind for column, kind, *_ in connection.sql(f"DESCRIBE {statement.query}").fetchall()}
        except duckdb.Error as error:
            raise SystemExit(f"{name}: {error}") from None
        types = dict(re.findall(r"(\w+) (\w+(?:\[\])?)", models[name].settings.get("columns", ""))) or types
        connection.execute(empty_view(name, types))
        lines.append(f"{json.dumps(name)}: {json.dumps([reads[name], types], separators=(',', ':'))}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    GRAPH_FILE.write_text(graph_text(), "utf-8")
