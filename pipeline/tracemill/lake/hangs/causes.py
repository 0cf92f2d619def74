"""Follow the waits to the ranks at which they end, and decide whether they are a hang at all."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from tracemill.display.units import plural
from tracemill.lake.hangs.dumps import Job
from tracemill.lake.hangs.waits import Fault, Wait, Waits, departure

Node = TypeVar("Node", bound=Hashable)

# Each node of a cycle costs a pass over all the waits.
_LONGEST_TRIED = 128
_ONLY_SIGN = " The backend records a failed call as finished, so the lack of a file is the only sign."


class Diagnosis:
    def __init__(self, job: Job, least_wait_ns: float) -> None:
        self._job, self._found = job, (found := Waits(job))
        self.heads = found.heads
        self.waits = {rank: wait for wait in found.waits for rank in wait.ranks}
        self.causes = {rank: fault for rank, fault in found.stuck.items() if rank not in found.outdated} | found.odd
        # Ranks without a file, which may be causes or victims.
        self.suspects: dict[int, Fault] = {}
        # The waits of victims; the largest first, as a cause is described by the first that it holds up.
        self._open = [wait for wait in found.waits if any(rank not in self.causes for rank in wait.ranks)]
        self._open.sort(key=lambda wait: (-len(wait.ranks), wait.call.created_ns or 0))
        self._has_timed_out = self._shows_timeout()
        self._blame_absent()
        self._blame_cycles()
        self._blame_missing()
        self.is_hang = (
            bool(found.odd) or self._has_timed_out or (self._is_blocked() and not self._is_fresh(least_wait_ns))
        )

    def _shows_timeout(self) -> bool:
        dumps = self._job.dumps
        newest = max((dump.calls[-1].created_ns or 0 for dump in dumps.values() if dump.calls), default=0)
        return any(call.has_timed_out for dump in dumps.values() for call in dump.calls) or any(
            # A receive may be posted long before it is needed.
            call.created_ns and call.timeout_ns and not call.is_message and newest - call.created_ns > call.timeout_ns
            for rank, call in self.heads.items()
            if rank not in self._found.outdated and not call.is_finished
        )

    def _blame_absent(self) -> None:
        outdated = self._found.outdated
        # The call that a rank should have made next is one that lacks no victim.
        for wait in sorted(self._open, key=lambda wait: any(rank in self.heads for rank in wait.late)):
            for rank in wait.late:
                if rank not in self.heads and rank not in self.causes and rank not in outdated:
                    self._blame_as_absent(rank, wait, "has no unfinished call")
        # A rank that was killed leaves the file of an earlier dump in place.
        for wait in self._open if self._has_timed_out and not self.causes else ():
            for rank in wait.late if outdated.issuperset(wait.late) else ():
                what = f"left only a dump from before {wait.call}"
                self.causes.setdefault(rank, Fault("old_file", wait.call, what, f"{_waiting(wait)}."))

    def _blame_as_absent(self, rank: int, wait: Wait, state: str) -> None:
        calls = self._job.dumps[rank].calls
        last = f" Its last call was {calls[-1]}." if calls else ""
        verb = "never answered" if wait.call.is_message else "never called"
        evidence = f"{_waiting(wait)}, and rank {rank} {state}.{last}"
        self.causes[rank] = Fault("never_arrived", wait.call, f"{verb} {wait.call}", evidence)

    def _blame_cycles(self) -> None:
        edges: dict[int | Wait, Sequence[int | Wait]] = {wait: wait.late for wait in self._open}
        edges |= {rank: [wait] for wait in self._open for rank in wait.ranks if rank not in self.causes}
        for cycle in _closed_cycles(edges):
            waits = [node for node in cycle if isinstance(node, Wait)]
            sides: defaultdict[Wait, list[int]] = defaultdict(list)
            for rank in sorted(node for node in cycle if isinstance(node, int)):
                sides[self.waits[rank]].append(rank)
            steps = [f"rank {ranks[0]} waits for rank {wait.late[0]} in {wait.call}" for wait, ranks in sides.items()]
            evidence = f"This is a deadlock: {'; '.join(steps[:4])}{'; and so on' if len(waits) > 4 else ''}."
            # One wrong turn makes all the cycles, so it lies on each of them. Usually the fewest ranks took it.
            turns = [sides[wait] for wait in _on_every_cycle(edges, cycle) if isinstance(wait, Wait)] or [
                *sides.values()
            ]
            fewest = min(map(len, turns))
            ranks = {rank for side in turns if len(side) == fewest for rank in side}
            if len(ranks) > fewest and (deviants := self._job.deviants(ranks)):
                ranks, evidence = deviants, evidence + departure(deviants)
            elif (
                absent := {r: wait for wait in waits for r in wait.late if self._only_sent(r, wait)}
            ) and absent.keys() < ranks:
                for rank, wait in absent.items():
                    self._blame_as_absent(rank, wait, "has only sends or receives unfinished")
                continue
            elif len(ranks) > fewest:
                evidence += " Nothing shows which side is wrong."
            holds_up = {rank: wait for wait in waits for rank in wait.late}
            for rank in ranks:
                what = f"entered {self.heads[rank]} while others wait in {holds_up[rank].call}"
                self.causes[rank] = Fault("cycle", self.heads[rank], what, evidence)

    def _only_sent(self, rank: int, wait: Wait) -> bool:
        """A send or a receive does not block the host, so it is no reason to miss a collective."""
        return not wait.call.is_message and all(
            call.is_message for call in self._job.dumps[rank].unfinished or [wait.call]
        )

    def _blame_missing(self) -> None:
        job = self._job
        are_few = len(job.missing) <= len(job.dumps)
        # These may be waiting for a known cause, like their peers. A launcher kills such ranks while they dump.
        held = self._behind([wait for wait in self._open if not self.causes.keys().isdisjoint(wait.late)])
        groups = [set(ranks) for name, ranks in job.listed.items() if len(ranks) < job.size]
        excused = {r for wait in self._open if wait.late and not held.isdisjoint(wait.ranks) for r in wait.missing}
        excused.update(*(ranks for ranks in groups if not ranks.isdisjoint(self.causes)))
        for wait in sorted(self._open, key=lambda wait: bool(wait.late)):
            for rank in wait.missing:
                if rank in self.causes or rank in self.suspects:
                    continue
                reason, left = ("broken_file", "an unreadable file") if rank in job.broken else ("no_file", "no file")
                if not wait.late and rank not in excused and (are_few or rank in job.broken):
                    failed = _ONLY_SIGN if wait.call.is_finished else ""
                    evidence = f"Every other rank of that call made it.{failed}"
                    self.causes[rank] = Fault(
                        reason, wait.call, f"left {left} and may never have reached {wait.call}", evidence
                    )
                else:
                    self.suspects[rank] = Fault(reason, wait.call, f"left {left}, and may or may not be at fault")

    def _is_blocked(self) -> bool:
        """Whether some rank waits for a cause, or for a rank that cannot be seen."""
        job = self._job
        blocked = [
            wait
            for wait in self._open
            if not self.causes.keys().isdisjoint(wait.late)
            or (not wait.late and wait.missing)
            # Nobody waits in a group of one, so its other ranks are unknown.
            or (not job.knows_members(wait.call.group_name) and len(job.members(wait.call.group_name)) == 1)
        ]
        if (outdated := self._found.outdated) or self._found.stuck:
            # The job may have moved while it was dumped. It hangs only if most ranks have come to rest behind a cause.
            victims = len(self._behind(blocked) - self.causes.keys())
            return victims >= len(outdated) + len(self.causes) + bool(outdated)
        return bool(blocked) or any(fault.reason == "cycle" for fault in self.causes.values())

    def _behind(self, blocked: list[Wait]) -> set[int]:
        """The ranks in these waits, and those that wait for them, however indirectly."""
        holds_up = defaultdict(list)
        for wait in self._open:
            for rank in wait.late:
                holds_up[rank].append(wait)
        pending, seen = list(blocked), set(blocked)
        while pending:
            further = {wait for rank in pending.pop().ranks for wait in holds_up[rank]} - seen
            seen |= further
            pending += further
        return {rank for wait in seen for rank in wait.ranks}

    def _is_fresh(self, least_wait_ns: float) -> bool:
        """A dump does not say when it was taken. A file's time does, and copying only makes that later."""
        waiting = [self._job.dumps[rank] for rank in self.heads]
        return not any(call.is_finished for call in self.heads.values()) and any(
            dump.written_ns and abs(dump.written_ns - (dump.calls[-1].created_ns or 0)) < least_wait_ns
            for dump in waiting
        )


