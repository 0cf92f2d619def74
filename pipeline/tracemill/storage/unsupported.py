"""The compressions, archives and URLs that are not read, each with what to do instead."""

import re

from tracemill.storage.files import Probe

# How the file starts, the method's name, and the command that undoes it.
_COMPRESSIONS = (
    (rb"\xfd7zXZ\0", "xz", "xz -d"),
    (rb"\x5d\0\0..\xff{8}", "lzma", "xz -d"),
    (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", "bzip2", "bzip2 -d"),
    (rb"\x04\x22\x4d\x18", "lz4", "lz4 -d"),
    (rb"LZIP\x01", "lzip", "lzip -d"),
    (rb"\x1f\x9d\x90", "compress", "gzip -d"),
)
_ARCHIVES = (
    (rb"7z\xbc\xaf\x27\x1c", "7z", "7z x"),
    (rb"Rar!\x1a\x07", "RAR", "unrar x"),
)
_TAR_NAME = re.compile(r"\.(?:tar\.\w+|txz|tbz2?|tlz)$", re.IGNORECASE)

_COPY_COMMANDS = {
    "gs": "gcloud storage cp --recursive URL .",
    "hdfs": "hdfs dfs -get URL .",
    **dict.fromkeys(("http", "https", "ftp"), "curl -LO URL"),
}
# A Path has already folded the two slashes into one.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/")


def packing_advice(probe: Probe) -> str | None:
    """Why a compressed file or an archive cannot be opened; None for anything else."""
    for start, method, command in _COMPRESSIONS:
        if re.match(start, probe.head, re.DOTALL):
            if _TAR_NAME.search(probe.name):
                return (
                    f"a tar compressed with {method} cannot be read in place; "
                    "unpack it with `tar -xf`, or pack its folder as a .zip or .tar.gz"
                )
            return f"it is compressed with {method}, and only gzip and zstd are read; run `{command}` on it"
    for start, kind, command in _ARCHIVES:
        if re.match(start, probe.head):
            return (
                f"a {kind} archive cannot be read; unpack it with `{command}`, or pack its folder as a .zip or .tar.gz"
            )
    return None


def url_advice(path: str) -> str | None:
    """What to do with a URL that cannot be opened; None for a plain path."""
    if not (url := _URL.match(path)):
        return None
    scheme = url[1].lower()
    if scheme == "file":
        return "Give the path itself, without file://."
    if scheme in ("s3", "s3a", "s3n"):
        return "Write it as s3://BUCKET/PREFIX; in Python, as a string and not a Path."
    how = f" (`{_COPY_COMMANDS[scheme]}`)" if scheme in _COPY_COMMANDS else ""
    return f"Only local paths and s3:// are read, not {scheme}://. Copy it to this machine{how}, and ingest the copy."
