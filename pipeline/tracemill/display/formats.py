"""Write a query's result as CSV, JSON or Markdown, a row at a time, and make text safe for a terminal."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import IO

_NEGATIVE_NUMBER = re.compile(r"-(?:\d+\.?\d*(?:[eE][-+]?\d+)?|inf)")
# GitHub's inline signs, and what starts a bare link. An underscore within a word is no sign, so `dur_ns` stays legible.
_MARKUP = re.compile(r"[\\|<\[`*&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_STRING_OR_NONFINITE = re.compile(r'"(?:[^"\\]|\\.)*"|(-?(?:nan|inf(?:inity)?))', re.IGNORECASE)

_CONTROL = re.compile(r"[\0-\t\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class QueryResult:
    """A query's column names, DuckDB types and rows. Rows are fetched lazily, and can be iterated only once."""

    columns: list[str]
    # DuckDB's name for each column's type.
    types: list[str]
    # They are fetched as they are taken, and can be taken once.
    rows: Iterator[Sequence[object]]


Writer = Callable[[QueryResult, IO[str]], None]


def _write_json(result: QueryResult, file: IO[str]) -> None:
    keys = [json.dumps(column) for column in distinct_names(result.columns)]
    holds_json = [kind == "JSON" for kind in result.types]
    opener = "["
    for row in result.rows:
        values = (
            _strict_json(value) if is_json and isinstance(value, str) else json_text(value)
            for value, is_json in zip(row, holds_json, strict=True)
        )
        file.write(opener + "{" + ", ".join(map(": ".join, zip(keys, values, strict=True))) + "}")
        opener = ",\n "
    file.write("[]\n" if opener == "[" else "]\n")


def distinct_names(columns: list[str]) -> list[str]:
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


def _write_csv(result: QueryResult, file: IO[str]) -> None:
    def cell(value: object) -> str:
        text = plain(_raw_text(value)) if is_terminal else _raw_text(value)
        # A spreadsheet would run these as formulas.
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{text}" if is_formula and not _NEGATIVE_NUMBER.fullmatch(text) else text

    is_terminal = file.isatty()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(cell, result.columns))
    writer.writerows(map(cell, row) for row in result.rows)


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", plain(text.replace("\n", " ")))


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    def line(values: Sequence[object]) -> str:
        return f"| {' | '.join(markdown_text(_raw_text(value)) for value in values)} |"

    yield from (line(columns), "|" + "---|" * len(columns))
    yield from map(line, rows)


def _write_markdown(result: QueryResult, file: IO[str]) -> None:
    file.writelines(f"{line}\n" for line in markdown_table(result.columns, result.rows))


WRITERS: dict[str, Writer] = {"csv": _write_csv, "json": _write_json, "markdown": _write_markdown}


def plain(text: str) -> str:
    """Spell out control characters, except the newline, and the bytes of a path that are not UTF-8."""
    text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
