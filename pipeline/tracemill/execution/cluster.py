"""Run tasks on a Dask cluster whose workers share the lake's file system."""

import logging
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from tracemill.errors import TracemillError, UsageError
from tracemill.execution.workers import Result, Task, WorkerDied

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 120.0
# A network file system takes a moment to show one machine's new folder to another.
FOLDER_SECONDS = 5.0


class ClusterError(TracemillError):
    """The cluster cannot do the work. No input is to blame."""


@dataclass(frozen=True)
class Cluster:
    """Dask may run a task more than once, even at the same time, so each attempt must write to a place of its own."""

    address: str
    # A new folder in the lake: a worker that sees it sees this lake, and not another at the same path.
    workspace: Path
    most_at_once: int | None = None

    def run(
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Generator[tuple[Task, Result | WorkerDied], None, None]:
        waiting = deque(tasks)
        running: dict[str, tuple[Task, Any]] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        demands = str(self.workspace), _version(), FOLDER_SECONDS
        # Closing the client cancels what is left.
        with _connected(self.address) as client:
            while waiting or running:
                while waiting and len(running) < (self.most_at_once or len(tasks)):
                    task = waiting.popleft()
                    # As bytes, since Dask takes dataclasses and lists apart in search of futures.
                    call = pickle.dumps((function, task))
                    with self._talking():
                        future = client.submit(_attempt, call, *demands, pure=False, priority=len(waiting))
                        future.add_done_callback(finished.put)
                    running[future.key] = task, future
                task, future = running.pop(self._next(client, finished).key)
                yield task, self._result(future)

    def _next(self, client: Any, finished: SimpleQueue[Any]) -> Any:
        last_staffed = time.monotonic()
        while time.monotonic() - last_staffed < NO_WORKER_SECONDS:
            with suppress(Empty):
                return finished.get(timeout=1)
            with self._talking():
                if client.nthreads():
                    last_staffed = time.monotonic()
        raise ClusterError(
            f"The Dask scheduler at {self.address} has had no worker for {NO_WORKER_SECONDS:g} s. "
            f"Start some with `dask worker {self.address}`, and run this again."
        )

    def _result(self, future: Any) -> Any:
        with self._talking():
            try:
                result, error = pickle.loads(future.result())
            except _distributed().KilledWorker:
                return WorkerDied("every Dask worker that tried it died, perhaps for lack of memory")
            finally:
                future.release()
        if error:
            raise error
        return result

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        # Dask has no base class for its errors.
        except Exception as error:
            raise ClusterError(
                f"The Dask cluster at {self.address} failed: {type(error).__name__}: {error}\n"
                "Check that it is running, with the same Python and tracemill as here, and run this again."
            ) from error


def require_scheduler(address: str) -> None:
    """Fail now, before the lake is touched, if the scheduler cannot be used."""
    with _connected(address):
        pass


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    distributed = _distributed()
    try:
        # Checked first, since a client with a malformed address takes long to close.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise UsageError(f"`scheduler=` takes an address such as tcp://HOST:8786, not '{address}': {error}") from None
    except (OSError, RuntimeError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {address}: {error}. Give the address that `dask scheduler` prints."
        ) from None
    log = logging.getLogger("distributed.client")
    log.addFilter(_is_not_a_cancellation)
    try:
        yield client
    finally:
        with suppress(OSError):
            client.close(timeout=CONNECT_SECONDS)
        log.removeFilter(_is_not_a_cancellation)


def _is_not_a_cancellation(record: logging.LogRecord) -> bool:
    """Closing a client that is trying to reach a dead scheduler logs a long traceback, which would bury our message."""
    from asyncio import CancelledError

    return not (record.exc_info and isinstance(record.exc_info[1], CancelledError))


def _distributed() -> Any:
    try:
        return import_module("distributed")
    except ImportError:
        raise UsageError("`scheduler=` needs Dask. In tracemill's folder, run: pip install '.[cluster]'") from None


def _version() -> str:
    from importlib.metadata import version

    return version("tracemill")


def _attempt(call: bytes, workspace: str, wanted_version: str, patience: float) -> bytes:
    """Run on a worker. The checks come with every task, since workers may join at any time."""
    worker = _distributed().get_worker().address
    if (found := _version()) != wanted_version:
        raise ClusterError(f"The Dask worker at {worker} has tracemill {found}. Install {wanted_version} there too.")
    if not _appears(Path(workspace), patience):
        raise ClusterError(
            f"The Dask worker at {worker} does not see the lake: it finds no {workspace}. "
            "Put the lake and the dumps on a shared file system, at the same path on every machine."
        )
    function, task = pickle.loads(call)
    try:
        return pickle.dumps((function(task), None))
    except Exception as error:
        # Returned, so that the caller can tell the task's errors from the cluster's.
        return pickle.dumps((None, error))


def _appears(folder: Path, patience: float) -> bool:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(OSError):
            # Listing the parent makes NFS drop what it has cached of it.
            if folder.is_dir() or folder in folder.parent.iterdir():
                return True
        time.sleep(0.1)
    return False
