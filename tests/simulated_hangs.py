"""Flight recorder dumps of a simulated NCCL job with tensor, pipeline and data parallelism, and injected faults.

A host issues calls ahead of its device, which runs them in order. A call ends when all its ranks have reached it.
"""

import pickle
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import product

FRAMES = [
    {"name": "all_reduce", "filename": "/env/site-packages/torch/distributed/distributed_c10d.py", "line": 1},
    {"name": "reduce", "filename": "/env/site-packages/megatron/core/mappings.py", "line": 2},
    {"name": "step", "filename": "/job/train.py", "line": 42},
]
FAULTS = ("never_arrived", "stuck", "no_file", "broken_file", "other_call", "other_size", "other_dtype")


def entry(record_id, group, seq, name="all_reduce", state="scheduled", *, size=8, dtype="Float", p2p=0, **more):
    return {
        **{"record_id": record_id, "pg_id": int(group), "process_group": (group, "undefined")},
        **{"collective_seq_id": seq, "p2p_seq_id": p2p, "op_id": seq + p2p, "profiling_name": f"nccl:{name}"},
        **{"input_sizes": [[size]], "output_sizes": [[size]], "input_dtypes": [dtype], "output_dtypes": [dtype]},
        **{"state": state, "retired": state == "completed", "is_p2p": name.startswith(("send", "recv"))},
        **{"time_created_ns": 1_700_000_000 * 10**9 + record_id * 10**6, "timeout_ms": 600_000, "frames": FRAMES},
        **more,
    }


def dump(groups, entries, status=None):
    config = {name: {"name": name, "desc": "", "ranks": str(list(ranks))} for name, ranks in groups.items()}
    counters = {
        str(pg_id): {"last_enqueued_collective": enqueued, "last_completed_collective": completed}
        for pg_id, (enqueued, completed) in (status or {}).items()
    }
    return {"version": "2.10", "pg_config": config, "pg_status": counters, "entries": entries}


def write(folder, dumps):
    folder.mkdir(parents=True, exist_ok=True)
    for rank, content in dumps.items():
        (folder / f"trace_{rank}").write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, 2))


@dataclass(frozen=True)
class Op:
    key: tuple
    group: str
    ranks: tuple
    name: str
    size: int = 8
    dtype: str = "Float"


