"""Tell JSON from other content, for the formats that have no signature of their own."""

import re

import msgspec

from tracemill.errors import BadInputError
from tracemill.storage.files import Probe

# Python writes these, though JSON does not have them.
_NONFINITE = re.compile(rb"NaN|-?Infinity")
_NEXT_DOCUMENT = re.compile(rb"(?<=[\]}])\r?\n(?=[\[{])")
# A few small integers are UTF-16 or UTF-32 too: 91 and 93 spell `[]`.
_SHORTEST_WIDE_TEXT = 8


def is_json(probe: Probe) -> bool:
    """Whether a file starts as a JSON object or list does, or as lines of them.

    The whole head is parsed, since one tensor of raw bytes in 128 starts with a bracket.
    """
    try:
        text = probe.text
    except BadInputError:
        return False
    if not text.startswith((b"{", b"[")) or (len(text) < _SHORTEST_WIDE_TEXT and b"\0" in probe.head):
        return False
    text = _NONFINITE.sub(b"0", text)
    # The head may end inside a number or an escape.
    candidates = (text, text[: text.rfind(b",") + 1], _NEXT_DOCUMENT.split(text, maxsplit=1)[0])
    return b"\0" not in text and any(map(_is_valid_so_far, candidates))


def is_json_scalar(probe: Probe) -> bool:
    return not probe.text.startswith((b"{", b"[")) and _is_valid_so_far(probe.text)


def _is_valid_so_far(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        # A tensor whose every byte is 91 is an unfinished list too.
        return "truncated" in str(error) and (b"," in text or b":" in text)
    return True
