"""The `dump` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import tracemill
from tracemill.errors import TracemillError, with_flags


def dump(
    model: Annotated[Path, Argument(help="An .onnx file.")],
    inputs: Annotated[
        list[Path],
        Option("--inputs", "-i", metavar="FILE", help="An .npz with one array per input. Repeat for more batches."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The output folder. An earlier dump in it is replaced.")
    ],
    reference: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The float model. Needed to measure the sensitivity of dynamic and weight-only quantisation.",
        ),
    ] = None,
    sensitivity: Annotated[bool, Option(help="Measure the output noise that each quantised layer adds.")] = True,
    runs: Annotated[int, Option(min=1, metavar="N", help="How many inferences to profile, on the first batch.")] = 20,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="ONNX Runtime threads. [default: one per core]")
    ] = None,
) -> None:
    """Run an ONNX model, and write its tensors, its graph, a profile and each quantised layer's sensitivity.

    Example: tracemill dump int8.onnx --inputs inputs.npz --output dumps/int8
    """
    from tracemill.cli.terminal import say, tell

    done = tracemill.dump(
        model, inputs, output, reference=reference, sensitivity=sensitivity, runs=runs, threads=threads
    )
    layers = f", and the sensitivity of {done.measured_layers:,} layers" if done.measured_layers else ""
    say(f"{done.folder}: {done.tensors:,} tensors, the graph, a profile{layers}")
    for note in done.notes:
        tell(with_flags(TracemillError(note)))
