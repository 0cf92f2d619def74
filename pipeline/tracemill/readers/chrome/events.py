"""Decode a list of trace events, leaving every value as the text that the file has."""

import msgspec
from msgspec import Raw

NULL = Raw(b"null")


class Event(msgspec.Struct, gc=False, forbid_unknown_fields=True, rename={"extra": "(other keys)"}):
    """Raw values keep a timestamp's every digit, and let a key change type from event to event."""

    ph: Raw = NULL
    cat: Raw = NULL
    name: Raw = NULL
    pid: Raw = NULL
    tid: Raw = NULL
    ts: Raw = NULL
    dur: Raw = NULL
    args: Raw = NULL
    id: Raw = NULL
    bp: Raw = NULL
    s: Raw = NULL
    # All other keys, as one object.
    extra: Raw = NULL


_KNOWN_KEYS = frozenset(Event.__struct_fields__) - {"extra"}
_COMMON_EVENTS = msgspec.json.Decoder(list[Event])
_ANY_EVENTS = msgspec.json.Decoder(list[dict[str, Raw]])


def decode_events(text: bytes) -> list[Event] | None:
    """Decode a JSON array of objects; None if it is anything else."""
    try:
        if not text.isascii():
            text.decode()  # Raw values are not checked for UTF-8.
        try:
            return _COMMON_EVENTS.decode(text)
        except msgspec.ValidationError:
            return [_with_extra(fields) for fields in _ANY_EVENTS.decode(text)]
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _with_extra(fields: dict[str, Raw]) -> Event:
    extra = {key: fields.pop(key) for key in list(fields) if key not in _KNOWN_KEYS}
    return Event(**fields, extra=Raw(msgspec.json.encode(extra)) if extra else NULL)