def _waiting(wait: Wait) -> str:
    count = len(wait.ranks)
    return f"Rank {wait.ranks[0]} waits in it" if count == 1 else f"{plural(count, 'rank')} wait in it"


def _on_every_cycle(edges: Mapping[Node, Sequence[Node]], component: list[Node]) -> list[Node]:
    """The nodes without which a closed component has no cycle. Only those of one cycle need to be tried."""
    path: dict[Node, int] = {}
    node = component[0]
    while node not in path:
        path[node] = len(path)
        node = edges[node][0]
    cycle = list(path)[path[node] :]
    return [node for node in cycle if len(cycle) <= _LONGEST_TRIED and _is_acyclic(edges, set(component) - {node})]


def _is_acyclic(edges: Mapping[Node, Sequence[Node]], nodes: set[Node]) -> bool:
    try:
        TopologicalSorter({node: edges[node] for node in nodes}).prepare()
    except CycleError:
        return False
    return True


def _closed_cycles(edges: Mapping[Node, Sequence[Node]]) -> Iterator[list[Node]]:
    """The strongly connected components that no edge leaves, by Kosaraju's algorithm."""
    order, seen = [], set()
    sources = defaultdict(list)
    for start in edges:
        stack = [] if start in seen else [(start, iter(edges[start]))]
        seen.add(start)
        while stack:
            node, targets = stack[-1]
            for target in targets:
                sources[target].append(node)
                if target not in seen:
                    seen.add(target)
                    stack.append((target, iter(edges.get(target, ()))))
                    break
            else:
                order.append(stack.pop()[0])
    placed = set()
    for start in reversed(order):
        component = [] if start in placed else [start]
        placed.add(start)
        for node in component:
            fresh = set(sources[node]) - placed
            placed |= fresh
            component.extend(fresh)
        if len(component) > 1 and {target for node in component for target in edges[node]} <= set(component):
            yield component
