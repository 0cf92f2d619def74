"""Files inside a tar or zip archive. They are read in place: nothing is ever extracted."""

import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, ClassVar

from tracemill.errors import BadInputError
from tracemill.storage.files import BLOCK_BYTES, InputFile
from tracemill.storage.streams import Inflater, open_range, read_at

ZIP_MAGIC = b"PK\3\4"
# Signature, flags, method, checksum, stored size, size, and the lengths of the name and of the extra field.
ZIP_HEADER = struct.Struct("<4s2xHH4xIIIHH")


@dataclass(frozen=True)
class Member(InputFile):
    """Its path is the archive's, followed by its name."""

    archive: InputFile
    offset: int
    seeks_cheaply: ClassVar[bool] = False

    def has_changed(self) -> bool:
        return self.archive.has_changed()


@dataclass(frozen=True)
class TarMember(Member):
    is_gzipped: bool

    def open(self) -> IO[bytes]:
        stored = self.archive.open()
        read = inflater_of(self.archive).read_at if self.is_gzipped else read_at
        return open_range(partial(read, stored), self.offset, self.size, stored.close)

    def verify(self) -> None:
        if self.archive.has_changed():
            raise BadInputError("its archive changed after it was listed; ingest it again later")


@dataclass(frozen=True)
class ZipMember(Member):
    is_deflated: bool
    checksum: int

    def open(self) -> IO[bytes]:
        stored = self.archive.open()
        try:
            start = self._start(stored)
        except BaseException:
            stored.close()
            raise
        if self.is_deflated:
            return open_range(partial(Inflater(is_gzip=False, start=start).read_at, stored), 0, self.size, stored.close)
        return open_range(partial(read_at, stored), start, self.size, stored.close)

    def verify(self) -> None:
        checksum = 0
        with self.open() as stream:
            while block := stream.read(BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
        if checksum != self.checksum:
            raise BadInputError("it is damaged: its checksum in the zip archive does not match")

    def _start(self, stored: IO[bytes]) -> int:
        header = read_at(stored, self.offset, ZIP_HEADER.size) if 0 <= self.offset < self.archive.size else b""
        if len(header) < ZIP_HEADER.size or not header.startswith(ZIP_MAGIC):
            raise BadInputError("it is damaged: the zip archive has no header where its index says")
        return self.offset + ZIP_HEADER.size + int(sum(ZIP_HEADER.unpack(header)[-2:]))


@lru_cache(maxsize=16)
def inflater_of(archive: InputFile) -> Inflater:
    """One a process, so that each member does not inflate all that lies before it again."""
    return Inflater(is_gzip=True)
