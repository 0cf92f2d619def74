"""The commands that hold a run against another, or against a changed self: `compare` and `what-if`."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import tracemill
from tracemill import DEFAULT_ATOL, DEFAULT_RTOL, PRECISIONS, CompareOptions
from tracemill.cli.options import (
    JobsOption,
    LakeOption,
    MemoryLimitOption,
    SchedulerOption,
    run_names,
)
from tracemill.display.formats import json_text


def compare(
    reference: Annotated[str, Argument(help="The run whose values are trusted.", autocompletion=run_names)],
    target: Annotated[str, Argument(help="The run under test.", autocompletion=run_names)],
    atol: Annotated[
        float, Option(help="Absolute tolerance: a value mismatches if |error| > atol + rtol * |reference|.")
    ] = DEFAULT_ATOL,
    rtol: Annotated[float, Option(help="Relative tolerance; see --atol.")] = DEFAULT_RTOL,
    target_layout: Annotated[
        str | None, Option(metavar="nhwc", help="The target is channels-last, and the reference is channels-first.")
    ] = None,
    precision: Annotated[
        str | None,
        Option(
            metavar="NAME", help=f"The target's precision: {', '.join(PRECISIONS)}. [default: inferred from its values]"
        ),
    ] = None,
    mapping: Annotated[
        Path | None,
        Option("--map", "--mapping", metavar="FILE", help="JSON or CSV that maps names or patterns to the target's."),
    ] = None,
    reference_timing: Annotated[
        str | None,
        Option(
            metavar="RUN",
            help="Take the reference's times from this run, since dumping tensors slows a run.",
            autocompletion=run_names,
        ),
    ] = None,
    target_timing: Annotated[
        str | None, Option(metavar="RUN", help="Take the target's times from this run.", autocompletion=run_names)
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="RUN",
            help="A healthy run in the target's precision. Each op's error is compared with its error in that run.",
            autocompletion=run_names,
        ),
    ] = None,
    padding: Annotated[
        str | None,
        Option(metavar="start|end", help="Where shapes differ, trim padding from this end of the larger tensor."),
    ] = None,
    real_rows: Annotated[
        int | None, Option(metavar="N", help="Compare only N rows of the second-last axis; the rest is padding.")
    ] = None,
    fail_on_divergence: Annotated[
        bool, Option("--fail-on-divergence", help="Exit with 1 on a fault, or if either run was not compared whole.")
    ] = False,
    min_sqnr: Annotated[
        float | None,
        Option(
            metavar="DB",
            help="Exit with 1 if any pair has a lower SQNR or differs in NaN or inf, or a run is not whole.",
        ),
    ] = None,
    max_kl: Annotated[
        float | None,
        Option(metavar="NATS", help="Exit with 1 if the logits' KL divergence is larger, or a run is not whole."),
    ] = None,
    save_map: Annotated[
        Path | None, Option(metavar="FILE", help="Write the pairs that were found by value as JSON, to edit for --map.")
    ] = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Pair two runs' tensors, measure each op's error, and find the op that introduces a fault.

    Example: tracemill compare distilgpt2_fp32 distilgpt2_fault
    """
    from tracemill.cli.results import print_tradeoffs, print_verdict
    from tracemill.cli.terminal import tell

    names = tracemill.read_mapping(mapping) if mapping else {}
    options = CompareOptions(
        atol, rtol, target_layout, precision, names, reference_timing, target_timing, baseline, padding, real_rows
    )
    with tracemill.open(lake, runs=[reference, target, *filter(None, [baseline])], memory_limit=memory_limit) as opened:
        opened.store_comparison(reference, target, options, jobs=jobs, scheduler=scheduler)
        print_verdict(verdict := opened.verdict(reference, target))
        print_tradeoffs(opened.tradeoffs(reference, target))
        if save_map:
            opened.save_mapping(reference, target, save_map)
    if failures := verdict.failures(fail_on_divergence=fail_on_divergence, min_sqnr=min_sqnr, max_kl=max_kl):
        tell(f"Failed: {'; '.join(failure.reason for failure in failures)}.", "red")
        raise Exit(1)


class RowFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def what_if(
    run: Annotated[str, Argument(help="The run to replay.", autocompletion=run_names)],
    scale: Annotated[
        list[str],
        Option(
            metavar="PATTERN=FACTOR[@RANK]",
            help="Multiply the time of matching ranges, operators, kernels, families and collectives. 0 removes it. "
            "Can be repeated.",
        ),
    ],
    output_format: Annotated[RowFormat, Option("--format", "-f", help="json gives one row.")] = RowFormat.TABLE,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Predict the step time after a change, by replaying a run.

    Example: tracemill what-if synthetic_nccl_4rank --scale gemm=0.5 --scale all_reduce=2@0
    """
    from tracemill.cli.terminal import say

    with tracemill.open(lake, runs=[run], memory_limit=memory_limit) as opened:
        result = opened.what_if(run, scale)
    if output_format is RowFormat.JSON:
        print(json_text([asdict(result)]))
    else:
        say(run, "bold")
        for line in result.describe():
            say(f"  {line}")
