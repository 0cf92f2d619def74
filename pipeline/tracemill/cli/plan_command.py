"""The command `plan`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import tracemill
from tracemill.cli.options import FormatOption, LakeOption, MemoryLimitOption, OutputOption, run_names
from tracemill.errors import UsageError


def plan(
    reference: Annotated[str, Argument(help="The run of the high-precision model.", autocompletion=run_names)],
    target: Annotated[str, Argument(help="The run of the quantised model.", autocompletion=run_names)],
    keep: Annotated[int | None, Option(metavar="N", help="Keep the N layers that recover the most accuracy.")] = None,
    max_size: Annotated[
        str | None, Option(metavar="SIZE", help="Recover the most accuracy within this model size, such as 72MB.")
    ] = None,
    max_kl: Annotated[
        float | None, Option(metavar="NATS", help="Bring the logits' KL divergence down to this, at the least cost.")
    ] = None,
    min_sqnr: Annotated[float | None, Option(metavar="DB", help="Reach this output SQNR at the least cost.")] = None,
    max_slowdown: Annotated[
        float | None,
        Option(metavar="PERCENT", help="Recover the most accuracy while slowing the target by at most this much."),
    ] = None,
    check: Annotated[
        tuple[Path, Path] | None,
        Option(
            metavar="FLOAT QUANTISED",
            help="Apply the plan to these ONNX models, run it, and add layers until the goal is met. "
            "Exit with 1 if it cannot be.",
        ),
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        Option("--inputs", "-i", metavar="FILE", help="An .npz of inputs for --check. Repeat for more batches."),
    ] = None,
    write_model: Annotated[
        Path | None, Option(metavar="FILE", help="Write the model that --check measured. The file must be new.")
    ] = None,
    output_format: FormatOption = None,
    output: OutputOption = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """List the layers to keep in high precision, with the predicted quality, size and time.

    Example: tracemill plan distilbert_fp32 distilbert_int8 --keep 6
    """
    from tracemill.cli.queries import write_query
    from tracemill.cli.terminal import tell

    if bool(check) != bool(inputs) or (write_model and not check):
        raise UsageError("--check and --inputs go together, and --write-model needs both.")
    if output and output.resolve() in [path.resolve() for path in (*(check or ()), write_model) if path]:
        raise UsageError(f"--output takes the list of layers, and {output} is a model. Name another file.")
    with tracemill.open(lake, runs=[reference, target], memory_limit=memory_limit) as opened:
        result = opened.plan(
            reference,
            target,
            keep=keep,
            min_sqnr=min_sqnr,
            max_slowdown=max_slowdown,
            max_size=max_size,
            max_kl=max_kl,
            check=tracemill.OnnxCheck(*check, inputs or [], write_model) if check else None,
        )
        write_query(opened, *result.query(), output_format, output)
    for line in result.describe():
        tell(line)
    if write_model:
        tell(f"Wrote {write_model}.")
    if check and not result.meets_goal:
        raise Exit(1)
