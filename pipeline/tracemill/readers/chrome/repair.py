"""Rewrite the invalid JSON that profilers emit as valid JSON, one value at a time.

This is the slow path: it sees only what a strict parser has refused.
"""

import json
import re

MAX_DEPTH = 200

REPAIRS = {
    "unescaped_quote": "a quote inside a string was not escaped",
    "unescaped_backslash": "backslashes were not escaped, so each one in a name is taken literally",
    "control_character": "a string held a raw control character, which was kept",
    "invalid_unicode": "text that is not valid Unicode became U+FFFD",
    "bare_value": "a bare word such as inf, nan, N/A or 0x7f was stored as a string",
    "missing_value": "a key had no value, and was given null",
    "misplaced_comma": "a comma was missing or stray",
}

_SPACE = re.compile(rb"\s*")
_SEPARATORS = re.compile(rb"[\s,]*")
_KEY = re.compile(rb'"((?:[^"\\]|\\.)*+)"\s*:\s*', re.DOTALL)
_BARE_WORD = re.compile(rb'[^,\]}\[{"\n\0]*')
_LITERAL = re.compile(rb"null|true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?")
_VALID_ESCAPES = re.compile(rb'(?:[^\\]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+')
_ESCAPE_OR_QUOTE = re.compile(rb'\\.|"', re.DOTALL)
_NON_FINITE = {"infinity": "inf", "-infinity": "-inf", "+infinity": "inf", "nan": "nan", "-nan": "nan"}

# What can follow the closing quote of a string, by what the string is in.
_END_IN_OBJECT = re.compile(rb'"(?=[\s,]*\}\s*(?:[,\]}{]|\Z)|(?:\s*,[\s,]*|\s*\n\s*)"(?:[^"\\\n]|\\.)*+"\s*:)')
_END_IN_ARRAY = re.compile(rb'"(?=[\s,]*\]\s*(?:[,\]}"]|\Z)|\s*,\s*(?:["\[{\d-]|null|true|false|(?i:inf|nan)|N/A))')
# No string runs on into the next event.
_NEXT_EVENT = re.compile(rb'\}\s*,\s*\{[^{}]{0,400}?"ph"\s*:')


class IncompleteError(Exception):
    """The text ends inside the value."""


class HopelessError(Exception):
    """The text is not JSON with any known defect."""


class TooDeepError(HopelessError):
    """The value nests beyond MAX_DEPTH."""


class Repairer:
    """Reads values from `text`, moving `position` past them and collecting the codes of its `repairs`."""

    def __init__(self, text: bytes, position: int = 0, *, literal_names: bool = False) -> None:
        self.text = text
        self.position = position
        self.repairs: set[str] = set()
        # A string was ended with a quote still open, so it may really go on.
        self.left_quote_open = False
        self._literal_names = literal_names

    def value(self, depth: int = 0, string_end: re.Pattern[bytes] = _END_IN_OBJECT, key: bytes = b"") -> bytes:
        if depth > MAX_DEPTH:
            raise TooDeepError(f"it nests deeper than the limit of {MAX_DEPTH}")
        first = self._peek(_SPACE)
        if first == b"{":
            return b"{" + b", ".join(self._items(b"}", depth + 1)) + b"}"
        if first == b"[":
            return b"[" + b", ".join(self._items(b"]", depth + 1)) + b"]"
        if first == b'"':
            return self._string(string_end, self._literal_names and key == b"name")
        return self._bare_word()

    def member(self, depth: int = 0) -> bytes:
        """Read `"key": value`."""
        key = _KEY.match(self.text, self.position)
        if not key:
            if re.compile(rb'"(?:[^"\\]|\\.)*+(?:\\|"\s*)?\Z', re.DOTALL).match(self.text, self.position):
                raise IncompleteError
            raise HopelessError("a key was expected")
        self.position = key.end()
        return self._quoted(key[1], literal=False) + b": " + self.value(depth, _END_IN_OBJECT, key[1])

    def _items(self, closer: bytes, depth: int) -> list[bytes]:
        items: list[bytes] = []
        self.position += 1
        while True:
            start = self.position
            following = self._peek(_SEPARATORS)
            if self.text.count(b",", start, self.position) != (bool(items) and following != closer):
                self.repairs.add("misplaced_comma")
            if following == closer:
                self.position += 1
                return items
            if following in b"]}":
                raise HopelessError("its brackets do not match")
            items.append(self.member(depth) if closer == b"}" else self.value(depth, _END_IN_ARRAY))

    def _peek(self, skipped: re.Pattern[bytes]) -> bytes:
        self.position = _end_of(skipped, self.text, self.position)
        if self.position >= len(self.text):
            raise IncompleteError
        return self.text[self.position : self.position + 1]

    def _bare_word(self) -> bytes:
        end = _end_of(_BARE_WORD, self.text, self.position)
        if end >= len(self.text):
            raise IncompleteError
        word, self.position = self.text[self.position : end].strip(), end
        if _LITERAL.fullmatch(word):
            return word
        if self.text[end] in b'[{"\0':
            raise HopelessError("a value was expected")
        self.repairs.add("bare_value" if word else "missing_value")
        spelling = word.decode(errors="replace")
        return json.dumps(_NON_FINITE.get(spelling.lower(), spelling)).encode() if word else b"null"

    def _string(self, string_end: re.Pattern[bytes], literal: bool) -> bytes:
        """Bare quotes nearly always come in pairs, so end at the first fitting quote that leaves none open."""
        start = self.position + 1
        end, limit, is_bounded = None, len(self.text), False
        quotes, counted_until, has_searched = 0, start, False
        for candidate in string_end.finditer(self.text, start):
            piece, counted_until = self.text[counted_until : candidate.end()], candidate.end()
            quotes += (piece if literal else _ESCAPE_OR_QUOTE.findall(piece)).count(b'"')
            if not has_searched and self.text.find(b'"', start) < candidate.start():
                has_searched = True
                if next_event := _NEXT_EVENT.search(self.text, start):
                    limit, is_bounded = next_event.start(), True
            if candidate.start() > limit or (end is not None and candidate.start() - start > 1 << 16):
                break
            # The closing quote is among those counted.
            if quotes % 2:
                self.position = candidate.end()
                return self._quoted(self.text[start : candidate.start()], literal)
            if end is None:
                end = candidate.start()
        if end is None:
            raise HopelessError("a string has no end") if is_bounded else IncompleteError()
        self.position, self.left_quote_open = end + 1, True
        return self._quoted(self.text[start:end], literal)

    def _quoted(self, content: bytes, literal: bool) -> bytes:
        if b"\\" in content and (literal or not has_valid_escapes(content)):
            self.repairs.add("unescaped_backslash")
            content = content.replace(b"\\", b"\\\\")
        escaped = _ESCAPE_OR_QUOTE.sub(lambda match: b'\\"' if match[0] == b'"' else match[0], content)
        if escaped != content:
            self.repairs.add("unescaped_quote")
        if re.search(rb"[\0-\x1f]", content):
            self.repairs.add("control_character")
        text = json.loads(f'"{escaped.decode(errors="surrogateescape")}"', strict=False)
        text, replaced = re.subn("[\ud800-\udfff]", "\ufffd", text)
        if replaced:
            self.repairs.add("invalid_unicode")
        return json.dumps(text, ensure_ascii=False).encode()


def has_valid_escapes(text: bytes) -> bool:
    return _VALID_ESCAPES.fullmatch(text) is not None


def _end_of(pattern: re.Pattern[bytes], text: bytes, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position
