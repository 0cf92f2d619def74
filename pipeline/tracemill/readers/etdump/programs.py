"""Tie the instructions that ran to the nodes of an ETRecord's graph."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from tracemill.readers.etdump.etrecord import Delegate, Method, Node

DELEGATE_CALL = "DELEGATE_CALL"
KERNEL_PREFIX = "native_call_"
# A few kernels, such as those on symbolic sizes, have no node of their own kind.
MIN_MATCHED_SHARE = 0.9

# Each instruction that ran, with its event's name.
Calls = tuple[tuple[int, str], ...]


@dataclass
class Instruction:
    # The kernel without its overload, or `delegate`.
    kind: str
    op: str
    # A kernel's node, or a delegate's region.
    nodes: list[Node] = field(default_factory=list)
    delegate: Delegate | None = None
    # A kernel's node, where it is sure.
    node: Node | None = None

    @property
    def is_delegate(self) -> bool:
        return self.kind == "delegate"

    @property
    def module(self) -> str | None:
        """The innermost module that holds all of it."""
        paths = [(node.module or "").split(".") for node in self.nodes if not node.is_quantising]
        shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
        return ".".join(parts[0] for parts in shared) or None


@dataclass
class Program:
    """One sequence of instructions, with the method that it is, if that is known."""

    digest: str
    instructions: dict[int, Instruction]
    method: Method | None = None
    # Keeps apart the ops of several methods.
    prefix: str = ""

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.method.nodes} if self.method else {}

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {output: node for node in self.nodes.values() for output in node.outputs}

    @cached_property
    def consumers(self) -> defaultdict[str, list[Node]]:
        consumers = defaultdict(list)
        for node in self.nodes.values():
            for name in node.inputs:
                consumers[name].append(node)
        return consumers

    def region_outputs(self, region: Sequence[Node]) -> list[tuple[Node, int]]:
        """What leaves a delegate, as each node and the index among its outputs."""
        inside, results = set(region), self.method.outputs if self.method else []
        return [
            (node, index)
            for node in region
            for index, name in enumerate(node.outputs)
            if name in results or not inside.issuperset(self.consumers[name])
        ]


def identify(calls: Calls, methods: Sequence[Method], *, is_alone: bool) -> Program:
    """The program of these calls, named by the one method that fits them best."""
    digest = hashlib.sha256(repr(calls).encode()).hexdigest()[:8]
    fits = [(_claim_nodes(calls, method), method) for method in methods]
    fits.sort(key=lambda fit: len(fit[0]), reverse=True)
    counts = [*(len(claimed) for claimed, _ in fits), 0, 0]
    is_known = counts[0] >= MIN_MATCHED_SHARE * len(calls) and counts[0] > counts[1]
    claimed, method = fits[0] if is_known else ({}, None)
    program = Program(digest, {}, method)
    if method and len(methods) > 1 and method.name != "forward":
        program.prefix = f"{method.name}/"
    elif not method and not is_alone:
        program.prefix = f"{digest}/"
    twins = _twins(calls, claimed)
    for number, name in calls:
        instruction = Instruction(_kind(name), f"{_kind(name)}@{number}", claimed.get(number, []))
        if method and instruction.nodes and instruction.is_delegate:
            instruction.delegate = method.delegates[number]
            own = [node for node in instruction.nodes if not node.is_quantising] or instruction.nodes
            ends = dict.fromkeys(node.origin or node.name for node in (own[0], own[-1]))
            instruction.op = f"{instruction.delegate.backend}({'..'.join(ends)})"
        elif instruction.nodes and number not in twins:
            instruction.node = instruction.nodes[0]
            instruction.op = instruction.node.name
        instruction.op = program.prefix + instruction.op
        program.instructions[number] = instruction
    return program


def _kind(event_name: str) -> str:
    return "delegate" if event_name == DELEGATE_CALL else event_name.removeprefix(KERNEL_PREFIX).split(".")[0]


def _twins(calls: Calls, claimed: dict[int, list[Node]]) -> set[int]:
    """Kernels of one handle and kind. Delegation reorders the graph, after which nothing tells them apart."""
    if all(name != DELEGATE_CALL for _, name in calls):
        return set()
    kernels = [number for number, name in calls if name != DELEGATE_CALL and number in claimed]
    keys = {number: (claimed[number][0].handle, claimed[number][0].kind) for number in kernels}
    counts = Counter(keys.values())
    return {number for number, key in keys.items() if counts[key] > 1}


def _claim_nodes(calls: Calls, method: Method) -> dict[int, list[Node]]:
    """Nodes decomposed from one operator share a handle: kernels take theirs by kind, and delegates the rest."""
    free: defaultdict[int | None, list[Node]] = defaultdict(list)
    for node in method.nodes:
        free[node.handle].append(node)
    claimed: defaultdict[int, list[Node]] = defaultdict(list)
    for number, name in sorted(calls, key=lambda call: call[1] == DELEGATE_CALL):
        is_delegate = name == DELEGATE_CALL
        if is_delegate != (number in method.delegates):
            return {}
        for handle in method.handles.get(number, []):
            if found := next((node for node in free[handle] if is_delegate or node.kind == _kind(name)), None):
                free[handle].remove(found)
                claimed[number].append(found)
    return claimed
