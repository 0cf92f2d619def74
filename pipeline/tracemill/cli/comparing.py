"""The `compare` command."""

from typing import Annotated

from typer import Argument, Option

from tracemill.cli.options import JobsOption, LakeOption
from tracemill.compare import DEFAULT_ATOL, DEFAULT_RTOL


def compare(
    reference: Annotated[str, Argument(help="The run that is taken to be right.")],
    target: Annotated[str, Argument(help="The run under test.")],
    atol: Annotated[float, Option(help="A value is outside if its error > atol + rtol * |reference|.")] = DEFAULT_ATOL,
    rtol: Annotated[float, Option(help="See --atol.")] = DEFAULT_RTOL,
    target_layout: Annotated[
        str | None, Option(metavar="nhwc", help="The target has its channels last, and the reference second.")
    ] = None,
    jobs: JobsOption = None,
    lake: LakeOption = None,
) -> None:
    """Pair two runs' tensors, and measure each op's error.

    Example: tracemill compare distilgpt2_fp32 distilgpt2_fault
    """
    from tracemill.cli.verdict import print_comparison
    from tracemill.compare import command
    from tracemill.lake.database import Database
    from tracemill.lake.store import Store

    database = Database(Store(lake), [reference, target])
    command.compare(database, reference, target, command.CompareOptions(atol, rtol, target_layout), jobs)
    print_comparison(database, reference, target)
