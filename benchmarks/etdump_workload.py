"""Write synthetic ETDumps: a large one for the benchmark, and small ones for tests."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

KERNELS = ("convolution", "relu", "add", "mul", "addmm", "permute_copy")
OPS_IN_MODEL = 200

# A table maps slots to values: bytes lie in place; text, tables, lists of tables and tuples of int64 lie behind.
Table = Mapping[int, Any]


def profile(name: str | None, instruction: int, start: int, end: int, delegate_id: str | int | None = None) -> Table:
    fields = {0: name, 2: struct.pack("<i", instruction), 6: struct.pack("<Q", start), 7: struct.pack("<Q", end)}
    fields |= {3: struct.pack("<i", delegate_id)} if isinstance(delegate_id, int) else {4: delegate_id}
    return {0: {slot: value for slot, value in fields.items() if value is not None}}


def encode(runs: Iterable[tuple[str, list[Table]]]) -> bytes:
    out = bytearray(b"\0\0\0\0\0\0\0\0ED00")
    vtables: dict[bytes, int] = {}

    def link(place: int, value: Any) -> None:
        out.extend(bytes(-len(out) % 4))
        start = len(out)
        if isinstance(value, str):
            out.extend(struct.pack("<I", len(value.encode())) + value.encode() + b"\0")
        elif isinstance(value, tuple):
            out.extend(struct.pack(f"<I{len(value)}q", len(value), *value))
        elif isinstance(value, list):
            out.extend(struct.pack("<I", len(value)) + bytes(4 * len(value)))
            for index, member in enumerate(value):
                link(start + 4 + 4 * index, member)
        else:
            start = table(value)
        struct.pack_into("<I", out, place, start - place)

    def table(fields: Table) -> int:
        entries, body = [0] * (max(fields, default=-1) + 1), b""
        for slot, value in fields.items():
            entries[slot] = 4 + len(body)
            body += value.ljust(4, b"\0") if isinstance(value, bytes) else bytes(4)
        vtable = struct.pack(f"<{len(entries) + 2}H", 4 + 2 * len(entries), 4 + len(body), *entries)
        if vtable not in vtables:
            vtables[vtable] = len(out)
            out.extend(vtable + bytes(-len(vtable) % 4))
        start = len(out)
        out.extend(struct.pack("<i", start - vtables[vtable]) + body)
        for slot, value in fields.items():
            if not isinstance(value, bytes):
                link(start + entries[slot], value)
        return start

    link(4, {1: [{0: name, 3: events} for name, events in runs]})
    struct.pack_into("<I", out, 0, len(out) - 4)
    return bytes(out)


def write_etdump(path: Path, events: int) -> int:
    """Write whole inferences until there are at least `events` events, and return how many there are."""
    runs = [("Default", [profile("Method::init", 0, 1_100, 1_900), profile("Program::load_method", 0, 1_000, 2_000)])]
    for step in range(-(-max(events - 2, 1) // (2 * OPS_IN_MODEL + 1))):
        runs.append(("Execute", list(_inference(10_000 + step * (OPS_IN_MODEL + 1) * 5_000))))
    Path(path).write_bytes(encode(runs))
    return sum(len(members) for _, members in runs)


def _inference(start: int) -> Iterator[Table]:
    for instruction in range(OPS_IN_MODEL):
        begin = start + instruction * 5_000
        end = begin + 1_000 + begin % 3_001
        yield profile(f"native_call_{KERNELS[instruction % len(KERNELS)]}.out", instruction, begin + 100, end)
        yield profile("OPERATOR_CALL", instruction, begin, end + 100)
    yield profile("Method::execute", 0, start, start + OPS_IN_MODEL * 5_000)
