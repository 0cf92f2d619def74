"""Load a large pickle of plain data.

A snapshot has tens of opcodes for each event, too many for `inert_pickle`. So one pattern checks the opcodes, and
Python's own unpickler then loads them. It meets no global, no nested tuple, whose hash could take for ever, and no
length or memo index that would make it allocate without bound.
"""

import gc
import io
import pickle
import re
from typing import Any, NoReturn

from tracemill.errors import BadInputError
from tracemill.storage.files import InputFile

MAX_BYTES = 1 << 30
# An event takes one or two.
MAX_CONTAINERS = 12_000_000

_FRAME = rb"(?:\x95.{4}\0{4})?"
_SMALL_NUMBER = rb"(?:K.|M..|J....)" + _FRAME
_OPCODES = (
    rb"h.|j....|[\x94(ueasN\x88\x89)]",  # The memo, marks, filling containers, and constants.
    rb"[\]}](?=[\x94qr])",  # An empty list or dict.
    rb"(?:%s){2}\x86" % _SMALL_NUMBER,  # A pool's id.
    rb"K.|M..|J....|G.{8}|q.|r...[\0\1]|\x80[\2-\5]|\x95.{4}\0{4}",
    rb"\x8a(?:%s)" % b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(10)),
    rb"\x8c(?:%s)" % b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(256)),
)
_PLAIN = re.compile(rb"(?:%s)*+" % b"|".join(_OPCODES), re.DOTALL)
_LONG_TEXT, _STOP = b"X", b"."
_LONGEST_OPCODE = 257


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError


def load(file: InputFile) -> Any:
    data = _content(file)
    _check(data)
    was_collecting = gc.isenabled()
    # Each collection would search all that has been loaded so far.
    gc.disable()
    try:
        return _Unpickler(io.BytesIO(data)).load()
    except (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise BadInputError("its pickle is damaged") from None
    finally:
        if was_collecting:
            gc.enable()


def _content(file: InputFile) -> bytes:
    too_large = BadInputError(f"it is larger than the limit of {MAX_BYTES:,} bytes; record with a lower max_entries")
    if file.size > MAX_BYTES:
        raise too_large
    content = io.BytesIO()
    for block in file.blocks():
        content.write(block)
        if content.tell() > MAX_BYTES:
            raise too_large
    return content.getvalue()


def _check(data: bytes) -> None:
    counts = (data.count(bytes([empty, memo])) for empty in b"]}" for memo in b"\x94qr")
    if sum(counts) > MAX_CONTAINERS:
        raise BadInputError(
            f"it has more than the limit of {MAX_CONTAINERS:,} lists and dicts; record with a lower max_entries"
        )
    at = 0
    while True:
        at = plain.end() if (plain := _PLAIN.match(data, at)) else at
        if data.startswith(_STOP, at):
            return
        if not data.startswith(_LONG_TEXT, at):
            break
        at += 5 + int.from_bytes(data[at + 1 : at + 5], "little")
    if len(data) - at < _LONGEST_OPCODE and not data.endswith(_STOP):
        raise BadInputError("its pickle is cut off")
    raise BadInputError(f"its pickle is damaged at byte {at:,}, or holds an object there that is not plain data")
