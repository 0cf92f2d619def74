"""Read a user's file that maps the reference's tensor names to the target's."""

import csv
from pathlib import Path

import msgspec

from tracemill.errors import BadInputError, UsageError
from tracemill.readers.files import InputFile

_HEADINGS = ["reference", "target"]


def read_mapping(path: Path) -> dict[str, str]:
    """A JSON object, or two columns of CSV: the only two, or those under the headings `reference` and `target`."""
    try:
        text = InputFile.at(path).document().decode()
        mapping = msgspec.json.decode(text, type=dict[str, str]) if text.lstrip().startswith("{") else _from_csv(text)
        if not mapping:
            raise BadInputError("it holds no names")
        return mapping
    except OSError as error:
        raise UsageError(f"The mapping {path} cannot be read: {error.strerror}.") from None
    except (BadInputError, UnicodeError, csv.Error, msgspec.DecodeError) as error:
        raise UsageError(
            f"The mapping {path} cannot be read: {error}. "
            'Write {"reference name": "target name"}, or those two names on each line of a CSV.'
        ) from None


def _from_csv(text: str) -> dict[str, str]:
    lines = text.splitlines()
    delimiter = max("\t;,", key=lambda character: sum(character in line for line in lines))
    rows = [
        (number, [cell.strip() for cell in row])
        for number, row in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1)
        if (joined := "".join(row).strip()) and not joined.startswith("#")
    ]
    columns: list[int] = []
    for index, (_, cells) in enumerate(rows):
        if set(headings := [cell.lower() for cell in cells]).issuperset(_HEADINGS):
            rows, columns = rows[index + 1 :], [headings.index(heading) for heading in _HEADINGS]
            break
    mapping: dict[str, str] = {}
    for number, cells in rows:
        names = [cells[column] for column in columns or range(len(cells)) if column < len(cells) and cells[column]]
        # A cell beyond the headings is the rest of a name that holds the delimiter.
        if len(names) != 2 or (columns and any(cells[len(headings) :])):
            raise BadInputError(f"line {number} does not have two names: {lines[number - 1][:60]!r}")
        reference, target = names
        if mapping.setdefault(reference, target) != target:
            raise BadInputError(f"line {number} gives '{reference}' a second partner")
    return mapping
