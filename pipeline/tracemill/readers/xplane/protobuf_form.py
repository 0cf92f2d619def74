"""Read `*.xplane.pb`."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError

from tracemill.errors import BadInputError
from tracemill.readers.sink import Sink
from tracemill.readers.xplane import messages
from tracemill.readers.xplane.capture import Capture, Event, Label, Line, integer, nanoseconds
from tracemill.storage.files import InputFile

# The file is one message, which the library parses whole.
MAX_BYTES = 1 << 30
# Three years: a line that starts later than this counts from the epoch already.
_EPOCH_NS = 10**17
_DAMAGED = "it is cut off or damaged, and does not parse as an XPlane protobuf; was it copied in full, and as binary?"


def read_protobuf(file: InputFile, sink: Sink) -> Capture:
    space = _parse(file)
    planes = [_Plane(message) for message in space.planes]
    base_ns = max((integer(plane.stats.get("profile_start_time")) or 0 for plane in planes), default=0)
    if len(space.hostnames) == 1:
        sink.properties["host"] = _text(space.hostnames[0])
    for message in (*space.errors, *space.warnings):
        sink.warn("profiler_warning", f"the profiler reported: {_text(message)[:500]}")

    def events() -> Iterator[Event]:
        try:
            for plane in planes:
                yield from plane.events(base_ns)
        except DecodeError:
            raise BadInputError(_DAMAGED) from None

    return Capture([label for plane in planes for label in plane.labels()], events)


def _parse(file: InputFile) -> Any:
    if file.size > MAX_BYTES:
        raise BadInputError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB for XPlane; record fewer steps")
    try:
        with file.open() as stream:
            return messages.Space.FromString(stream.read())
    except DecodeError:
        raise BadInputError(_DAMAGED) from None


class _Plane:
    """Ids hold within one plane."""

    def __init__(self, message: Any) -> None:
        self._message, self._name = message, _text(message.name)
        self._stat_names = {entry.id: _text(entry.value.name) for entry in message.stat_metadata}
        self.stats = self._decoded(message.stats)
        self._lines = [
            (Line(self._name, str(line.id), _text(line.display_name or line.name)), line) for line in message.lines
        ]

    def labels(self) -> Iterator[Label]:
        if self._lines:
            yield Label(self._name, None, "process_name", {**self.stats, "name": self._name})
        for line, _ in self._lines:
            yield Label(self._name, line, "thread_name", {"name": line.name})

    def events(self, base_ns: int) -> Iterator[Event]:
        kinds = {entry.id: self._kind(entry.value) for entry in self._message.event_metadata}
        for line, message in self._lines:
            origin_ns = message.timestamp_ns + (base_ns if message.timestamp_ns < _EPOCH_NS else 0)
            for event in map(messages.Event.FromString, message.events):
                if event.num_occurrences:  # A total, with no place in time.
                    continue
                if event.metadata_id not in kinds:
                    raise BadInputError(f"it is damaged: an event of {self._name} has no metadata, and so no name")
                name, stats = kinds[event.metadata_id]
                times = origin_ns + nanoseconds(event.offset_ps), nanoseconds(event.duration_ps)
                yield Event(line, name, *times, stats | self._decoded(event.stats))

    def _kind(self, metadata: Any) -> tuple[str, dict[str, Any]]:
        stats = self._decoded(metadata.stats)
        if metadata.display_name:
            return _text(metadata.display_name), stats | {"long_name": _text(metadata.name)}
        return _text(metadata.name), stats

    def _decoded(self, stats: Iterable[Any]) -> dict[str, Any]:
        values = {}
        for stat in stats:
            name = self._stat_names.get(stat.metadata_id, "_")
            # The JSON form too leaves out the profiler's internal stats.
            if name.startswith("_"):
                continue
            for field, value in stat.ListFields():
                if field.name == "reference":
                    values[name] = self._stat_names.get(value)
                elif field.name != "metadata_id":
                    values[name] = _text(value) if field.name == "text" else value
        return values


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
