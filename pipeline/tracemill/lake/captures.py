"""Give each kernel of a replayed graph the launch that made it: under capture, or in an eager run of the same code."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyRelation

# With fewer of its kernels in common, a sequence is other code that shares some generic kernels.
_SAME_CODE = 0.75
# With fewer, it may be the same code at another size, so only its operators are taken.
_SAME_GRAPH = 0.9
# Fewer kernels in a row agree by chance.
_SHORTEST_RUN = 3
_MOST_REPEATS = 64
# A launch does not name these, and a graph may run them as kernels.
_UNNAMED = ("copy", "fill")


class Origin(NamedTuple):
    # Equal for the kernels of one call of the operator.
    call: int
    operator: str | None
    signature: int | None = None
    module: str | None = None


# For each kernel of a graph, the launches that it could be.
_Choices = list[list[Origin]]


@dataclass(eq=False)
class _Launches:
    rank: int | None
    is_captured: bool
    tokens: int | None
    # Its place among the graphs of its size, and their number.
    piece: tuple[int, int]
    names: list[str]
    origins: list[Origin]
    # The names that it launched on several streams, between which there is no order.
    unordered: set[str]
    mode: str | None = None
    # Its size is a number of requests, and not of tokens.
    counts_requests: bool = False

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.names)


def align(graphs: DuckDBPyRelation, templates: DuckDBPyRelation) -> Iterator[Any]:
    """Each distinct graph is aligned once, however often it was replayed."""
    by_run: defaultdict[str, list[_Launches]] = defaultdict(list)
    for row in templates.to_arrow_table().to_pylist():
        names, streams = [launch["name"] for launch in row["launches"]], defaultdict(set)
        for launch in row["launches"]:
            streams[launch["name"]].add(launch["stream"])
        origins = [Origin(*(launch[field] for field in Origin._fields)) for launch in row["launches"]]
        unordered = {name for name, own in streams.items() if len(own) > 1 and row["is_captured"]}
        facts = row["rank"], row["is_captured"], row["tokens"], (row["piece"], row["pieces"])
        by_run[row["run"]].append(_Launches(*facts, names, origins, unordered, row["mode"], row["counts_requests"]))
    rows = [row for graph in graphs.to_arrow_table().to_pylist() for row in _rows_of(graph, by_run[graph["run"]])]
    kinds = {"source_id": pa.string(), "graph_id": pa.uint64(), "name_key": pa.uint64(), "repeat": pa.int64()}
    kinds |= {"call": pa.int64(), "operator": pa.string(), "signature": pa.uint64(), "module": pa.string()}
    yield pa.Table.from_pylist(rows, pa.schema(kinds | {"is_inferred": pa.bool_(), "graph_tokens": pa.int64()}))


def _rows_of(graph: dict[str, Any], templates: Sequence[_Launches]) -> Iterator[dict[str, object]]:
    kernels, tokens = graph["kernels"], graph["tokens"]
    share, found = _best(graph, _captures_of_its_size(graph, templates), _against_capture)
    if is_inferred := not found:
        share, found = _best(graph, [each for each in templates if not each.is_captured], _against_eager_run)
        found = [each for each in found if each[0].tokens in _wanted(graph, each[0])] or found
    sizes = {_tokens(graph, template) for template, _ in found}
    is_its_size = tokens is None or all(template.tokens in _wanted(graph, template) for template, _ in found)
    # An eager run has the shapes of its own size, and a graph those of the size to which it is padded.
    has_shapes = share >= _SAME_GRAPH and (is_its_size or not is_inferred)
    repeats: Counter[int] = Counter()
    for place, kernel in enumerate(kernels):
        repeats[kernel["name_key"]] += 1
        if origin := _agreed([origin for _, choices in found for origin in choices[place]]):
            origin = origin if has_shapes else origin._replace(signature=None)
            yield (origin if share == 1 or not is_inferred else origin._replace(module=None))._asdict() | {
                "source_id": graph["source_id"],
                "graph_id": graph["graph_id"],
                "name_key": kernel["name_key"],
                "repeat": repeats[kernel["name_key"]],
                "is_inferred": is_inferred or not has_shapes,
                "graph_tokens": next(iter(sizes)) if len(sizes) == 1 and has_shapes else None,
            }


def _wanted(graph: dict[str, Any], template: _Launches) -> list[int]:
    """The sizes that the graph could have, in the template's unit."""
    sizes = [graph["requests" if template.counts_requests else "tokens"]]
    # After the model's graph come those of its draft, of which the later decode one token for each request.
    if graph["is_speculative"] and graph["piece"] > 1 and template.mode != "PIECEWISE":
        sizes.append(graph["requests"])
    return [size for size in sizes if size is not None]


def _tokens(graph: dict[str, Any], template: _Launches) -> int | None:
    width = graph["width"] if template.counts_requests else 1
    return template.tokens * width if template.tokens and width else None


