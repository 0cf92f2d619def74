"""Find partners for the tensors that names leave over: by value, by their place in the order, and by pattern."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from tracemill.analysis.compare.likeness import Sketch, likeness, size_of, sketch_of
from tracemill.analysis.compare.mapping import Entry, blocks_of
from tracemill.analysis.compare.slices import WHOLE, Layout, layouts
from tracemill.capture_records import ATTENTION_INPUTS
from tracemill.lake.tensors import StoredTensor
from tracemill.lake.values import ValueReader

# The work grows with the product of both sides' counts.
MOST_NAMES = 4000
# Unrelated tensors have -3 dB, and neighbours in a residual stream up to about this.
_ALIKE_DB = 12
# Below this, the best partner must also beat the next by the margin.
_SURE_DB, _MARGIN_DB = 30, 3
# A fault lowers the likeness of the next few pairs by at least this much.
_HARM_DB, _NEIGHBOURS = 12, 4
# It shows within this many pairs, though a parallel branch runs first.
_AHEAD = 8
FEWEST_VALUES = 16
# A fused tensor is at most this many times as wide as a part, as for 32 query heads and one key.
_MOST_PARTS = 80

# Tensors with equal values, as a module's output and its parent's, in order.
_Chain = list[StoredTensor]


@dataclass(frozen=True, eq=False)
class _Link:
    reference: StoredTensor
    target: StoredTensor
    layout: Layout
    how: str


def discover(
    references: Sequence[StoredTensor],
    targets: Sequence[StoredTensor],
    named: Iterable[tuple[StoredTensor, StoredTensor]],
) -> list[Entry]:
    """`named` are the pairs that names gave. A name is judged where it first occurs."""
    search = _Search(_firsts(references), _firsts(targets))
    ours, theirs = set(map(id, search.references)), set(map(id, search.targets))
    search.links = [_Link(one, other, WHOLE, "name") for one, other in named if id(one) in ours and id(other) in theirs]
    if not 0 < min(map(len, search.free())) <= max(map(len, search.free())) <= MOST_NAMES:
        return []
    search.link_by_value()
    search.link_by_pattern()
    if all(tensor.seq is not None for side in search.free() for tensor in side):
        search.link_by_order()
        search.link_by_pattern()
    return [_entry(link) for link in search.in_order() if link.how != "name"]


def sections_of(pairs: Sequence[tuple[StoredTensor, StoredTensor]]) -> list[Entry]:
    """Where in a fused target each of these references lies. A block that shows no likeness follows the others."""
    search, kinds = _Search([], []), blocks_of(reference.name for reference, _ in pairs)
    votes: defaultdict[str, Counter[Layout]] = defaultdict(Counter)
    for reference, target in pairs:
        decibels, layout = search.best_layout(reference, target)
        votes[kinds[reference.name][0]].update([layout] if decibels >= _ALIKE_DB else [])
    return [
        _entry(_Link(reference, target, layout, "mapping"))
        for reference, target in pairs
        for layout, _ in votes[kinds[reference.name][0]].most_common(1)
    ]


def _entry(link: _Link) -> Entry:
    return Entry(link.reference.name, link.target.name, link.layout, link.how)


def _firsts(tensors: Sequence[StoredTensor]) -> list[StoredTensor]:
    firsts: dict[str, StoredTensor] = {}
    for tensor in sorted(tensors, key=lambda t: (t.step or 0, t.rank or 0, t.call or 0, t.seq or 0)):
        is_real = "float" in tensor.dtype or tensor.values.quantisation
        if is_real and not tensor.caveat and tensor.values.count >= FEWEST_VALUES:
            firsts.setdefault(tensor.name, tensor)
    return sorted(firsts.values(), key=lambda t: (t.step or 0, t.rank or 0, t.seq or 0))


class _Search:
    def __init__(self, references: list[StoredTensor], targets: list[StoredTensor]) -> None:
        self.references, self.targets = references, targets
        self.links: list[_Link] = []
        self._places = {id(tensor): place for side in (references, targets) for place, tensor in enumerate(side)}
        self._blocks = [blocks_of(tensor.name for tensor in side) for side in (references, targets)]
        self._sketches: dict[int, Sketch] = {}
        self._readers: defaultdict[str, ValueReader] = defaultdict(ValueReader)
        self._likeness_of = cache(self._measure)

    def free(self) -> list[list[StoredTensor]]:
        taken = {id(tensor) for link in self.links for tensor in (link.reference, link.target)}
        return [[tensor for tensor in side if id(tensor) not in taken] for side in (self.references, self.targets)]

    def in_order(self) -> list[_Link]:
        return sorted(self.links, key=lambda link: (self._places[id(link.reference)], self._places[id(link.target)]))

    def link_by_value(self) -> None:
        """Whole tensors first, so that no slice is sought for what has a plain partner."""
        for is_whole in (True, False):
            self.links += self._mutually_best(*self.free(), is_whole=is_whole)
        links = self.in_order()
        self.links = [link for place, link in enumerate(links) if not self._is_stray(links, place)]

    def link_by_pattern(self) -> None:
        """What most blocks show holds for all, though a fault has destroyed the likeness or made a false one."""
        ours, theirs = self._blocks
        votes: defaultdict[tuple[str, object], Counter[tuple[str, int, Layout]]] = defaultdict(Counter)
        for link in (link for link in self.links if link.how != "name"):
            (kind, block), (other, other_block) = ours[link.reference.name], theirs[link.target.name]
            if block is not None and other_block is not None:
                votes[kind, link.layout[0] and link.layout[0].start][other, other_block - block, link.layout] += 1
        targets = {theirs[tensor.name]: tensor for tensor in self.targets}
        named = {id(side) for link in self.links if link.how == "name" for side in (link.reference, link.target)}
        ruled = []
        for (kind, _), counts in votes.items():
            (((other, offset, layout), count),) = counts.most_common(1)
            for reference in self.references if 2 * count > counts.total() else ():
                own_kind, block = ours[reference.name]
                target = targets.get((other, block + offset)) if own_kind == kind and block is not None else None
                if target and named.isdisjoint((id(reference), id(target))) and _fit(reference, target, layout):
                    ruled.append(_Link(reference, target, layout, "pattern"))
        found = {(id(link.reference), id(link.target), link.layout): link for link in self.links}
        overruled = {id(tensor) for link in ruled for tensor in (link.reference, link.target)}
        self.links = [link for link in self.links if overruled.isdisjoint((id(link.reference), id(link.target)))]
        self.links += [found.get((id(link.reference), id(link.target), link.layout), link) for link in ruled]

    def link_by_order(self) -> None:
        """Between two pairs, what has one shape on both sides is the same tensor if the pairs after it are harmed."""
        links, free = self.in_order(), [*map(_without_parents, self.free(), (self.references, self.targets))]
        # Kinds that went without a partner where nothing was wrong.
        lone: list[set[str]] = [set(), set()]
        for place, gap in self._gaps(links, free):
            if not place:
                continue
            for kind in ATTENTION_INPUTS.values():
                ours, theirs = ([tensor for tensor in side if tensor.op_type == kind] for side in gap)
                if len(ours) == len(theirs) == 1 and size_of(ours[0]) == size_of(theirs[0]):
                    layout = self.best_layout(ours[0], theirs[0])[1]
                    self.links.append(_Link(ours[0], theirs[0], layout, "order"))
            gap = [
                [t for t in side if t.op_type not in ATTENTION_INPUTS.values() and blocks[t.name][0] not in kinds]
                for side, blocks, kinds in zip(gap, self._blocks, lone, strict=True)
            ]
            if not all(gap):
                continue
            before, after = self._worst(links[:place][-_NEIGHBOURS:]), self._worst(links[place : place + _AHEAD])
            if after < max(_ALIKE_DB, before - _HARM_DB):
                self.links += self._in_one_gap(*gap)
            elif after >= _SURE_DB:
                for side, blocks, kinds in zip(gap, self._blocks, lone, strict=True):
                    kinds.update(blocks[tensor.name][0] for tensor in side)

    def best_layout(self, reference: StoredTensor, target: StoredTensor) -> tuple[float, Layout]:
        (rows, channels), (target_rows, target_channels) = size_of(reference), size_of(target)
        sketches = [self._sketch(reference)], [self._sketch(target)]
        tried = layouts(channels, target_channels) if rows == target_rows else ()
        scores = [(float(likeness(*sketches, layout)[0, 0]), layout) for layout in tried] or [(-np.inf, WHOLE)]
        best = max(scores, key=lambda score: score[0])
        return best if best[0] > scores[0][0] + _MARGIN_DB else scores[0]

    def _mutually_best(
        self, references: Sequence[StoredTensor], targets: Sequence[StoredTensor], *, is_whole: bool
    ) -> Iterator[_Link]:
        # For each whole tensor or section, its likeness to its best partners.
        scores: defaultdict[object, list[tuple[float, int]]] = defaultdict(list)
        candidates: list[tuple[float, _Chain, _Chain, Layout, list[object]]] = []
        for (key, ours), (other_key, theirs) in product(_by_size(references).items(), _by_size(targets).items()):
            narrow, wide = sorted((key[-1], other_key[-1]))
            if key[:-1] != other_key[:-1] or wide > narrow * (1 if is_whole else _MOST_PARTS):
                continue
            chains = [[c for c in self._chains(side) if self._sketch(c[0]).is_telling] for side in (ours, theirs)]
            sketches = [[self._sketch(chain[0]) for chain in side] for side in chains]
            for layout in [WHOLE] if is_whole else layouts(key[-1], other_key[-1]):
                table = likeness(sketches[0], sketches[1], layout) if all(chains) else np.empty((0, 0))
                for row, column in zip(*np.nonzero(table >= _ALIKE_DB - _MARGIN_DB), strict=True):
                    pair = chains[0][row], chains[1][column]
                    # The sections of a fused tensor are no rivals of each other.
                    rivalries: list[object] = [
                        (id(chain[0]), cut and channels > narrow and cut.start)
                        for chain, cut, channels in zip(pair, layout, (key[-1], other_key[-1]), strict=True)
                    ]
                    for rivalry in rivalries:
                        scores[rivalry].append((-table[row, column], len(candidates)))
                    candidates.append((table[row, column], *pair, layout, rivalries))
        leaders = {rivalry: sorted(own)[:2] for rivalry, own in scores.items()}
        for number, (decibels, ours, theirs, layout, rivalries) in enumerate(candidates):
            rivals = [-score for rivalry in rivalries for score, other in leaders[rivalry] if other != number]
            is_clear = decibels >= _SURE_DB or decibels - _MARGIN_DB >= max(rivals, default=-np.inf)
            if decibels >= _ALIKE_DB and is_clear and all(leaders[each][0][1] == number for each in rivalries):
                yield from _linked(ours, theirs, layout, "value")

    def _in_one_gap(self, references: list[StoredTensor], targets: list[StoredTensor]) -> Iterator[_Link]:
        sizes = _by_size(targets)
        for key, own in _by_size(references).items():
            ours, theirs = self._chains(own), self._chains(sizes.get(key, []))
            if len(ours) == len(theirs):
                sketches = [[self._sketch(chain[0]) for chain in side] for side in (ours, theirs)]
                table = likeness(sketches[0], sketches[1], WHOLE)
                for place, (one, other) in enumerate(zip(ours, theirs, strict=True)):
                    # Siblings, such as gate and up, may run in either order, so what likeness is left must agree.
                    is_first = one[0] is references[0] and other[0] is targets[0]
                    if is_first or len(ours) == 1 or table[place].argmax() == table[:, place].argmax() == place:
                        yield from _linked(one, other, WHOLE, "order")
            elif theirs and ours[0][0] is references[0] and theirs[0][0] is targets[0]:
                is_same_kind = references[0].op_type and references[0].op_type == targets[0].op_type
                yield from _linked(ours[0], theirs[0], WHOLE, "order") if is_same_kind else ()

    def _gaps(self, links: list[_Link], free: list[list[StoredTensor]]) -> list[tuple[int, list[list[StoredTensor]]]]:
        """The free tensors of both sides that have equally many links before them, by that number."""
        gaps: defaultdict[int, list[list[StoredTensor]]] = defaultdict(lambda: [[], []])
        for side, tensors in enumerate(free):
            ends = sorted(self._places[id((link.reference, link.target)[side])] for link in links)
            for tensor in tensors:
                gaps[bisect_left(ends, self._places[id(tensor)])][side].append(tensor)
        return sorted(gaps.items())

    def _is_stray(self, links: list[_Link], place: int) -> bool:
        """A likeness far worse than that of the pairs before and after it is that of two different tensors."""
        if links[place].how == "name" or (own := self._likeness_of(links[place])) >= _SURE_DB:
            return False
        sides = links[max(0, place - _NEIGHBOURS) : place], links[place + 1 : place + 1 + _NEIGHBOURS]
        before, after = (self._worst(link for link in side if self._likeness_of(link) != own) for side in sides)
        return own + _HARM_DB < min(before, after) and after > before - _MARGIN_DB

    def _worst(self, links: Iterable[_Link]) -> float:
        return min(map(self._likeness_of, links), default=-np.inf)

    def _measure(self, link: _Link) -> float:
        if not _fit(link.reference, link.target, link.layout):
            return np.inf
        return float(likeness([self._sketch(link.reference)], [self._sketch(link.target)], link.layout)[0, 0])

    def _chains(self, tensors: Iterable[StoredTensor]) -> list[_Chain]:
        chains: defaultdict[object, _Chain] = defaultdict(list)
        for tensor in tensors:
            chains[tensor.lowest, tensor.highest, hash(self._sketch(tensor).rows.tobytes())].append(tensor)
        return list(chains.values())

    def _sketch(self, tensor: StoredTensor) -> Sketch:
        if id(tensor) not in self._sketches:
            self._sketches[id(tensor)] = sketch_of(tensor, self._readers[tensor.source_id])
        return self._sketches[id(tensor)]


def _without_parents(free: list[StoredTensor], side: Sequence[StoredTensor]) -> list[StoredTensor]:
    """A module that only returns its paired child's tensor needs no partner, and would upset the count."""
    unpaired, children = set(map(id, free)), defaultdict(list)
    for tensor in (tensor for tensor in side if id(tensor) not in unpaired):
        children[tensor.shape, tensor.lowest, tensor.highest].append(tensor.module or tensor.name)
    return [
        t
        for t in free
        if not any(child.startswith(f"{t.module or t.name}.") for child in children[t.shape, t.lowest, t.highest])
    ]


def _by_size(tensors: Iterable[StoredTensor]) -> dict[tuple[str, int, int], list[StoredTensor]]:
    groups = defaultdict(list)
    for tensor in tensors:
        groups[(tensor.role if tensor.role in ("gradient", "parameter") else "", *size_of(tensor))].append(tensor)
    return groups


def _linked(ours: _Chain, theirs: _Chain, layout: Layout, how: str) -> Iterator[_Link]:
    """The innermost modules go together, and so do the outermost."""
    places = range(len(ours)) if len(ours) == len(theirs) else (0, -1)[: min(len(ours), len(theirs))]
    return (_Link(ours[place], theirs[place], layout, how) for place in places)


def _fit(reference: StoredTensor, target: StoredTensor, layout: Layout) -> bool:
    sizes = set()
    for tensor, cut in zip((reference, target), layout, strict=True):
        rows, channels = size_of(tensor)
        kept = cut.indices(channels) if cut else range(channels)
        sizes.add((rows, -id(tensor) if kept is None else len(kept)))
    return len(sizes) == 1
