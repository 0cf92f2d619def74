"""The commands that make and read dumps: `dump`, `ingest`, and `run`, which goes on to the later stages."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import tracemill
from tracemill.cli.options import (
    JobsOption,
    LakeOption,
    MemoryLimitOption,
    SchedulerOption,
    parse_tags,
    require_colon,
    split_pair,
)
from tracemill.display.units import plural
from tracemill.errors import TracemillError, UsageError, with_flags

Paths = Annotated[
    list[str],
    Argument(metavar="PATH...", help="Files, folders, archives or s3:// URLs. Each becomes a run with its name."),
]
RunName = Annotated[str | None, Option("--run", metavar="NAME", help="Put all the paths in one run with this name.")]
Batch = Annotated[bool, Option("--batch", help="Make each file or folder inside PATH a separate run.")]
Strict = Annotated[bool, Option("--strict", help="Also exit with 1 if anything was repaired, lost or skipped.")]
StepMarker = Annotated[
    str | None, Option(metavar="NAME", help="The spans that mark steps: a name, a pattern with *, or a regex.")
]
ClockMhz = Annotated[
    float | None, Option(metavar="MHZ", help="The NPU's clock rate, for captures that have only cycles.")
]
TickNs = Annotated[float | None, Option(metavar="NS", help="Nanoseconds per ETDump tick, if not 1.")]
Etrecord = Annotated[Path | None, Option(metavar="FILE", help="The ETRecord, if it is not beside the ETDump.")]
DebugBuffer = Annotated[Path | None, Option(metavar="FILE", help="The debug buffer, if it is not beside the ETDump.")]
Tags = Annotated[list[str] | None, Option("--tag", metavar="KEY=VALUE", help="Label the runs. May be repeated.")]
Append = Annotated[
    bool, Option("--append", help="If a folder's files were replaced by new ones, keep the old sources too.")
]
Mirror = Annotated[bool, Option("--mirror", help="Drop sources whose files are gone, provided that no file fails.")]
RunPrefix = Annotated[str, Option(metavar="TEXT", help="A prefix for each run's name.", show_default=False)]


def ingest(
    paths: Paths,
    run: RunName = None,
    batch: Batch = False,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    strict: Strict = False,
    step_marker: StepMarker = None,
    clock_mhz: ClockMhz = None,
    tick_ns: TickNs = None,
    etrecord: Etrecord = None,
    debug_buffer: DebugBuffer = None,
    tags: Tags = None,
    append: Append = False,
    mirror: Mirror = False,
    run_prefix: RunPrefix = "",
    lake: LakeOption = None,
) -> None:
    """Read dumps into the lake, skipping those that have not changed.

    Example: tracemill ingest --batch sample_traces
    """
    result = _ingest(locals())
    if not (result.is_clean if strict else result.ok):
        raise Exit(1)


def run(
    paths: Paths,
    compare: Annotated[
        list[str] | None, Option(metavar="REFERENCE:TARGET", help="Compare these runs' tensors. May be repeated.")
    ] = None,
    run: RunName = None,
    batch: Batch = False,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    strict: Strict = False,
    step_marker: StepMarker = None,
    clock_mhz: ClockMhz = None,
    tick_ns: TickNs = None,
    etrecord: Etrecord = None,
    debug_buffer: DebugBuffer = None,
    tags: Tags = None,
    append: Append = False,
    mirror: Mirror = False,
    run_prefix: RunPrefix = "",
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write the report. [default: report.html in the lake]")
    ] = None,
    no_report: Annotated[bool, Option("--no-report", help="Write no report.")] = False,
    memory_limit: MemoryLimitOption = None,
    lake: LakeOption = None,
    brief: Annotated[
        bool, Option("--brief", help="Print only the findings, and files that could not be read.")
    ] = False,
) -> None:
    """Ingest, compare, summarise each run, and write the report.

    Example: tracemill run --batch sample_traces --compare distilgpt2_fp32:distilgpt2_fault
    """
    from tracemill.api import memory_limit_bytes

    limit = memory_limit_bytes(memory_limit)
    for pair in compare or ():
        require_colon("--compare", "REFERENCE:TARGET", pair)
    if report and no_report:
        raise UsageError("Give --report or --no-report, not both.")
    result = _ingest(locals())
    if not result.runs:
        raise Exit(1)

    from tracemill.cli.results import compare_all, print_results

    known = tracemill.run_names(lake)
    pairs = [split_pair("--compare", "REFERENCE:TARGET", text, known, run_prefix) for text in compare or ()]
    needed = {*result.runs, *(name for pair in pairs for name in pair)}
    with tracemill.open(lake, runs=needed, memory_limit=limit) as opened:
        compared = compare_all(opened, pairs, jobs, scheduler)
        # Their errors may have scrolled away by the end.
        problems = [f"{plural(len(result.failures), 'file')} could not be read; see above."] if result.failures else []
        if failed := len(pairs) - len(compared):
            problems.append(f"{plural(failed, 'comparison')} could not be made; see above.")
        print_results(opened, result.runs, compared, report, problems, has_report=not no_report, is_brief=brief)
    if not (compared == pairs and (result.is_clean if strict else result.ok)):
        raise Exit(1)


def _ingest(arguments: dict[str, Any]) -> "tracemill.IngestResult":
    """Pass on those of a command's arguments that the library call takes."""
    from inspect import signature

    from tracemill.cli.outcomes import print_outcomes
    from tracemill.cli.terminal import progress_bar

    taken = {name: value for name, value in arguments.items() if name in signature(tracemill.ingest).parameters}
    taken["tags"] = parse_tags(arguments["tags"])
    with progress_bar("Reading") as on_progress:
        result = tracemill.ingest(**taken, on_progress=on_progress)
    print_outcomes(result, is_brief=arguments.get("brief", False))
    return result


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
