"""The SQL that opens a lake: `raw_*` relations over the manifest's files, and the package's views over those."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from zlib import crc32

import msgspec

from tracemill.lake.catalog import all_views
from tracemill.lake.macros import rule_macros
from tracemill.lake.manifest import Manifest, SourceRecord, digest
from tracemill.lake.quoting import sql_text
from tracemill.lake.rules import load_rules
from tracemill.lake.schema import TABLES, Table
from tracemill.lake.schema.tensors import VALUE_TABLES
from tracemill.lake.sources import visible_sources

_HEADING = "-- Written by tracemill at every commit. From this folder: duckdb -init views.sql"

# Not hive partitioning: that takes the first `run=` in a path, which may be a folder above the lake.
# A filter on these expressions still prunes the list of files.
_RUN_OF_FILE = r"url_decode(parse_path(filename)[-3][5:])"
_OWNER_OF_FILE = r"parse_path(filename)[-2][:12]"
_OWNER_OF_PART = rf"coalesce(nullif(regexp_extract(filename, '(\w{{12}})\.[\w-]+\.parquet$', 1), ''), {_OWNER_OF_FILE})"

_MANIFEST_TABLES = {
    "raw_sources": {
        "run": "VARCHAR",
        "source_id": "VARCHAR",
        "path": "VARCHAR",
        "format": "VARCHAR",
        "status": "VARCHAR",
        "message": "VARCHAR",
        "rank": "INTEGER",
        "size_bytes": "BIGINT",
        "file_count": "BIGINT",
        "properties": "JSON",
    },
    "raw_diagnostics": {
        "run": "VARCHAR",
        "source_id": "VARCHAR",
        "severity": "VARCHAR",
        "code": "VARCHAR",
        "count": "BIGINT",
        "message": "VARCHAR",
    },
    "raw_runs": {"run": "VARCHAR", "roots": "VARCHAR[]", "tags": "MAP(VARCHAR, VARCHAR)"},
    "raw_comparisons": {
        "comparison_id": "VARCHAR",
        "reference_run": "VARCHAR",
        "target_run": "VARCHAR",
        "options": "JSON",
    },
}


def portable_script(manifest: Manifest) -> bytes:
    """The text of `views.sql`, with paths relative to the lake."""
    views = (view.statement for view in all_views().values())
    body = ("\n\n".join([*empty_relations(), *views, *bindings(manifest, None)]) + "\n").encode()
    return _heading(manifest, body) + body


def is_script_of(manifest: Manifest, script: bytes) -> bool:
    """Whether a `views.sql` is whole, and lists this manifest's files. Its views may be another release's."""
    body = script.partition(b"\n\n")[2]
    return script == _heading(manifest, body) + body


def _heading(manifest: Manifest, body: bytes) -> bytes:
    return f"{_HEADING}\n-- Seal: {digest(manifest, crc32(body))}\n\n".encode()


def empty_relations() -> Iterator[str]:
    """Views are created over these first: binding a view to real files opens one, which adds up."""
    yield from rule_macros(load_rules())
    for name, columns in _MANIFEST_TABLES.items():
        yield _manifest_table(name, columns, [])
    yield from unbindings()


def unbindings() -> Iterator[str]:
    return (_file_view(table, []) for table in TABLES.values())


def bindings(manifest: Manifest, root: Path | None) -> Iterator[str]:
    """Point the `raw_*` relations at a manifest's contents."""
    sources = list(visible_sources(manifest))
    for name, rows in _manifest_rows(manifest, [source for source, _ in sources]).items():
        yield _manifest_table(name, _MANIFEST_TABLES[name], rows)
    traces = [source.properties for source, _ in sources if "trace_events" in source.tables]
    yield f"SET VARIABLE has_uncategorised_spans = {any('' in p.get('span_categories', ['']) for p in traces)};"
    yield f"SET VARIABLE has_user_markers = {any('step_marker' in p for p in traces)};"
    yield f"SET VARIABLE has_flow_launches = {any('device' in p for p in traces)};"
    prefix = f"{glob.escape(root.as_posix())}/" if root else ""
    paths: defaultdict[str, list[str]] = defaultdict(list)
    owners = [(source.tables, folder) for source, folder in sources]
    for tables, folder in owners + [(comparison.tables, comparison.folder) for comparison in manifest.comparisons]:
        for table_name, file_names in tables.items():
            paths[table_name] += [f"{prefix}{folder}/{file_name}" for file_name in file_names]
    owner = _OWNER_OF_PART if any(source.parts for source, _ in sources) else _OWNER_OF_FILE
    run = _RUN_OF_FILE
    if short := {source.run_folder: source.run for source, _ in sources if source.run_folder}:
        entries = ", ".join(f"{sql_text(folder)}: {sql_text(name)}" for folder, name in short.items())
        run = f"coalesce(MAP {{{entries}}}[parse_path(filename)[-3][5:]], {run})"
    for table in TABLES.values():
        if paths[table.name]:
            yield _file_view(table, paths[table.name], run, owner)


