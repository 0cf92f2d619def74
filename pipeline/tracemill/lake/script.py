"""The SQL that opens a lake: relations over its data and its stored tables, and the views above them."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from zlib import crc32

import msgspec

from tracemill.lake.batches import Batch, Cover, missing, narrowed
from tracemill.lake.catalog import Level, behind
from tracemill.lake.checksums import Checksum
from tracemill.lake.definitions import Definitions
from tracemill.lake.manifest import Manifest, digest
from tracemill.lake.parsing import sql_text
from tracemill.lake.schema import TABLES, Table
from tracemill.lake.schema.tensors import VALUE_TABLES
from tracemill.lake.scope import KEYS, Scope

# DuckDB runs an ASOF join as a loop where it expects few rows, and that is quadratic when it is wrong.
PREAMBLE = "SET GLOBAL asof_loop_join_threshold = 0;\nCREATE SCHEMA IF NOT EXISTS threshold;"

_HEADING = "-- Written by tracemill after each change. From this folder: duckdb -init views.sql"
_ORIGIN = b"-- SQL and rules: "

# Not hive partitioning: that takes the first `run=` in a path, which may be a folder above the lake.
# A filter on these expressions still prunes the list of files.
_RUN_OF_FILE = r"url_decode(parse_path(filename)[-3][5:])"
_OWNER_OF_FILE = r"parse_path(filename)[-2][:12]"
_OWNER_OF_PART = rf"coalesce(nullif(regexp_extract(filename, '(\w{{12}})\.[\w-]+\.parquet$', 1), ''), {_OWNER_OF_FILE})"

MANIFEST_RELATIONS = {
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
        "modified_ns": "BIGINT",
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
RAW_RELATIONS = (*MANIFEST_RELATIONS, *(f"raw_{name}" for name in TABLES))


def portable_script(manifest: Manifest, definitions: Definitions, cover: Cover) -> bytes:
    """The text of `views.sql`, with paths relative to the lake. A run whose tables are not all built is left out."""
    scope = Scope.of(manifest)
    unbuilt = set(missing(scope, cover, "run"))
    unbuilt.update(c.target for c in scope.only("comparison", missing(scope, cover, "comparison")).comparisons)
    scope = scope.without(unbuilt)
    shown = narrowed(cover, scope, definitions.digests)
    names = exposed(definitions)
    ordered = (name for name in (*definitions.macros, *RAW_RELATIONS, *definitions.models) if name in names)
    statements = [PREAMBLE, *(statement_of(name, definitions, scope, shown, None) for name in ordered)]
    body = _ORIGIN + "\n\n".join([digest(definitions.digests), *statements]).encode() + b"\n"
    return _heading(manifest, cover, body) + body


def is_script_of(manifest: Manifest, cover: Cover, script: bytes) -> bool:
    """Whether a `views.sql` is whole, and lists these files. Its views may be another release's."""
    body = script.partition(b"\n\n")[2]
    return script == _heading(manifest, cover, body) + body


def is_of_other_definitions(definitions: Definitions, script: bytes) -> bool:
    return _ORIGIN in script and _ORIGIN + digest(definitions.digests).encode() not in script


def _heading(manifest: Manifest, cover: Cover, body: bytes) -> bytes:
    folders = [batch.folder.name for batches in cover.values() for batch in batches]
    return f"{_HEADING}\n-- Seal: {digest(manifest, folders, crc32(body))}\n\n".encode()


def exposed(definitions: Definitions) -> set[str]:
    """All that a connection offers: the public views, the stored tables, and what those views read."""
    names = (name for name, model in definitions.models.items() if model.is_public or model.stored or model.path)
    return behind([*names, *RAW_RELATIONS], definitions.models)


def statement_of(name: str, definitions: Definitions, scope: Scope, cover: Cover, root: Path | None) -> str:
    """The statement that makes a macro, a raw relation or a model. Without a root, paths are relative to the lake."""
    if name in RAW_RELATIONS:
        return raw_relation(name, scope, root)
    if not (model := definitions.models.get(name)):
        return definitions.macros[name]
    if not model.stored:
        return model.statement
    if rows := stored_rows(name, model.stored, cover[model.stored], is_relative=root is None):
        return f"CREATE OR REPLACE VIEW {name} WITH (DEFER_BINDING) AS {rows}{model.ordering};"
    return empty_view(name, model.types)


def files_of(name: str, definitions: Definitions, scope: Scope, cover: Cover, root: Path) -> dict[str, Checksum | None]:
    """The files that a raw relation or a stored table reads."""
    if (model := definitions.models.get(name)) and model.stored:
        file = f"{name}.parquet"
        batches = (batch for batch in cover[model.stored] if file in batch.about.checksums)
        return {f"{batch.folder}/{file}": batch.about.checksums[file] for batch in batches}
    return {f"{root}/{file.path}": file.checksum for file in scope.files.get(name, ())}


