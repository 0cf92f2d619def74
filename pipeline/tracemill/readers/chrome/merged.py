"""Tell apart the ranks of a trace that was merged from several. Their ids and step markers would collide."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tracemill.readers.chrome.labels import Columns, mapped
from tracemill.readers.chrome.nesting import Array
from tracemill.readers.chrome.survey import Process, Survey
from tracemill.readers.ranks import Place, numbered, place_in
from tracemill.readers.sink import Sink


@dataclass(frozen=True)
class Split:
    # The rank of each part; None where the file does not say.
    ranks: list[int | None]
    # For a batch, the number of each event's part.
    parts_of: Callable[[Columns], Array]


def find_split(survey: Survey, sink: Sink) -> Split | None:
    """None for the usual file, which holds one rank."""
    return _by_label(survey, sink) or _by_position(survey, sink)


def _by_label(survey: Survey, sink: Sink) -> Split | None:
    places = {pid: _place(pid, process) for pid, process in survey.processes.items()}
    working = {places[pid] for pid, process in survey.processes.items() if process.first_arguments is not None}
    ranks = numbered([place for place in working if place is not None])
    # A merge of one rank still repeats that rank's own file.
    if len(ranks) < 2 and not (ranks and all(place_in(pid or "") for pid in survey.processes)):
        return None
    if any(rank not in place for place, rank in ranks.items()):
        sink.warn("assumed_rank", "its processes are labelled by parallel indices; ranks follow the order DP, PP, TP")
    in_order = [*sorted(ranks, key=ranks.__getitem__), *([None] if None in working else [])]
    numbers = {place: number for number, place in enumerate(in_order)}
    parts = {pid: numbers.get(place, 0) for pid, place in places.items()}
    return Split([ranks[place] if place else None for place in in_order], lambda columns: mapped(columns["pid"], parts))


def _place(pid: str | None, process: Process) -> Place | None:
    arguments = process.first_arguments or {}
    # TraceLens's merger adds both keys to every event.
    if "pid_raw" in arguments and isinstance(rank := arguments.get("rank"), int) and rank >= 0:
        return place_in(f"rank {rank}")
    return place_in(pid or "") or place_in(process.name)


def _by_position(survey: Survey, sink: Sink) -> Split | None:
    """Traces that were joined with no labels: each host process and its device work follow the one before."""
    hosts = sorted((process for process in survey.processes.values() if process.calls), key=lambda p: p.calls.start)
    if len(hosts) < 2:
        return None
    if any(later.first_event < earlier.calls.stop for earlier, later in pairwise(hosts)):
        message = "several processes launch device work, and no label says whose it is; ingest the per-rank files"
        sink.warn("mixed_processes", message)
        return None
    sink.warn("assumed_rank", "it joins several unlabelled traces, which are told apart by their order in the file")
    # Which of the job's ranks these are is unknown, so none can be called missing.
    sink.properties.pop("world_size", None)
    starts = [process.first_event for process in hosts[1:]]
    return Split([None] * len(hosts), lambda columns: np.searchsorted(starts, columns["event_id"].to_numpy(), "right"))
