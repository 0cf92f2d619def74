"""Read what `--exportProfile` and `--exportTimes` write. All times are in milliseconds."""

from typing import Annotated

import msgspec

from tracemill.errors import BadInputError
from tracemill.lake.schema.tensorrt import TENSORRT_INFERENCES, TENSORRT_LAYER_TIMES
from tracemill.readers.format import Source
from tracemill.readers.qnn.documents import decode
from tracemill.readers.sink import Sink

# Over 11 days, and still far from an overflow once summed as nanoseconds.
_Milliseconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
# An inference can be enqueued just before the clock's zero.
_Stamp = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]


class _ProfileItem(msgspec.Struct, rename="camel"):
    """The number of inferences, or a layer."""

    count: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] | None = None
    name: str | None = None
    time_ms: _Milliseconds | None = None
    median_ms: _Milliseconds | None = None


class _Inference(msgspec.Struct):
    compute_ms: _Milliseconds = msgspec.field(name="computeMs")
    latency_ms: _Milliseconds = msgspec.field(name="latencyMs")
    h2d_ms: _Milliseconds | None = msgspec.field(name="h2dMs", default=None)
    d2h_ms: _Milliseconds | None = msgspec.field(name="d2hMs", default=None)
    enqueue_start_ms: _Stamp | None = msgspec.field(name="startEnqMs", default=None)
    enqueue_end_ms: _Stamp | None = msgspec.field(name="endEnqMs", default=None)


def read_profile(source: Source, sink: Sink) -> None:
    items = decode(source.files[0], list[_ProfileItem], "trtexec's layer profile")
    counts = [item.count for item in items if item.count is not None]
    if len(counts) != 1 or not counts[0]:
        raise BadInputError("it does not give one count of inferences, over which its layers' times were summed")
    for position, layer in enumerate(item for item in items if item.count is None):
        if layer.name is None or layer.time_ms is None:
            raise BadInputError(f"layer {position} lacks its name or its timeMs")
        times = {"inferences": counts[0], "total_ms": layer.time_ms, "median_ms": layer.median_ms}
        sink.tables.add_row(TENSORRT_LAYER_TIMES, {"position": position, "name": layer.name, **times})


def read_times(source: Source, sink: Sink) -> None:
    for number, inference in enumerate(decode(source.files[0], list[_Inference], "trtexec's inference times")):
        sink.tables.add_row(TENSORRT_INFERENCES, {"inference": number, **msgspec.structs.asdict(inference)})
