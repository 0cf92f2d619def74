"""Open DuckDB with a memory limit, and with a folder of its own to spill to."""

import os
import re
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

import duckdb
from filelock import BaseFileLock, FileLock

from tracemill import owned
from tracemill.errors import UsageError

_SIZE = re.compile(r"\s*(\d{1,15}(?:\.\d+)?)\s*([KMGT])(i?)B?\s*", re.IGNORECASE)
# Each DuckDB thread holds buffers that cannot spill, so a small limit on a big machine needs fewer threads.
_BYTES_A_THREAD = 125_000_000
_connections: weakref.WeakSet[duckdb.DuckDBPyConnection] = weakref.WeakSet()


class Connection:
    def __init__(self, memory_limit: int | None, threads: int | None = None) -> None:
        # Spills go neither to the working folder, which may hold dumps, nor to the lake, which may be read-only.
        _sweep_spills()
        (spill := owned.scratch_path(Path(tempfile.gettempdir()), "spill")).mkdir(0o700)
        self.folder = spill
        lease = FileLock(spill / "lock", thread_local=False)
        lease.acquire()
        self._clean_up = weakref.finalize(self, _drop_spill, spill, lease)
        self.duckdb = duckdb.connect(config={"temp_directory": str(spill), "autoinstall_known_extensions": False})
        _set_up(self.duckdb)
        if memory_limit:
            self.duckdb.execute(f"SET memory_limit = '{memory_limit}B'")
            threads = min(threads or memory_limit, max(1, memory_limit // _BYTES_A_THREAD))
        if threads:
            self.duckdb.execute(f"SET threads = least(current_setting('threads'), {threads})")

    def session(self) -> duckdb.DuckDBPyConnection:
        """Another connection to the same database, with transactions of its own."""
        return _set_up(self.duckdb.cursor())

    def close(self) -> None:
        self.duckdb.close()
        self._clean_up()


def interrupt_queries() -> None:
    """Stop every query of this process. Any thread may call this."""
    for connection in list(_connections):
        with suppress(duckdb.ConnectionException):
            connection.interrupt()


def memory_limit_bytes(given: str | int | None) -> int | None:
    """The limit that was given, else that of `$TRACEMILL_MEMORY_LIMIT`. A number is bytes; text needs a unit."""
    origin = "`memory_limit=`"
    if given is None:
        origin, given = "$TRACEMILL_MEMORY_LIMIT", os.environ.get("TRACEMILL_MEMORY_LIMIT")
        if not given:
            return None
    size = parse_size(given, origin)
    if not 16e6 <= size <= 1e15:
        raise UsageError(f"{origin} must be between 16MB and 1000TB, not '{given}'.")
    return size


def parse_size(given: str | int, origin: str) -> int:
    """A number is bytes; text needs a unit."""
    if not isinstance(given, str):
        return given
    if not (match := _SIZE.fullmatch(given)):
        raise UsageError(f"{origin} takes a size with a unit, such as 500MB or 4GiB, not '{given}'.")
    return round(float(match[1]) * int((1024 if match[3] else 1000) ** ("KMGT".index(match[2].upper()) + 1)))


def _set_up(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    # In Jupyter without ipywidgets the bar is already off, and DuckDB refuses to set it.
    if connection.sql("SELECT current_setting('enable_progress_bar')").fetchall() != [(False,)]:
        connection.execute("SET enable_progress_bar = false")
    _connections.add(connection)
    return connection


def _drop_spill(folder: Path, lease: BaseFileLock) -> None:
    lease.release()
    owned.delete_scratch(folder)


def _sweep_spills() -> None:
    """Delete what killed queries spilled."""
    for folder in owned.scratch_in(Path(tempfile.gettempdir()), "spill"):
        # A lock that is held raises Timeout, which is an OSError.
        with suppress(OSError):
            status = folder.lstat()
            if folder.is_symlink() or (os.name == "posix" and status.st_uid != os.getuid()):
                continue
            # A new, empty folder may be one whose owner is about to lock it.
            if any(folder.glob("duckdb_*")) or time.time() - status.st_mtime > 60:
                with FileLock(folder / "lock", blocking=False):
                    owned.delete_scratch(folder)
