"""The sources that the views see: one for each rank of a file, with work that is stored twice counted once."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tracemill.lake.manifest import Manifest, SourceRecord


def visible_sources(manifest: Manifest) -> Iterator[tuple[SourceRecord, str]]:
    """Each source, with the folder that holds its tables."""
    by_run: defaultdict[str, list[tuple[SourceRecord, str]]] = defaultdict(list)
    for record in manifest.sources.values():
        by_run[record.run] += [(source, record.folder) for source in _parts_of(record)]
    for sources in by_run.values():
        originals = _repeats([source for source, _ in sources if "extent" in source.properties])
        for source, folder in sources:
            if original := originals.get(source.source_id):
                message = f"it repeats the work of {original.path}, which is counted instead"
                yield replace(source, status="skipped", message=message, rank=None, properties={}, tables={}), folder
            else:
                yield source, folder


def _parts_of(record: SourceRecord) -> list[SourceRecord]:
    """The first keeps the file's size and diagnostics, so that they count once."""
    others = replace(record, size_bytes=0, file_count=0, diagnostics=[], failed_files=[])
    return [
        replace(
            record if part.source_id == record.source_id else others,
            source_id=part.source_id,
            rank=part.rank,
            properties=record.properties | part.properties,
            tables=part.tables,
        )
        for part in record.parts
    ] or [record]


def _same_rank(one: SourceRecord, other: SourceRecord) -> bool:
    """Files that each hold the processes of one host may all count their ranks from 0."""
    hosts = {source.properties.get("host") for source in (one, other) if source.parts}
    return one.rank is not None and one.rank == other.rank and len(hosts) < 2


def _same_work(one: SourceRecord, other: SourceRecord) -> bool:
    return all(one.properties["extent"][key] == other.properties["extent"][key] for key in ("spans", "total_ns"))


# Strongest first. A merge tool can renumber ranks, or drop some events.
_EVIDENCE: tuple[Callable[[SourceRecord, SourceRecord], bool], ...] = (
    lambda one, other: _same_rank(one, other) and _same_work(one, other),
    _same_work,
    _same_rank,
)


def _repeats(traces: list[SourceRecord]) -> dict[str, SourceRecord]:
    """Map each source that repeats another to that other. No rank is traced twice at the same time."""
    merged: defaultdict[str, list[SourceRecord]] = defaultdict(list)
    counted: list[SourceRecord] = []
    for trace in traces:
        (merged[trace.path] if trace.parts else counted).append(trace)
    originals: dict[str, SourceRecord] = {}
    # A reader names the capture where it has several forms. The one with absolute times starts later, and is kept.
    captures: dict[str, SourceRecord] = {}
    for trace in sorted(counted, key=lambda trace: -trace.properties["extent"]["start_ns"]):
        if (name := trace.properties.get("capture")) and captures.setdefault(name, trace) is not trace:
            originals[trace.source_id] = captures[name]
    for parts in merged.values():
        free = {trace.source_id: trace for trace in counted}
        for is_same in _EVIDENCE:
            for part in list(parts):
                if twin := next((t for t in free.values() if is_same(part, t) and _coincide(part, t)), None):
                    kept, repeat = (part, twin) if (part.status, twin.status) == ("ok", "partial") else (twin, part)
                    originals[repeat.source_id] = kept
                    counted[counted.index(twin)] = kept
                    del free[twin.source_id]
                    parts.remove(part)
        counted += parts
    return originals


def _coincide(one: SourceRecord, other: SourceRecord) -> bool:
    """A merge tool may keep the times as written and drop their base, or move them to another base."""
    first, second = one.properties["extent"], other.properties["extent"]
    return any(
        first["start_ns"] + shift <= second["end_ns"] and second["start_ns"] <= first["end_ns"] + shift
        for shift in (0, other.properties["base_time_ns"] - one.properties["base_time_ns"])
    )
