"""Load a pickle of dicts, lists, strings and numbers at the speed of C. Any other opcode is refused before loading."""

import io
import pickle
import re
from typing import Any

from tracemill.errors import BadInputError

_CUT = "it is cut off"


def _counted(prefix: bytes, most: int) -> bytes:
    """A pattern for a length byte, `prefix`, and that many bytes."""
    return b"(?:%s)" % b"|".join(b"\\x%02x%s.{%d}" % (size, prefix, size) for size in range(most + 1))


# No opcode here names a global or calls anything. A memo index is below 2^23, since the memo is allocated up to it.
_PLAIN = re.compile(
    rb"(?:[hqK].|[(\]}euasN\x88\x89\x94)]++|r..[\0-\x7f]\0|[jJ]....|M..|G.{8}|\x80[\x02-\x05]"
    rb"|\x8a%s|X%s|\x8c%s)*+" % (_counted(b"", 9), _counted(rb"\0\0\0", 255), _counted(b"", 255)),
    re.DOTALL,
)
_TUPLES = b"t\x85\x86\x87"
_FRAME, _TEXT, _STOP = b"\x95X."


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError("it names a global")

    def persistent_load(self, items: Any) -> Any:
        return list(items)


def load(data: bytes) -> Any:
    """Tuples come back as lists. No key can then be one, whose hash could take for ever or overflow the stack."""
    pieces, start, at = [], 0, 0
    while (at := _PLAIN.match(data, at).end()) < len(data):  # type: ignore[union-attr]
        opcode = data[at]
        if opcode in _TUPLES:
            pieces += [data[start : at + 1], pickle.BINPERSID]
            start = at = at + 1
        elif opcode == _TEXT:
            at += 5 + int.from_bytes(data[at + 1 : at + 5], "little")
        elif opcode == _FRAME:  # Its length no longer holds.
            pieces.append(data[start:at])
            start = at = at + 9
        elif opcode == _STOP:
            try:
                return _Unpickler(io.BufferedReader(io.BytesIO(b"".join([*pieces, data[start : at + 1]])))).load()
            except (pickle.UnpicklingError, TypeError, ValueError, AttributeError, IndexError) as error:
                raise BadInputError(f"its pickle is damaged: {error}") from None
        elif opcode in b"hqKrjJMG\x80\x8a\x8c" and len(data) - at < (257 if opcode == 0x8C else 11):
            break
        else:
            raise BadInputError(f"its pickle holds more than plain data, at byte {at:,}, so it was not loaded")
        if at > len(data):
            break
    raise BadInputError(_CUT)