def stored_rows(name: str, level: Level, batches: Sequence[Batch], *, is_relative: bool = False) -> str | None:
    """A query for a stored table's rows in these batches; None if they have none."""

    def read(batches: Sequence[Batch]) -> str:
        folders = (Path(*batch.folder.parts[-2:]) if is_relative else batch.folder for batch in batches)
        paths = ", ".join(sql_text(glob.escape(f"{folder.as_posix()}/{name}.parquet")) for folder in folders)
        return f"SELECT * FROM read_parquet([{paths}], hive_partitioning = false)"

    batches = [batch for batch in batches if f"{name}.parquet" in batch.about.checksums]
    selects = [read(whole)] if (whole := [batch for batch in batches if not batch.has_others]) else []
    for batch in (batch for batch in batches if batch.has_others):
        selects.append(f"{read([batch])} WHERE {KEYS[level]} IN ({', '.join(map(sql_text, batch.units))})")
    return f"SELECT * FROM ({' UNION ALL '.join(selects)})" if selects else None


def empty_view(name: str, types: Mapping[str, str]) -> str:
    columns = ", ".join(f'NULL::{kind} AS "{column}"' for column, kind in types.items())
    return f"CREATE OR REPLACE VIEW {name} WITH (DEFER_BINDING) AS SELECT {columns} WHERE false;"


def raw_relation(name: str, scope: Scope, root: Path | None) -> str:
    """The statement that points one of `RAW_RELATIONS` at a scope's contents."""
    if name in MANIFEST_RELATIONS:
        return _manifest_table(name, MANIFEST_RELATIONS[name], _manifest_rows(name, scope))
    table = TABLES[name.removeprefix("raw_")]
    prefix = f"{glob.escape(root.as_posix())}/" if root else ""
    paths = [prefix + file.path for file in scope.files.get(name, ())]
    owner = _OWNER_OF_PART if any(source.parts for source, _ in scope.sources) else _OWNER_OF_FILE
    run = _RUN_OF_FILE
    if short := {source.run_folder: source.run for source, _ in scope.sources if source.run_folder}:
        entries = ", ".join(f"{sql_text(folder)}: {sql_text(name)}" for folder, name in short.items())
        run = f"coalesce(MAP {{{entries}}}[parse_path(filename)[-3][5:]], {run})"
    return _file_view(table, paths, run, owner)


def _manifest_rows(table: str, scope: Scope) -> list[dict[str, object]]:
    if table == "raw_runs":
        return [{"run": name, "roots": run.roots, "tags": run.tags} for name, run in scope.runs.items()]
    if table == "raw_comparisons":
        return [
            {"comparison_id": c.comparison_id, "reference_run": c.reference, "target_run": c.target}
            | {"options": c.options}
            for c in scope.comparisons
        ]
    rows: list[dict[str, object]] = []
    for source, _ in scope.sources:
        if table == "raw_diagnostics":
            owner = {"run": source.run, "source_id": source.source_id}
            rows += [owner | msgspec.structs.asdict(diagnostic) for diagnostic in source.diagnostics]
            continue
        rows.append({column: getattr(source, column) for column in MANIFEST_RELATIONS[table]})
        rows += [
            {"run": source.run, "source_id": digest(source.source_id, failed.path), "format": source.format}
            | {"path": failed.path, "status": "failed", "message": failed.message}
            for failed in source.failed_files
        ]
    return rows


def _manifest_table(name: str, columns: Mapping[str, str], rows: Sequence[Mapping[str, object]]) -> str:
    # One JSON literal carries any user text safely, and parses far faster than a long VALUES list.
    data = "[" + ",\n".join(msgspec.json.encode(row).decode() for row in rows) + "]"
    shape = msgspec.json.encode([columns]).decode()
    rows_sql = f"SELECT unnest(from_json({sql_text(data)}, {sql_text(shape)})) AS entry"
    return f"CREATE OR REPLACE TABLE {name} AS SELECT entry.* FROM ({rows_sql});"


def _file_view(table: Table, paths: Sequence[str], run: str, owner: str) -> str:
    if table.owner == "comparison":
        columns = {"comparison_id": (_OWNER_OF_FILE, "VARCHAR")}
    else:
        columns = {"run": (run, "VARCHAR"), "source_id": (owner, "VARCHAR")}
    if table in VALUE_TABLES.values():
        columns["position"] = ("file_row_number", "BIGINT")
    columns |= {name: (f'"{name}"', sql_type) for name, sql_type in table.columns.items()}
    if not paths:
        return empty_view(f"raw_{table.name}", {name: sql_type for name, (_, sql_type) in columns.items()})
    selected = ", ".join(f'{expression} AS "{name}"' for name, (expression, _) in columns.items())
    files = ",\n    ".join(map(sql_text, paths))
    rows = f"SELECT {selected}\nFROM read_parquet([\n    {files}\n], filename = true, hive_partitioning = false)"
    return f"CREATE OR REPLACE VIEW raw_{table.name} WITH (DEFER_BINDING) AS {rows};"
