"""The few facts about the job that may enter a lake. The tables that hold them also hold its environment variables."""

from collections.abc import Sequence
from typing import Any

from tracemill.readers.databases import Database
from tracemill.readers.nsight.rows import ID_BITS, ID_MASK
from tracemill.readers.sink import Sink


def session_start_ns(database: Database) -> int | None:
    start = _only_value(database, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs")
    return start if isinstance(start, int) else None


def host_name(database: Database) -> str | None:
    host = _only_value(database, "TARGET_INFO_SYSTEM_ENV", "value", "name = 'Hostname'")
    return host if isinstance(host, str) else None


def gpu_model(database: Database, process: int) -> str | None:
    """None if the process could see several models, since CUDA and the file number the devices differently."""
    conditions = ["true"]
    if "smCount" in database.columns("TARGET_INFO_GPU"):  # Not display adapters.
        conditions.append("smCount > 0")
    if "TARGET_INFO_CUDA_DEVICE" in database.tables:
        conditions.append(f"id IN (SELECT gpuId FROM TARGET_INFO_CUDA_DEVICE WHERE pid = {process & ID_MASK})")
    model = _only_value(database, "TARGET_INFO_GPU", "name", " AND ".join(conditions))
    return model if isinstance(model, str) else None


def ranks(database: Database, workers: Sequence[int], named_rank: int | None, sink: Sink) -> dict[int, int]:
    """The rank of each process that used a GPU. They are given in the order of their devices."""
    if "MPI_RANKS" in database.tables:
        query = f"""SELECT globalTid >> {ID_BITS}, rank FROM MPI_RANKS
            WHERE typeof(rank) = 'integer' AND rank BETWEEN 0 AND {2**31 - 1}"""
        recorded = dict(database.rows(query))
        if recorded.keys() >= set(workers):
            return recorded
    if len(workers) == 1 and named_rank is None:
        return {}
    first = (named_rank or 0) * len(workers)
    if len(workers) == 1:
        sink.warn("assumed_rank", f"it names no rank, so rank {first} was taken from its name")
    elif workers:
        numbers = f"{first} to {first + len(workers) - 1}"
        sink.warn(
            "assumed_rank", f"it names no ranks, so its processes are ranks {numbers}, in the order of their GPUs"
        )
    return {process: rank for rank, process in enumerate(workers, first) if rank < 2**31}


def _only_value(database: Database, table: str, column: str, where: str = "true") -> Any:
    if column not in database.columns(table):
        return None
    values = list(database.rows(f"SELECT DISTINCT {column} FROM {table} WHERE {where} LIMIT 2"))
    return values[0][0] if len(values) == 1 else None
