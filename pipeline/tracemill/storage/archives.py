"""Recognise tar and zip archives, and list what is whole in them."""

import posixpath
import stat
import struct
import tarfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipInfo

from tracemill.errors import BadInputError
from tracemill.storage.causes import cause_of
from tracemill.storage.compression import CutOffError, check_expansion, compression_of
from tracemill.storage.files import BLOCK_BYTES, HEAD_BYTES, InputFile, Probe
from tracemill.storage.members import ZIP_HEADER, ZIP_MAGIC, Member, TarMember, ZipMember, inflater_of
from tracemill.storage.streams import Inflater, open_range, read_at
from tracemill.storage.zips import MAX_MEMBERS, check_count, indexed

MAX_TAR_HEADER_BYTES = 1 << 20

_ENCRYPTED, _SIZES_FOLLOW, _UTF8_NAME = 0x1, 0x8, 0x800
_CUT_OFF = "it is cut off"


class _LayoutError(tarfile.ReadError):
    """Unlike tarfile's own messages, this one quotes nothing."""


@dataclass
class Contents:
    archive: InputFile
    members: dict[PurePath, Member] = field(default_factory=dict)
    unreadable: dict[PurePath, str] = field(default_factory=dict)
    links: dict[PurePath, PurePath] = field(default_factory=dict)
    # Why the list ends early.
    damage: str | None = None

    def path_of(self, name: str) -> PurePath:
        """Whatever its name, a member lies below its archive."""
        check_count(len(self.members) + len(self.unreadable) + len(self.links) + 1)
        return self.archive.path / (posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/") or "_")


def is_tar(probe: Probe) -> bool:
    head = probe.head
    if compression_of(head):
        with suppress(BadInputError):
            head = next(probe.file.blocks(HEAD_BYTES), b"")
    return head[257:263] in (b"ustar\0", b"ustar ")


def list_archive(archive: InputFile) -> Contents:
    """Raise BadInputError if nothing in it can be trusted."""
    probe, contents = Probe(archive), Contents(archive)
    compression = compression_of(probe.head)
    if compression == "zstd":
        raise BadInputError("a tar compressed with zstd cannot be read in place; run `zstd -d` on it, or use .tar.gz")
    with archive.open() as stored:
        if not is_tar(probe):
            _list_zip(stored, contents)
        elif compression is None:
            _list_tar(stored, contents, is_gzipped=False)
        else:
            inflater = inflater_of(archive)
            _list_tar(open_range(partial(inflater.read_at, stored), 0, 1 << 62), contents, is_gzipped=True)
            try:
                inflater.measure(stored)
            except CutOffError:
                contents.damage = _CUT_OFF
    for link, target in contents.links.items():
        if target in contents.members:
            contents.members[link] = replace(contents.members[target], path=link)
    return contents


class _SmallReads:
    """tarfile reads a long name whole, whatever length its header claims."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell

    def read(self, count: int) -> bytes:
        if not 0 <= count <= MAX_TAR_HEADER_BYTES:
            raise _LayoutError(f"a header is beyond the limit of {MAX_TAR_HEADER_BYTES >> 20} MiB")
        return self._stream.read(count)


def _list_tar(stream: IO[bytes], contents: Contents, *, is_gzipped: bool) -> None:
    archive = contents.archive
    headers: Any = _SmallReads(stream)
    try:
        with tarfile.open(fileobj=headers, mode="r:", encoding="utf-8") as tar:
            for info in tar:
                path = contents.path_of(info.name)
                if info.size < 0 or tar.offset <= info.offset:
                    raise tarfile.ReadError("a size is negative")
                if info.issparse():
                    contents.unreadable[path] = "a sparse member cannot be read in place; unpack the archive"
                elif info.isreg():
                    if not read_at(stream, info.offset_data + info.size - 1, 1):
                        raise CutOffError
                    contents.members[path] = TarMember(
                        path,
                        info.size,
                        archive.stamp,
                        archive,
                        info.offset_data,
                        is_gzipped,
                        modified_ns=int(info.mtime) * 10**9,
                    )
                elif info.islnk() or info.issym():
                    folder = posixpath.dirname(info.name) if info.issym() else ""
                    contents.links[path] = contents.path_of(posixpath.join(folder, info.linkname))
            # tarfile takes a bad header for the end.
            end = read_at(stream, tar.offset, 2 * tarfile.BLOCKSIZE)
            if len(end) < tarfile.BLOCKSIZE:
                raise CutOffError
            if any(end):
                raise _LayoutError(f"no header at byte {tar.offset:,}")
            # Zeroed blocks look like the end too, as does the seam of two tars that were joined.
            while block := stream.read(BLOCK_BYTES):
                if block.count(0) < len(block):
                    raise _LayoutError(f"it goes on after its end mark at byte {tar.offset:,}; try `tar -xif`")
    except CutOffError:
        contents.damage = _CUT_OFF
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        contents.damage = f"it is cut off or damaged ({error if isinstance(error, _LayoutError) else cause_of(error)})"


def _list_zip(stored: IO[bytes], contents: Contents) -> None:
    archive = contents.archive
    try:
        with indexed(stored) as zip_:
            infos = zip_.infolist()
        # In a zip that is cut off, the index that is found may be that of a member.
        is_indexed = any(info.header_offset == 0 for info in infos)
    except (BadZipFile, NotImplementedError, ValueError):
        is_indexed = False
    if not is_indexed:
        infos, contents.damage = _salvage_zip(stored, archive.size), "it is cut off, or its index is damaged"
    check_count(len(infos))
    check_expansion(archive.size, sum(info.file_size for info in infos))
    for info in infos:
        if info.filename.endswith(("/", "\\")):
            continue
        path = contents.path_of(_zip_name(info))
        if stat.S_ISLNK(info.external_attr >> 16):
            contents.links[path] = archive.path
        elif info.flag_bits & _ENCRYPTED:
            contents.unreadable[path] = "it is encrypted; unpack the archive"
        elif info.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            contents.unreadable[path] = f"zip method {info.compress_type} is not read, only deflate; unpack the archive"
        else:
            stamp, is_deflated = f"{info.file_size}:{info.CRC:08x}", info.compress_type == ZIP_DEFLATED
            member = ZipMember(
                path,
                info.file_size,
                stamp,
                archive,
                info.header_offset,
                is_deflated,
                info.CRC,
                modified_ns=archive.modified_ns,
            )
            contents.members[path] = member


def _zip_name(info: ZipInfo) -> str:
    """The zip of Linux and macOS writes UTF-8 without saying so."""
    with suppress(UnicodeError):
        if not info.flag_bits & _UTF8_NAME:
            return info.filename.encode("cp437").decode()
    return info.filename


def _salvage_zip(stored: IO[bytes], size: int) -> list[ZipInfo]:
    """Follow the members' own headers from the start, for as long as they are whole."""
    infos: list[ZipInfo] = []
    offset = expanded = 0
    with suppress(struct.error, BadInputError):
        while len(infos) <= MAX_MEMBERS and read_at(stored, offset, 4) == ZIP_MAGIC:
            info = ZipInfo()
            header = ZIP_HEADER.unpack(read_at(stored, offset, ZIP_HEADER.size))
            _, info.flag_bits, info.compress_type, info.CRC, length, info.file_size, name_bytes, extra_bytes = header
            info.filename = stored.read(name_bytes).decode(
                "utf-8" if info.flag_bits & _UTF8_NAME else "cp437", "replace"
            )
            info.header_offset, extra = offset, stored.read(extra_bytes)
            start = offset + ZIP_HEADER.size + name_bytes + extra_bytes
            if is_zip64 := extra.startswith(b"\1\0"):
                info.file_size, length = struct.unpack_from("<QQ", extra, 4)
            offset = start + length
            if info.flag_bits & _SIZES_FOLLOW:
                if info.compress_type == ZIP_DEFLATED:
                    length, info.file_size = Inflater(is_gzip=False, start=start).measure(stored)
                elif not info.filename.endswith("/"):
                    break
                offset = start + length + (4 if read_at(stored, start + length, 4) == b"PK\7\x08" else 0)
                (info.CRC,) = struct.unpack("<I", read_at(stored, offset, 4))
                offset += 20 if is_zip64 else 12
            if offset > size:
                break
            infos.append(info)
            check_expansion(size, expanded := expanded + info.file_size)
    return infos
