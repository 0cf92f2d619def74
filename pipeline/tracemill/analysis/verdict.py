"""What a comparison found, and the gates that it can be held against."""

import heapq
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal

from tracemill.analysis.comparisons import Comparison, comparisons_of, stored_comparison
from tracemill.analysis.gaps import is_scheduled, scopes_of, source_gaps
from tracemill.analysis.records import records_of_comparison
from tracemill.display.units import figure, plural
from tracemill.errors import UsageError
from tracemill.lake.database import Database

# An error of a tenth of the signal.
POOR_OUTPUT_DB = 20
_NAMED_RANKS = 3


@dataclass(frozen=True, slots=True)
class TensorPair:
    """A row of `op_precision`."""

    op: str
    step: int | None
    rank: int | None
    seq: int | None
    status: str
    matched_by: str | None
    sharding: str | None
    sqnr_db: float | None
    added_error_db: float | None
    cosine: float | None
    max_abs_err: float | None
    nonfinite_mismatches: int | None
    has_wrong_layout: bool
    note: str | None


@dataclass(frozen=True)
class Suspect:
    """A row of `suspects`."""

    op: str
    step: int | None
    rank: int | None
    is_fault: bool
    sqnr_db: float | None
    limit_db: float | None
    score_db: float | None
    confidence: str
    reason: str


@dataclass(frozen=True)
class Fault:
    """A row of `first_divergence`."""

    op: str | None
    module: str | None
    step: int | None
    rank: int | None
    seq: int | None
    kind: str
    sqnr_db: float | None
    confidence: str
    reason: str


@dataclass(frozen=True)
class GateFailure:
    """One reason why a comparison fails its gates."""

    kind: Literal[
        "not_compared", "unexamined_ranks", "incomplete", "fault", "below_min_sqnr", "assumed_precision", "above_max_kl"
    ]
    reason: str


