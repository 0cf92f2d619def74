"""Measure the noise that each quantised layer adds to a model's outputs, for `sensitivity.jsonl`."""

import math
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tracemill.capture.onnx_models import Batch
from tracemill.capture.onnx_models.inputs import Feed, load_batch
from tracemill.capture.onnx_models.kernel_times import inference_ns, node_times, profile
from tracemill.capture.onnx_models.matching import matched
from tracemill.capture.onnx_models.model import Model, runtime_errors
from tracemill.capture.onnx_models.module_paths import module_of
from tracemill.capture.onnx_models.replaced_layers import REPLACEMENTS
from tracemill.capture.onnx_models.restoring import layer_weights
from tracemill.capture.onnx_models.switches import SwitchedGraph
from tracemill.capture.output_error import Noise
from tracemill.capture_records import Sensitivity, SensitivityHeading
from tracemill.errors import TracemillError

# A scan costs one to two inferences per layer and batch, and its ranking settles long before this many.
MAX_SCANNED_BATCHES = 8

# Two float32 graphs of one function differ by less than this.
FLOAT_NOISE = 1e-9
# Fused kernels round differently, but not by 6 dB.
OPTIMISED_NOISE_FACTOR = 4

_REMEDY = "Name the float model as it was just before quantising, or leave `reference=` out."


def scan(
    model: Model, graph: SwitchedGraph, feeds: Iterable[Feed], threads: int | None
) -> list[tuple[float | None, float | None, float | None]]:
    """Each layer's local noise, output noise and KL.

    A quantiser stays until every layer that needs it is excluded. Its noise is divided among those layers, so that
    the layers' figures add up to the model's.
    """
    owners = defaultdict(list)
    for index, layer in enumerate(graph.layers):
        for switch in layer.switches:
            owners[switch].append(index)
    groups = defaultdict(set)
    for switch, own_layers in owners.items():
        groups[tuple(own_layers)].add(switch)
    local = [Noise() for _ in graph.layers]
    at_output = {indices: Noise(model.logits) for indices in groups}
    watched = list(dict.fromkeys([*model.outputs, *(layer.output for layer in graph.layers)]))
    session = model.literal_session(model.with_graph(graph.nodes, [*model.inputs, *graph.inputs()], watched), threads)

    def run(feed: Feed, turned_on: set[str], names: list[str]) -> dict[str, Any]:
        switches = {switch: np.array(switch in turned_on) for switch in graph.switches}
        names = list(dict.fromkeys(names))
        return dict(zip(names, session.run(names, feed | graph.float_weights | switches), strict=True))

    for feed in feeds:
        exact, waiting = run(feed, set(), watched), dict(groups)
        exact_outputs = [exact[name] for name in model.outputs]
        for index, layer in enumerate(graph.layers):
            found = run(feed, set(layer.switches), [*model.outputs, layer.output])
            local[index].add([exact[layer.output]], [found[layer.output]])
            if waiting.get((index,)) == set(layer.switches):
                at_output[index,].add(exact_outputs, [found[name] for name in model.outputs])
                del waiting[index,]
        for indices, switches in waiting.items():
            found = run(feed, switches, model.outputs)
            at_output[indices].add(exact_outputs, [found[name] for name in model.outputs])

    totals = np.zeros((len(graph.layers), 2))
    for indices, noise in at_output.items():
        totals[list(indices)] += np.array([noise.ratio, noise.kl], float) / len(indices)
    known = [[None if math.isnan(total) else total for total in row] for row in totals.tolist()]
    return [(own.ratio, ratio, kl) for own, (ratio, kl) in zip(local, known, strict=True)]


def is_quantised(model: Model) -> bool:
    return any(node.op_type in (*REPLACEMENTS, "DequantizeLinear") for node in model.nodes)


def measure(
    model: Model,
    reference: Model | None,
    batches: Sequence[Batch],
    node_ns: Counter[str],
    runs: int,
    threads: int | None,
    notes: list[str],
) -> tuple[SensitivityHeading, list[Sensitivity]]:
    """Raises a TracemillError that gives the reason, where there are no figures. Adds to `notes` where some lack."""
    with tempfile.TemporaryDirectory() as scratch:
        graph, fitting = matched(model, reference, Path(scratch), threads)
        foreign = [layer.node.name for layer in graph.layers if graph.is_foreign(layer)]
        reason = "the reference's weights are over a step from the quantised ones, so they are not what was rounded"
        if len(foreign) == len(graph.layers):
            raise TracemillError(f"In every layer, {reason}. {_REMEDY}")
        figures = _measure(model, fitting, graph, batches[:MAX_SCANNED_BATCHES], node_ns, runs, threads, notes)
    if fitting is not reference:
        notes.append("The reference was optimised as by quant_pre_process, since that is the graph that was quantised.")
    if foreign:
        share = f"{len(foreign)} of {len(graph.layers)}"
        notes.append(f"Layers were not measured: {share}, as '{foreign[0]}'. There {reason}. {_REMEDY}")
    return figures


