"""Decide which tensor of the target answers to which of the reference."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tracemill.errors import TracemillError
from tracemill.lake.tensors import StoredTensor

_Key = tuple[str, int, int, int]


@dataclass(frozen=True)
class Pair:
    reference: StoredTensor | None
    target: StoredTensor | None
    matched_by: str | None = None


def pair_tensors(references: Sequence[StoredTensor], targets: Sequence[StoredTensor]) -> list[Pair]:
    """Every tensor of both sides, once: the reference's in their order, then the target's that have no partner."""
    partners = _by_key(targets, "target")
    pairs = [
        Pair(reference, partner, "name" if partner else None)
        for key, reference in _by_key(references, "reference").items()
        for partner in [partners.pop(key, None)]
    ]
    return pairs + [Pair(None, target) for target in partners.values()]


def _by_key(tensors: Sequence[StoredTensor], side: str) -> dict[_Key, StoredTensor]:
    groups: defaultdict[_Key, list[StoredTensor]] = defaultdict(list)
    for tensor in tensors:
        groups[tensor.name, tensor.step or 0, tensor.rank or 0, tensor.call or 0].append(tensor)
    for (name, step, rank, _), group in groups.items():
        if len(group) > 1:
            raise TracemillError(
                f"The {side} has {len(group)} tensors named '{name}' at step {step}, rank {rank} "
                f"(in {group[0].file} and {group[1].file}), so the pairing is ambiguous. "
                "Ingest each dump as a run of its own, or name the folders step_N and rank_N."
            )
    return {key: group[0] for key, group in groups.items()}
