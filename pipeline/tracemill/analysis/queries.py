"""Run a user's query in bounded memory, for its rows or into a file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from tracemill.analysis.outputs import drafted
from tracemill.display.formats import WRITERS, QueryResult, Writer, distinct_names
from tracemill.errors import QueryError, UsageError, unknown_name
from tracemill.lake.catalog import packaged_models, public_views
from tracemill.lake.database import Database
from tracemill.lake.parsing import Parameters

_BY_SUFFIX = {".csv": "csv", ".json": "json", ".md": "markdown", ".parquet": "parquet"}


def view_query(database: Database, view: str, wanted: Mapping[str, str | int | None]) -> tuple[str, list[object]]:
    """Select the rows whose columns have the wanted values. None stands for any."""
    if view not in (views := public_views()):
        raise unknown_name("view", view, views)
    values = {column: value for column, value in wanted.items() if value is not None}
    columns = list(views[view].columns)
    if view not in packaged_models() and not values.keys() <= set(columns):
        # A user's view need not describe its columns.
        with streamed(database, f"SELECT * FROM {view} LIMIT 0", None) as result:
            columns = [column.lower() for column in result.columns]
    conditions = []
    for number, column in enumerate(values, 1):
        if column in columns:
            conditions.append(f"{column} = ${number}")
        elif column == "run" and "target_run" in columns:
            conditions.append(f"${number} IN (reference_run, target_run)")
        else:
            raise UsageError(
                f"The view '{view}' has no column '{column}' to filter by. Its columns are: {', '.join(columns)}."
            )
    if "run" in values:
        database.require_run(str(values["run"]))
    where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
    return f"SELECT * FROM {view}{where}", [*values.values()]


@contextmanager
def streamed(database: Database, sql: str, parameters: Parameters) -> Iterator[QueryResult]:
    with database.for_query(sql, parameters) as connection:
        result = connection.execute(sql, parameters or [])
        if result is None:
            raise UsageError("The query is empty.")
        columns = result.description
        yield QueryResult([column[0] for column in columns], [str(column[1]) for column in columns], _rows(result))


def format_named_by(output: Path) -> str | None:
    return _BY_SUFFIX.get(output.suffix.lower())


def save(database: Database, sql: str, parameters: Parameters, output: Path, format_: str | Writer | None) -> None:
    if not (format_ := format_ or format_named_by(output)):
        raise UsageError(f"The name {output} ends in none of {', '.join(_BY_SUFFIX)}. Give `format=`.")
    if format_ == "parquet":
        with database.for_query(sql, parameters) as connection, drafted(output, database.store) as draft:
            _write_parquet(connection.sql(sql, params=parameters or None), draft)
        return
    if isinstance(format_, str) and format_ not in WRITERS:
        raise unknown_name("format", format_, _BY_SUFFIX.values())
    write = WRITERS[format_] if isinstance(format_, str) else format_
    with (
        streamed(database, sql, parameters) as result,
        drafted(output, database.store) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        write(result, file)


def _rows(result: duckdb.DuckDBPyConnection) -> Iterator[Sequence[object]]:
    while batch := result.fetchmany(4096):
        yield from batch


def _write_parquet(result: duckdb.DuckDBPyRelation | None, output: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if result is None:
        raise UsageError("The query gives no table to write.")
    batches = result.to_arrow_reader(1 << 17)
    names = distinct_names(batches.schema.names)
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
