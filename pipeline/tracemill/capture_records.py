"""What `tracemill.capture` writes and these readers read. docs/capture.md shows the folders."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

# Keys in a .safetensors file's metadata, and in a trace's header.
LAYER_KEY = "tracemill_layer"
FAILED_OP_KEY = "tracemill_failed_op"
TRACE_KEY = "tracemill_window"
# The first key of a trace that `export` wrote.
EXPORT_KEY = "tracemill_export"
# In an exported event that was moved to another lane: the thread on which it ran.
OWN_THREAD_KEY = "tracemill_tid"
FAILED_OPS_FOLDER = "failed_ops"
# The code of the diagnostic on a source that a later job left in its folder.
EARLIER_JOB = "earlier_job"
# The `op_type` of what an attention kernel is given, by the last part of the tensor's name.
ATTENTION_INPUTS = {"query": "AttentionQuery", "key": "AttentionKey", "value": "AttentionValue"}
SENSITIVITY_FILE = "sensitivity.jsonl"
# The producer of the graph that `dump` writes. It ran as it is written.
DUMP_PRODUCER = "tracemill dump"

Count = Annotated[int, Meta(ge=0, lt=2**62)]
SmallCount = Annotated[int, Meta(ge=0, lt=2**31)]
Figure = Annotated[float, Meta(ge=0, le=1e300)]


class Precision(Struct):
    torch_dtype: str | None = None
    fp16: bool | None = None
    bf16: bool | None = None


class Quantised(Struct):
    method: str
    weight_bits: Annotated[int, Meta(ge=1, le=64)] | None = None
    activation_bits: Annotated[int, Meta(ge=1, le=64)] | None = None

    def after(self, earlier: "Quantised | None") -> "Quantised":
        """Both in a row, which is as coarse as the coarser."""
        earlier = earlier or self
        weight_bits = min(filter(None, (self.weight_bits, earlier.weight_bits)), default=None)
        activation_bits = min(filter(None, (self.activation_bits, earlier.activation_bits)), default=None)
        method = earlier.method if earlier.activation_bits and not self.activation_bits else self.method
        return Quantised(method, weight_bits, activation_bits)


class Scope(Struct, frozen=True, omit_defaults=True):
    """What a tool was asked to record, so that a gate can tell what is left out on purpose."""

    start_step: Count = 0
    end_step: Count | None = None
    every: Annotated[int, Meta(ge=1)] = 1
    ranks: tuple[SmallCount, ...] | None = None
    world_size: Annotated[int, Meta(ge=1, le=2**22)] | None = None
    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    gradients: bool = False

    def has(self, step: int | None, rank: int | None) -> bool:
        """None stands for any."""
        if rank is not None and self.ranks is not None and rank not in self.ranks:
            return False
        end = 2**63 if self.end_step is None else self.end_step
        return step is None or step in range(self.start_step, end, self.every)

    @property
    def sampled_ranks(self) -> list[int]:
        return [rank for rank in range(self.world_size or 0) if self.has(None, rank)]


class Window(Struct):
    rank: SmallCount
    level: str
    steps: Annotated[int, Meta(ge=1, lt=2**31)]
    # Another tool sampled one of its steps.
    is_disturbed: bool
    precision: Precision
    scope: Scope | None = None
    has_job_failed: bool = False


class Layer(Struct):
    step: Count
    rank: SmallCount
    seq: Count
    call: SmallCount
    module: str
    op_type: str
    role: Literal["output", "parameter", "gradient"]
    # Each as `name#call`.
    inputs: list[str] | None
    precision: Precision
    # The coarsest quantisation that ran since the previous output was dumped.
    quantised: Quantised | None = None
    scope: Scope | None = None


class Heading(Struct):
    """The first line of a .jsonl file."""

    kind: Literal["statistics", "verification"] = field(name="tracemill_capture")
    step: Count
    rank: SmallCount
    precision: Precision


class Statistics(Struct):
    layer: str
    tensor: str
    stats: dict[str, float]


class Errors(Struct):
    atol: float
    rtol: float
    outside_count: Count
    nonfinite_mismatches: Count
    max_abs_error: float | None
    sum_squared_error: float
    sum_squared_reference: float

    @property
    def failed_count(self) -> int:
        return self.outside_count + self.nonfinite_mismatches


class VerifiedOp(Struct, omit_defaults=True):
    op: str
    module: str | None
    is_backward: bool
    dtype: str | None = None
    shape: list[Count] | None = None
    reference_dtype: str | None = None
    # Of its worst result; None if there was nothing to compare with, and then `note` says why.
    errors: Errors | None = None
    has_other_shape: bool = False
    note: str | None = None
    # Relative to this file's folder.
    inputs_file: str | None = None


class SensitivityHeading(Struct, kw_only=True):
    """The first line of `SENSITIVITY_FILE`, in the quantised model's folder. One `Sensitivity` per line follows."""

    kind: Literal["sensitivity"] = field(name="tracemill_capture")
    # How each layer's `output_noise` was found, in a few words.
    method: str
    # Of the whole quantised model, as measured: the energy of its outputs' error, over that of the outputs.
    output_noise: Figure | None = None
    # The time of one inference.
    reference_ns: Figure | None = None
    target_ns: Figure | None = None
    # Of the whole quantised model, as measured, in nats per position. Only for logits.
    output_kl: Figure | None = None
    # The size of the whole quantised model.
    target_bytes: Count | None = None


class Weight(Struct, omit_defaults=True):
    # The same in all layers that share it.
    weight: str
    size_bytes: Count
    # Whether the layer holds it when quantised, or when in high precision.
    is_quantised: bool
    # Something that is no measured layer holds it too.
    is_always_held: bool = False


class Sensitivity(Struct, omit_defaults=True):
    # What a quantiser must be told to leave out: a module's path, or a node's name in the float model.
    op: str
    module: str | None = None
    op_type: str | None = None
    # The energy of its own error on clean inputs, over that of its output.
    local_noise: Figure | None = None
    # The energy of the error that it alone causes in the model's outputs, over theirs.
    output_noise: Figure | None = None
    # Its time in one inference, with the quantising and dequantising that it alone needs.
    reference_ns: Figure | None = None
    target_ns: Figure | None = None
    # The KL divergence that it alone causes in the logits.
    output_kl: Figure | None = None
    weights: list[Weight] = []
