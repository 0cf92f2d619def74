"""The two steps of the critical path that SQL does badly: following a chain, and cutting it by nested spans."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyRelation
from numpy.typing import NDArray

from tracemill.lake.parsing import sql_text

Array = NDArray[Any]

# Sources are taken together until they have this many spans.
_CHUNK_SPANS = 400_000
# A key holds a source and a node.
NODE_BITS = 40


def columns_of(table: Any) -> dict[str, Array]:
    """NULL becomes 0."""
    columns = zip(table.column_names, table.columns, strict=True)
    return {name: (column.fill_null(0) if column.null_count else column).to_numpy() for name, column in columns}


def follow(links: DuckDBPyRelation, finishes: DuckDBPyRelation) -> Iterator[Any]:
    """From each source's finish, the nodes that `next_node` leads through."""
    ends, table = finishes.to_arrow_table(), links.to_arrow_table()

    def keys(rows: Any, column: str) -> Array:
        sources = pc.index_in(rows["source_id"], ends["source_id"].combine_chunks()).fill_null(-1).to_numpy()
        nodes = rows[column].fill_null(-(1 << NODE_BITS - 1)).to_numpy()
        result: Array = (sources.astype(np.int64) << NODE_BITS) + nodes
        return result

    order = np.argsort(nodes := keys(table, "node"))
    nodes = nodes[order]

    def places(wanted: Array) -> Array:
        found = np.searchsorted(nodes, wanted).clip(max=len(nodes) - 1)
        return np.where(nodes[found] == wanted, found, -1)

    if len(nodes):
        visited = chains(places(keys(table, "next_node")[order]), places(keys(ends, "node")))
        yield table.select(["source_id", "node"]).take(order[visited])


def chains(successors: Array, starts: Array) -> Array:
    """The places that are reached from `starts`, in rising order. A successor of -1 ends a chain."""
    pending, visited = successors.tolist(), []
    for place in starts.tolist():
        while place >= 0:
            visited.append(place)
            # Each link is used once, so that impossible times cannot make a loop.
            pending[place], place = -1, pending[place]
    return np.unique(np.array(visited, np.int64))


def name_host_segments(sources: DuckDBPyRelation, path: DuckDBPyRelation, spans: DuckDBPyRelation) -> Iterator[Any]:
    """Cut the host's segments wherever the innermost span changes, and name them after it."""
    sizes = dict(sources.fetchall())
    for chunk in _chunks(sizes):
        own = f"source_id IN ({', '.join(map(sql_text, chunk))})"
        segments = path.filter(own).order("run, rank, source_id, start_ns").to_arrow_table()
        # A source that is too large for one chunk is taken a stretch of time at once.
        length = len(segments) // (1 + (sizes[chunk[0]] or 0) // _CHUNK_SPANS) + 1
        for part in (segments.slice(first, length) for first in range(0, len(segments), length)):
            start, end = pc.min(part["start_ns"]), pc.max(pc.add(part["start_ns"], part["dur_ns"]))
            near = spans.filter(f"{own} AND start_ns <= {end} AND start_ns + dur_ns >= {start}")
            yield _named(part, near.select("* EXCLUDE (source_id)").to_arrow_table())


def _chunks(sizes: dict[str, int | None]) -> Iterator[list[str]]:
    chunk: list[str] = []
    filled = 0
    for source_id, size in sizes.items():
        if chunk and filled + (size or 0) > _CHUNK_SPANS:
            yield chunk
            chunk, filled = [], 0
        chunk.append(source_id)
        filled += size or 0
    yield from [chunk] if chunk else ()


def _named(segments: Any, spans: Any) -> Any:
    starts, lengths = (segments[name].to_numpy() for name in ("start_ns", "dur_ns"))
    span_starts, span_lengths, span_ids = (spans[name].to_numpy() for name in ("start_ns", "dur_ns", "event_id"))
    span_rows = _rows_by_thread(spans)
    pieces = []
    for thread, rows in _rows_by_thread(segments).items():
        own = span_rows.get(thread, rows[:0]) if thread else rows[:0]
        own = own[np.lexsort((span_ids[own], -span_lengths[own], span_starts[own]))]
        if not len(own):
            pieces.append((rows, starts[rows], lengths[rows], np.full(len(rows), -1)))
            continue
        times, innermost = _innermost(span_starts[own], span_starts[own] + span_lengths[own])
        ends = starts[rows] + lengths[rows]
        cuts = np.sort(np.concatenate((times, starts[rows], ends)), kind="stable")
        at, until = cuts[:-1], cuts[1:]
        segment = np.searchsorted(starts[rows], at, "right") - 1
        is_inside = (until > at) & (segment >= 0) & (at < ends[segment])
        at, until, segment = at[is_inside], until[is_inside], segment[is_inside]
        moment = np.searchsorted(times, at, "right") - 1
        span = own[innermost[moment]]
        is_open = (moment >= 0) & (innermost[moment] >= 0) & (at < span_starts[span] + span_lengths[span])
        pieces.append((rows[segment], at, until - at, np.where(is_open, span, -1)))
    row, at, length, span = (np.concatenate(column) for column in zip(*pieces, strict=True))
    order = np.argsort(row, kind="stable")
    row, named = row[order], np.where(span >= 0, len(segments) + span, row)[order]
    columns = {name: _encoded(segments[name]).take(row) for name in segments.column_names if name != "thread_id"}
    for name in ("name", "event_id"):
        columns[name] = _encoded(pa.chunked_array([*segments[name].chunks, *spans[name].chunks])).take(named)
    return pa.table(columns | {"start_ns": at[order], "dur_ns": length[order]})


def _innermost(starts: Array, ends: Array) -> tuple[Array, Array]:
    """For spans in the order in which they open: each moment of change, and the innermost span after it, or -1."""
    count = len(starts)
    order = np.argsort(times := np.concatenate((ends, starts)), kind="stable")
    is_opening = order >= count
    depths = np.cumsum(np.where(is_opening, 1, -1))
    # After a span opens or closes, the innermost is the last one that opened at the resulting depth.
    by_depth = np.argsort(depths.astype(np.min_scalar_type(depths.max())), kind="stable")
    latest = np.maximum.accumulate(np.where(is_opening[by_depth], np.arange(2 * count), 0))
    innermost = np.empty(2 * count, np.int64)
    innermost[by_depth] = order[by_depth[latest]] - count
    return times[order], np.where(depths > 0, innermost, -1)


def _rows_by_thread(table: Any) -> dict[int, Array]:
    threads = table["thread_id"].fill_null(0).to_numpy()
    order = np.argsort(threads, kind="stable")
    ids, firsts = np.unique(threads[order], return_index=True)
    return dict(zip(ids.tolist(), np.split(order, firsts[1:]), strict=False))


def _encoded(column: Any) -> Any:
    """Text as a dictionary, so that repeating a row copies no name."""
    return (column.dictionary_encode() if pa.types.is_string(column.type) else column).combine_chunks()
