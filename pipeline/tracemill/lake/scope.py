"""The part of a lake that a connection sees."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from tracemill.lake.checksums import Checksum
from tracemill.lake.manifest import ComparisonRecord, Manifest, RunRecord, SourceRecord, digest
from tracemill.lake.sources import visible_sources
from tracemill.lake.views import Unit

# Those that have the role `device` in stg_spans.
DEVICE_CATEGORIES = frozenset({"kernel", "Kernel", "gpu_memcpy", "Memcpy", "gpu_memset", "Memset", "mtia_ccp_events"})


@dataclass(frozen=True)
class StoredFile:
    # Relative to the lake.
    folder: str
    name: str
    # None in a lake of format 1.
    checksum: Checksum | None


@dataclass(frozen=True, eq=False)
class Scope:
    runs: dict[str, RunRecord] = field(default_factory=dict)
    # Each with the folder that holds its tables.
    sources: list[tuple[SourceRecord, str]] = field(default_factory=list)
    comparisons: list[ComparisonRecord] = field(default_factory=list)
    # A connection is bound anew for each new scope, so the same part is the same object.
    _parts: dict[tuple[Unit, frozenset[str]], "Scope"] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, manifest: Manifest) -> "Scope":
        return cls(manifest.runs, list(visible_sources(manifest)), manifest.comparisons)

    @cached_property
    def files(self) -> dict[str, list[StoredFile]]:
        """By the name of their table."""
        files: defaultdict[str, list[StoredFile]] = defaultdict(list)
        owners: list[tuple[SourceRecord | ComparisonRecord, str]] = [*self.sources]
        for record, folder in owners + [(comparison, comparison.folder) for comparison in self.comparisons]:
            for table, names in record.tables.items():
                files[table] += [StoredFile(folder, name, record.checksums.get(name)) for name in names]
        return dict(files)

    @cached_property
    def contents(self) -> set[str]:
        """The names of its tables and formats, and `device work` if it may have any."""
        return contents_of(source for source, _ in self.sources) | self.files.keys()

    @cached_property
    def versions(self) -> dict[Unit, dict[str, str]]:
        """For each source, run and comparison, a digest of all that the views can see of it."""
        sources = {source.source_id: digest(source, folder) for source, folder in self.sources}
        members = defaultdict(list)
        for source, _ in self.sources:
            members[source.run].append(sources[source.source_id])
        runs = {name: digest(name, run, members[name]) for name, run in self.runs.items()}
        comparisons = {c.comparison_id: digest(c, [runs.get(run) for run in c.runs]) for c in self.comparisons}
        return {"source": sources, "run": runs, "comparison": comparisons}

    def only(self, unit: Unit, names: Collection[str]) -> "Scope":
        """What the rows of these sources, runs or comparisons depend on."""
        if len(names) == len(self.versions[unit]):
            return self
        if (key := (unit, frozenset(names))) not in self._parts:
            self._parts[key] = self._only(*key)
        return self._parts[key]

    def _only(self, unit: Unit, names: Collection[str]) -> "Scope":
        if unit == "comparison":
            return self.part((), [c for c in self.comparisons if c.comparison_id in names])
        if unit == "run":
            return self.part(names, [])
        sources = [(source, folder) for source, folder in self.sources if source.source_id in names]
        return Scope({source.run: self.runs[source.run] for source, _ in sources}, sources)

    def part(self, runs: Collection[str], comparisons: list[ComparisonRecord]) -> "Scope":
        """These runs and comparisons, and the runs that those read."""
        kept = self.runs.keys() & {*runs, *(run for comparison in comparisons for run in comparison.runs)}
        if (len(kept), len(comparisons)) == (len(self.runs), len(self.comparisons)):
            return self
        sources = [(source, folder) for source, folder in self.sources if source.run in kept]
        return Scope({name: run for name, run in self.runs.items() if name in kept}, sources, comparisons)


def contents_of(sources: Iterable[SourceRecord]) -> set[str]:
    contents = set()
    for source in sources:
        contents |= {*source.tables, source.format or ""}
        categories = source.properties.get("span_categories", DEVICE_CATEGORIES)
        if "trace_events" in source.tables and not DEVICE_CATEGORIES.isdisjoint(categories):
            contents.add("device work")
    return contents
