"""The `compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import tracemill
from tracemill import DEFAULT_ATOL, DEFAULT_RTOL, PRECISIONS, CompareOptions
from tracemill.cli.completion import run_names
from tracemill.cli.options import JobsOption, LakeOption, MemoryLimitOption, SchedulerOption


def compare(
    reference: Annotated[str, Argument(help="The run that is taken to be right.", autocompletion=run_names)],
    target: Annotated[str, Argument(help="The run under test.", autocompletion=run_names)],
    atol: Annotated[float, Option(help="A value is outside if its error > atol + rtol * |reference|.")] = DEFAULT_ATOL,
    rtol: Annotated[float, Option(help="See --atol.")] = DEFAULT_RTOL,
    target_layout: Annotated[
        str | None, Option(metavar="nhwc", help="The target has its channels last, and the reference second.")
    ] = None,
    precision: Annotated[
        str | None,
        Option(
            metavar="NAME", help=f"What the target computed in: {', '.join(PRECISIONS)}. [default: from its values]"
        ),
    ] = None,
    mapping: Annotated[
        Path | None,
        Option("--map", "--mapping", metavar="FILE", help="JSON or CSV that takes reference names to target names."),
    ] = None,
    reference_timing: Annotated[
        str | None,
        Option(
            metavar="RUN",
            help="Take the reference's times from this run, since dumping slows a run.",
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
            help="A healthy run in the target's precision. Each op's error is held against its error there.",
            autocompletion=run_names,
        ),
    ] = None,
    padding: Annotated[
        str | None, Option(metavar="start|end", help="Where shapes differ, cut the padding off this end of the longer.")
    ] = None,
    real_rows: Annotated[
        int | None, Option(metavar="N", help="Compare only N rows of the second-last axis; the rest is padding.")
    ] = None,
    fail_on_divergence: Annotated[
        bool, Option("--fail-on-divergence", help="Exit with 1 on a fault, or a pair or rank that was not compared.")
    ] = False,
    min_sqnr: Annotated[
        float | None,
        Option(metavar="DB", help="Exit with 1 if a pair is below this, differs in NaN or inf, or cannot be compared."),
    ] = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
) -> None:
    """Pair two runs' tensors, measure each op's error, and name the op at which a fault enters.

    Example: tracemill compare distilgpt2_fp32 distilgpt2_fault
    """
    from tracemill.cli.terminal import tell
    from tracemill.cli.tradeoffs import print_tradeoffs
    from tracemill.cli.verdict import print_verdict

    names = tracemill.read_mapping(mapping) if mapping else {}
    options = CompareOptions(
        atol, rtol, target_layout, precision, names, reference_timing, target_timing, baseline, padding, real_rows
    )
    with tracemill.open(lake, runs=[reference, target, *filter(None, [baseline])], memory_limit=memory_limit) as opened:
        opened.store_comparison(reference, target, options, jobs=jobs, scheduler=scheduler)
        print_verdict(verdict := opened.verdict(reference, target))
        print_tradeoffs(opened.tradeoffs(reference, target))
    if failures := verdict.failures(fail_on_divergence=fail_on_divergence, min_sqnr=min_sqnr):
        tell(f"Failed: {'; '.join(failure.reason for failure in failures)}.", "red")
        raise Exit(1)
