"""Write small Nsight Systems exports, with the tables and columns of real ones. Times are in nanoseconds."""

import sqlite3
import struct
from contextlib import closing

EPOCH = 1_750_000_000_000_000_000
CUPTI = "CUPTI_ACTIVITY_KIND_"
LAUNCH_SHAPE = dict.fromkeys(("gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"), 1)
LAUNCH_SHAPE |= {"registersPerThread": 32, "staticSharedMemory": 16, "dynamicSharedMemory": 48}
# NCCL's numbers for its calls.
SCHEMAS = {"ncclCommInitRank": 0, "ncclAllGather": 4, "ncclAllReduce": 5, "ncclSend": 9, "ncclRecv": 10}


class Export:
    """Rows go to the process and device last set. As in a real export, a table exists only if it has rows."""

    def __init__(self):
        self.pid, self.device, self._correlations, self._tables = 100, 0, {}, {}
        self.string("")
        self.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=EPOCH)

    def add(self, table, **row):
        self._tables.setdefault(table, []).append(row)

    def string(self, value):
        self.add("StringIds", id=(number := len(self._tables.get("StringIds", ()))), value=value)
        return number

    def thread(self, tid=0):
        return 1 << 48 | self.pid << 24 | tid

    def range(self, text, start, end, kind=59, registered=False, blob=None):
        names = {"text": None, "textId": self.string(text)} if registered else {"text": text, "textId": None}
        owner = {"globalTid": self.thread(1), "domainId": int(registered)}
        self.add("NVTX_EVENTS", start=start, end=end, eventType=kind, binaryData=blob, **names, **owner)

    def call(self, name, start, tid=1):
        correlation = self._correlations[self.pid] = self._correlations.get(self.pid, 0) + 1
        ids = {"globalTid": self.thread(tid), "correlationId": correlation, "nameId": self.string(name)}
        self.add(CUPTI + "RUNTIME", start=start, end=start + 2, eventClass=int(not name.startswith("cuda")), **ids)
        return correlation

    def on_device(self, table, correlation, start, end, stream=7, **own):
        ids = {"deviceId": self.device, "streamId": stream, "correlationId": correlation, "globalPid": self.thread()}
        self.add(CUPTI + table, start=start, end=end, **ids, **own)

    def kernel(self, name, launched, start, end, stream=7, tid=1):
        correlation = self.call("cudaLaunchKernel_v7000", launched, tid)
        self.on_device("KERNEL", correlation, start, end, stream, demangledName=self.string(name), **LAUNCH_SHAPE)

    def nccl(self, name, start, end, number, communicator=0xABC):
        """`number` is the size of the message, or for the call that makes the communicator its number of ranks."""
        schema = 2**24 + SCHEMAS[name]
        second = (5, "No. of ranks", 8) if "Init" in name else (22, "Message size [bytes]", 8)
        for type_, field, offset in ((18, "NCCL communicator ID", None), second):
            self.add("NVTX_PAYLOAD_SCHEMA_ENTRIES", domainId=1, schemaId=schema, type=type_, name=field, offset=offset)
        self.range(name, start, end, registered=True, blob=struct.pack("<6Q", 1, schema, 16, 0, communicator, number))

    def write(self, path, *statements):
        with closing(sqlite3.connect(path)) as database:
            for table, rows in self._tables.items():
                database.execute(f"CREATE TABLE {table} ({', '.join(f'[{column}]' for column in rows[0])})")
                database.executemany(f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in rows[0])})", rows)
            database.commit()
            database.executescript(";".join(statements))
        return path


def one_kernel():
    export = Export()
    export.kernel("gemm", 10, 20, 50)
    return export
