"""Whom each rank waits for, and the faults that a single call shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tracemill.display.units import plural
from tracemill.lake.hangs.dumps import Call, Dump, Job


def departure(ranks: set[int]) -> str:
    return f" Of these, rank {min(ranks)} had just departed from its usual order or size of calls."


@dataclass(frozen=True)
class Fault:
    reason: str
    call: Call
    # What follows "rank 3" or "ranks 3, 4".
    what: str
    evidence: str | None = None


@dataclass(eq=False)
class Wait:
    """A call that is the oldest unfinished one of some ranks."""

    call: Call
    ranks: list[int]
    # The ranks that it lacks: those with a file, and those without.
    late: list[int] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)


class Waits:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.heads = {rank: dump.unfinished[0] for rank, dump in job.dumps.items() if dump.unfinished}
        # Ranks that made another call than their peers, and ranks that hold a call which a peer has finished.
        self.odd: dict[int, Fault] = {}
        self.stuck: dict[int, Fault] = {}
        # Ranks that took part in a collective after their file was written.
        self.outdated: set[int] = set()
        self.waits: list[Wait] = []
        for group in job.progress:
            self._compare_progress(group)
        self._add_failed_calls()
        collectives = defaultdict(list)
        for rank, call in sorted(self.heads.items()):
            if rank in self.outdated:
                continue
            if call.is_message:
                self.waits.append(self._message(rank, call))
            else:
                collectives[call.group_name, call.seq].append(rank)
        self.waits += [self._collective(ranks) for ranks in collectives.values()]

    def _compare_progress(self, group: str) -> None:
        job, progress = self._job, self._job.progress[group]
        leader = max(progress, key=lambda rank: progress[rank][1])
        furthest = progress[leader][1]
        calls = [call for rank in progress for call in job.dumps[rank].groups.get(group, ()) if not call.is_message]
        if not calls:
            return
        hides_failure = calls[0].hides_failure
        # A root can run ahead of the others, and a last call may have failed.
        rooted = {call.seq for call in calls if call.is_rooted}
        proven = furthest - 1 if hides_failure else furthest
        while proven in rooted:
            proven -= 1
        least_issued = min(issued for issued, _ in progress.values())
        holders = sum(finished < furthest for _, finished in progress.values())
        # A rank that dies within a collective can leave most of the others in it.
        is_torn = len(progress) < len(job.members(group)) and 2 * holders >= len(progress)
        for rank, (issued, _) in progress.items():
            if issued < proven:
                self.outdated.add(rank)
                continue
            for call in job.dumps[rank].groups.get(group, ()):
                if call.is_message or call.is_finished or hides_failure or is_torn or call.seq > least_issued:
                    continue
                if call.seq <= proven or (call.seq <= furthest and holders == 1):
                    self._blame_as_stuck(rank, call, leader)

    def _blame_as_stuck(self, rank: int, call: Call, witness: int) -> None:
        if rank not in self.stuck or call.record_id < self.stuck[rank].call.record_id:
            evidence = (
                f"Rank {witness} finished that call, so all its ranks had arrived, but rank {rank} still holds it."
            )
            self.stuck[rank] = Fault("stuck", call, f"never finished {call}", evidence)

    def _add_failed_calls(self) -> None:
        """Where a failed call is recorded as finished, a rank's last call failed if it cannot have succeeded."""
        job = self._job
        lasts = defaultdict(list)
        for rank, dump in job.dumps.items():
            if dump.calls and rank not in self.heads and (last := dump.calls[-1]).hides_failure and not last.is_message:
                lasts[last.group_name, last.seq].append(rank)
        few_missing = len(job.missing) <= len(job.dumps)
        for (group, seq), ranks in lasts.items():
            progress = job.progress[group]
            if any(issued > seq for issued, _ in progress.values()):
                continue
            behind = [counts for counts in progress.values() if counts[0] < seq]
            has_failed = (
                all(counts == (seq - 1, seq - 1) for counts in behind)
                if behind
                else few_missing and bool(self._missing_from(group))
            )
            if has_failed or len(self._variants(group, seq)) > 1:
                self.heads |= {rank: job.dumps[rank].calls[-1] for rank in ranks}

    def _missing_from(self, group: str) -> list[int]:
        job = self._job
        if job.knows_members(group):
            return [rank for rank in job.members(group) if rank not in job.dumps]
        return job.missing

    def _variants(self, group: str, seq: int) -> list[list[tuple[int, list[Call]]]]:
        """The ranks that made a call, by what they made of it; the most first."""
        variants = defaultdict(list)
        for rank in sorted(self._job.progress[group]):
            if batch := self._job.dumps[rank].batch(group, seq):
                variants[tuple((call.collective, call.elements, call.dtype) for call in batch)].append((rank, batch))
        return sorted(variants.values(), key=len, reverse=True)

    def _collective(self, ranks: list[int]) -> Wait:
        call = self.heads[ranks[0]]
        group, seq, progress = call.group_name, call.seq, self._job.progress[call.group_name]
        variants = self._variants(group, seq)
        odd = self._blame_as_odd(variants) if len(variants) > 1 else set()
        wait = Wait(next((each for each in variants if each[0][0] not in odd), variants[0])[0][1][0], ranks)
        here = set(ranks)
        for rank, (issued, finished) in sorted(progress.items()):
            if rank in odd or issued < seq or (finished < seq and (rank not in here or rank in self.stuck)):
                wait.late.append(rank)
        if not wait.late and all(finished < seq for _, finished in progress.values()):
            self._blame_as_unstarted(wait)
        if call.hides_failure or not any(finished >= seq for _, finished in progress.values()) or not wait.late:
            wait.missing = self._missing_from(group)
        return wait

    def _blame_as_unstarted(self, wait: Wait) -> None:
        """With timing enabled, a call shows whether the device has reached it."""
        batches = {rank: self._job.dumps[rank].groups[wait.call.group_name] for rank in wait.ranks}
        idle = [rank for rank, calls in batches.items() if all(call.state != "started" for call in calls)]
        if 2 * len(idle) <= len(wait.ranks):
            evidence = f"Every rank issued that call, and it began on the device of {len(wait.ranks) - len(idle):,}."
            for rank in idle:
                self.stuck[rank] = Fault("never_started", self.heads[rank], f"never started {wait.call}", evidence)
            wait.late += idle

    def _blame_as_odd(self, variants: list[list[tuple[int, list[Call]]]]) -> set[int]:
        is_tie, reason = len(variants[0]) == len(variants[1]), ""
        if is_tie and (deviants := self._job.deviants([rank for variant in variants for rank, _ in variant])):
            steady = [variant for variant in variants if deviants.isdisjoint(rank for rank, _ in variant)]
            if len(steady) == 1:
                variants = steady + [variant for variant in variants if variant is not steady[0]]
                is_tie, reason = False, departure(deviants)
        usual = variants[0][0][1]
        place = f"call {usual[0].seq} of group {usual[0].group_name}"
        counts = [f"{_described(each[0][1])} on {plural(len(each), 'rank')}" for each in variants[:3]]
        evidence = f"C{place[1:]} is {', and '.join(counts)}.{reason}"
        faults: dict[int, Fault] = {}
        for variant in variants if is_tie else variants[1:]:
            batch = variant[0][1]
            call = batch[0]
            if is_tie:
                what = f"made {_described(batch)} as {place}{call.at}"
                fault = Fault("disagreement", call, what, f"{evidence} No majority shows which is right.")
            elif [each.collective for each in batch] != [each.collective for each in usual]:
                fault = Fault("other_call", call, f"called {call.collective}{call.at} instead of {usual[0]}", evidence)
            elif [each.dtype for each in batch] != [each.dtype for each in usual]:
                fault = Fault("other_dtype", call, f"passed another type to {call}", evidence)
            else:
                fault = Fault("other_size", call, f"passed another size to {call}", evidence)
            faults |= {rank: fault for rank, _ in variant}
        self.odd |= faults
        return set(faults)

    def _message(self, rank: int, head: Call) -> Wait:
        job, wait = self._job, Wait(head, [rank])
        for call in job.dumps[rank].batch(head.group_name, head.seq, is_message=True):
            if call.is_finished or (peer := job.peer(rank, call)) is None or peer == rank:
                continue
            if peer not in job.dumps:
                wait.missing.append(peer)
                continue
            channel = f"{'recv' if call.collective == 'send' else 'send'} {call.own_index}"
            theirs = [each for each in job.dumps[peer].groups.get(call.group_name, ()) if each.channel == channel]
            match = next((each for each in theirs if not each.is_finished), None)
            their_head = self.heads.get(peer)
            if self._has_finished(job.dumps[peer], theirs, job.dumps[rank], call):
                self._blame_as_stuck(rank, call, peer)
            elif not (match and their_head and _is_same_batch(match, their_head)) or peer in self.stuck:
                wait.call = wait.call if wait.late else call
                wait.late.append(peer)
            elif self._has_finished(job.dumps[rank], [call], job.dumps[peer], match):
                wait.late.append(peer)
            elif (call.elements, call.dtype) != (match.elements, match.dtype):
                what = f"made {_described([call])} with rank {peer}{call.at}"
                self.odd[rank] = Fault("disagreement", call, what, "The two ends differ, and either may be wrong.")
        return wait

    def _has_finished(self, peer: Dump, theirs: Sequence[Call], own: Dump, call: Call) -> bool:
        """Whether the other end of a send or receive is over. Each rank counts these for itself."""
        if own.is_whole and peer.is_whole:
            return bool(theirs) and theirs[0].done_calls > call.done_calls
        if len(self._job.members(call.group_name)) == 2 and not call.has_batches:
            if theirs:
                return (theirs[0].done_seq or 0) >= call.seq or (theirs[0].open_seq or 0) > call.last_seq + 1
            count = None if call.pg_id is None else peer.unnamed_counters().get(call.pg_id)
            return count is not None and call.seq <= count <= call.last_seq
        # A call that was made after our last one had finished cannot have been that one's other end.
        made, ended = theirs[0].done_created_ns if theirs else None, call.done_completed_ns
        return made is not None and ended is not None and made > ended


def _is_same_batch(one: Call, other: Call) -> bool:
    return (one.group_name, one.seq, one.is_message) == (other.group_name, other.seq, other.is_message)


def _described(batch: Sequence[Call]) -> str:
    call = batch[0]
    if len(batch) > 1:
        return f"{len(batch)} {call.collective} calls of {sum(each.elements or 0 for each in batch):,} elements"
    tensor = " ".join(filter(None, [f"{call.elements:,}" if call.elements is not None else "", call.dtype]))
    return f"{call.collective} of {tensor}" if tensor else call.collective
