"""Print what the noisiest ops of a comparison buy in time."""

from tracemill.cli.terminal import print_rows, say
from tracemill.lake.database import Database

MOST_OPS = 6


def print_tradeoffs(database: Database, reference: str, target: str) -> None:
    runs = [
        run for c in database.manifest.comparisons if (c.reference, c.target) == (reference, target) for run in c.runs
    ]
    if not database.has_data_for("op_times", runs):
        return
    rows = database.rows(
        f"""SELECT op, nullif(module, op) AS module,
                nullif(nullif(timed_op, op), concat('nn.Module: ', module)) AS timed_as,
                time_share, saved_ns, saved_cycles, sqnr_db, added_error_db
            FROM op_tradeoffs WHERE reference_run = ? AND target_run = ? LIMIT {MOST_OPS}""",
        reference,
        target,
    )
    if rows:
        say("  Time against error, for the ops that add most noise (op_tradeoffs):")
        print_rows(rows)
