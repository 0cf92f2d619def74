"""Read the profile that Qualcomm AI Hub's `download_profile` gives."""

from msgspec import Struct, field
from msgspec.structs import asdict

from tracemill.errors import BadInputError
from tracemill.lake.schema.qnn import AI_HUB_INFERENCES, AI_HUB_LAYERS
from tracemill.readers.format import Source
from tracemill.readers.qnn.documents import Count, Measure, decode
from tracemill.readers.sink import Sink


class _Summary(Struct):
    estimated_inference_time: Measure | None = None
    all_inference_times: list[Measure] | None = None
    first_load_time: Measure | None = None
    warm_load_time: Measure | None = None
    compile_time: Measure | None = None
    estimated_inference_peak_memory: Count | None = None


class _Layer(Struct):
    name: str
    op_type: str | None = field(name="type", default=None)
    compute_unit: str | None = None
    time_us: Measure | None = field(name="execution_time", default=None)
    cycles: Count | None = field(name="execution_cycles", default=None)


class _Profile(Struct):
    execution_summary: _Summary
    execution_detail: list[_Layer] | None = None


def read(source: Source, sink: Sink) -> None:
    profile = decode(source.files[0], _Profile, "an AI Hub profile")
    summary, layers = profile.execution_summary, profile.execution_detail or []
    times = summary.all_inference_times or list(filter(None, [summary.estimated_inference_time]))
    has_layer_times = any(layer.time_us or layer.cycles for layer in layers)
    if not (times or has_layer_times):
        raise BadInputError("it has no inference time and no timed layer; did the profile job fail?")
    for inference, time_us in enumerate(times):
        row = {"inference": inference, "time_us": time_us, "is_estimate": not summary.all_inference_times}
        sink.tables.add_row(AI_HUB_INFERENCES, row)
    for layer in layers:
        sink.tables.add_row(AI_HUB_LAYERS, asdict(layer))
    facts = {
        "profiling_level": "detailed" if has_layer_times else "basic",
        "estimated_inference_us": summary.estimated_inference_time,
        "first_load_us": summary.first_load_time,
        "warm_load_us": summary.warm_load_time,
        "compile_us": summary.compile_time,
        "peak_memory_bytes": summary.estimated_inference_peak_memory,
    }
    sink.properties |= {name: value for name, value in facts.items() if value is not None}
