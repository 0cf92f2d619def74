"""Reading a memory snapshot of a million events, against one of a tenth of that."""

import sys

from harness import measure

EVENTS = 1_000_000
LAYERS = 500
DEPTH = 60


def write_snapshot(path, events):
    """Steps that allocate a block in each layer and release them all. As in real files, frames alone are shared."""
    import pickle

    frames = [{"name": f"f{n}", "filename": f"/job/layer{n % 40}.py", "line": n} for n in range(LAYERS + DEPTH)]
    history, annotations = [], []
    for step in range(-(-events // (3 * LAYERS))):
        for actions in (["alloc"], ["free_requested", "free_completed"]):
            for layer in range(LAYERS):
                block = {"addr": (1 << 46) + (layer << 21), "size": 512 * (layer + 1), "stream": 0}
                block["frames"] = frames[layer : layer + DEPTH]
                for action in actions:
                    history.append({"action": action, **block, "time_us": 1_750_000_000_000_000 + 7 * len(history)})
        annotations.append({"stage": "END", "name": f"ProfilerStep#{step}", "time_us": history[-1]["time_us"]})
    blocks = [{"size": 1 << 30, "requested_size": 0, "state": "inactive", "frames": []}]
    segments = [{"device": 0, "address": 1 << 46, "total_size": 1 << 30, "blocks": blocks}]
    with open(path, "wb") as file:  # noqa: PTH123
        pickle.dump({"segments": segments, "device_traces": [history], "external_annotations": annotations}, file, 4)


def memory(bench):
    paths = {events: bench.folder / f"snapshot-{events}.pickle" for events in (EVENTS // 10, EVENTS)}
    for events, path in paths.items():
        measure([sys.executable, __file__, path, events])
    small, large = bench.side_by_side(*([bench.tracemill("ingest", path)] for path in paths.values()))
    yield (
        f"ingest a memory snapshot of {EVENTS:,} events with {DEPTH} frames each, "
        f"{paths[EVENTS].stat().st_size / 1e6:.0f} MB",
        f"{large.cpu_seconds:.1f} CPU-s, {large.together_mb:.0f} MB",
        f"a tenth of the events: {small.cpu_seconds:.1f} CPU-s, {small.together_mb:.0f} MB",
        f"{large.cpu_seconds / small.cpu_seconds:.1f} times as long",
    )


if __name__ == "__main__":
    write_snapshot(sys.argv[1], int(sys.argv[2]))
