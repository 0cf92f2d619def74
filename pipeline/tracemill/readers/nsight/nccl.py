"""Say what each NCCL kernel did, from the NVTX ranges that NCCL puts around its calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import msgspec

from tracemill.readers.databases import Database
from tracemill.readers.nsight.nvtx import PUSH_POP, RANGE_NAME
from tracemill.readers.nsight.rows import CALLS, ID_BITS, KERNELS, RANGES

_COLLECTIVES = {
    "ncclAllReduce": "all_reduce",
    "ncclAllGather": "all_gather",
    "ncclReduceScatter": "reduce_scatter",
    "ncclAlltoAll": "all_to_all",
    "ncclBroadcast": "broadcast",
    "ncclReduce": "reduce",
    "ncclGather": "gather",
    "ncclScatter": "scatter",
    "ncclSend": "send",
    "ncclRecv": "recv",
}
# NCCL records one rank's share of these, and the whole buffer of the others.
_SHARED_OUT = {"all_gather", "reduce_scatter", "all_to_all", "gather", "scatter"}
_COMMUNICATOR, _SIZE, _GROUP_SIZE = "NCCL communicator ID", "Message size [bytes]", "No. of ranks"

_SCHEMAS = "NVTX_PAYLOAD_SCHEMA_ENTRIES"
_BYTES_OF_TYPE = {5: 4, 18: 8, 22: 8}
_PAYLOAD_START = 32
_MAX_BLOB_BYTES = 1024

_NCCL_KERNEL = "demangledName IN (SELECT id FROM StringIds WHERE value GLOB 'nccl*Kernel*')"

Payload = dict[str, int]


@dataclass
class _Launch:
    """A call or a group of calls, and the kernels that were launched before it returned."""

    calls: list[tuple[str, Payload]] = field(default_factory=list)
    correlations: list[int] = field(default_factory=list)
    until: int = 0
    # Whether PyTorch names it in a range such as nccl:barrier, which says more than NCCL's calls do.
    is_named: bool = False


def collective_arguments(database: Database) -> str | None:
    """SQL for the arguments of a kernel's row, which is NULL for all but NCCL's; None if the file cannot have any."""
    if not {KERNELS, CALLS, RANGES} <= database.tables:
        return None
    if not any(database.rows("SELECT 1 FROM StringIds WHERE value GLOB 'nccl*Kernel*' LIMIT 1")):
        return None
    blob = "binaryData" if "binaryData" in database.columns(RANGES) else "NULL"
    # Temporary tables lie on disk, so memory does not grow with the number of collectives.
    database.connection.executescript(f"""
        CREATE TEMP TABLE steps AS
        SELECT globalTid, start, end, CAST({RANGE_NAME} AS TEXT) AS name, NULL AS correlationId, domainId,
            substr(CAST({blob} AS BLOB), 1, {_MAX_BLOB_BYTES}) AS payload
        FROM {RANGES}
        WHERE (text GLOB 'nccl*' OR textId IN (SELECT id FROM StringIds WHERE value GLOB 'nccl*'))
            AND eventType = {PUSH_POP}
        UNION ALL
        SELECT globalTid, start, end, NULL, correlationId, NULL, NULL FROM {CALLS}
        WHERE (correlationId, globalTid >> {ID_BITS})
            IN (SELECT correlationId, globalPid >> {ID_BITS} FROM {KERNELS} WHERE {_NCCL_KERNEL});
        DELETE FROM steps
        WHERE typeof(globalTid) <> 'integer' OR typeof(start) <> 'integer' OR typeof(end) <> 'integer';
        CREATE TEMP TABLE described (process, correlation, args, PRIMARY KEY (process, correlation)) WITHOUT ROWID""")
    database.connection.executemany("INSERT OR IGNORE INTO described VALUES (?, ?, ?)", _described(database))
    return f"""iif({_NCCL_KERNEL},
        (SELECT args FROM described WHERE process = globalPid >> {ID_BITS} AND correlation = +correlationId), NULL)"""


def _described(database: Database) -> Iterator[tuple[int, int, str]]:
    payloads = _Payloads(database)
    group_sizes = {}
    # Not ncclCommSplit, which tells of two communicators.
    for row in database.rows("""SELECT domainId, payload FROM steps
            WHERE name GLOB 'ncclCommInit*' OR name IN ('ncclCommDestroy', 'ncclCommAbort')"""):
        if (payload := payloads.read(*row)).keys() >= {_COMMUNICATOR, _GROUP_SIZE} and payload[_GROUP_SIZE]:
            group_sizes[payload[_COMMUNICATOR]] = payload[_GROUP_SIZE]
    steps = database.rows("SELECT * FROM steps ORDER BY globalTid, start, end DESC")
    for thread, own_steps in groupby(steps, key=lambda step: step[0]):
        for launch in _launches(own_steps, payloads):
            if launch.calls and launch.correlations:
                arguments = msgspec.json.encode(_arguments(launch, group_sizes)).decode()
                yield from ((thread >> ID_BITS, correlation, arguments) for correlation in launch.correlations)


def _launches(steps: Iterable[tuple[Any, ...]], payloads: "_Payloads") -> Iterator[_Launch]:
    """A group's kernels are launched inside its outermost ncclGroupEnd, and a lone call's inside that call."""
    launch, depth, named_until = _Launch(), 0, None
    for _, start, end, name, correlation, domain, blob in steps:
        if not depth and start >= launch.until:
            yield launch
            launch = _Launch()
        if name is None:
            launch.correlations.append(correlation)
            launch.is_named = named_until is not None and start < named_until
        elif name.startswith("nccl:"):
            named_until = None if name.startswith("nccl:coalesced") else end
        elif name == "ncclGroupStart":
            depth += 1
        elif name == "ncclGroupEnd":
            depth, launch.until = max(depth - 1, 0), max(launch.until, end)
        elif name in _COLLECTIVES:
            launch.calls.append((_COLLECTIVES[name], payloads.read(domain, blob)))
            launch.until = max(launch.until, end)
    yield launch


def _arguments(launch: _Launch, group_sizes: dict[int, int]) -> dict[str, Any]:
    kinds = {kind for kind, _ in launch.calls}
    is_exchange = kinds <= {"send", "recv"}
    # Several sends and receives may be an all-to-all, a gather or neither.
    is_plain = len(kinds) == 1 and (len(launch.calls) == 1 or not is_exchange)
    arguments: dict[str, Any] = {"Collective name": min(kinds) if is_plain and not launch.is_named else None}
    communicators = {payload.get(_COMMUNICATOR) for _, payload in launch.calls}
    if len(communicators) > 1 or (communicator := communicators.pop()) is None:
        return arguments
    group_size = group_sizes.get(communicator)
    arguments |= {"Process Group Name": f"{communicator:#x}", "Group size": group_size}
    shares = group_size if kinds & _SHARED_OUT else 1
    is_sized = all(_SIZE in payload for _, payload in launch.calls)
    # The calls do not say how several kernels shared the work.
    if shares and is_sized and len(launch.correlations) == 1 and (is_plain or is_exchange):
        # As in nccl-tests, the size of an exchange is that of one direction.
        sizes = (sum(payload[_SIZE] for own, payload in launch.calls if own == kind) for kind in kinds)
        arguments["bytes"] = shares * max(sizes)
    return arguments


class _Payloads:
    """Decodes the blobs of ranges by the schemas that the file lists."""

    def __init__(self, database: Database) -> None:
        self._fields: defaultdict[tuple[int, int], dict[str, slice]] = defaultdict(dict)
        if _SCHEMAS in database.tables:
            query = f"""SELECT domainId, schemaId, name, type, CAST(coalesce("offset", 0) AS INTEGER) FROM {_SCHEMAS}
                WHERE name IN (?, ?, ?)"""
            for domain, schema, name, type_, offset in database.rows(query, _COMMUNICATOR, _SIZE, _GROUP_SIZE):
                if type_ in _BYTES_OF_TYPE and offset >= 0:
                    self._fields[domain, schema][name] = slice(offset, offset + _BYTES_OF_TYPE[type_])

    def read(self, domain: int, blob: bytes | None) -> Payload:
        if not blob:
            return {}
        schema, size = (int.from_bytes(blob[start : start + 8], "little") for start in (8, 16))
        payload = blob[_PAYLOAD_START : _PAYLOAD_START + size]
        fields = self._fields.get((domain, schema), {})
        return {name: int.from_bytes(payload[at], "little") for name, at in fields.items() if at.stop <= len(payload)}
