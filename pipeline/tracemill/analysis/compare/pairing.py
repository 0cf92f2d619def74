"""Decide which tensor of the target answers to which of the reference."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tracemill.analysis.compare.discovery import discover, sections_of
from tracemill.analysis.compare.mapping import Entry, entries_of
from tracemill.analysis.compare.slices import WHOLE, Layout, Slice
from tracemill.errors import TracemillError
from tracemill.lake.tensors import StoredTensor

_Key = tuple[str, int, int, int]
_Spelling = Callable[[StoredTensor], str | None]

# The aliases that an ONNX graph gives. They pair a tensor with one that has no such alias, so have rules of their own.
_QUANTISED, _MODULE, _FOLDED = "quantised value", "module", "folded module"


@dataclass(frozen=True)
class Pair:
    reference: StoredTensor | None
    # In order of rank. There are several where a reference of one rank is held against each rank of the target.
    targets: tuple[StoredTensor, ...]
    matched_by: str | None = None
    note: str | None = None
    layout: Layout = WHOLE
    shares_target: bool = False
    holds_logits: bool = False


def pair_tensors(
    references: Sequence[StoredTensor], targets: Sequence[StoredTensor], mapping: Mapping[str, str]
) -> list[Pair]:
    """Every tensor of both sides: the reference's in their order, then the target's that have no partner.

    Without a mapping, what names leave over is paired by its values.
    """
    _refuse_duplicates(references, "reference")
    _refuse_duplicates(targets, "target")
    steps = [{tensor.step for tensor in side} for side in (references, targets)]
    place = _Place(
        by_step=not ({None} in steps and all(len(own) == 1 for own in steps)), by_rank=_ranks(references) > 1
    )
    free_references, free_targets = dict(enumerate(references)), dict(enumerate(targets))
    entries = entries_of(mapping, {tensor.name for tensor in references}, {tensor.name for tensor in targets})
    mapped = _mapped(free_references, free_targets, _with_sections(entries, references, targets), place)
    pairs: dict[int, Pair] = {}
    notes: dict[int, str] = {}
    for rule, spell in _rules(references, targets):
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
    pairs |= _by_module(references, targets, free_references, free_targets, place)
    if free_references and free_targets and not mapping:
        named = [(pair.reference, pair.targets[0]) for pair in pairs.values() if pair.reference]
        entries = discover(references, targets, named)
        if not place.by_rank and _ranks(targets) > 1:
            entries = _for_shards(entries, references, _ranks(targets))
        mapped = _mapped(free_references, free_targets, entries, place)
    pairs |= {index: Pair(reference, (), note=notes.get(index)) for index, reference in free_references.items()}
    ordered = sorted([*pairs.items(), *mapped], key=lambda item: item[0])
    return [pair for _, pair in ordered] + [Pair(None, (target,)) for target in free_targets.values()]


def entries_in(pairs: Iterable[Pair]) -> list[Entry]:
    """The pairs that a mapping gave, or their values."""
    found = (
        Entry(pair.reference.name, pair.targets[0].name, pair.layout, pair.matched_by)
        for pair in pairs
        if pair.reference and pair.targets and pair.matched_by in ("mapping", "value", "order", "pattern")
    )
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class _Place:
    """What partners must share beside their name."""

    by_step: bool = True
    by_rank: bool = True

    def key(self, spelling: str, tensor: StoredTensor) -> _Key:
        return spelling, (tensor.step or 0) * self.by_step, (tensor.rank or 0) * self.by_rank, tensor.call or 0


def _mapped(
    references: dict[int, StoredTensor], targets: dict[int, StoredTensor], entries: Sequence[Entry], place: _Place
) -> list[tuple[int, Pair]]:
    """Pair these entries, and take their tensors out of both sides. Several references may share a target."""
    named, pairs, taken = _grouped(targets.items(), _name, place) if entries else {}, [], set()
    by_reference, sharers = defaultdict(list), Counter(entry.target for entry in entries)
    for entry in entries:
        by_reference[entry.reference].append(entry)
    for index, reference in references.items():
        for entry in by_reference.get(reference.name, ()):
            theirs = named.get(place.key(entry.target, reference), [])
            note: str | None
            if not theirs:
                note = f"it is mapped to '{entry.target}', which is not there"
            else:
                note = entry.misfit(reference.shape, targets[theirs[0]].shape)
            if not note:
                pair = Pair(reference, _by_rank(targets[each] for each in theirs), entry.how, layout=entry.layout)
                pairs.append((index, replace(pair, shares_target=sharers[entry.target] > 1)))
                taken.update(theirs)
            elif entry.how == "mapping":
                pairs.append((index, Pair(reference, (), "mapping", note, entry.layout)))
    for index in taken:
        del targets[index]
    for index, _ in pairs:
        references.pop(index, None)
    return pairs


def _with_sections(
    entries: Sequence[Entry], references: Sequence[StoredTensor], targets: Sequence[StoredTensor]
) -> list[Entry]:
    """References that share a wider target are its sections."""
    sharers = Counter(entry.target for entry in entries)
    ours, theirs = ({tensor.name: tensor for tensor in reversed(side)} for side in (references, targets))
    shared = [
        (ours[entry.reference], theirs[entry.target])
        for entry in entries
        if entry.layout == WHOLE and sharers[entry.target] > 1 and entry.target in theirs
    ]
    narrower = [(one, other) for one, other in shared if (0,) < one.shape[-1:] < other.shape[-1:] and one.values.count]
    found = {(entry.reference, entry.target): entry for entry in sections_of(narrower)}
    return [found.get((entry.reference, entry.target), entry) for entry in entries]


def _for_shards(entries: Sequence[Entry], references: Sequence[StoredTensor], ranks: int) -> list[Entry]:
    """The first rank's shard looks like a slice of the reference. Each rank's own is worked out when it is measured."""
    channels = {tensor.name: tensor.shape[-1] for tensor in references if tensor.shape}
    return [
        entry if cut is None else replace(entry, layout=WHOLE)
        for entry in entries
        if (cut := entry.layout[0]) is None
        or (cut == Slice(0, cut.stop) and cut.stop * ranks % channels[entry.reference] == 0)
    ]


def _ranks(tensors: Iterable[StoredTensor]) -> int:
    return len({tensor.rank or 0 for tensor in tensors})


def _by_rank(tensors: Iterable[StoredTensor]) -> tuple[StoredTensor, ...]:
    return tuple(sorted(tensors, key=lambda tensor: tensor.rank or 0))


def _rules(references: Sequence[StoredTensor], targets: Sequence[StoredTensor]) -> Iterator[tuple[str, _Spelling]]:
    """The ways to match, surest first: each has a name, and a way to spell a tensor."""
    tensors = [*references, *targets]
    if any(_alias(_QUANTISED)(tensor) for tensor in tensors):
        yield _QUANTISED, _after_quantisation(references, targets)
    yield "name", _name
    # An alias is `kind:value`, and each kind is a rule, in the order in which a reader lists them.
    for kind in _alias_kinds(tensors):
        if kind not in (_QUANTISED, _MODULE, _FOLDED):
            yield kind, _alias(kind)
    yield "sanitised name", _sanitised
    for suffix in ("_DequantizeLinear_Output", "_QuantizeLinear_Input"):
        yield "ONNX Runtime suffix", _without(suffix)


def _after_quantisation(references: Sequence[StoredTensor], targets: Sequence[StoredTensor]) -> _Spelling:
    """A tensor that only one side quantises pairs with its dequantised value, which is what the next op reads."""
    shared = {tensor.name for tensor in references} & {tensor.name for tensor in targets}
    spellings: dict[int, str] = {}
    for own, other in ((references, targets), (targets, references)):
        # Each reader may have a DequantizeLinear of its own, and all give the same values.
        firsts: dict[str, str] = {}
        for tensor in own:
            for original in _alias_values(tensor, _QUANTISED):
                if firsts.setdefault(original, tensor.name) == tensor.name and tensor.name not in shared:
                    spellings[id(tensor)] = original
        originals = {original for original, name in firsts.items() if name not in shared}
        originals -= {original for tensor in other for original in _alias_values(tensor, _QUANTISED)}
        spellings |= {id(tensor): tensor.name for tensor in other if tensor.name in originals}
    return lambda tensor: spellings.get(id(tensor))


def _by_module(
    references: Sequence[StoredTensor],
    targets: Sequence[StoredTensor],
    free_references: dict[int, StoredTensor],
    free_targets: dict[int, StoredTensor],
    place: _Place,
) -> dict[int, Pair]:
    """Pair a PyTorch capture with its ONNX export, and take those tensors out of both sides."""
    is_exported = [any(_alias(_MODULE)(tensor) for tensor in side) for side in (references, targets)]
    if is_exported == [False, True]:
        found = dict(_module_partners(references, free_targets, place))
    elif is_exported == [True, False]:
        # A parent that returns its child's tensor comes after it, and the child is the better name.
        found = {theirs: own for own, theirs in reversed(list(_module_partners(targets, free_references, place)))}
    else:
        return {}
    found = {own: theirs for own, theirs in found.items() if own in free_references and theirs in free_targets}
    pairs = {own: Pair(free_references.pop(own), (targets[theirs],), _MODULE) for own, theirs in found.items()}
    for theirs in set(found.values()):
        del free_targets[theirs]
    return pairs


def _module_partners(
    captured: Sequence[StoredTensor], exported: Mapping[int, StoredTensor], place: _Place
) -> Iterator[tuple[int, int]]:
    """A module's output pairs only where its shape singles it out on both sides."""

    def key(module: str, tensor: StoredTensor) -> tuple[object, ...]:
        return *place.key(module, tensor)[:3], tensor.shape

    returned = defaultdict(list)
    folded: dict[tuple[object, ...], int] = {}
    for index, tensor in exported.items():
        for module in _alias_values(tensor, _MODULE):
            returned[key(module, tensor)].append(index)
        folded |= {key(module, tensor): index for module in _alias_values(tensor, _FOLDED)}
    paths = [tensor.name.partition("[")[0] for tensor in captured]
    known = set(paths)
    # The TorchScript exporter calls a module's second call `path_1`.
    keys = [
        key(f"{path}_{tensor.call}" if tensor.call and f"{path}_{tensor.call}" not in known else path, tensor)
        for path, tensor in zip(paths, captured, strict=True)
    ]
    counts = Counter(keys)
    for index, (tensor, own) in enumerate(zip(captured, keys, strict=True)):
        if counts[own] == 1 and len(returned[own]) == 1:
            yield index, returned[own][0]
        # A convolution into which a batch norm was folded returns what that did. Its own output is gone.
        elif index and keys[index - 1] in folded and own not in folded and not returned[own]:
            is_sibling = paths[index].rpartition(".")[0] == paths[index - 1].rpartition(".")[0]
            if is_sibling and tensor.shape == captured[index - 1].shape:
                yield index, folded[keys[index - 1]]


def _alias_values(tensor: StoredTensor, kind: str) -> list[str]:
    return [alias.partition(":")[2] for alias in tensor.aliases if alias.startswith(f"{kind}:")]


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
