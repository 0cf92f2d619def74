"""Write one capture in both forms of XPlane. The protobuf is encoded field by field, without the library."""

import gzip
import json
from typing import NamedTuple

US = 1000


class Timed(NamedTuple):
    name: str
    start_us: int
    dur_us: int
    stats: dict
    display_name: str


def timed(name, start_us, dur_us, display_name="", **stats):
    return Timed(name, start_us, dur_us, stats, display_name)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value) if value else b""
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def plane(name, lines, **plane_stats):
    """`lines` maps each line's name to its events. Every line begins 1 us into the capture."""
    stat_ids, kinds = {}, {}

    def stat_id(text):
        return stat_ids.setdefault(text, len(stat_ids) + 1)

    def stat(key, value):
        if isinstance(value, int):
            return field(1, stat_id(key)) + varint(4 << 3) + varint(value)
        # Short text goes by reference.
        return field(1, stat_id(key)) + (field(7, stat_id(value)) if len(value) < 12 else field(5, value))

    body = field(2, name)
    for number, (title, events) in enumerate(lines.items(), 1):
        line = field(1, number) + field(2, title) + field(3, US)
        for event in events:
            kind = kinds.setdefault((event.name, event.display_name), len(kinds) + 1)
            times = field(2, (event.start_us - 1) * 10**6) + field(3, event.dur_us * 10**6)
            line += field(4, field(1, kind) + times + b"".join(field(4, stat(*pair)) for pair in event.stats.items()))
        body += field(3, line)
    body += b"".join(field(6, stat(*pair)) for pair in plane_stats.items())
    for (text, display_name), kind in kinds.items():
        body += field(4, field(1, kind) + field(2, field(2, text) + field(4, display_name)))
    body += b"".join(field(5, field(1, number) + field(2, field(2, text))) for text, number in stat_ids.items())
    return field(1, body)


def write_protobuf(path, planes, tail=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(plane(*pair) for pair in planes.items()) + tail)
    return path


def write_json(path, planes):
    titles, spans = [], []
    for pid, (name, lines) in enumerate(planes.items(), 701):
        titles.append({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}})
        for tid, (title, events) in enumerate(lines.items(), 1):
            titles.append({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": title}})
            for event in events:
                args = {key: str(value) for key, value in event.stats.items()}
                args |= {"long_name": event.name} if event.display_name else {}
                place = {"ph": "X", "pid": pid, "tid": tid, "ts": event.start_us, "dur": event.dur_us}
                spans.append(place | {"name": event.display_name or event.name, "args": args})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": [*titles, *spans, {}]}).encode()))
    return path
