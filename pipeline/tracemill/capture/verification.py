"""Check each op against the CPU, on the op's own inputs, so that no error is inherited."""

import math
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Unpack

import torch
from torch.utils._pytree import tree_map, tree_map_only

from tracemill.capture.cuda import hidden_epsilon, skips_graph_recording, wait_for_device
from tracemill.capture.files import write_lines, write_tensors
from tracemill.capture.hooks import add_hook, intercept_ops, named_arguments, results_of, run_eagerly, unobserved
from tracemill.capture.modules import is_in_backward, plain_values, select_modules, tensors_in
from tracemill.capture.settings import CaptureError, Schedule, warn
from tracemill.capture.tolerance import comparable_pairs, may_sum_in_16_bits, measure
from tracemill.capture.tool import PrecisionOptions, Sample, Tool, dtype_name, float_dtype
from tracemill.capture_records import FAILED_OP_KEY, FAILED_OPS_FOLDER, Errors, Heading, VerifiedOp
from tracemill.owned import Ledger

_KEY = "tracemill.module"

_UNINITIALISED = ("empty", "new_empty", "resize", "_resize", "set_", "_efficientzerotensor")
_WITHOUT_ARITHMETIC = ("_unsafe_view", "_pin_memory", "record_stream")
# Their results depend on the dtype's limits, or jump with the rounding of a scalar.
_DTYPE_BOUND = ("nan_to_num", "remainder", "fmod", "nextafter")
_INDEXED = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)

MOST_SAVED_OPS = 20


class Attribution:
    def __init__(self, model: "torch.nn.Module | None", undo: ExitStack) -> None:
        self._running: list[str] = []
        for path, module in (select_modules(model) if model is not None else {}).items():
            add_hook(module.register_forward_pre_hook, partial(self._enter, path), undo, with_kwargs=True)
            add_hook(module.register_forward_hook, partial(self._leave, path), undo, always_call=True)

    def current_module(self) -> str | None:
        if self._running:
            return self._running[-1]
        node = torch._C._current_autograd_node()
        return None if node is None else node.metadata.get(_KEY)

    def _enter(self, path: str, module: object, args: Any, kwargs: Any) -> None:
        self._label_graph((args, kwargs))
        self._running.append(path)

    def _leave(self, path: str, module: object, args: Any, returned: object) -> None:
        if self._running[-1:] == [path]:
            self._label_graph(returned)
            self._running.pop()

    def _label_graph(self, value: object) -> None:
        """The autograd nodes behind `value` that have no module yet were made by the one that is running."""
        nodes = [tensor.grad_fn for _, tensor in tensors_in(value)]
        while nodes:
            if (node := nodes.pop()) is not None and _KEY not in node.metadata:
                node.metadata[_KEY] = self._running[-1] if self._running else None
                nodes += [earlier for earlier, _ in node.next_functions]


def is_verifiable(op: Any, arguments: dict[str, Any]) -> bool:
    """False for ops whose result is random or undefined, and for views, which compute nothing."""
    name = op.overloadpacket.__name__
    # Attention counts as random because it can drop out.
    is_random = torch.Tag.nondeterministic_seeded in op.tags and not (
        "attention" in name and arguments.get("dropout_p", 0) == 0
    )
    is_view = op.is_view or torch.Tag.inplace_view in op.tags or name in _WITHOUT_ARITHMETIC
    has_values = not any(tensor.is_meta for _, tensor in tensors_in(arguments))
    return has_values and not (is_random or is_view or name.startswith(_UNINITIALISED))


def copied_to_host(arguments: dict[str, Any]) -> dict[str, Any]:
    """Take this before the op runs, as it may write to any of them, and not every schema says so."""
    copies: dict[str, Any] = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().to("cpu", copy=True), arguments)
    return copies


def run_reference(
    op: Any, arguments: dict[str, Any], actual: list[torch.Tensor], dtype: "torch.dtype | None"
) -> list[torch.Tensor]:
    """The op's results on copies of `arguments`, in their own dtypes if `dtype` is None. Float64 is never narrowed."""
    # A comparison or an index depends on how a scalar was rounded, so it is checked in its own dtypes.
    keeps_dtypes = all(tensor.dtype in _INDEXED for tensor in actual) or op.__name__.startswith(_DTYPE_BOUND)

    def wanted(own: "torch.dtype") -> "torch.dtype":
        return dtype if dtype and own.is_floating_point and own != torch.float64 and not keeps_dtypes else own

    def converted(value: object) -> object:
        if isinstance(value, torch.Tensor):
            return value.to(wanted(value.dtype), copy=True)
        if isinstance(value, torch.dtype):
            return wanted(value)
        return torch.device("cpu") if isinstance(value, torch.device) else value

    given = tree_map(converted, arguments) | {key: False for key in ("half_to_float", "pin_memory") if key in arguments}
    schema = op._schema.arguments
    args = [given.pop(argument.name) for argument in schema if not argument.kwarg_only and argument.name in given]
    return results_of(op, args, given, op(*args, **given))


