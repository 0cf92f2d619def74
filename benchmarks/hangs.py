"""Flight recorder dumps of a hang, at two sizes of the job. Their cost should be in proportion to the entries."""

import pickle

ENTRIES = 2000
FRAMES = [{"name": f"call_{depth}", "filename": f"model_{depth}.py", "line": depth} for depth in range(20)]


def entries(group, count):
    """Every fourth call is of the whole job. The last is unfinished."""
    for n in range(count):
        is_whole, is_done = n % 4 == 3, n < ENTRIES - 1
        seq, at = n // 4 + 1 if is_whole else n - n // 4 + 1, 1_700_000_000 * 10**9 + n * 10**6
        yield {
            **{"record_id": n, "pg_id": int(not is_whole), "process_group": ("0" if is_whole else group, "")},
            **{"collective_seq_id": seq, "p2p_seq_id": 0, "op_id": seq, "profiling_name": "nccl:all_reduce"},
            **{"input_sizes": [[2048, n % 8]], "output_sizes": [[2048, n % 8]], "is_p2p": False, "frames": FRAMES[:]},
            **{"input_dtypes": ["Float"], "output_dtypes": ["Float"], "timeout_ms": 600_000, "time_created_ns": at},
            **{"state": "completed" if is_done else "scheduled", "retired": is_done},
            **{"time_discovered_started_ns": None, "time_discovered_completed_ns": at + 10**5 if is_done else None},
        }


def write(folder, ranks):
    """Rank 9 never makes the last call."""
    folder.mkdir(parents=True, exist_ok=True)
    for first in range(0, ranks, 8):
        groups = {"0": range(ranks), str(first + 1): range(first, first + 8)}
        config = {name: {"name": name, "desc": "", "ranks": str(list(own))} for name, own in groups.items()}
        dump = {"version": "2.10", "pg_config": config, "entries": list(entries(str(first + 1), ENTRIES))}
        whole = pickle.dumps(dump, 2)
        for rank in range(first, first + 8):
            content = pickle.dumps(dump | {"entries": dump["entries"][:-1]}, 2) if rank == 9 else whole
            (folder / f"trace_{rank}").write_bytes(content)


def hangs(bench):
    folders = {ranks: bench.folder / f"hang-{ranks}" for ranks in (512, 4096)}
    for ranks, folder in folders.items():
        write(folder, ranks)
    small, large = bench.side_by_side(*([bench.tracemill("ingest", folder)] for folder in folders.values()))
    yield (
        f"ingest and diagnose 4,096 ranks of {ENTRIES:,} flight recorder entries",
        f"{large.seconds:.1f} s, {large.cpu_seconds:.0f} CPU-s, {large.largest_mb:.0f} MB per process",
        f"512 ranks: {small.seconds:.1f} s, {small.cpu_seconds:.0f} CPU-s, {small.largest_mb:.0f} MB",
        f"{large.cpu_seconds / small.cpu_seconds:.1f} times the CPU time",
    )
