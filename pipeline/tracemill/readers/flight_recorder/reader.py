"""Read flight recorder dumps column by column. Each distinct stack and group is stored once."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import pyarrow as pa

from tracemill.errors import BadInputError
from tracemill.lake.manifest import printable
from tracemill.lake.schema import flight_recorder as schema
from tracemill.readers.flight_recorder import plain_pickle, rank_and_series
from tracemill.readers.format import Source
from tracemill.readers.sink import Sink
from tracemill.storage.files import InputFile
from tracemill.storage.text import as_utf8

MAX_FILE_BYTES = 64 << 20
# Of tensors, or of frames, in one file. A pickle can repeat a long list at two bytes a time.
MAX_ITEMS = 4_000_000
MAX_RANKS = 1 << 20
_BATCH_ROWS = 1 << 16

_Integer = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
_Count = Annotated[int, msgspec.Meta(ge=-1, le=1 << 61)]
_Name = Annotated[str, msgspec.Meta(max_length=256)]
_Text = Annotated[str, msgspec.Meta(max_length=1 << 16)]
_Shapes = list[list[Annotated[list[_Integer], msgspec.Meta(max_length=32)]]]
_Dtypes = list[list[Annotated[str, msgspec.Meta(max_length=32)]]]
_Ranks = list[Annotated[int, msgspec.Meta(ge=0, lt=MAX_RANKS)]]
_TYPES = {"BIGINT": pa.int64(), "VARCHAR": pa.string(), "BOOLEAN": pa.bool_(), "DOUBLE": pa.float64()}


class _Frame(msgspec.Struct, frozen=True, gc=False):
    name: _Text = ""
    filename: _Text = ""
    line: _Integer | None = None


class _Entry(msgspec.Struct, gc=False):
    record_id: _Count
    process_group: tuple[_Name, _Name]
    collective_seq_id: _Count
    profiling_name: _Name
    pg_id: _Count | None = None
    p2p_seq_id: _Count = 0
    op_id: _Count = 0
    is_p2p: bool = False
    state: _Name = "scheduled"
    retired: bool = False
    time_created_ns: _Integer | None = None
    time_discovered_started_ns: _Integer | None = None
    time_discovered_completed_ns: _Integer | None = None
    duration_ms: float | None = None
    timeout_ms: _Integer | None = None
    # These are checked once their lengths are known to be within the limit.
    input_sizes: Any = ()
    output_sizes: Any = ()
    input_dtypes: Any = ()
    output_dtypes: Any = ()
    frames: Any = ()


class _Group(msgspec.Struct):
    ranks: Any = "[]"


class _Counters(msgspec.Struct):
    last_enqueued_collective: _Integer | None = None
    last_completed_collective: _Integer | None = None


class _Dump(msgspec.Struct):
    version: _Name = ""
    pg_config: dict[_Name, _Group] = {}
    pg_status: dict[_Count, _Counters] = {}
    entries: list[_Entry] = []


def read(source: Source, sink: Sink) -> None:
    reader = _Reader(sink)
    dumps: list[dict[str, Any]] = []
    for number, file in enumerate(source.files):
        rank, series = rank_and_series(file.path)
        row = {"file": number, "rank": rank, "series": printable(series), "written_ns": _written_ns(file)}
        try:
            dump = _load(file)
            if rank is None or rank >= MAX_RANKS:
                raise BadInputError("only a dump's name can give its rank; end the name with it, as in rank_3")
            reader.add(dump, number, rank, printable(series))
            dumps.append(row | {"version": dump.version, "is_readable": True})
        except (BadInputError, msgspec.ValidationError, UnicodeError) as error:
            is_ours = isinstance(error, BadInputError)
            sink.fail_file(file, str(error) if is_ours else f"it is not laid out as a flight recorder's dump: {error}")
            if rank is not None and rank < MAX_RANKS and not isinstance(error, _WrongRankError):
                dumps.append(row | {"is_readable": False})
    reader.flush()
    for row in dumps if len(sink.failed_files) < len(source.files) else ():
        sink.tables.add_row(schema.FLIGHT_DUMPS, row)


class _WrongRankError(BadInputError):
    """The number in the file's name is no rank."""


def _written_ns(file: InputFile) -> int | None:
    """Only a local file's stamp has a time that is fine enough."""
    return int(file.stamp.split(":")[1]) if type(file) is InputFile else None


def _load(file: InputFile) -> _Dump:
    blocks, size = [], 0
    for block in file.blocks():
        blocks.append(block)
        if (size := size + len(block)) > MAX_FILE_BYTES:
            raise BadInputError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB for this format")
    if not (data := b"".join(blocks)):
        raise BadInputError("the file is empty")
    if data.startswith(b"\x80"):
        return msgspec.convert(plain_pickle.load(data), _Dump, strict=False, str_keys=True)
    try:
        return msgspec.json.decode(b"".join(as_utf8([data])), type=_Dump, strict=False)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInputError(f"it is cut off or damaged: {error}") from None


