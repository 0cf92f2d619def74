"""The part of a lake that a connection sees, or that a build covers."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from tracemill.lake.catalog import Level
from tracemill.lake.checksums import Checksum
from tracemill.lake.manifest import ComparisonRecord, Manifest, RunRecord, SourceRecord, digest
from tracemill.lake.schema.memory import MEMORY_BLOCKS, MEMORY_EVENTS
from tracemill.lake.schema.traces import TRACE_EVENTS
from tracemill.lake.sources import visible_sources

# What names a row's source, run or comparison. No run's name holds a line break.
KEYS: dict[Level, str] = {
    "lender": "source_id",
    "source": "source_id",
    "run": "run",
    "comparison": "reference_run || chr(10) || target_run",
}


@dataclass(frozen=True)
class StoredFile:
    # Relative to the lake.
    path: str
    # None until a lake from before checksums is first written to.
    checksum: Checksum | None


@dataclass(frozen=True, eq=False)
class Scope:
    runs: dict[str, RunRecord] = field(default_factory=dict)
    # Each with the folder that holds its tables.
    sources: list[tuple[SourceRecord, str]] = field(default_factory=list)
    comparisons: list[ComparisonRecord] = field(default_factory=list)
    # Where it holds only some of a run's traces, the lenders of that run.
    given_lenders: list[tuple[SourceRecord, str]] | None = None

    @classmethod
    def of(cls, manifest: Manifest) -> "Scope":
        return cls(manifest.runs, list(visible_sources(manifest)), manifest.comparisons)

    @cached_property
    def files(self) -> dict[str, list[StoredFile]]:
        """By the name of their relation."""
        files: defaultdict[str, list[StoredFile]] = defaultdict(list)
        owners: list[tuple[SourceRecord | ComparisonRecord, str]] = [*self.sources]
        for record, folder in owners + [(comparison, comparison.folder) for comparison in self.comparisons]:
            for table, names in record.tables.items():
                files[f"raw_{table}"] += [StoredFile(f"{folder}/{name}", record.checksums.get(name)) for name in names]
        return dict(files)

    @cached_property
    def lenders(self) -> list[tuple[SourceRecord, str]]:
        """The traces that may say what is in another's graphs: those that capture graphs, or run eagerly."""
        if self.given_lenders is not None:
            return self.given_lenders
        traces = [(source, folder) for source, folder in self.sources if TRACE_EVENTS.name in source.tables]
        replaying = {source.run for source, _ in traces if source.properties.get("replays_graphs")}
        return [
            (source, folder)
            for source, folder in traces
            if source.properties.get("captures_graphs") or (source.run in replaying and not _may_replay(source))
        ]

    @cached_property
    def versions(self) -> dict[Level, dict[str, str]]:
        """For each trace, run and comparison, a digest of all that its stored tables are made from."""
        members, traces, lenders, lent = defaultdict(list), {}, {}, defaultdict(list)
        for source, folder in self.lenders:
            lenders[source.source_id] = digest(source, folder)
            lent[source.run].append(lenders[source.source_id])
        borrowed = {run: digest(versions) for run, versions in lent.items()}
        for source, folder in self.sources:
            members[source.run].append(version := digest(source, folder))
            if any(table.name in source.tables for table in (TRACE_EVENTS, MEMORY_BLOCKS, MEMORY_EVENTS)):
                traces[source.source_id] = version + (borrowed.get(source.run, "") if _may_replay(source) else "")
        runs = {name: digest(name, members[name]) for name in self.runs}
        comparisons = {_unit(c): digest(c, [runs.get(run) for run in c.runs]) for c in self.comparisons}
        return {"lender": lenders, "source": traces, "run": runs, "comparison": comparisons}

    def only(self, level: Level, units: Collection[str]) -> "Scope":
        """What the rows of these traces, runs or comparisons are made from."""
        comparisons = [c for c in self.comparisons if level == "comparison" and _unit(c) in units]
        runs = set(units) if level == "run" else {run for comparison in comparisons for run in comparison.runs}
        traces = set(units) if KEYS[level] == "source_id" else set()
        sources = [
            (source, folder) for source, folder in self.sources if source.run in runs or source.source_id in traces
        ]
        runs.update(source.run for source, _ in sources)
        borrowing = {source.run for source, _ in sources if _may_replay(source)}
        lenders = {"lender": sources, "source": [each for each in self.lenders if each[0].run in borrowing]}.get(level)
        return Scope({name: run for name, run in self.runs.items() if name in runs}, sources, comparisons, lenders)

    def without(self, runs: Collection[str]) -> "Scope":
        return Scope(
            {name: run for name, run in self.runs.items() if name not in runs},
            [(source, folder) for source, folder in self.sources if source.run not in runs],
            [comparison for comparison in self.comparisons if not any(run in runs for run in comparison.runs)],
        )


def _may_replay(source: SourceRecord) -> bool:
    return source.properties.get("replays_graphs") is not False


def _unit(comparison: ComparisonRecord) -> str:
    return f"{comparison.reference}\n{comparison.target}"
