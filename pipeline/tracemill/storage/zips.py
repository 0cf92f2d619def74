"""Open zip files within limits: archives, and those that are dumps themselves, such as .npz and `torch.save`."""

import io
import struct
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from tracemill.errors import BadInputError
from tracemill.storage.compression import check_expansion
from tracemill.storage.streams import read_at

MAX_MEMBERS = 1_000_000

_ENTRY, _END, _END_64 = b"PK\1\2", b"PK\5\6", b"PK\6\6"
_SMALLEST_ENTRY_BYTES = 46
# The end records, with the longest comment.
_TAIL_BYTES = 56 + 20 + 22 + 0xFFFF


def check_count(members: int) -> None:
    if members > MAX_MEMBERS:
        raise BadInputError(f"it has more than the limit of {MAX_MEMBERS:,} members")


def indexed(stream: IO[bytes]) -> ZipFile:
    """Count a large index first: zipfile parses all of it, which takes seconds and 500 MB per million members."""
    size = stream.seek(0, io.SEEK_END)
    tail = read_at(stream, max(0, size - _TAIL_BYTES), _TAIL_BYTES)
    end = tail.rfind(_END)
    stated = tail[end - 36 : end - 28] if tail.startswith(_END_64, end - 76) else tail[end + 12 : end + 16]
    if end >= 0 and (index_bytes := int.from_bytes(stated, "little")) > MAX_MEMBERS * _SMALLEST_ENTRY_BYTES:
        stream.seek(max(0, size - index_bytes - _TAIL_BYTES))
        members, seam = 0, b""
        while block := stream.read(1 << 20):
            check_count(members := members + (seam + block).count(_ENTRY))
            seam = block[-3:]
    return ZipFile(stream)


def open_zip(stream: IO[bytes]) -> ZipFile:
    size = stream.seek(0, io.SEEK_END)
    try:
        archive = indexed(stream)
    except (BadZipFile, NotImplementedError, ValueError, OSError, OverflowError, struct.error):
        raise BadInputError("it is cut off or damaged: the index at the end of its zip is unreadable") from None
    check_expansion(size, sum(info.file_size for info in archive.infolist()))
    return archive


def open_member(archive: ZipFile, info: ZipInfo) -> IO[bytes]:
    """Give `read` a size: only then does zipfile bound what it inflates, and with bzip2 and LZMA it never does."""
    if info.flag_bits & 1:
        raise BadInputError("it is encrypted")
    if info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadInputError(f"zip method {info.compress_type} is not read, only deflate")
    try:
        return archive.open(info)
    except (ValueError, OSError, OverflowError):
        raise BadInputError(f"the header of its zip member {info.filename[:60]} is damaged") from None
