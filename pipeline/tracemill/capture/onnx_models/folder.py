"""Fill a dump's folder. It is made beside its place and then moved, so that a failure leaves no half of a dump."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from tracemill.capture.onnx_models import Batch, DumpResult
from tracemill.capture.onnx_models.inputs import load_batch
from tracemill.capture.onnx_models.kernel_times import node_times, profile
from tracemill.capture.onnx_models.model import Model, runtime_errors
from tracemill.capture.onnx_models.sensitivity import is_quantised, measure
from tracemill.capture.onnx_models.tensors import write_tensors
from tracemill.capture_records import DUMP_PRODUCER, SENSITIVITY_FILE
from tracemill.errors import TracemillError, UsageError
from tracemill.owned import Ledger, scratch_folder

GRAPH_FILE = "graph.onnx"
PROFILE_FILE = "profile.json"


def write_folder(
    path: Path,
    batches: Sequence[Batch],
    output: Path,
    reference_path: Path | None,
    wants_sensitivity: bool,
    runs: int,
    threads: int | None,
) -> DumpResult:
    model, reference = Model(path), Model(reference_path) if reference_path else None
    require_fitting(model, reference, batches)
    if output.exists() and not output.is_dir():
        raise UsageError(f"{output} is a file, and `output=` takes a folder.")
    ledger = Ledger(output)
    _require_free(ledger, [output / name for name in (GRAPH_FILE, PROFILE_FILE, SENSITIVITY_FILE)])
    output.absolute().parent.mkdir(parents=True, exist_ok=True)
    notes, left_out, count, measured = [], set[str](), 0, 0
    with scratch_folder(output if output.is_dir() else output.parent, "dump") as folder:
        with runtime_errors(f"run {path}"):
            events = profile(model, load_batch(batches[0], model), runs, threads)
            for step, batch in enumerate(batches):
                # A lone batch names no step, so that it pairs with a capture of any one step.
                name = f"step_{step}" if len(batches) > 1 else "tensors"
                count += write_tensors(model, load_batch(batch, model), folder / name, threads, left_out)
        (folder / PROFILE_FILE).write_text(json.dumps(events))
        graph = model.without_weights()
        graph.producer_name = DUMP_PRODUCER
        (folder / GRAPH_FILE).write_bytes(graph.SerializeToString())
        if left_out:
            notes.append(f"Sequences and strings are left out: {len(left_out)}, as '{min(left_out)}'.")
        if not model.can_be_optimised:
            notes.append("ONNX Runtime could not optimise this model, so its times are those of the graph as written.")
        if wants_sensitivity and (reference or is_quantised(model)):
            try:
                heading, records = measure(model, reference, batches, node_times(events), runs, threads, notes)
            except TracemillError as error:
                notes.append(f"The model's sensitivity was not measured. {error}")
            else:
                (folder / SENSITIVITY_FILE).write_bytes(msgspec.json.Encoder().encode_lines([heading, *records]))
                measured = sum(record.output_noise is not None for record in records)
        places = {file: output / file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}
        _require_free(ledger, places.values())
        ledger.delete()
        for file, place in places.items():
            ledger.take(file, place)
    return DumpResult(output, len(batches), count, measured, tuple(notes))


def require_fitting(model: Model, reference: Model | None, batches: Sequence[Batch]) -> None:
    """Find mistakes before any long work."""
    if not batches:
        raise UsageError("`inputs=` names no batch.")
    for batch in batches:
        load_batch(batch, model)
    if reference:
        load_batch(batches[0], reference)
        if missing := set(model.outputs) - set(reference.outputs):
            raise UsageError(f"{reference.path} has no output '{min(missing)}', so it is not what was quantised.")
        if is_quantised(reference):
            raise UsageError(f"{reference.path} is quantised, and `reference=` takes the float model.")


def _require_free(ledger: Ledger, paths: Iterable[Path]) -> None:
    try:
        ledger.require_free(paths)
    except FileExistsError as error:
        raise UsageError(f"{error}. Move it away, or name another folder.") from None
