"""The errors that users are meant to see. Any other exception is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class TracemillError(Exception):
    """The work could not be done; the message says why and what to try."""


class UsageError(TracemillError):
    """The call itself is wrong: a missing path, an unknown run, options that clash."""


class LakeError(TracemillError):
    """The lake cannot be opened or written."""


class QueryError(TracemillError):
    """DuckDB refused a query."""


class BadInputError(TracemillError):
    """A dump cannot be read. The message gives the cause; whoever catches it adds the file's name."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """Build the error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    if nearest := get_close_matches(name, choices, n=1):
        hint = f"Did you mean '{nearest[0]}'?"
    elif choices:
        hint = f"There are: {', '.join(choices[:12])}{', ...' if len(choices) > 12 else '.'}"
    else:
        hint = "There is none yet."
    return UsageError(f"No {kind} is named '{name}'. {hint}")
