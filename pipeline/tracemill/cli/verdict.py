"""Print what a comparison found, and hold it against the gates that were asked for."""

import math

from tracemill.cli.terminal import print_rows, say, tell
from tracemill.display.units import plural
from tracemill.lake.database import Database, Row

NEIGHBOURS = 3
EXAMPLES = 3
# An error of a tenth of the signal.
POOR_OUTPUT_DB = 20

_SHOWN = "op, step, rank, sqnr_db, added_error_db, cosine, max_abs_err, nullif(nonfinite_mismatches, 0) AS nonfinite"
# How `comparisons` words a precision that neither the dtypes nor the values show.
_UNCONFIRMED = "that of its best tensors"
_LEFT_OUT = {
    "shape_mismatch": "Shapes differ",
    "not_comparable": "Not comparable",
    "only_reference": "Only in the reference",
    "only_target": "Only in the target",
}


class Verdict:
    def __init__(self, database: Database, reference: str, target: str) -> None:
        self._database = database
        self._title = f"{target} against {reference}"
        own = "WHERE reference_run = $1 AND target_run = $2"
        database.rows(f"CREATE OR REPLACE TEMP TABLE pairs AS FROM op_precision {own}", reference, target)
        (self._summary,) = database.rows(f"FROM comparisons {own}", reference, target)
        self._suspects = database.rows(f"FROM suspects {own}", reference, target)
        has_fault = any(suspect["is_fault"] for suspect in self._suspects)
        self._fault = database.rows(f"FROM first_divergence {own}", reference, target)[0] if has_fault else None

    def print(self) -> None:
        say(self._title, "bold")
        rules = self._database.rows(
            "SELECT matched_by, count(*) AS pairs FROM pairs WHERE status = 'compared' GROUP BY 1 ORDER BY 2 DESC, 1"
        )
        matched = ", ".join(f"{rule['pairs']:,} by {rule['matched_by']}" for rule in rules)
        say(f"  Compared {plural(self._summary['compared'], 'pair')}{f': {matched}' if rules else ''}.")
        for row in self._database.rows("SELECT sharding, count(DISTINCT op) AS ops FROM pairs GROUP BY 1 ORDER BY 1"):
            if row["sharding"]:
                say(f"  Taken to be {row['sharding']} over the ranks: {plural(row['ops'], 'tensor')}.")
        self._print_left_out()
        self._print_missing_passes()
        if self._fault:
            say(f"  Fault ({self._fault['confidence']} confidence): {self._fault['reason']}", "red")
        elif self._summary["compared"]:
            scope, colour = (" in the pairs compared", "yellow") if self._summary["not_compared"] else ("", "green")
            say(f"  No fault found{scope}. The run's precision: {self._summary['precision']}.", colour)
            if self._summary["precision"].startswith(_UNCONFIRMED):
                say("  An error that all tensors share would go unseen. If the run should be finer, give --precision.")
        self._print_output()
        if self._fault and self._fault["seq"] is not None:
            print_rows(self._around(self._fault))
        elif self._summary["compared"]:
            say("  Largest errors:")
            order = "nonfinite_mismatches = 0, sqnr_db, op"
            print_rows(
                self._database.rows(f"SELECT {_SHOWN} FROM pairs WHERE status = 'compared' ORDER BY {order} LIMIT 6")
            )
        self._print_suspects()

    def passes(self, fail_on_divergence: bool, min_sqnr: float | None) -> bool:
        """Say why not, if not. What could not be measured has not passed."""
        causes = []
        unmeasured = self._summary["not_compared"]
        if not self._summary["compared"] or (unmeasured and (fail_on_divergence or min_sqnr is not None)):
            causes.append(f"{plural(unmeasured, 'pair')} could not be compared")
        if (ranks := self._summary["unexamined_ranks"]) and (fail_on_divergence or min_sqnr is not None):
            causes.append(f"little or nothing was compared on rank {', '.join(map(str, ranks[:EXAMPLES]))}")
        if fail_on_divergence and self._fault:
            causes.append("there is a fault")
        if min_sqnr is not None:
            below = self._database.rows(
                "SELECT op FROM pairs WHERE sqnr_db < ? OR nonfinite_mismatches > 0 ORDER BY sqnr_db", min_sqnr
            )
            if below:
                causes.append(f"{plural(len(below), 'pair')} missed {min_sqnr:g} dB, such as '{below[0]['op']}'")
        if causes:
            tell(f"Failed: {'; '.join(causes)}.", "red")
        return not causes

    def _print_output(self) -> None:
        if (decibels := self._summary["output_sqnr_db"]) is not None:
            quality = "is exact" if decibels == math.inf else f"has an SQNR of {decibels:.1f} dB"
            if decibels == -math.inf:
                quality = "has NaN, infinity or values where the reference is zero"
            is_poor = decibels < POOR_OUTPUT_DB
            cause = " No one op is to blame, but that is a large error." if is_poor and not self._fault else ""
            if self._database.rows("FROM pairs WHERE op = ? AND sharding = 'summed'", self._summary["output"]):
                cause += " That is the sum over the ranks: no rank holds it. Is an all-reduce missing?"
            say(f"  The final output, '{self._summary['output']}', {quality}.{cause}", "yellow" if is_poor else "")
        elif self._summary["compared"]:
            say("  Which tensor is the final output is unknown, since neither dump records the execution order.")

    def _print_suspects(self) -> None:
        faults = [suspect for suspect in self._suspects if suspect["is_fault"]]
        if len(shown := self._suspects[: max(len(faults), EXAMPLES)]) > 1 and faults:
            say("  Suspects, the likeliest first:")
            columns = ("op", "step", "rank", "sqnr_db", "score_db", "confidence")
            print_rows([{column: suspect[column] for column in columns} for suspect in shown])
        elif not faults and self._suspects and self._suspects[0]["limit_db"] is not None:
            say(f"  Nearest to a fault: {self._suspects[0]['reason']}")

    def _print_left_out(self) -> None:
        if entries := self._summary["unmatched_mapping"]:
            examples = ", ".join(entries[:EXAMPLES]) + ", ..." * (len(entries) > EXAMPLES)
            say(f"  Mapping entries that matched nothing: {len(entries):,}: {examples}", "yellow")
        if ranks := self._summary["unexamined_ranks"]:
            say(f"  Little or nothing was compared on rank {', '.join(map(str, ranks[:8]))}", "yellow")
        groups = self._database.rows(
            f"""SELECT status, count(*) AS tensors, list(DISTINCT op ORDER BY op)[:{EXAMPLES}] AS ops,
                    arg_max(note, length(note)) AS note
                FROM pairs WHERE status <> 'compared' OR note LIKE '%--target-layout%' GROUP BY 1 ORDER BY 1"""
        )
        for group in groups:
            names = ", ".join(group["ops"]) + (", ..." if group["tensors"] > len(group["ops"]) else "")
            note = f" ({group['note']})" if group["note"] else ""
            say(f"  {_LEFT_OUT.get(group['status'], 'Layout')}: {group['tensors']:,}: {names}{note}", "yellow")

    def _print_missing_passes(self) -> None:
        """A run that died early would otherwise look like one whose ops were fused."""
        missing = self._database.rows(
            """SELECT printf('step %d on rank %d', coalesce(step, 0), coalesce(rank, 0)) AS place FROM pairs
               GROUP BY place HAVING bool_and(status = 'only_reference') ORDER BY min(step), min(rank)"""
        )
        if missing:
            places = ", ".join(row["place"] for row in missing[:EXAMPLES])
            say(f"  The target has nothing for {places}{', ...' if len(missing) > EXAMPLES else '.'}", "yellow")

    def _around(self, fault: Row) -> list[Row]:
        return self._database.rows(
            f"""WITH chain AS (
                    SELECT *, row_number() OVER (ORDER BY seq, op) AS place, seq = $3 AND op = $4 AS is_fault FROM pairs
                    WHERE status = 'compared' AND step IS NOT DISTINCT FROM $1
                        AND rank IS NOT DISTINCT FROM coalesce($2, (SELECT min(rank) FROM pairs WHERE op = $4))
                )
                SELECT if(is_fault, '>', '') AS " ", {_SHOWN} FROM chain
                WHERE abs(place - (SELECT min(place) FROM chain WHERE is_fault)) <= {NEIGHBOURS} ORDER BY place""",
            *(fault[key] for key in ("step", "rank", "seq", "op")),
        )
