"""Record the CUDA allocator's history, and write snapshots of it."""

import os
import pickle
import weakref
from contextlib import ExitStack
from functools import partial

import torch
from torch.profiler import record_function

from tracemill.capture.settings import CaptureError, Schedule, warn
from tracemill.capture.tool import Sample, Tool, _current_rank
from tracemill.owned import Ledger

_SCHEDULED, _FAILED = "memory_snapshot.pickle", "oom_snapshot.pickle"
# Autotuners and batch size finders fail on purpose, again and again.
_MOST_FAILURES = 3


class RecordMemory(Tool):
    """Write a memory snapshot after each stretch of consecutive sampled steps, and when a request for memory fails.

    The history is recorded from the first step on, sampled or not, and keeps the last `max_entries` events.
    """

    _FILES = (_SCHEDULED, _FAILED)

    def __init__(
        self, output: str | os.PathLike[str], schedule: Schedule, *, max_entries: int = 200_000, on_oom: bool = True
    ) -> None:
        if isinstance(max_entries, bool) or not isinstance(max_entries, int) or max_entries < 2:
            raise CaptureError(f"max_entries must be a whole number of at least 2, not {max_entries!r}.")
        self.max_entries, self.on_oom = max_entries, on_oom
        self._is_recording = self._is_observing = self._is_unavailable = False
        self._failures = 0
        self._unwritten_step: int | None = None
        self._marker = ExitStack()
        super().__init__(output, schedule)

    def close(self) -> None:
        """Stop, and write what has been captured."""
        super().close()
        if self._is_recording:
            self._is_recording = False
            torch.cuda.memory._record_memory_history(enabled=None)

    def _begin(self, step: int) -> None:
        if not (self._is_recording or self._is_unavailable) and self.schedule.has_rank(_current_rank()):
            self._start()
        super()._begin(step)
        if self._is_recording:
            # Not ProfilerStep, which a profile of the same step would then have twice.
            self._marker.enter_context(record_function(f"MemoryStep#{step}"))

    def _end(self) -> None:
        self._marker.close()
        super()._end()

    def _capture(self, sample: Sample) -> None:
        self._unwritten_step = sample.step

    def _close_window(self) -> None:
        step, self._unwritten_step = self._unwritten_step, None
        if step is not None:
            self._write(step, _SCHEDULED)

    def _abort(self) -> None:
        # The last failure is the one that ends the job.
        if self._failures > _MOST_FAILURES:
            self._write(self._next_step - 1, _FAILED)
        super()._abort()

    def _start(self) -> None:
        try:
            if not torch.cuda.is_available():
                raise RuntimeError('there is no CUDA device; on the CPU, use Profile(level="detailed")')
            # Unwinding C++ stacks as well is slower, and adds no line of the user's.
            torch.cuda.memory._record_memory_history(max_entries=self.max_entries, stacks="python")
            self._is_recording, self._failures = True, 0
            if self.on_oom and not self._is_observing:
                # An observer cannot be removed, so it must not keep the tool alive.
                torch._C._cuda_attach_out_of_memory_observer(partial(_observe, weakref.ref(self)))
                self._is_observing = True
        except Exception as error:
            self._is_unavailable = True
            warn(f"RecordMemory cannot start: {error}")

    def _on_failure(self) -> None:
        self._failures += 1
        if self._failures <= _MOST_FAILURES:
            self._write(self._next_step - 1, _FAILED)

    def _write(self, step: int, name: str) -> None:
        if not self._is_recording:
            return
        path = self.output / f"rank_{_current_rank()}" / f"step_{step}" / name
        # An error here must not take the place of the job's own.
        try:
            snapshot = torch.cuda.memory._snapshot()
            path.parent.mkdir(parents=True, exist_ok=True)
            with Ledger(path.parent).writing(path) as draft, draft.open("wb") as file:
                pickle.dump(snapshot, file, protocol=4)
        except Exception as error:
            warn(f"the memory snapshot cannot be written to {path}: {error}")


def _observe(reference: "weakref.ref[RecordMemory]", *_: object) -> None:
    if tool := reference():
        tool._on_failure()