class VerifyOps(Tool):
    """Run each op again on the CPU in `reference_dtype`. It fails where |error| > atol + rtol * |reference|.

    By default the tolerances follow from each op's dtype and scale. With `use_reference`, the run goes on with the
    reference's result wherever an op fails; `save_inputs` keeps the inputs of a step's first failing ops.
    `namespaces` can add those of custom ops, if they have a CPU kernel and no side effects.
    """

    _FILES = ("verification.jsonl", f"{FAILED_OPS_FOLDER}/*")

    def __init__(
        self,
        output: str | os.PathLike[str],
        schedule: Schedule,
        model: "torch.nn.Module | None" = None,
        *,
        atol: float | None = None,
        rtol: float | None = None,
        reference_dtype: "str | torch.dtype" = "float32",
        use_reference: bool = False,
        save_inputs: bool = False,
        namespaces: Collection[str] = ("aten",),
        **precision: Unpack[PrecisionOptions],
    ) -> None:
        self.atol, self.rtol = _tolerance("atol", atol), _tolerance("rtol", rtol)
        self.reference_dtype = float_dtype("reference_dtype", reference_dtype)
        self.use_reference, self.save_inputs = use_reference, save_inputs
        self.namespaces = {namespaces} if isinstance(namespaces, str) else set(namespaces)
        super().__init__(output, schedule, model, **precision)

    def _capture(self, sample: Sample) -> None:
        run_eagerly(sample.undo)
        step = _VerifiedStep(self, sample)
        heading = Heading("verification", sample.step, sample.rank, sample.precision)
        sample.undo.callback(write_lines, sample.folder / "verification.jsonl", heading, step.rows)
        intercept_ops(step.run_op, sample.undo)


class _VerifiedStep:
    def __init__(self, tool: VerifyOps, sample: Sample) -> None:
        self.rows: list[VerifiedOp] = []
        self._tool, self._folder = tool, sample.folder
        self._attribution = Attribution(tool.model, sample.undo)
        self._saved_count = 0

    def run_op(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        arguments = named_arguments(op, args, kwargs)
        if op.namespace not in self._tool.namespaces or not is_verifiable(op, arguments) or skips_graph_recording():
            return op(*args, **kwargs)
        row = VerifiedOp(str(op), self._attribution.current_module(), is_in_backward())
        try:
            with unobserved():
                inputs = copied_to_host(arguments)
        except Exception as error:
            row.note = _first_line(error)
        returned = op(*args, **kwargs)
        if results := results_of(op, args, kwargs, returned):
            try:
                if row.note is None:
                    with unobserved():
                        self._verify(row, op, inputs, results)
            # A device's own ops have no CPU kernel, and a kernel may raise anything.
            except Exception as error:
                row.note = _first_line(error)
            self.rows.append(row)
        return returned

    def _verify(self, row: VerifiedOp, op: Any, inputs: dict[str, Any], results: list[torch.Tensor]) -> None:
        tool = self._tool
        row.dtype, row.shape = dtype_name(results[0].dtype), list(results[0].shape)
        if inputs.get("non_blocking"):
            wait_for_device()
        references = run_reference(op, inputs, results, tool.reference_dtype)
        if references[0].shape != results[0].shape:
            row.has_other_shape = True
            row.note = f"the reference's shape is {list(references[0].shape)}"
            self._save(row, inputs)
            return
        pairs = comparable_pairs(op, inputs, results, references)
        tensors = [tensor for _, tensor in tensors_in(inputs)]

        def worst_of(peers: Sequence["torch.Tensor | None"]) -> tuple[Errors, torch.Tensor, torch.Tensor]:
            # A loss scaler raises its scale until gradients overflow, and then skips that step.
            check = partial(measure, inputs=tensors, atol=tool.atol, rtol=tool.rtol, may_overflow=row.is_backward)
            measured = [
                (check(a, b, least_epsilon=hidden_epsilon(op, a), peer=peer), a, b)
                for (a, b), peer in zip(pairs, peers, strict=True)
            ]
            return max(measured, key=lambda item: item[0].failed_count)

        row.errors, worst, reference = worst_of([None] * len(pairs))
        if row.errors.failed_count and may_sum_in_16_bits(op, results):
            # The op stays failed if the CPU has no 16-bit kernel for it.
            with suppress(RuntimeError, ValueError):
                peers = comparable_pairs(op, inputs, run_reference(op, inputs, results, None), references)
                row.errors, worst, reference = worst_of([peer for peer, _ in peers])
                if not row.errors.failed_count:
                    row.note = "it is inexact, but so is the CPU's 16-bit kernel"
        row.dtype, row.shape, row.reference_dtype = (
            dtype_name(worst.dtype),
            list(worst.shape),
            dtype_name(reference.dtype),
        )
        if row.errors.failed_count:
            self._save(row, inputs)
            if tool.use_reference:
                for result, reference in zip(results, references, strict=False):
                    if result.shape == reference.shape:
                        result.data.copy_(reference)

    def _save(self, row: VerifiedOp, inputs: dict[str, Any]) -> None:
        if not self._tool.save_inputs or self._saved_count >= MOST_SAVED_OPS:
            return
        self._saved_count += 1
        tensors = {name: plain_values(t) for key, value in inputs.items() for name, t in tensors_in(value, key)}
        others = {key: repr(value) for key, value in inputs.items() if not any(tensors_in(value))}
        file = f"{FAILED_OPS_FOLDER}/{len(self.rows):06d}_{row.op}.safetensors"
        try:
            description = {"op": row.op, "arguments": others}
            write_tensors(Ledger(self._folder), self._folder / file, tensors, FAILED_OP_KEY, description)
            row.inputs_file = file
        except OSError as error:
            warn(f"the inputs of {row.op} cannot be saved under {self._folder}: {error}")


def _tolerance(name: str, value: float | None) -> float | None:
    if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise CaptureError(f"{name} must be a number of at least 0, not {value!r}.")
    return value


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0][:160]}"