def _captures_of_its_size(graph: dict[str, Any], templates: Sequence[_Launches]) -> list[_Launches]:
    """Each mode has its own list of sizes, of which a step takes the smallest that holds it."""
    modes: defaultdict[tuple[str | None, bool], list[_Launches]] = defaultdict(list)
    for template in templates:
        if template.is_captured:
            modes[template.mode, template.counts_requests].append(template)
    chosen = []
    for own in modes.values():
        sizes, wanted = {each.tokens for each in own if each.tokens is not None}, _wanted(graph, own[0])
        padded = {min((size for size in sizes if size >= least), default=None) for least in wanted}
        chosen += [each for each in own if not wanted or each.tokens is None or each.tokens in padded]
    return chosen


def _best(
    graph: dict[str, Any], templates: Sequence[_Launches], match: Any
) -> tuple[float, list[tuple[_Launches, _Choices]]]:
    """The share of kernels that fit, and the sequences that fit so well. The rank's own and the k-th piece go first."""
    counts = Counter(kernel["name"] for kernel in graph["kernels"] if kernel["family"] not in _UNNAMED)
    likely = (each for each in templates if (counts & each.counts).total() >= _SAME_CODE * counts.total())
    scored = [
        ((share, each.rank == graph["rank"], each.piece == (graph["piece"], graph["pieces"])), each, choices)
        for each in likely
        for share, choices in [match(graph["kernels"], each)]
        if share >= _SAME_CODE
    ]
    top = max((score for score, _, _ in scored), default=(0.0, False, False))
    return top[0], [(each, choices) for score, each, choices in scored if score == top]


def _against_capture(kernels: list[dict[str, Any]], capture: _Launches) -> tuple[float, _Choices]:
    """The n-th kernel of a name is the n-th launch of that name, which also holds where streams interleave."""
    names = [k["family"] if k["family"] in _UNNAMED and k["name"] not in capture.counts else k["name"] for k in kernels]
    places: list[defaultdict[str, list[int]]] = [defaultdict(list), defaultdict(list)]
    for by_name, listed in zip(places, (names, capture.names), strict=True):
        for place, name in enumerate(listed):
            by_name[name].append(place)
    is_prefix = names == capture.names[: len(names)]
    choices: _Choices = [[] for _ in names]
    exact = []
    for name, own in places[0].items():
        theirs, ran = places[1][name], [kernels[place] for place in own]
        is_raced = any(a["stream"] != b["stream"] and b["start_ns"] < a["end_ns"] for a, b in pairwise(ran))
        is_ordered = (is_prefix or len(own) == len(theirs)) and not is_raced and name not in capture.unordered
        for number, place in enumerate(own):
            choices[place] = [capture.origins[each] for each in (theirs[number : number + 1] if is_ordered else theirs)]
        exact += list(zip(own, theirs, strict=False)) if is_ordered else []
    if len({kernel["stream"] for kernel in kernels}) == 1:
        for (place, launch), expected in zip(sorted(exact), sorted(launch for _, launch in exact), strict=True):
            choices[place] = choices[place] if launch == expected else []
    fitting = min(sum(map(bool, choices)), (Counter(names) & capture.counts).total())
    # A profiler may leave out the copies and fills of a graph.
    absent = sum(capture.counts[name] for name in _UNNAMED if name not in names)
    return fitting / max(len(names), len(capture.names) - absent), choices


def _against_eager_run(kernels: list[dict[str, Any]], eager: _Launches) -> tuple[float, _Choices]:
    """Find the graph's kernels in a row. Failing that, match them where the run has most of their names."""
    places = [place for place, kernel in enumerate(kernels) if kernel["family"] not in _UNNAMED]
    names, choices = [kernels[place]["name"] for place in places], [list[Origin]() for _ in kernels]
    letters = {name: chr(1 + number) for number, name in enumerate(dict.fromkeys(names))}
    word, text = ("".join(letters.get(name, "\0") for name in listed) for listed in (names, eager.names))
    starts: list[int] = []
    while word and len(starts) < _MOST_REPEATS and (start := text.find(word, starts[-1] + 1 if starts else 0)) >= 0:
        starts.append(start)
    blocks = [(0, start, len(word)) for start in starts]
    if word and not starts:
        known = np.cumsum([0, *(letter != "\0" for letter in text)])
        width = min(len(word), len(text))
        start = max(0, int((known[width:] - known[:-width]).argmax()) - len(word) // 4)
        matcher = SequenceMatcher(None, word, text[start : start + 3 * len(word) // 2], autojunk=False)
        blocks = [
            (own, start + other, size) for own, other, size in matcher.get_matching_blocks() if size >= _SHORTEST_RUN
        ]
    for own, other, size in blocks:
        for place, origin in zip(places[own : own + size], eager.origins[other : other + size], strict=True):
            choices[place].append(origin)
    return sum(map(bool, choices)) / max(1, len(word)), choices


def _agreed(origins: Sequence[Origin]) -> Origin | None:
    """What all of them have in common."""
    if len({origin.operator for origin in origins}) != 1 or origins[0].operator is None:
        return None
    shared = (values[0] if len(set(values)) == 1 else None for values in list(zip(*origins, strict=True))[2:])
    return Origin(origins[0].call, origins[0].operator, *shared)
