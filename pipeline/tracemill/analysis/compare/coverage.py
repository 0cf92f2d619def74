"""Tell a run that stopped early from one that fuses, renames or leaves out tensors on purpose."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tracemill.analysis.compare.discovery import FEWEST_VALUES
from tracemill.analysis.compare.pairing import Pair
from tracemill.analysis.gaps import is_scheduled, listed, scopes_of
from tracemill.lake.database import Database
from tracemill.lake.tensors import StoredTensor

# Where both runs end in tensors without partners, one may have this many times as many, as a fused graph has fewer.
_MOST_FUSED = 4
# A model's outputs are among this many of its last tensors.
_LAST = 8
_BLOCK = re.compile(r"\d{1,9}")


@dataclass(frozen=True)
class _Tensor:
    stored: StoredTensor
    seq: int | None
    role: str
    # Its module's path and class.
    labels: tuple[str, ...]
    is_paired: bool

    @property
    def outline(self) -> tuple[int, float, float]:
        """The same for a tensor that only passes another on, as a parent module or a reshape does."""
        return self.stored.values.count, self.stored.lowest, self.stored.highest


class _Side:
    def __init__(self, database: Database, run: str, tensors: Sequence[StoredTensor], paired: set[int]) -> None:
        self.run, self.scopes = run, scopes_of(database.manifest, run, "captured_layers")
        self.passes: dict[tuple[int, int], list[_Tensor]] = {}
        for tensor in tensors:
            labels = tensor.module or tensor.name, tensor.op_type or ""
            own = _Tensor(tensor, tensor.seq, tensor.role or "output", labels, id(tensor) in paired)
            self.passes.setdefault((tensor.step or 0, tensor.rank or 0), []).append(own)
        self.steps, self.ranks = ({place[axis] for place in self.passes} for axis in (0, 1))
        self.paired_names = {(tensor.name, tensor.call) for tensor in tensors if id(tensor) in paired}
        self._roles = {tensor.role or "output" for tensor in tensors}

    def selects(self, tensor: _Tensor) -> bool:
        """Whether this run was meant to dump such a tensor of the other's."""

        def matches(patterns: Sequence[str]) -> bool:
            return any(fnmatchcase(label, pattern) for label in tensor.labels for pattern in patterns)

        if not self.scopes:
            return tensor.role == "output" or tensor.role in self._roles
        return any(
            matches(scope.include) and not matches(scope.exclude) and (scope.gradients or tensor.role != "gradient")
            for scope in self.scopes
        )


def coverage_of(
    database: Database,
    runs: tuple[str, str],
    sides: Sequence[Sequence[StoredTensor]],
    pairs: Sequence[Pair],
    *,
    by_value: bool,
) -> dict[str, object]:
    """For a comparison's record: what either run lacks, and whether any pair is the model's final output."""
    paired = {
        id(tensor) for pair in pairs if pair.targets and pair.reference for tensor in (pair.reference, *pair.targets)
    }
    reference, target = (_Side(database, run, own, paired) for run, own in zip(runs, sides, strict=True))
    if len(reference.steps) == len(target.steps) == 1:  # These pair even if only one has a number.
        steps = [(min(reference.steps), min(target.steps))]
    else:
        steps = [(step, step) for step in sorted(reference.steps | target.steps)]
    # A reference of one rank stands for all of the target's together, which may be the stages of a pipeline.
    is_whole = len(reference.ranks) == 1
    absent: defaultdict[str, list[str]] = defaultdict(list)
    short: defaultdict[str, list[str]] = defaultdict(list)
    cut: defaultdict[int, list[Pair]] = defaultdict(list)
    for pair in pairs:
        if by_value and pair.targets and any(pair.layout):
            cut[id(pair.reference)].append(pair)
    has_output, unpaired, rearranged = False, [], []
    for own_steps in steps:
        both = list(zip((reference, target), own_steps, strict=True))
        for side, step in both:
            ranks = side.ranks if is_whole else reference.ranks | target.ranks
            ranks = ranks.union(*(scope.sampled_ranks for scope in side.scopes))
            absent[side.run] += [
                f"step {step} on rank {rank}"
                for rank in sorted(ranks)
                if (step, rank) not in side.passes and is_scheduled(side.scopes, step, rank)
            ]
        for ranks in [reference.ranks | target.ranks] if is_whole else [{rank} for rank in sorted(reference.ranks)]:
            one, other = (
                [side.passes[step, r] for r in sorted(ranks) if (step, r) in side.passes] for side, step in both
            )
            if not (one and other):
                continue
            where = f"step {own_steps[1]}" + ("" if is_whole else f" on rank {min(ranks)}")
            for side, own, peer, theirs in ((target, other, reference, one), (reference, one, target, other)):
                # The last rank is the last stage.
                if unreached := _unreached([t for t in theirs[-1] if t.is_paired or side.selects(t)], own[-1]):
                    short[side.run].append(f"'{unreached[-1].stored.name}' in {where}")
                else:  # What has a partner in another pass was not fused away.
                    lone = (t.stored for t in theirs[-1] if not t.is_paired)
                    absent[side.run] += [
                        f"'{t.name}' in {where}" for t in lone if (t.name, t.call) in peer.paired_names
                    ]
            short[target.run] += [f"'{name}' in {where} on rank {rank}" for name, rank in _behind(other)]
            ends = [[tensor for tensor in side[-1] if tensor.role == "output"] for side in (one, other)]
            # Values that were searched for a partner and found none may simply be wrong.
            if by_value and (tail := _tail(ends[0])) and _tail(ends[1]):
                unpaired.append(f"'{tail[-1].stored.name}' in {where}")
            elif by_value:
                unpaired += [f"'{tensor.stored.name}' in {where}" for tensor in _unlike_heads(*ends)]
            last = max((t for t in ends[0] if t.seq is not None), key=lambda tensor: tensor.seq or 0, default=None)
            if last and (found := _rearranged(cut[id(last.stored)])):
                rearranged.append(found)
            has_output |= not (_unreached(ends[0], ends[1]) or _unreached(ends[1], ends[0]))
    gaps = [f"'{run}' has nothing for {listed(places)}" for run, places in absent.items() if places]
    gaps += [f"'{run}' does not reach {listed(places)}" for run, places in short.items() if places]
    gaps += [f"the final output has no partner with like values: {listed(unpaired)}"] if unpaired else []
    gaps += [f"the final output matches only as {each}; if that is meant, give it in --map" for each in rearranged[:1]]
    for run, tensors in zip(runs[::-1], sides, strict=True):
        if (reached := tensors[-1].positions) and reached.stop < reached.total:
            gaps.append(f"'{run}' stops after {reached.stop:,} of the {reached.total:,} tokens")
    return {"gaps": gaps, "has_output": has_output}


