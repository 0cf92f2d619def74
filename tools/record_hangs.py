"""Record flight recorder dumps of four gloo ranks on loopback: `python tools/record_hangs.py FOLDER [CASE...]`."""

import multiprocessing
import os
import pickle
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import torch
import torch.distributed as dist

RANKS = 4
CASES = ("healthy", "skip", "mismatch", "dead", "subgroup", "receive")


def train(case, rank, pair, folder):
    for step in range(4):
        fault = case if step == 3 else None
        if (fault, rank) == ("dead", 1):
            time.sleep(0.5)
            os._exit(0)
        if (fault, rank) == ("subgroup", 3):
            time.sleep(60)
        while fault == "mismatch" and rank != 3 and not (folder / "rank_3").exists():
            time.sleep(0.2)
        if (fault, rank) == ("receive", 0):
            dist.recv(torch.ones(8), src=1)
        if case == "subgroup":
            dist.all_reduce(torch.ones(256), group=pair)
        if (fault, rank) != ("skip", 2):
            dist.all_reduce(torch.ones(512 if (fault, rank) == ("mismatch", 3) else 1024))
        dist.broadcast(torch.ones(16), src=0)


def train_until_error(*arguments):
    with suppress(RuntimeError):
        train(*arguments)


def run(case, rank, store, folder):
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "TORCH_FR_BUFFER_SIZE": "2000"}
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    pairs = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])] if case == "subgroup" else [None, None]
    threading.Thread(target=train_until_error, args=(case, rank, pairs[rank // 2], folder), daemon=True).start()
    # Gloo aborts a rank that is sent more than it expects, so that one dumps before the others arrive.
    while case == "mismatch" and rank != 3 and not (folder / "rank_3").exists():
        time.sleep(0.2)
    time.sleep(3)
    dump = pickle.loads(torch._C._distributed_c10d._dump_fr_trace())
    for entry in dump["entries"]:
        for frame in entry["frames"]:
            _, package, inside = frame["filename"].rpartition("site-packages/")
            name = Path(frame["filename"]).name
            frame["filename"] = (
                package + inside if package else name if name != "threading.py" else f"lib/python3/{name}"
            )
    (folder / f"rank_{rank}").write_bytes(pickle.dumps(dump, 2))
    time.sleep(2)
    os._exit(0)


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        (folder := Path(sys.argv[1]) / case).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            fork = multiprocessing.get_context("fork")
            ranks = [fork.Process(target=run, args=(case, rank, f"{scratch}/store", folder)) for rank in range(RANKS)]
            for process in ranks:
                process.start()
            for process in ranks:
                process.join()
