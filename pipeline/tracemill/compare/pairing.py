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
    target: StoredTensor | None
    matched_by: str | None = None
    note: str | None = None


def pair_tensors(
    references: Sequence[StoredTensor], targets: Sequence[StoredTensor], mapping: Mapping[str, str]
) -> list[Pair]:
    """Every tensor of both sides, once: the reference's in their order, then the target's that have no partner."""
    _refuse_duplicates(references, "reference")
    _refuse_duplicates(targets, "target")
    free_references, free_targets = dict(enumerate(references)), dict(enumerate(targets))
    pairs: dict[int, Pair] = {}
    notes: dict[int, str] = {}
    for rule, of_reference, of_target in _rules([*references, *targets], mapping):
        candidates = _grouped(free_targets.items(), of_target)
        for key, own in _grouped(free_references.items(), of_reference).items():
            theirs = candidates.get(key, [])
            if len(own) == len(theirs) == 1:
                if rule != "mapping" and _have_other_origins(references[own[0]], targets[theirs[0]]):
                    continue
                pairs[own[0]] = Pair(free_references.pop(own[0]), free_targets.pop(theirs[0]), rule)
            elif theirs:
                names = [references[index].name for index in own[:3]] + [targets[index].name for index in theirs[:3]]
                notes |= dict.fromkeys(own, f"the names {', '.join(names)} collide as '{key[0]}'; pair them with --map")
    pairs |= {index: Pair(reference, None, note=notes.get(index)) for index, reference in free_references.items()}
    return [pairs[index] for index in sorted(pairs)] + [Pair(None, target) for target in free_targets.values()]


def _rules(tensors: Sequence[StoredTensor], mapping: Mapping[str, str]) -> Iterator[tuple[str, _Spelling, _Spelling]]:
    """The ways to match, surest first: each has a name, and spells a reference and a target."""
    yield "name", _name, _name
    # An alias is `kind:value`, and each kind is a rule, in the order in which a reader lists them.
    for kind in _alias_kinds(tensors):
        yield kind, _alias(kind), _alias(kind)
    yield "sanitised name", _sanitised, _sanitised
    for suffix in ("_DequantizeLinear_Output", "_QuantizeLinear_Input"):
        yield "ONNX Runtime suffix", _without(suffix), _without(suffix)
    yield "mapping", lambda tensor: mapping.get(tensor.name), _name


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


def _grouped(tensors: Iterable[tuple[int, StoredTensor]], spell: _Spelling) -> dict[_Key, list[int]]:
    groups: defaultdict[_Key, list[int]] = defaultdict(list)
    for index, tensor in tensors:
        if (spelling := spell(tensor)) is not None:
            groups[spelling, tensor.step or 0, tensor.rank or 0, tensor.call or 0].append(index)
    return groups


def _refuse_duplicates(tensors: Sequence[StoredTensor], side: str) -> None:
    for (name, step, rank, _), group in _grouped(enumerate(tensors), _name).items():
        if len(group) > 1:
            raise TracemillError(
                f"The {side} has {len(group)} tensors named '{name}' at step {step}, rank {rank} "
                f"(in {tensors[group[0]].file} and {tensors[group[1]].file}), so the pairing is ambiguous. "
                "Ingest each dump as a run of its own, or name the folders step_N and rank_N."
            )
