"""Open the zip files that are dumps themselves: .npz, `torch.save` and ETRecord."""

import io
import struct
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from tracemill.errors import BadInputError
from tracemill.storage.compression import check_expansion


def open_zip(stream: IO[bytes]) -> ZipFile:
    size = stream.seek(0, io.SEEK_END)
    try:
        archive = ZipFile(stream)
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
