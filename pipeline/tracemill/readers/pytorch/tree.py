"""Find the tensors in a parsed pickle, and the keys that lead to them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracemill.errors import BadInputError
from tracemill.readers.pytorch.inert_pickle import DICT, PERSISTENT, Call, Pickle

MAX_DEPTH = 100
MAX_TENSORS = 200_000
MAX_KEY_CHARACTERS = 256
# A pickle may refer to a container twice, at every level: a few bytes then describe billions of paths.
MAX_REPEATED_VISITS = 100_000

_ARRAY_MAKERS = ("multiarray._reconstruct", "numeric._frombuffer")

Keys = tuple[str, ...]


@dataclass
class Contents:
    tensors: list[tuple[Keys, Call]] = field(default_factory=list)
    # Objects of unknown classes that have tensors inside, such as modules.
    closed_objects: list[tuple[Keys, str]] = field(default_factory=list)
    too_deep_count: int = 0


def is_array(node: Call) -> bool:
    return node.name.startswith("numpy.") and node.name.endswith(_ARRAY_MAKERS)


def find_tensors(pickle: Pickle) -> Contents:
    return _Search(pickle).contents


class _Search:
    def __init__(self, pickle: Pickle) -> None:
        self.contents = Contents()
        self._visits_left = pickle.opcode_count + MAX_REPEATED_VISITS
        self._ancestors: set[int] = set()
        self._searched: set[int] = set()
        self._visit(pickle.value, ())

    def _visit(self, node: object, keys: Keys) -> None:
        self._visits_left -= 1
        if self._visits_left < 0:
            raise BadInputError(f"its pickle repeats objects more than the limit of {MAX_REPEATED_VISITS:,} times")
        if not isinstance(node, Call | list | tuple) or id(node) in self._ancestors:
            return
        if isinstance(node, Call) and _is_tensor(node):
            if len(self.contents.tensors) == MAX_TENSORS:
                raise BadInputError(f"it has more than the limit of {MAX_TENSORS:,} tensors")
            self.contents.tensors.append((keys, node))
        elif len(keys) >= MAX_DEPTH:
            self.contents.too_deep_count += 1
        elif isinstance(node, Call) and not _is_container(node):
            if self._holds_tensor(node):
                self.contents.closed_objects.append((keys, node.name))
        else:
            self._ancestors.add(id(node))
            for position, (key, child) in enumerate(_children(node)):
                self._visit(child, (*keys, _key_text(key, position)))
            self._ancestors.remove(id(node))

    def _holds_tensor(self, root: Call) -> bool:
        """Nothing is searched twice, which keeps the whole search linear."""
        pending: list[Any] = [root]
        found = False
        while pending:
            node = pending.pop()
            if not isinstance(node, Call | list | tuple) or id(node) in self._searched:
                continue
            self._searched.add(id(node))
            if isinstance(node, Call):
                found = found or _is_tensor(node) or (node.name == PERSISTENT and node.args[:1] == ("storage",))
                pending += (node.args, node.state, node.pairs, node.items)
            else:
                pending += node
        return found


def _is_tensor(node: Call) -> bool:
    return node.name.startswith(("torch._utils._rebuild_", "torch._tensor._rebuild_")) or is_array(node)


def _is_container(node: Call) -> bool:
    return (
        bool(node.pairs or node.items)
        or node.name in (DICT, "collections.OrderedDict")
        or node.name.startswith("torch.return_types.")
        or (node.is_new and node.state is None)
    )


def _children(node: Call | list[Any] | tuple[Any, ...]) -> Iterator[tuple[object, object]]:
    if not isinstance(node, Call):
        return enumerate(node)
    if node.pairs or node.items:
        return iter(node.pairs) if node.pairs else enumerate(node.items)
    if node.is_new:
        return enumerate(node.args)
    listed = node.args[0] if node.args and isinstance(node.args[0], list | tuple) else ()
    if node.name == "collections.OrderedDict":  # Python 2 passes the items as an argument.
        return ((pair[0], pair[1]) if isinstance(pair, list) and len(pair) == 2 else (None, pair) for pair in listed)
    return enumerate(listed)


def _key_text(key: object, position: int) -> str:
    parts = key if isinstance(key, tuple) and 0 < len(key) <= 8 else (key,)
    if all(isinstance(part, str | float) or (isinstance(part, int) and abs(part) < 2**64) for part in parts):
        return ".".join(map(str, parts))[:MAX_KEY_CHARACTERS]
    return str(position)