@dataclass(frozen=True, repr=False)
class Verdict:
    """The result of a comparison: the fault, if any, the suspects and every tensor pair."""

    comparison: Comparison
    # Where the fault enters; None for a healthy run.
    fault: Fault | None
    # The likeliest first.
    suspects: list[Suspect]
    # With the tensors that have no partner.
    pairs: list[TensorPair]
    # What either run lacks: steps, ranks, the end of a pass, or part of a file. Each fails the gates.
    gaps: list[str] = field(default_factory=list)
    # The pairs that names alone did not give, as `mapping=` takes them.
    mapping: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        about = self.comparison
        found = self.fault.reason if self.fault else "No fault found."
        return (
            f"<Verdict on {about.target_run} against {about.reference_run}, {plural(about.compared, 'pair')}. {found}>"
        )

    def failures(
        self, *, fail_on_divergence: bool = False, min_sqnr: float | None = None, max_kl: float | None = None
    ) -> list[GateFailure]:
        """The reasons why these gates of `tracemill compare` fail. Whatever could not be compared fails them."""
        about, is_gated = self.comparison, fail_on_divergence or min_sqnr is not None or max_kl is not None
        failures = []
        if not about.compared or (about.not_compared and is_gated):
            failures.append(GateFailure("not_compared", f"{plural(about.not_compared, 'pair')} could not be compared"))
        if about.unexamined_ranks and is_gated:
            ranks = ", ".join(map(str, about.unexamined_ranks[:_NAMED_RANKS]))
            failures.append(GateFailure("unexamined_ranks", f"little or nothing was compared on rank {ranks}"))
        if is_gated:
            failures += [GateFailure("incomplete", gap) for gap in self.gaps]
        if fail_on_divergence and self.fault:
            failures.append(GateFailure("fault", "there is a fault"))
        elif fail_on_divergence and about.is_precision_assumed:
            reason = f"its errors are no fault only if its precision is {about.precision}; say so with --precision"
            failures.append(GateFailure("assumed_precision", reason))
        if min_sqnr is not None:
            # `not >=`, so that nothing passes a limit that is NaN.
            below = [
                p for p in self.pairs if p.nonfinite_mismatches or (p.sqnr_db is not None and not p.sqnr_db >= min_sqnr)
            ]
            if below:
                worst = min(below, key=lambda pair: _unknown_last(pair.sqnr_db))
                reason = f"{plural(len(below), 'pair')} missed {min_sqnr:g} dB, such as '{worst.op}'"
                failures.append(GateFailure("below_min_sqnr", reason))
        if max_kl is not None and not (about.output_kl is not None and about.output_kl <= max_kl):
            found = "no logits were compared" if about.output_kl is None else f"the KL is {figure(about.output_kl, 3)}"
            failures.append(GateFailure("above_max_kl", f"{found}, and at most {max_kl:g} is allowed"))
        return failures

    def passes(
        self, *, fail_on_divergence: bool = False, min_sqnr: float | None = None, max_kl: float | None = None
    ) -> bool:
        """Whether `failures` is empty for these gates."""
        return not self.failures(fail_on_divergence=fail_on_divergence, min_sqnr=min_sqnr, max_kl=max_kl)

    @property
    def compared(self) -> list[TensorPair]:
        """The pairs whose values were compared."""
        return [pair for pair in self.pairs if pair.status == "compared"]

    @property
    def matched_by(self) -> dict[str | None, int]:
        """The number of compared pairs per pairing rule, largest first."""
        counts = Counter(pair.matched_by for pair in self.compared)
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0] or "")))

    @property
    def sharded(self) -> dict[str, int]:
        """How many tensors were treated as split across ranks, and how many as summed."""
        tensors = {(pair.sharding, pair.op) for pair in self.pairs if pair.sharding}
        return dict(sorted(Counter(sharding for sharding, _ in tensors).items()))

    @property
    def left_out(self) -> dict[str, list[TensorPair]]:
        """The pairs that were not compared, grouped by status."""
        groups = defaultdict(list)
        for pair in self.pairs:
            if pair.status != "compared":
                groups[pair.status].append(pair)
        return dict(sorted(groups.items()))

    @property
    def missing_passes(self) -> list[tuple[int, int]]:
        """The (step, rank) pairs that only the reference has, as when the target run died early."""
        passes = {(pair.step or 0, pair.rank or 0, pair.status == "only_reference") for pair in self.pairs}
        return sorted((step, rank) for step, rank, _ in passes if (step, rank, False) not in passes)

    @property
    def is_output_poor(self) -> bool:
        """Whether the final output's SQNR is below 20 dB."""
        return self.comparison.output_sqnr_db is not None and self.comparison.output_sqnr_db < POOR_OUTPUT_DB

    @property
    def is_output_summed(self) -> bool:
        """Whether the final output is a sum across ranks, so that each rank holds only a partial sum."""
        return any(pair.op == self.comparison.output and pair.sharding == "summed" for pair in self.pairs)

    def largest_errors(self, count: int) -> list[TensorPair]:
        """The `count` pairs with the lowest SQNR. Pairs that differ in NaN or infinity come first."""
        return heapq.nsmallest(
            count, self.compared, key=lambda pair: (not pair.nonfinite_mismatches, _unknown_last(pair.sqnr_db), pair.op)
        )

    def around_fault(self, neighbours: int) -> list[TensorPair]:
        """The faulty pair and `neighbours` pairs on each side, in execution order. Empty if that order is unknown."""
        if (fault := self.fault) is None or fault.seq is None:
            return []
        rank = fault.rank
        if rank is None:
            rank = min(
                (pair.rank for pair in self.pairs if pair.op == fault.op and pair.rank is not None), default=None
            )
        chain = [pair for pair in self.compared if (pair.step, pair.rank) == (fault.step, rank)]
        chain.sort(key=lambda pair: (_unknown_last(pair.seq), pair.op))
        for place, pair in enumerate(chain):
            if (pair.seq, pair.op) == (fault.seq, fault.op):
                return chain[max(0, place - neighbours) : place + neighbours + 1]
        return []


def verdict_on(database: Database, reference: str, target: str) -> Verdict:
    with database.current():
        record = stored_comparison(database, reference, target)
        if not (comparisons := comparisons_of(database, [(reference, target)])):
            raise UsageError(f"The lake was opened without '{reference}' and '{target}'. Add them to `runs=`.")
        suspects = records_of_comparison(database, Suspect, "suspects", reference, target)
        fault = None
        if any(suspect.is_fault for suspect in suspects):
            (fault,) = records_of_comparison(database, Fault, "first_divergence", reference, target)
        pairs = records_of_comparison(database, TensorPair, "op_precision", reference, target)
        about, runs = comparisons[0], dict.fromkeys((reference, target))
        gaps = [gap for run in runs for gap in source_gaps(database.manifest, run)]
        scopes = [scopes_of(database.manifest, run, "captured_layers") for run in runs]
    if "gaps" in record.options:
        gaps += record.options["gaps"]
    elif about.only_reference or about.only_target:
        gaps.append("an older version left tensors without partners and did not check why; compare the runs again")
    ranks = [rank for rank in about.unexamined_ranks if all(is_scheduled(own, rank=rank) for own in scopes)]
    mapping = dict(record.options.get("used_mapping", record.options.get("mapping") or {}))
    return Verdict(replace(about, unexamined_ranks=ranks), fault, suspects, pairs, gaps, mapping)


def _unknown_last(value: float | None) -> tuple[bool, float]:
    return (True, math.inf) if value is None else (False, value)