@dataclass
class Job:
    tp: int
    pp: int
    dp: int
    groups: dict = field(default_factory=dict)

    def __post_init__(self):
        places = list(product(range(self.pp), range(self.dp), range(self.tp)))
        self.ranks = range(len(places))
        self.programs = [[] for _ in places]
        self.groups["0"] = tuple(self.ranks)
        kinds = []
        for axis in (2, 0, 1):
            lines = {}
            for rank, place in enumerate(places):
                lines.setdefault(place[:axis] + place[axis + 1 :], []).append(rank)
            kinds.append({str(len(self.groups) + n): tuple(ranks) for n, ranks in enumerate(lines.values())})
            self.groups |= kinds[-1]
        tensor, pipeline, data = kinds
        for step in range(6):
            for way, stages in enumerate((range(self.pp), range(self.pp)[::-1])):
                for stage in stages:
                    for (group, ranks), name in product(tensor.items(), ("_all_gather_base", "all_reduce")):
                        if places[ranks[0]][0] == stage:
                            self._add(Op((step, way, group, name), group, ranks, name))
                    for group, ranks in pipeline.items() if stage != stages[-1] else ():
                        to = stage + stages.step
                        op = Op((step, way, group, stage), group, (ranks[stage], ranks[to]), f"send {stage}->{to}")
                        self.programs[ranks[stage]].append(op)
                        self.programs[ranks[to]].append(replace(op, name=f"recv {to}<-{stage}"))
            for group, ranks in (*data.items(), ("0", self.groups["0"])):
                self._add(Op((step, group), group, ranks, "all_reduce"))

    def _add(self, op):
        for rank in op.ranks:
            self.programs[rank].append(op)

    def run(self, stops):
        """How many calls each device finishes, if some hosts stop."""
        at = [0] * len(self.ranks)

        def current(rank):
            return self.programs[rank][at[rank]] if at[rank] < stops.get(rank, len(self.programs[rank])) else None

        def agree(op, other):
            return other and other.key == op.key and (other == op or op.name[:4] in ("send", "recv"))

        is_moving = True
        while is_moving:
            is_moving = False
            for rank in self.ranks:
                while (op := current(rank)) and all(agree(op, current(peer)) for peer in op.ranks):
                    is_moving = True
                    for peer in op.ranks:
                        at[peer] += 1
        return at

    def dump_of(self, rank, issued, done, *, only_unfinished, has_batches, ring):
        own = {name: ranks for name, ranks in self.groups.items() if rank in ranks}
        entries, status, counts = [], {}, Counter()
        for place, op in enumerate(self.programs[rank][:issued]):
            is_p2p, pg_id = op.name[:4] in ("send", "recv"), list(own).index(op.group)
            counts[op.group, is_p2p] += 1
            seq, state = counts[op.group, is_p2p], "completed" if place < done else "scheduled"
            status[pg_id] = seq, seq if place < done else status.get(pg_id, (0, -1))[1]
            more = {"size": op.size, "dtype": op.dtype, "p2p": counts[op.group, True], "pg_id": pg_id}
            calls = [(op.name, state)]
            if is_p2p and has_batches:
                calls, more = [(op.name, "scheduled"), ("coalesced", state)], more | {"is_p2p": True, "op_id": 2 * seq}
            for name, own_state in calls:
                entries.append(entry(len(entries), op.group, counts[op.group, False], name, own_state, **more))
        return dump(own, [each for each in entries[-ring:] if not (only_unfinished and each["retired"])], status)


def simulate(seed):
    """Each rank's dump, and the reason of each rank at fault."""
    chance = random.Random(seed)
    job = Job(chance.choice((2, 4)), chance.choice((1, 2, 4)), chance.choice((2, 3)))
    fault = (*FAULTS, None)[seed % 8]
    faulty = chance.sample(job.ranks, chance.choice((1, 2)) if fault in FAULTS[:2] else 1 if fault else 0)
    stops = {rank: int(len(job.programs[rank]) * chance.uniform(0.5, 0.6)) for rank in faulty}
    if fault in FAULTS[4:]:
        # It takes three ranks to make a majority.
        program, start = job.programs[faulty[0]], stops.pop(faulty[0])
        place = next(n for n in range(start, len(program)) if len(program[n].ranks) > 2)
        change = {"other_call": {"name": "broadcast"}, "other_size": {"size": 4}, "other_dtype": {"dtype": "Half"}}
        program[place] = replace(program[place], **change[fault])
    if not fault:
        # A moment at which every rank has issued the same call of the whole job.
        ends = [[n for n, op in enumerate(program) if op.group == "0"][3] for program in job.programs]
        stops = dict(enumerate(ends))
    done = job.run(stops)
    # A rank that is held up before its own fault is only a victim.
    faulty = [rank for rank in faulty if done[rank] == stops.get(rank, done[rank])]
    style = {"only_unfinished": chance.random() < 0.5, "has_batches": chance.random() < 0.5}
    style["ring"] = chance.choice((16, 2000))
    dumps = {}
    for rank in job.ranks:
        issued, finished = done[rank] + chance.randint(1, 6), done[rank]
        if rank in faulty and rank in stops:
            issued = finished
            finished -= chance.randint(3, 6) if fault == "stuck" else 0
        dumps[rank] = job.dump_of(rank, issued if fault else finished + 1, finished, **style)
    if fault == "no_file":
        del dumps[faulty[0]]
    elif fault == "broken_file":
        whole = pickle.dumps(dumps[faulty[0]], 2)
        dumps[faulty[0]] = whole[: chance.choice((0, 9, len(whole) // 2))]
    return dumps, dict.fromkeys(faulty, fault)
