"""What the ranks of one job had issued and finished when their flight recorders were dumped."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, takewhile

WORLD = "0"
# Some ranks can finish these before all have arrived.
_ROOTED = re.compile(r"_?(?:broadcast|reduce|gather|scatter)(?:_oop)?$|coalesced")
# The ranks may rightly pass different tensors to these.
_UNEVEN = re.compile(r"_?(?:all_?to_?all|gather|scatter|sparse)|.*barrier")


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """A row of the third query of `_rank_states`."""

    record_id: int
    pg_id: int | None
    group_name: str
    group_desc: str | None
    collective: str
    hides_failure: bool
    own_index: int | None
    peer_index: int | None
    is_message: bool
    seq: int
    # The group's two counters, as they were at this call.
    collectives: int
    messages: int
    has_batches: bool
    is_finished: bool
    has_timed_out: bool
    state: str
    input_sizes: str
    output_sizes: str
    input_dtypes: str
    created_ns: int | None
    timeout_ns: int | None
    site: str | None
    # The rest describe the call's channel.
    channel: str
    last_seq: int
    open_seq: int | None
    done_seq: int | None
    done_calls: int
    done_created_ns: int | None
    done_completed_ns: int | None
    first_record: int
    calls: int

    @property
    def is_rooted(self) -> bool:
        return bool(_ROOTED.match(self.collective))

    @property
    def elements(self) -> int | None:
        """Shapes may differ, as long as this does not."""
        return None if _UNEVEN.match(self.collective) else sum(map(math.prod, json.loads(self.input_sizes)))

    @property
    def dtype(self) -> str | None:
        is_free = _UNEVEN.match(self.collective) and "to" not in self.collective
        return None if is_free else ", ".join(sorted(set(json.loads(self.input_dtypes))))

    def __str__(self) -> str:
        desc = f" ({self.group_desc})" if self.group_desc else ""
        return f"{self.collective} {self.seq} of group {self.group_name}{desc}{self.at}"

    @property
    def at(self) -> str:
        return f" at {self.site}" if self.site else ""


@dataclass(eq=False)
class Dump:
    rank: int
    series: str
    written_ns: int | None
    is_readable: bool
    # By pg_id: the last call that was enqueued, and the last that was completed.
    counters: dict[int, tuple[int, int]]
    # Oldest first.
    calls: list[Call] = field(default_factory=list)

    @cached_property
    def groups(self) -> dict[str, list[Call]]:
        groups = defaultdict(list)
        for call in self.calls:
            groups[call.group_name].append(call)
        return dict(groups)

    @cached_property
    def unfinished(self) -> list[Call]:
        """Without the entries that only close a batch of others."""
        calls = [call for call in self.calls if not call.is_finished]
        batches = {(c.group_name, c.collectives, c.messages) for c in calls if c.collective != "coalesced"}
        return [
            c for c in calls if c.collective != "coalesced" or (c.group_name, c.collectives, c.messages) not in batches
        ]

    @cached_property
    def is_whole(self) -> bool:
        """Whether it holds every call since the job began."""
        counts = {(call.group_name, call.channel): call.calls for call in self.calls}
        return bool(counts) and sum(counts.values()) == self.calls[-1].record_id + 1

    def batch(self, group: str, seq: int, *, is_message: bool = False) -> list[Call]:
        calls = [call for call in self.groups.get(group, ()) if (call.seq, call.is_message) == (seq, is_message)]
        return [call for call in calls if call.collective != "coalesced"] or calls

    def progress(self, group: str) -> tuple[int, int]:
        """The last collective that it issued in a group that it has calls of, and the last that it finished."""
        calls = self.groups[group]
        issued = max(call.collectives for call in calls)
        own = next((call for call in calls if not call.is_message), None)
        if own is None or own.open_seq is None:
            return issued, issued
        finished = own.open_seq - 1
        # The ring may have dropped unfinished calls too. The counter is shared with sends and receives.
        if own.done_seq is None and not calls[-1].messages and own.pg_id in self.counters:
            finished = min(finished, max(self.counters[own.pg_id][1], 0))
        return issued, finished

    def unnamed_counters(self) -> dict[int, int]:
        """What it has enqueued in the groups that no entry names."""
        named = {call.pg_id for call in self.calls}
        return {pg_id: max(counts[0], 0) for pg_id, counts in self.counters.items() if pg_id not in named}


class Job:
    def __init__(
        self, dumps: Sequence[Dump], listed: dict[str, list[int]], routine_calls: Callable[[], dict[Dump, int]]
    ) -> None:
        self.dumps = {dump.rank: dump for dump in dumps if dump.is_readable}
        self.broken = {dump.rank for dump in dumps} - self.dumps.keys()
        self.listed, self._routine_calls = listed, routine_calls
        self._seen: defaultdict[str, list[int]] = defaultdict(list)
        for rank, dump in sorted(self.dumps.items()):
            for group in dump.groups:
                self._seen[group].append(rank)
        self.size = 1 + max([*self.dumps, *self.broken, *map(max, listed.values())])
        self.progress = {group: self._progress(group) for group in list(self._seen)}
        self.size += len(self.dumps) == self.size and self._has_lost_partner()
        self.missing = [rank for rank in range(self.size) if rank not in self.dumps]

    def _has_lost_partner(self) -> bool:
        """Whether a rank ended alone in an unlisted group, though its siblings have several ranks."""
        lasts = [dump.calls[-1] for dump in self.dumps.values() if dump.calls]
        shared = {c.pg_id for dump in self.dumps.values() for c in dump.calls if len(self._seen[c.group_name]) > 1}
        # A job that is at rest may well have a group of one.
        if WORLD in self.listed or all(len(set(chain(*group.values()))) == 1 for group in self.progress.values()):
            return False
        return any(
            not self.knows_members(call.group_name)
            and len(self._seen[call.group_name]) == 1
            and call.seq > 1
            and call.pg_id in shared
            for call in lasts
        )

    def deviants(self, ranks: Collection[int]) -> set[int]:
        """Those that broke their own routine of calls much more recently than another of these ranks."""
        known = self._routine_calls()
        calls = {rank: known[self.dumps[rank]] for rank in ranks if self.dumps[rank] in known}
        longest = max(calls.values(), default=0)
        return {rank for rank, count in calls.items() if 2 * (count + 1) < longest}

    def knows_members(self, group: str) -> bool:
        return group == WORLD or group in self.listed

    def members(self, group: str) -> Sequence[int]:
        return range(self.size) if group == WORLD else self.listed.get(group) or self._seen[group]

    def peer(self, rank: int, call: Call) -> int | None:
        members = self.members(call.group_name) if self.knows_members(call.group_name) else ()
        if call.own_index is None or call.peer_index is None or max(call.own_index, call.peer_index) >= len(members):
            return None
        return members[call.peer_index] if members[call.own_index] == rank else None

    def _progress(self, group: str) -> dict[int, tuple[int, int]]:
        """For each member with a file, the last collective that it issued and the last that it finished.

        A member without entries has no unfinished call here, so it finished all that it issued. Only a counter says
        how many, and each rank numbers its counters in its own way.
        """
        known = {rank: self.dumps[rank].progress(group) for rank in self._seen[group]}
        least, most = min(done for _, done in known.values()), max(issued for issued, _ in known.values())
        lasts = [self.dumps[rank].groups[group][-1] for rank in known]
        [(usual_id, _)] = Counter(call.pg_id for call in lasts).most_common(1)
        numberings = {frozenset(self.dumps[rank].counters) for rank in known}
        has_messages = any(call.messages for call in lasts)
        for rank in self.members(group):
            if rank in self.dumps and rank not in known:
                counters = self.dumps[rank].unnamed_counters()
                usual = None if usual_id is None else counters.get(usual_id)
                fitting = {count for count in counters.values() if least <= count <= most}
                is_alike = frozenset(self.dumps[rank].counters) in numberings
                if usual is not None and ((is_alike and usual in fitting) or not (fitting or has_messages)):
                    count = usual
                else:
                    count = min(fitting, default=least)
                known[rank] = count, count
        return known


def jobs_among(dumps: list[Dump], depth: int = 0) -> Iterator[list[Dump]]:
    """Files are of one job, whatever their folders, unless that would give it a rank twice."""
    if len({dump.series for dump in dumps}) == 1 or len({dump.rank for dump in dumps}) == len(dumps):
        yield dumps
        return
    parts = defaultdict(list)
    for dump in dumps:
        parts[tuple(dump.series.split("/")[: depth + 1])].append(dump)
    for part in parts.values():
        yield from jobs_among(part, depth + 1)


def job_names(jobs: Sequence[Sequence[Dump]]) -> list[str | None]:
    paths = [_shared_start([dump.series.split("/") for dump in job]) for job in jobs]
    shared = len(_shared_start(paths))
    return ["/".join(path[shared:]) or None for path in paths]


def _shared_start(paths: Sequence[list[str]]) -> list[str]:
    return [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))]
