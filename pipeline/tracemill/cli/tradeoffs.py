"""Print what the noisiest ops of a comparison buy in time."""

from collections.abc import Sequence

from tracemill import Tradeoff
from tracemill.cli.terminal import print_rows, say

MOST_OPS = 6


def print_tradeoffs(tradeoffs: Sequence[Tradeoff]) -> None:
    if tradeoffs:
        say("  Time against error, for the ops that add most noise (op_tradeoffs):")
        print_rows([_row(tradeoff) for tradeoff in tradeoffs[:MOST_OPS]])
        if tradeoffs[0].noise_share is None:
            say("  No sensitivities were measured, so this does not say which layers to keep in high precision.")
        else:
            say("  `tracemill plan` chooses the layers to keep in high precision.")


def _row(tradeoff: Tradeoff) -> dict[str, object]:
    """A name that only repeats another is left out."""
    op, module, timed_op = tradeoff.op, tradeoff.module, tradeoff.timed_op
    names = {
        "op": op,
        "module": None if module == op else module,
        "timed_as": None if timed_op in (op, f"nn.Module: {module}") else timed_op,
    }
    figures = ("time_share", "saved_ns", "saved_cycles", "sqnr_db", "added_error_db", "noise_share")
    return names | {column: getattr(tradeoff, column) for column in figures}