def _unlike_heads(ours: Sequence[_Tensor], theirs: Sequence[_Tensor]) -> Iterator[_Tensor]:
    """Outputs before the last, which harm nothing if wrong: each run has one of that shape, and they did not pair."""

    def singled_out(tensors: Sequence[_Tensor]) -> dict[tuple[int, ...], _Tensor]:
        shapes = defaultdict(list)
        for tensor in tensors:
            shapes[tensor.stored.shape].append(tensor)
        return {
            tensor.stored.shape: tensor
            for tensor in sorted(tensors, key=lambda tensor: tensor.seq or 0)[-_LAST:]
            if "float" in tensor.stored.dtype and tensor.stored.values.count >= FEWEST_VALUES
            if all(not like.is_paired and like.outline == tensor.outline for like in shapes[tensor.stored.shape])
        }

    others = singled_out(theirs)
    for shape, tensor in singled_out(ours).items():
        if shape in others and others[shape].outline != tensor.outline:
            yield tensor


def _rearranged(pairs: Sequence[Pair]) -> str | None:
    """No later op shows that an output's channels are rightly reordered or left out."""
    for pair in pairs:
        ours, theirs = pair.layout
        if pair.reference and ((ours and len(pairs) == 1) or any(cut and cut.interleaved for cut in pair.layout)):
            return f"'{pair.reference.name}{ours or ''}' with '{pair.targets[0].name}{theirs or ''}'"
    return None


def _unreached(theirs: Sequence[_Tensor], own: Sequence[_Tensor]) -> list[_Tensor]:
    """The end of the other run's pass, unless this one has an end like it under other names."""
    tail, own_tail = _tail(theirs), _tail(own)
    if tail and len(tail) <= _MOST_FUSED * len(own_tail) and any(t.outline[0] == tail[-1].outline[0] for t in own_tail):
        return []
    return tail


def _tail(tensors: Sequence[_Tensor]) -> list[_Tensor]:
    """What a pass computed after its last tensor that has a partner."""
    seen = {tensor.outline for tensor in tensors if tensor.is_paired}
    tensors = [tensor for tensor in tensors if tensor.role != "parameter"]
    ordered = sorted((tensor for tensor in tensors if tensor.seq is not None), key=lambda tensor: tensor.seq or 0)
    names = [tensor.stored.name for tensor in ordered]
    # A container that sorts its keys says nothing of execution.
    is_sorted = names == sorted(names) and len({tensor.stored.file for tensor in ordered}) == 1
    if is_sorted or not any(tensor.is_paired for tensor in ordered):
        return _unordered_tail(tensors)
    last = max(place for place, tensor in enumerate(ordered) if tensor.is_paired)
    return [tensor for tensor in ordered[last + 1 :] if tensor.outline not in seen]


def _unordered_tail(tensors: Sequence[_Tensor]) -> list[_Tensor]:
    """Without an order, a run has stopped if it lacks the last blocks, or most of the tensors."""
    blocks = {id(t): int(found[0]) if (found := _BLOCK.search(t.stored.name)) else -1 for t in tensors}
    unpaired = sorted((tensor for tensor in tensors if not tensor.is_paired), key=lambda tensor: blocks[id(tensor)])
    reached = max((blocks[id(tensor)] for tensor in tensors if tensor.is_paired), default=-1)
    if 2 * len(unpaired) > len(tensors):
        return unpaired
    # In the last block that was reached, only an op that the other blocks have too shows a stop.
    kinds = {_BLOCK.sub("#", tensor.stored.name, 1) for tensor in tensors if tensor.is_paired}
    later = (tensor for tensor in unpaired if blocks[id(tensor)] >= reached >= 0)
    return [t for t in later if blocks[id(t)] > reached or _BLOCK.sub("#", t.stored.name, 1) in kinds]


def _behind(ranks: Sequence[Sequence[_Tensor]]) -> Iterator[tuple[str, int]]:
    """The ranks that have only the start of what another has, each with the last tensor that it lacks."""
    chains = [
        [(t.stored.name, t.stored.call) for t in sorted(tensors, key=lambda t: t.seq or 0) if t.is_paired]
        for tensors in ranks
    ]
    longest = max(chains, key=len)
    for tensors, chain in zip(ranks, chains, strict=True):
        if len(chain) < len(longest) and chain == longest[: len(chain)]:
            yield longest[-1][0], tensors[0].stored.rank or 0
