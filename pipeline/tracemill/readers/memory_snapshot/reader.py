"""Read a memory snapshot: the allocator's state at the dump, and the history that led to it."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

import msgspec

from tracemill.errors import BadInputError
from tracemill.lake.schema.memory import MEMORY_ANNOTATIONS, MEMORY_BLOCKS, MEMORY_EVENTS, MEMORY_FRAMES
from tracemill.readers.format import Source
from tracemill.readers.memory_snapshot.plain_pickle import load
from tracemill.readers.sink import Sink

# A pickle can repeat an object for two bytes, so its size does not bound these.
MAX_ROWS = 10_000_000
MAX_DEPTH = 1024
_LONGEST_NAME = 400
# The stacks of releases are not kept.
_ACTIONS_WITH_STACK = ("alloc", "oom")
_KNOWN_ACTIONS = {*_ACTIONS_WITH_STACK, "free_requested", "free_completed", "snapshot"} | {
    f"segment_{change}" for change in ("alloc", "free", "map", "unmap")
}

_Shape = TypeVar("_Shape")
_Size = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_Label = Annotated[str, msgspec.Meta(max_length=64)]
_Microseconds = Annotated[int, msgspec.Meta(gt=-(2**52), lt=2**52)]


class _Frame(msgspec.Struct, frozen=True):
    filename: str = ""
    line: Annotated[int, msgspec.Meta(gt=-(2**62), lt=2**62)] = 0
    name: str = ""


class _Event(msgspec.Struct, gc=False):
    action: _Label
    size: _Size = 0
    addr: _Size | None = None
    time_us: _Microseconds | None = None
    device_free: _Size | None = None
    frames: Any = None


class _Use(msgspec.Struct):
    """Up to PyTorch 2.0, a block lists its uses, the latest first."""

    real_size: _Size | None = None
    frames: Any = None


class _Block(msgspec.Struct):
    size: _Size
    state: _Label
    requested_size: _Size | None = None
    frames: Any = None
    history: Any = None


class _Segment(msgspec.Struct):
    address: _Size
    total_size: _Size
    blocks: Any
    device: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    segment_pool_id: tuple[int, int] = (0, 0)
    is_expandable: bool = False


class _Annotation(msgspec.Struct):
    name: str = ""
    stage: _Label = ""
    time_us: _Microseconds | None = None


class _Snapshot(msgspec.Struct):
    segments: list[Any]
    device_traces: list[Any] = []
    external_annotations: list[Any] = []


def read(source: Source, sink: Sink) -> None:
    snapshot = _shaped(load(source.files[0]), _Snapshot, "the snapshot")
    sink.rank = source.options.get("named_rank")
    tables = _Tables(sink)
    for number, segment in enumerate(tables.each(snapshot.segments, _Segment, "the segments")):
        tables.add_segment(number, segment)
    for device, history in enumerate(snapshot.device_traces):
        tables.add_history(device, history)
    for annotation in tables.each(snapshot.external_annotations, _Annotation, "the annotations"):
        row = {"name": annotation.name[:_LONGEST_NAME], "stage": annotation.stage, "time_us": annotation.time_us}
        sink.tables.add_row(MEMORY_ANNOTATIONS, row)
    if tables.events < 2:
        sink.inform("no_memory_history", "it has no history, so the peak is unknown; call _record_memory_history()")


def _shaped(value: object, shape: type[_Shape], what: str) -> _Shape:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise BadInputError(f"{what} cannot be read: {error}") from None


class _Tables:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._rows = self.events = 0
        self._by_identity: dict[int, int] = {}
        self._by_content: dict[tuple[_Frame, ...], int] = {}

    def each(self, items: object, shape: type[_Shape], what: str) -> Iterator[_Shape]:
        if not isinstance(items, list):
            raise BadInputError(f"{what} are not a list")
        self._count(len(items))
        return (_shaped(item, shape, what) for item in items)

    def add_segment(self, number: int, segment: _Segment) -> None:
        shared = {"device": segment.device, "segment": number, "segment_bytes": segment.total_size}
        shared |= {"is_private_pool": any(segment.segment_pool_id), "is_expandable": segment.is_expandable}
        # Older files give no block its address.
        address = segment.address
        for block in self.each(segment.blocks, _Block, f"the blocks of segment {number}"):
            use = next(self.each(block.history or [], _Use, "a block's uses"), _Use())
            row = {
                "address": address,
                "size_bytes": block.size,
                "requested_bytes": use.real_size if block.requested_size is None else block.requested_size,
                "state": block.state,
                "stack_id": self._stack_id(block.frames or use.frames),
            }
            if (address := address + block.size) > segment.address + segment.total_size:
                raise BadInputError(f"the blocks of segment {number} are larger than it")
            self._sink.tables.add_row(MEMORY_BLOCKS, shared | row)
        if address == segment.address:
            self._sink.tables.add_row(MEMORY_BLOCKS, shared)

    def add_history(self, device: int, history: object) -> None:
        for position, event in enumerate(self.each(history, _Event, f"the events of device {device}"), 1):
            self.events += 1
            if event.action not in _KNOWN_ACTIONS:
                self._sink.warn("unknown_memory_action", f"the action '{event.action}' is taken to change nothing")
            row = {
                "device": device,
                "position": position,
                "action": event.action,
                "address": event.addr,
                "size_bytes": event.size,
                "time_us": event.time_us,
                "device_free_bytes": event.device_free,
                "stack_id": self._stack_id(event.frames) if event.action in _ACTIONS_WITH_STACK else None,
            }
            self._sink.tables.add_row(MEMORY_EVENTS, row)

    def _stack_id(self, frames: object) -> int | None:
        if not frames or not isinstance(frames, list):
            return None
        frames = frames[:MAX_DEPTH]
        # Frames are shared objects, which all outlive the read, so most stacks are known without looking into them.
        identity = hash(tuple(map(id, frames)))
        if identity not in self._by_identity:
            stack = _shaped(frames, tuple[_Frame, ...], "a stack")
            if stack not in self._by_content:
                self._add_stack(stack)
            self._by_identity[identity] = self._by_content[stack]
        return self._by_identity[identity]

    def _add_stack(self, stack: tuple[_Frame, ...]) -> None:
        self._count(len(stack))
        stack_id = self._by_content[stack] = len(self._by_content)
        for depth, frame in enumerate(stack):
            names = {"file": _text(frame.filename[-_LONGEST_NAME:]), "name": _text(frame.name[:_LONGEST_NAME])}
            self._sink.tables.add_row(MEMORY_FRAMES, {"stack_id": stack_id, "depth": depth, "line": frame.line} | names)

    def _count(self, rows: int) -> None:
        self._rows += rows
        if self._rows > MAX_ROWS:
            raise BadInputError(
                f"it has more than the limit of {MAX_ROWS:,} events, blocks and frames; record with a lower max_entries"
            )


def _text(name: str) -> str:
    """A path that was not UTF-8 has lone surrogates."""
    return name.encode(errors="replace").decode()
