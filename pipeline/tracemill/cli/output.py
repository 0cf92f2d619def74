"""Write a query's result in the format that was asked for, a batch at a time."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from decimal import Decimal
from pathlib import Path
from typing import IO

import duckdb

from tracemill.cli.options import OutputFormat
from tracemill.cli.sql_input import statements
from tracemill.cli.terminal import plain, print_table, tell
from tracemill.errors import QueryError, UsageError, unknown_name
from tracemill.lake.database import Database
from tracemill.storage.outputs import drafted

TABLE_ROWS = 200

Rows = Iterable[Sequence[object]]

_BY_SUFFIX = {".md": OutputFormat.MARKDOWN} | {f".{name}": OutputFormat(name) for name in ("csv", "json", "parquet")}
_NEGATIVE_NUMBER = re.compile(r"-(?:\d+\.?\d*(?:[eE][-+]?\d+)?|inf)")
# GitHub's inline signs, and what starts a bare link. An underscore within a word is no sign, so `dur_ns` stays legible.
_MARKUP = re.compile(r"[\\|<\[`*&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_STRING_OR_NONFINITE = re.compile(r'"(?:[^"\\]|\\.)*"|(-?(?:nan|inf(?:inity)?))', re.IGNORECASE)


def write_typed_query(database: Database, sql: str, format_: OutputFormat | None, output: Path | None) -> None:
    """`write_query` for a person's SQL, in which a misspelt run is no error and would pass for an empty answer."""
    write_query(database, sql, [], format_, output)
    for run in dict.fromkeys(run for statement in statements(sql) for run in database.unknown_runs(statement)):
        tell(str(unknown_name("run", run, database.manifest.runs)), "yellow")


def write_query(
    database: Database, sql: str, parameters: Sequence[object], format_: OutputFormat | None, output: Path | None
) -> None:
    format_ = format_ or _BY_SUFFIX.get(output.suffix.lower() if output else "", OutputFormat.TABLE)
    if format_ is OutputFormat.PARQUET and output is None:
        raise UsageError("Parquet is binary. Give --output FILE.")
    with database.for_query(sql, parameters) as connection, drafted(output) if output else nullcontext() as draft:
        if draft and format_ is OutputFormat.PARQUET:
            _write_parquet(connection.sql(sql, params=parameters or None), draft)
            return
        result = connection.execute(sql, parameters)
        if result is None:
            raise UsageError("The query is empty.")
        columns = [column[0] for column in result.description]
        with draft.open("w", encoding="utf-8", newline="") if draft else nullcontext(sys.stdout) as file:
            if format_ is OutputFormat.TABLE:
                _write_table(columns, result, file)
            elif format_ is OutputFormat.JSON:
                _write_json(columns, [str(column[1]) == "JSON" for column in result.description], _rows(result), file)
            else:
                (_write_csv if format_ is OutputFormat.CSV else _write_markdown)(columns, _rows(result), file)


def _rows(result: duckdb.DuckDBPyConnection) -> Iterator[Sequence[object]]:
    while batch := result.fetchmany(4096):
        yield from batch


def _write_table(columns: list[str], result: duckdb.DuckDBPyConnection, file: IO[str]) -> None:
    rows = result.fetchmany(TABLE_ROWS + 1)
    if not rows and columns in (["Count"], ["Success"]):
        return  # What DuckDB answers to CREATE and SET.
    print_table(columns, rows[:TABLE_ROWS], file)
    if len(rows) > TABLE_ROWS:
        tell(f"These are the first {TABLE_ROWS} rows. --format csv gives them all.")
    elif not rows:
        tell("No rows.")


def _write_parquet(result: duckdb.DuckDBPyRelation | None, output: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if result is None:
        raise UsageError("The query gives no table to write.")
    batches = result.to_arrow_reader(1 << 17)
    names = _distinct(batches.schema.names)
    schema = pa.schema(zip(names, batches.schema.types, strict=True))
    try:
        with output.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for batch in batches:
                writer.write_batch(batch.rename_columns(names))
    except pa.ArrowNotImplementedError as error:
        raise QueryError(f"A column's type does not fit Parquet; cast it to another. {error}") from None
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        # Arrow passes on the query's own errors as OSError.
        raise QueryError(str(error)) from None


def _write_json(columns: list[str], holds_json: list[bool], rows: Rows, file: IO[str]) -> None:
    keys = [json.dumps(column) for column in _distinct(columns)]
    opener = "["
    for row in rows:
        values = (
            _strict_json(value) if is_json and isinstance(value, str) else json_text(value)
            for value, is_json in zip(row, holds_json, strict=True)
        )
        file.write(opener + "{" + ", ".join(map(": ".join, zip(keys, values, strict=True))) + "}")
        opener = ",\n "
    file.write("[]\n" if opener == "[" else "]\n")


def _distinct(columns: list[str]) -> list[str]:
    names: list[str] = []
    for column in columns:
        name, number = column, 0
        while name in names or (number and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names


def _strict_json(text: str) -> str:
    """A JSON column as it is, so that its numbers keep every digit, but with the NaN that DuckDB allows quoted."""
    lowered = text.lower()
    if "nan" in lowered or "inf" in lowered:
        text = _STRING_OR_NONFINITE.sub(lambda match: f'"{float(match[1])}"' if match[1] else match[0], text)
    return text.replace("\n", " ")


def json_text(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'"{value}"'
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(json_text, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(str(key))}: {json_text(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, default=str)


def _raw_text(value: object) -> str:
    return "" if value is None else json_text(value) if isinstance(value, bool | list | tuple | dict) else str(value)


def _write_csv(columns: list[str], rows: Rows, file: IO[str]) -> None:
    def cell(value: object) -> str:
        text = plain(_raw_text(value)) if is_terminal else _raw_text(value)
        # A spreadsheet would run these as formulas.
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{text}" if is_formula and not _NEGATIVE_NUMBER.fullmatch(text) else text

    is_terminal = file.isatty()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


def _write_markdown(columns: list[str], rows: Rows, file: IO[str]) -> None:
    def line(values: Sequence[object]) -> str:
        cells = (_MARKUP.sub(r"\\\g<0>", plain(_raw_text(value).replace("\n", " "))) for value in values)
        return f"| {' | '.join(cells)} |\n"

    file.write(line(columns) + "|" + "---|" * len(columns) + "\n")
    file.writelines(map(line, rows))