def _measure(
    model: Model,
    reference: Model | None,
    graph: SwitchedGraph,
    batches: Sequence[Batch],
    node_ns: Counter[str],
    runs: int,
    threads: int | None,
    notes: list[str],
) -> tuple[SensitivityHeading, list[Sensitivity]]:
    if reference and any(node.op_type in REPLACEMENTS for node in model.nodes):
        with runtime_errors("run the scan"):
            _require_same_function(model, reference, graph, load_batch(batches[0], model), threads)
    with runtime_errors("run the scan"):
        noises = scan(model, graph, (load_batch(batch, model) for batch in batches), threads)
    if all(output_noise is None for _, output_noise, _ in noises):
        raise TracemillError("It has no output of floats that is finite, not all zero and of a steady shape.")
    weights = layer_weights(model, graph)
    graph.float_weights.clear()
    heading, reference_ns = SensitivityHeading(kind="sensitivity", method=graph.method), Counter[str]()
    heading.target_bytes = model.size_bytes()
    heading.target_ns = inference_ns(model.session(threads), load_batch(batches[0], model), runs)
    if reference:
        with runtime_errors(f"run {reference.path}"):
            reference_ns = node_times(profile(reference, load_batch(batches[0], reference), runs, threads))
            _measure_whole(heading, model, reference, batches, runs, threads, notes)
    records = []
    for layer, noise, target_ns, held in zip(graph.layers, noises, graph.layer_times(node_ns), weights, strict=True):
        node, (local, output, kl) = layer.node, (None, None, None) if graph.is_foreign(layer) else noise
        module = module_of(node.name, {entry.key: entry.value for entry in node.metadata_props})
        times = reference_ns.get(node.name), target_ns
        records.append(Sensitivity(node.name, module, node.op_type, local, output, *times, kl, held))
    return heading, records


def _require_same_function(
    model: Model, reference: Model, graph: SwitchedGraph, feed: Feed, threads: int | None
) -> None:
    """The scan starts from the model with the float layers put back, and that must be no worse than the model."""
    exact = reference.session(threads).run(model.outputs, feed)
    proto = model.with_graph(graph.nodes, [*model.inputs, *graph.inputs()], model.outputs)
    session, restored, quantised = model.literal_session(proto, threads), Noise(), Noise()
    for noise, is_on in ((restored, False), (quantised, True)):
        switches = dict.fromkeys(graph.switches, np.array(is_on))
        noise.add(exact, session.run(model.outputs, feed | graph.float_weights | switches))
    if (restored.ratio or 0) > (quantised.ratio or math.inf) + FLOAT_NOISE:
        raise TracemillError(f"The reference's layers do not fit into it, as when weights were rescaled. {_REMEDY}")


def _measure_whole(
    heading: SensitivityHeading,
    model: Model,
    reference: Model,
    batches: Sequence[Batch],
    runs: int,
    threads: int | None,
    notes: list[str],
) -> None:
    """One session at a time, since idle threads spin and would slow the other."""
    session = reference.session(threads)
    heading.reference_ns = inference_ns(session, load_batch(batches[0], model), runs)
    exact = [session.run(model.outputs, load_batch(batch, model)) for batch in batches]
    del session

    def noise_of(session: Any) -> Noise:
        noise = Noise(model.logits)
        for batch, outputs in zip(batches, exact, strict=True):
            noise.add(outputs, session.run(model.outputs, load_batch(batch, model)))
        return noise

    whole = noise_of(model.session(threads))
    heading.output_noise = deployed = whole.ratio
    heading.output_kl = whole.kl
    written = noise_of(model.literal_session(model.with_graph(model.nodes, model.inputs, model.outputs), threads)).ratio
    if deployed and written and deployed > OPTIMISED_NOISE_FACTOR * written + FLOAT_NOISE:
        notes.append(
            f"ONNX Runtime's optimisations lower this model's output SQNR from {-10 * math.log10(written):.1f} dB to "
            f"{-10 * math.log10(deployed):.1f} dB. The tensors and the layers' figures are those of the graph as "
            "written. Try a lower graph_optimization_level where you deploy it."
        )
