"""Print what a comparison found."""

from tracemill.cli.terminal import print_rows, say
from tracemill.lake.database import Database

_OWN = "FROM op_precision WHERE reference_run = $1 AND target_run = $2"


def print_comparison(database: Database, reference: str, target: str) -> None:
    say(f"{target} against {reference}", "bold")
    counts = database.rows(f"SELECT status, count(*) AS tensors {_OWN} GROUP BY ALL ORDER BY ALL", reference, target)
    say("  Tensors: " + ", ".join(f"{row['tensors']:,} {row['status'].replace('_', ' ')}" for row in counts))
    say("  Largest errors:")
    print_rows(
        database.rows(
            f"""SELECT op, step, rank, sqnr_db, cosine, max_abs_err, nonfinite_mismatches {_OWN} AND status = 'compared'
                ORDER BY nonfinite_mismatches = 0, sqnr_db LIMIT 6""",
            reference,
            target,
        )
    )