def _manifest_rows(manifest: Manifest, records: Sequence[SourceRecord]) -> dict[str, list[dict[str, object]]]:
    sources: list[dict[str, object]] = []
    diagnostics: list[dict[str, object]] = []
    for source in records:
        sources.append({column: getattr(source, column) for column in _MANIFEST_TABLES["raw_sources"]})
        sources += [
            {"run": source.run, "source_id": digest(source.source_id, failed.path), "format": source.format}
            | {"path": failed.path, "status": "failed", "message": failed.message}
            for failed in source.failed_files
        ]
        owner = {"run": source.run, "source_id": source.source_id}
        diagnostics += [owner | msgspec.structs.asdict(diagnostic) for diagnostic in source.diagnostics]
    return {
        "raw_sources": sources,
        "raw_diagnostics": diagnostics,
        "raw_runs": [{"run": name, "roots": run.roots, "tags": run.tags} for name, run in manifest.runs.items()],
        "raw_comparisons": [
            {"comparison_id": c.comparison_id, "reference_run": c.reference, "target_run": c.target}
            | {"options": c.options}
            for c in manifest.comparisons
        ],
    }


def _manifest_table(name: str, columns: Mapping[str, str], rows: Sequence[Mapping[str, object]]) -> str:
    # One JSON literal carries any user text safely, and parses far faster than a long VALUES list.
    data = "[" + ",\n".join(msgspec.json.encode(row).decode() for row in rows) + "]"
    shape = msgspec.json.encode([columns]).decode()
    rows_sql = f"SELECT unnest(from_json({sql_text(data)}, {sql_text(shape)})) AS entry"
    return f"CREATE OR REPLACE TABLE {name} AS SELECT entry.* FROM ({rows_sql});"


def _file_view(table: Table, paths: Sequence[str], run: str = _RUN_OF_FILE, owner: str = _OWNER_OF_FILE) -> str:
    if table.owner == "comparison":
        columns = {"comparison_id": (_OWNER_OF_FILE, "VARCHAR")}
    else:
        columns = {"run": (run, "VARCHAR"), "source_id": (owner, "VARCHAR")}
    if table in VALUE_TABLES.values():
        columns["position"] = ("file_row_number", "BIGINT")
    columns |= {name: (f'"{name}"', sql_type) for name, sql_type in table.columns.items()}
    if paths:
        selected = ", ".join(f'{expression} AS "{name}"' for name, (expression, _) in columns.items())
        files = ",\n    ".join(map(sql_text, paths))
        body = f"{selected}\nFROM read_parquet([\n    {files}\n], filename = true, hive_partitioning = false)"
    else:
        body = ", ".join(f'NULL::{sql_type} AS "{name}"' for name, (_, sql_type) in columns.items()) + " WHERE false"
    return f"CREATE OR REPLACE VIEW raw_{table.name} AS SELECT {body};"
