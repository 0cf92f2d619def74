"""Open an SQLite file that anyone may have written, and change nothing in its folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tracemill.errors import BadInputError
from tracemill.storage.compression import compression_of
from tracemill.storage.files import InputFile, Probe

if TYPE_CHECKING:
    from tracemill.readers.sink import Sink

SQLITE_MAGIC = b"SQLite format 3\0"
MAX_VALUE_BYTES = 64 << 20
# A database's schema lies on the first pages, unless its tables were made one by one as they were filled.
MAX_SCHEMA_BYTES = 1 << 20

_HEADER_BYTES = 100


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        # Not views or virtual tables, which are programs, and need not end.
        stored = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        self.tables: set[str] = {name for (name,) in connection.execute(stored)}

    def columns(self, table: str) -> set[str]:
        """The stored columns of a stored table; empty if there is no such table."""
        if table not in self.tables:
            return set()
        return {name for (name,) in self.rows("SELECT name FROM pragma_table_info(?)", table)}

    def rows(self, query: str, *parameters: object) -> Iterator[tuple[Any, ...]]:
        return self.connection.execute(query, parameters)


def is_database(probe: Probe, *names: bytes) -> bool:
    """Whether a file, compressed or not, is an SQLite database whose first pages hold all these names."""
    if not (probe.text if compression_of(probe.head) else probe.head).startswith(SQLITE_MAGIC):
        return False
    if all(name in probe.head for name in names):
        return True
    start = b""
    for block in probe.file.blocks(MAX_SCHEMA_BYTES):
        if len(start := start + block) >= MAX_SCHEMA_BYTES:
            break
    return all(name in start for name in names)


@contextmanager
def open_database(file: InputFile, sink: "Sink") -> Iterator[Database]:
    """Any error of SQLite's within the block becomes a BadInputError. Query only what `Database.tables` lists."""
    path = _on_disk(file, sink)
    _check_length(path)
    try:
        # Even a read-only connection would take locks, and make files beside a database in WAL mode.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            connection.executescript(
                "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA temp_store = FILE"
            )
            database = Database(connection)
            if path.parent == sink.scratch:
                # A database can hold secrets, so not even a killed process may leave its copy in the lake.
                with suppress(OSError):
                    path.unlink()
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise BadInputError(f"the database is damaged, or has another layout: {error}") from None


def _on_disk(file: InputFile, sink: "Sink") -> Path:
    """SQLite needs a plain file, so one in an archive, in S3 or compressed is copied."""
    if type(file) is InputFile and not compression_of(Probe(file).head):
        log = Path(f"{Path(file.path).resolve()}-wal")
        if log.is_file() and log.stat().st_size:
            raise BadInputError(
                f"part of the database is still in {log.name}. Once nothing writes to it, "
                f"run `sqlite3 {file.path.name} 'PRAGMA wal_checkpoint(TRUNCATE)'`"
            )
        return Path(file.path)
    path = sink.scratch / "database.sqlite"
    path.touch(mode=0o600)
    with path.open("wb") as copy:
        copy.writelines(file.blocks())
    return path


def _check_length(path: Path) -> None:
    """SQLite reads the missing end of a last page as zeros."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    page_bytes, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
    # The number of pages holds only if these two counters agree.
    expected = (65536 if page_bytes == 1 else page_bytes) * pages if header[24:28] == header[92:96] else 0
    if (size := path.stat().st_size) < max(expected, _HEADER_BYTES):
        whole = f" of {expected:,}" if expected else ""
        raise BadInputError(f"the database is cut off after {size:,}{whole} bytes; copy or export it again")
