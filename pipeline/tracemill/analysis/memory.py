"""A run's use of memory, and what grew from one run to another."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from tracemill.analysis.records import records_by_run
from tracemill.display.units import size
from tracemill.lake.database import Database

MOST_SITES = 5
# A site's change is named if it is at least this share of the larger total.
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class MemoryUse:
    """The memory in use on a run's fullest GPU, or else on its CPU, from `memory_holders`."""

    device: str
    rank: int | None
    # peak; or end, for a snapshot without a history.
    moment: str
    size_bytes: int
    # The site that holds most.
    site: str
    site_bytes: int

    def describe(self) -> str:
        """The total and its largest holder, as text."""
        where = self.device + ("" if self.rank is None else f" of rank {self.rank}")
        when = "at the peak" if self.moment == "peak" else "at the dump (the peak is unknown)"
        return f"{size(self.size_bytes)} on {where} {when}; the largest holder is {self.site}, {size(self.site_bytes)}"


@dataclass(frozen=True)
class MemoryChange:
    """The memory in use in a base run and a new run, each on its fullest device."""

    base: MemoryUse
    new: MemoryUse
    # The few sites that changed most, each with its change in bytes.
    sites: dict[str, int]

    def describe(self) -> str:
        """The change, and the sites that made it, as text."""
        base, new = self.base.size_bytes, self.new.size_bytes
        verdict = "unchanged" if base == new else f"{size(base)} to {size(new)} ({_signed(new - base)})"
        sites = ", ".join(f"{site} {_signed(change)}" for site, change in self.sites.items())
        return f"Memory at the {self.new.moment}: {verdict}." + (f" By holder: {sites}." if sites else "")


_USES = """
SELECT run, device, rank, moment, sum(size_bytes)::BIGINT AS size_bytes, arg_max(site, (size_bytes, site)) AS site,
    max(size_bytes) AS site_bytes
FROM memory_holders
SEMI JOIN (FROM _memory_histories WHERE NOT is_relative) USING (source_id, device)
WHERE run IN ? AND moment <> 'oom' AND device IS NOT NULL
GROUP BY run, device, rank, moment
QUALIFY row_number() OVER (PARTITION BY run, moment ORDER BY device = 'cpu', sum(size_bytes) DESC, rank, device) = 1
ORDER BY device = 'cpu', moment DESC"""
_SITES = """
SELECT site, size_bytes FROM memory_holders WHERE run = ? AND device = ? AND rank IS NOT DISTINCT FROM ? AND moment = ?
"""


def memory_uses(database: Database, runs: Collection[str]) -> dict[str, list[MemoryUse]]:
    """For each run, at the peak and then at the end."""
    return records_by_run(database, MemoryUse, _USES, runs)


def memory_change(database: Database, base: str, new: str) -> MemoryChange | None:
    """None unless both runs show the same moment on the same kind of device."""
    uses = memory_uses(database, {base, new})
    for before in uses[base]:
        for after in uses[new]:
            if before.moment == after.moment and (before.device == "cpu") == (after.device == "cpu"):
                changes: Counter[str] = Counter()
                for sign, run, use in ((-1, base, before), (1, new, after)):
                    for row in database.rows(_SITES, run, use.device, use.rank, use.moment, runs=[run]):
                        changes[row["site"]] += sign * row["size_bytes"]
                least = max(1, _LEAST_SHARE * max(before.size_bytes, after.size_bytes))
                largest = sorted(changes.items(), key=lambda item: (-abs(item[1]), item[0]))[:MOST_SITES]
                return MemoryChange(before, after, {site: change for site, change in largest if abs(change) >= least})
    return None


def _signed(change: int) -> str:
    return f"{'-' if change < 0 else '+'}{size(abs(change))}"
