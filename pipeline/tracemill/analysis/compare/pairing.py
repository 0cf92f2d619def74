"""Decide which tensor of the target answers to which of the reference."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tracemill.errors import TracemillError
from tracemill.lake.tensors import StoredTensor

_Key = tuple[str, int, int, int]
_Spelling = Callable[[StoredTensor], str | None]


@dataclass(frozen=True)
class Pair:
    reference: StoredTensor | None
    # In order of rank. There are several where a reference of one rank is held against each rank of the target.
    targets: tuple[StoredTensor, ...]
    matched_by: str | None = None
    note: str | None = None


def pair_tensors(
    references: Sequence[StoredTensor], targets: Sequence[StoredTensor], mapping: Mapping[str, str]
) -> list[Pair]:
    """Every tensor of both sides: the reference's in their order, then the target's that have no partner."""
    _refuse_duplicates(references, "reference")
    _refuse_duplicates(targets, "target")
    steps = [{tensor.step for tensor in side} for side in (references, targets)]
    place = _Place(
        by_step=not ({None} in steps and all(len(own) == 1 for own in steps)), by_rank=_ranks(references) > 1
    )
    free_references, free_targets = dict(enumerate(references)), dict(enumerate(targets))
    pairs = _mapped(free_references, free_targets, mapping, place)
    notes: dict[int, str] = {}
    for rule, spell in _rules([*references, *targets]):
        candidates = _grouped(free_targets.items(), spell, place)
        for key, own in _grouped(free_references.items(), spell, place).items():
            theirs = [targets[index] for index in candidates.get(key, [])]
            if len(own) == 1 and 0 < len(theirs) == _ranks(theirs):
                if not any(_have_other_origins(references[own[0]], target) for target in theirs):
                    pairs[own[0]] = Pair(free_references.pop(own[0]), _by_rank(theirs), rule)
                    for index in candidates[key]:
                        del free_targets[index]
            elif theirs:
                names = [references[index].name for index in own[:3]] + [target.name for target in theirs[:3]]
                notes |= dict.fromkeys(own, f"the names {', '.join(names)} collide as '{key[0]}'; pair them with --map")
    pairs |= {index: Pair(reference, (), note=notes.get(index)) for index, reference in free_references.items()}
    return [pairs[index] for index in sorted(pairs)] + [Pair(None, (target,)) for target in free_targets.values()]


def unmatched_entries(pairs: Iterable[Pair], mapping: Mapping[str, str]) -> list[str]:
    used = {pair.reference.name for pair in pairs if pair.reference and pair.targets and pair.matched_by == "mapping"}
    return [f"{reference} -> {target}" for reference, target in mapping.items() if reference not in used]


@dataclass(frozen=True)
class _Place:
    """What partners must share beside their name."""

    by_step: bool = True
    by_rank: bool = True

    def key(self, spelling: str, tensor: StoredTensor) -> _Key:
        return spelling, (tensor.step or 0) * self.by_step, (tensor.rank or 0) * self.by_rank, tensor.call or 0


def _mapped(
    references: dict[int, StoredTensor], targets: dict[int, StoredTensor], mapping: Mapping[str, str], place: _Place
) -> dict[int, Pair]:
    """Pair what the user did, and take those tensors out of both sides. Several references may share a target."""
    named, pairs, taken = _grouped(targets.items(), _name, place) if mapping else {}, {}, set()
    for index in [index for index, reference in references.items() if reference.name in mapping]:
        reference = references.pop(index)
        if theirs := named.get(place.key(mapping[reference.name], reference)):
            pairs[index] = Pair(reference, _by_rank(targets[each] for each in theirs), "mapping")
            taken.update(theirs)
        else:
            pairs[index] = Pair(
                reference, (), "mapping", f"it is mapped to '{mapping[reference.name]}', which is not there"
            )
    for index in taken:
        del targets[index]
    return pairs


def _ranks(tensors: Iterable[StoredTensor]) -> int:
    return len({tensor.rank or 0 for tensor in tensors})


def _by_rank(tensors: Iterable[StoredTensor]) -> tuple[StoredTensor, ...]:
    return tuple(sorted(tensors, key=lambda tensor: tensor.rank or 0))


def _rules(tensors: Sequence[StoredTensor]) -> Iterator[tuple[str, _Spelling]]:
    """The ways to match, surest first: each has a name, and a way to spell a tensor."""
    yield "name", _name
    # An alias is `kind:value`, and each kind is a rule, in the order in which a reader lists them.
    for kind in _alias_kinds(tensors):
        yield kind, _alias(kind)
    yield "sanitised name", _sanitised
    for suffix in ("_DequantizeLinear_Output", "_QuantizeLinear_Input"):
        yield "ONNX Runtime suffix", _without(suffix)


def _have_other_origins(reference: StoredTensor, target: StoredTensor) -> bool:
    """Two exports of a model can give one numbered name to different nodes."""
    origins = {_alias("origin")(tensor) for tensor in (reference, target)}
    return len(origins - {None}) > 1


def _name(tensor: StoredTensor) -> str:
    return tensor.name


def _sanitised(tensor: StoredTensor) -> str | None:
    """QNN and TransformerEngine turn punctuation into underscores, and QNN may put one in front."""
    return re.sub(r"[\W_]+", "_", tensor.name).strip("_") or None


def _without(suffix: str) -> _Spelling:
    return lambda tensor: tensor.name.removesuffix(suffix)


def _alias_kinds(tensors: Sequence[StoredTensor]) -> list[str]:
    places: dict[str, int] = {}
    for tensor in tensors:
        for place, alias in enumerate(tensor.aliases):
            kind = alias.partition(":")[0]
            places[kind] = max(place, places.get(kind, 0))
    return sorted(places, key=places.__getitem__)


def _alias(kind: str) -> _Spelling:
    return lambda tensor: next((alias for alias in tensor.aliases if alias.startswith(f"{kind}:")), None)


def _grouped(tensors: Iterable[tuple[int, StoredTensor]], spell: _Spelling, place: _Place) -> dict[_Key, list[int]]:
    groups: defaultdict[_Key, list[int]] = defaultdict(list)
    for index, tensor in tensors:
        if (spelling := spell(tensor)) is not None:
            groups[place.key(spelling, tensor)].append(index)
    return groups


def _refuse_duplicates(tensors: Sequence[StoredTensor], side: str) -> None:
    for (name, step, rank, _), group in _grouped(enumerate(tensors), _name, _Place()).items():
        if len(group) > 1:
            raise TracemillError(
                f"The {side} has {len(group)} tensors named '{name}' at step {step}, rank {rank} "
                f"(in {tensors[group[0]].file} and {tensors[group[1]].file}), so the pairing is ambiguous. "
                "Ingest each dump as a run of its own, or name the folders step_N and rank_N."
            )
