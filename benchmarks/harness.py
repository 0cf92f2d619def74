"""Time whole processes side by side, and watch their memory."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

TRACEMILL = [sys.executable, "-m", "tracemill"]


@dataclass(frozen=True)
class Measurement:
    seconds: float
    # Peak resident memory: of the largest process, and of all together.
    largest_mb: float
    together_mb: float
    cpu_seconds: float


def measure(*commands: list[object]) -> Measurement:
    """Run commands one after another, as one measurement."""
    largest = together = 0
    started, used = time.perf_counter(), _children_cpu_seconds()
    for command in commands:
        process = psutil.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        family, looks = [process], 0
        while True:
            with suppress(psutil.Error):
                # Listing children is the costly part, so it is done less often.
                family, looks = [process, *process.children(recursive=True)] if looks % 5 == 0 else family, looks + 1
                sizes = [member.memory_info().rss for member in family]
                largest, together = max(largest, *sizes), max(together, sum(sizes))
            with suppress(subprocess.TimeoutExpired):
                _, messages = process.communicate(timeout=0.05)
                break
        if process.returncode:
            sys.exit(f"{command} failed:\n{messages.decode()}")
    return Measurement(time.perf_counter() - started, largest / 1e6, together / 1e6, _children_cpu_seconds() - used)


def _children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def median_of(measurements: list[Measurement]) -> Measurement:
    return Measurement(
        statistics.median(m.seconds for m in measurements),
        max(m.largest_mb for m in measurements),
        max(m.together_mb for m in measurements),
        statistics.median(m.cpu_seconds for m in measurements),
    )


@dataclass(frozen=True)
class Bench:
    folder: Path
    workload_tool: Path
    repeats: int

    @property
    def peer(self) -> Path:
        """The peer's own environment."""
        return self.folder / "peer"

    @property
    def lake(self) -> Path:
        return self.folder / "lake"

    def workload(self, kind: str, *options: object) -> Path:
        """Write a workload, unless an earlier run left it."""
        path = self.folder / "-".join([kind, *(str(option).strip("-") for option in options)])
        if not path.exists():
            draft = path.with_name("draft")
            shutil.rmtree(draft, ignore_errors=True)
            command = [sys.executable, self.workload_tool, kind, draft, *map(str, options)]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            draft.rename(path)
        return path

    def tracemill(self, *arguments: object) -> list[object]:
        return [*TRACEMILL, *arguments, "--lake", self.lake]

    def fill_lake(self, *arguments: object) -> None:
        shutil.rmtree(self.lake, ignore_errors=True)
        measure(self.tracemill("ingest", *arguments))

    def side_by_side(self, *sides: list[list[object]], fresh_lake: bool = True) -> list[Measurement]:
        """Measure the sides in turn, `repeats` times, so that a slow minute hits all of them alike."""
        results: list[list[Measurement]] = [[] for _ in sides]
        for _ in range(self.repeats):
            for side, measurements in zip(sides, results, strict=True):
                if fresh_lake and any(self.lake in command for command in side):
                    shutil.rmtree(self.lake, ignore_errors=True)
                measurements.append(measure(*side))
        return [median_of(measurements) for measurements in results]


def python(script: str, *arguments: object) -> list[object]:
    return [sys.executable, "-c", script, *arguments]
