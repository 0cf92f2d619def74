"""Multi-rank NCCL traces whose waits are known by construction. Times are in microseconds."""

import random

from builders import kernel, launch, span, step, write_trace

TRANSFER, ELEMENTS = 100, 1_000_000


def write_ranks(folder, ranks, lateness, *, steps=6, calls=4, jitter=0, seed=0, name="allreduce", groups=1):
    """Each rank computes for 1,000 plus `lateness(rank, step)`, then all meet. Every host has a clock of its own."""
    rng = random.Random(seed)
    skews = [rng.randrange(1, 10**9) for _ in range(ranks)]
    events, now, link, size = [[] for _ in range(ranks)], 0, 0, ranks // groups
    for number in range(steps):
        began = now
        for _ in range(calls):
            link += 2
            arrivals = [now + 1000 + lateness(rank, number) + rng.randint(0, jitter) for rank in range(ranks)]
            for rank, (arrival, skew) in enumerate(zip(arrivals, skews, strict=True)):
                members = list(range(rank // size * size, rank // size * size + size))
                end = max(arrivals[member] for member in members) + TRANSFER
                args = {"Collective name": name, "In msg nelems": ELEMENTS, "Out msg nelems": ELEMENTS}
                args |= {"dtype": "Float", "Group size": size, "Process Group Name": str(rank // size)}
                events[rank] += [
                    launch(link, skew + now),
                    kernel("gemm", skew + now + 2, arrival - now - 2, link),
                    launch(link + 1, skew + now + 1),
                    kernel("ncclDevKernel_Generic", skew + arrival, end - arrival, link + 1, stream=20, args=args),
                    span("cudaStreamSynchronize", skew + now + 2, end - now - 2, "cuda_runtime"),
                ]
            now = max(arrivals) + TRANSFER
        for rank, skew in enumerate(skews):
            events[rank].append(step(number, skew + began, now - began))
    for rank in range(ranks):
        write_trace(folder / f"{rank}.json", events[rank], rank=rank, distributedInfo={"world_size": ranks})
    return skews