def _lists(entries: Sequence[_Entry], field: str) -> list[Any]:
    values = list(map(attrgetter(field), entries))
    if not set(map(type, values)) <= {list, tuple}:
        raise BadInputError(f"an entry's {field} is not a list")
    if sum(map(len, values)) > MAX_ITEMS:
        raise BadInputError(f"its entries' {field} exceed the limit of {MAX_ITEMS:,} in all")
    return values


class _Reader:
    def __init__(self, sink: Sink) -> None:
        self._tables = sink.tables
        self._pending: list[Any] = []
        self._stacks: dict[tuple[_Frame, ...], int] = {}
        self._members: dict[str, dict[int, None]] = {}
        self._groups: set[tuple[str, str, str]] = set()

    def add(self, dump: _Dump, file: int, rank: int, series: str) -> None:
        groups = {name: self._listed(group.ranks) for name, group in dump.pg_config.items()}
        # Gloo's one nameless group may be any of the job's.
        if (named := [self._members[text] for name, text in groups.items() if name]) and all(
            members and rank not in members for members in named
        ):
            raise _WrongRankError(f"its name gives the rank {rank}, which is in none of its groups")
        if dump.entries:
            self._pending.append(self._columns(dump.entries, file))
        for name, text in groups.items():
            if (series, name, text) not in self._groups:
                self._groups.add((series, name, text))
                row = {"series": series, "group_name": printable(name), "ranks": list(self._members[text])}
                self._tables.add_row(schema.FLIGHT_GROUPS, row)
        for pg_id, status in dump.pg_status.items():
            counts = {"enqueued": status.last_enqueued_collective, "completed": status.last_completed_collective}
            self._tables.add_row(schema.FLIGHT_COUNTERS, {"file": file, "pg_id": pg_id, **counts})
        if sum(map(len, self._pending)) >= _BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            table = pa.concat_tables(self._pending)
            self._tables.write(schema.FLIGHT_ENTRIES, dict(zip(table.column_names, table.columns, strict=True)))
            self._pending = []

    def _listed(self, ranks: Any) -> str:
        text = ranks if isinstance(ranks, str) else str(msgspec.convert(ranks, _Ranks))
        if text not in self._members:
            try:
                self._members[text] = dict.fromkeys(msgspec.json.decode(text or "[]", type=_Ranks))
            except msgspec.DecodeError:
                raise BadInputError(f"a group's ranks are not a list of numbers below {MAX_RANKS:,}") from None
        return text

    def _columns(self, entries: list[_Entry], file: int) -> Any:
        columns = {"file": pa.repeat(pa.scalar(file, pa.int32()), len(entries))}
        names = pa.array(chain.from_iterable(map(attrgetter("process_group"), entries)), pa.string())
        columns |= {"group_name": names[::2], "group_desc": names[1::2]}
        for name, kind in schema.FLIGHT_ENTRIES.columns.items():
            if name.endswith(("_sizes", "_dtypes")):
                lists: Any = msgspec.convert(_lists(entries, name), _Shapes if name.endswith("_sizes") else _Dtypes)
                columns[name] = pa.array(list(map(msgspec.json.encode, lists)), pa.string())
            elif name in _Entry.__struct_fields__:
                columns[name] = pa.array(list(map(attrgetter(name), entries)), _TYPES[kind])
        columns["stack_id"] = pa.array(self._stack_ids(_lists(entries, "frames")), pa.int32())
        return pa.table(columns)

    def _stack_ids(self, stacks: list[Any]) -> list[int | None]:
        # PyTorch's pickles hold each frame once, so most stacks are known by their frames' identities.
        known: dict[tuple[int, ...], int | None] = {(): None}
        ids = []
        for frames in stacks:
            if (key := tuple(map(id, frames))) not in known:
                known[key] = self._stored(msgspec.convert(frames, tuple[_Frame, ...]))
            ids.append(known[key])
        return ids

    def _stored(self, stack: tuple[_Frame, ...]) -> int:
        if (stack_id := self._stacks.get(stack)) is None:
            stack_id = self._stacks[stack] = len(self._stacks)
            for depth, frame in enumerate(stack):
                texts = {"name": printable(frame.name), "path": printable(frame.filename)}
                row = {"stack_id": stack_id, "depth": depth, "line": frame.line, **texts}
                self._tables.add_row(schema.FLIGHT_FRAMES, row)
        return stack_id
