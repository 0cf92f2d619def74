"""Read a user's file that maps the reference's tensor names to the target's."""

import re
from pathlib import Path

import msgspec

from tracemill.errors import BadInputError, UsageError
from tracemill.readers.delimited import read_columns
from tracemill.storage.files import InputFile

_HEADINGS = ["reference", "target"]
# A spreadsheet may quote a comment, or put empty cells before it.
_COMMENT = re.compile(r'[\s",;]*#')


def read_mapping(path: Path) -> dict[str, str]:
    """Read a mapping from reference tensor names to target names.

    The file is a JSON object, or a CSV that has either exactly two columns or the headings `reference` and `target`.
    """
    try:
        text = InputFile.at(path).document().decode()
        mapping = msgspec.json.decode(text, type=dict[str, str]) if text.lstrip().startswith("{") else _from_csv(text)
        if not mapping:
            raise BadInputError("it holds no names")
        return mapping
    except OSError as error:
        raise UsageError(f"The mapping {path} cannot be read: {error.strerror}.") from None
    except (BadInputError, UnicodeError, msgspec.DecodeError) as error:
        raise UsageError(
            f"The mapping {path} cannot be read: {error}. "
            'Write {"reference name": "target name"}, or those two names on each line of a CSV.'
        ) from None


def _from_csv(text: str) -> dict[str, str]:
    lines = ["" if _COMMENT.match(line) else line for line in text.splitlines()]
    mapping: dict[str, str] = {}
    for number, (reference, target) in read_columns(lines, _HEADINGS):
        if mapping.setdefault(reference, target) != target:
            raise BadInputError(f"line {number} gives '{reference}' a second partner")
    return mapping
