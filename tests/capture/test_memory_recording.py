"""RecordMemory, with a stand-in for CUDA's allocator."""

import pickle
from types import SimpleNamespace

import pytest

from memory_snapshots import Allocator

torch = pytest.importorskip("torch")

from tracemill.capture import CaptureWarning, RecordMemory, Schedule  # noqa: E402


@pytest.fixture
def cuda(monkeypatch):
    device = SimpleNamespace(allocator=Allocator(), calls=[], observers=[])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda.memory, "_record_memory_history", lambda **options: device.calls.append(options))
    monkeypatch.setattr(torch.cuda.memory, "_snapshot", device.allocator.snapshot)
    monkeypatch.setattr(torch._C, "_cuda_attach_out_of_memory_observer", device.observers.append, raising=False)
    return device


def written(out):
    """How many blocks each snapshot holds."""
    return {
        path.relative_to(out).as_posix(): len(pickle.loads(path.read_bytes())["segments"]) - 1
        for path in out.rglob("*.pickle")
    }


def test_a_snapshot_follows_each_sampled_stretch(out, cuda):
    with RecordMemory(out, Schedule(1, every=3), max_entries=50) as tool:
        for _ in range(6):
            with tool.step():
                cuda.allocator.alloc(10, 1)

    assert written(out) == {"rank_0/step_1/memory_snapshot.pickle": 2, "rank_0/step_4/memory_snapshot.pickle": 5}
    assert cuda.calls == [{"max_entries": 50, "stacks": "python"}, {"enabled": None}]


def test_the_first_failures_and_the_fatal_one_are_written_though_no_step_is_sampled(out, cuda):
    def train():
        with RecordMemory(out, Schedule(100)) as tool:
            for step in range(6):
                with tool.step():
                    cuda.allocator.alloc(10, 1)
                    cuda.observers[0](0, 10, 0, 0)
                    if step == 5:
                        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        train()

    assert written(out) == {f"rank_0/step_{step}/oom_snapshot.pickle": step + 1 for step in (0, 1, 2, 5)}


def test_without_cuda_the_job_goes_on(out, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    with pytest.warns(CaptureWarning, match="no CUDA device"), RecordMemory(out, Schedule()) as tool, tool.step():
        pass

    assert written(out) == {}
