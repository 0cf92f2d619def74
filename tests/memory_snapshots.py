"""An allocator that keeps its own accounts, and writes snapshots as PyTorch does."""

import pickle

MB = 1_000_000
EPOCH_US = 1_750_000_000_000_000


def frames(line):
    return [
        {"filename": "??", "line": 0, "name": "at::_ops::empty_memory_format::call(c10::ArrayRef<long>)"},
        {"filename": "??", "line": 0, "name": "at::_ops::mm::call(at::Tensor const&)"},
        {"filename": "/opt/env/lib/python3.11/site-packages/torch/nn/linear.py", "line": 125, "name": "forward"},
        {"filename": "/secret/project/train.py", "line": line, "name": "main"},
    ]


class Allocator:
    """Each block has a segment of its own. The rest of what is reserved is one free segment."""

    def __init__(self, reserved=0):
        self.reserved, self.live, self.events, self.annotations = reserved, {}, [], []

    @property
    def now_us(self):
        return EPOCH_US + len(self.events)

    @property
    def used(self):
        return sum(size for size, _ in self.live.values())

    def record(self, action, size, **details):
        self.events.append({"action": action, "size": size, "time_us": self.now_us + 1, **details})

    def alloc(self, size, line):
        address = next(n << 40 for n in range(1, 10_000) if n << 40 not in self.live)
        if (missing := self.used + size - self.reserved) > 0:
            self.reserved += missing
            self.record("segment_map", missing, addr=address)
        self.live[address] = size, line
        self.record("alloc", size, addr=address, frames=frames(line) if line else [])
        return address

    def free(self, address):
        size, _ = self.live.pop(address)
        for action in ("free_requested", "free_completed"):
            self.record(action, size, addr=address, frames=frames(999))

    def fail(self, size, line, free):
        self.record("oom", size, device_free=free, frames=frames(line))

    def backward(self):
        address = self.alloc(4, 14)
        calls = [
            {"filename": "/env/site-packages/torch/autograd/__init__.py", "line": 1, "name": n}
            for n in ("_make_grads", "backward")
        ]
        self.events[-1]["frames"][2:2] = calls
        self.free(address)

    def end_step(self, name="Optimizer.step#Adam.step"):
        self.annotations.append({"stage": "END", "name": name, "device": 0, "time_us": self.now_us})

    def snapshot(self, first=0, pool=(0, 0), *, is_expandable=False):
        segments = [
            _segment(address, size, "active_allocated", frames(line) if line else [], (0, 0))
            for address, (size, line) in self.live.items()
        ]
        segments.append(_segment(0, self.reserved - self.used, "inactive", [], pool) | {"is_expandable": is_expandable})
        return {"segments": segments, "device_traces": [self.events[first:]], "external_annotations": self.annotations}

    def dump(self, path, protocol=4, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(self.snapshot(**options), protocol))
        return path


def _segment(address, size, state, stack, pool):
    block = {"address": address, "size": size, "requested_size": size, "state": state, "frames": stack}
    return {"device": 0, "address": address, "total_size": size, "segment_pool_id": pool, "blocks": [block]}
