"""Keep text from dumps and users from acting as terminal codes."""

import re

_CONTROL = re.compile(r"[\0-\t\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Spell out control characters, except the newline, and the bytes of a path that are not UTF-8."""
    text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
