"""Read a user's file that maps the reference's tensor names to the target's."""

import csv
from pathlib import Path

import msgspec

from tracemill.errors import BadInputError, UsageError
from tracemill.readers.files import InputFile

_HEADINGS = ["reference", "target"]


def read_mapping(path: Path) -> dict[str, str]:
    """A JSON object, or two columns of CSV, which may stand under the headings `reference` and `target`."""
    try:
        text = InputFile.at(path).document().decode()
        return msgspec.json.decode(text, type=dict[str, str]) if text.lstrip().startswith("{") else _from_csv(text)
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
        (number, cells)
        for number, row in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1)
        if (cells := [cell.strip() for cell in row if cell.strip()]) and not cells[0].startswith("#")
    ]
    is_reversed = False
    for index, (_, cells) in enumerate(rows):
        if sorted(headings := [cell.lower() for cell in cells]) == _HEADINGS:
            rows, is_reversed = rows[index + 1 :], headings != _HEADINGS
            break
    mapping: dict[str, str] = {}
    for number, cells in rows:
        if len(cells) != 2:
            raise BadInputError(f"line {number} does not have two names")
        reference, target = cells[::-1] if is_reversed else cells
        if mapping.setdefault(reference, target) != target:
            raise BadInputError(f"line {number} gives '{reference}' a second partner")
    return mapping
