"""Objects in S3, or in a store that speaks its protocol. boto3 finds the endpoint and the keys in its usual places.

fsspec's s3fs is not used. It pins botocore to versions that a current boto3 refuses, takes longer to start in each
worker, and reads ahead by one fixed size: either 50 MiB to recognise a file, or ten times the requests to read it.
"""

import errno
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar

from tracemill.errors import BadInputError, UsageError
from tracemill.storage.files import InputFile
from tracemill.storage.streams import open_range

SCHEME = "s3://"
ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 0.2
PAGE_KEYS = 1000
CONNECTIONS = 16
# A look at a file's start stays small, and reading on in order soon takes large steps.
FIRST_RANGE_BYTES = 1 << 16
MAX_RANGE_BYTES = 16 << 20
# A path drops the parts "" and ".", which a key may have. They are kept behind this mark, which no listing can hold.
_KEPT = "\0"

_T = TypeVar("_T")


class S3Path(PurePosixPath):
    """A URL that behaves as a path, with the parts `s3:`, the bucket, and those of the key."""

    @classmethod
    def of(cls, url: str) -> "S3Path":
        """With every part of the key, where the constructor would join doubled slashes. One last slash is dropped."""
        bucket, *parts = url.removeprefix(SCHEME).removesuffix("/").split("/")
        return cls(SCHEME + bucket, *(_KEPT + part if part in ("", ".") else part for part in parts))

    def __str__(self) -> str:
        text = super().__str__().replace(_KEPT, "")
        return SCHEME + text[4:] if text.startswith("s3:/") and not text.startswith(SCHEME) else text

    @property
    def bucket(self) -> str:
        return self.parts[1]

    @property
    def key(self) -> str:
        return "/".join(self.parts[2:]).replace(_KEPT, "")

    @property
    def plain(self) -> "S3Path":
        """Without the parts that a file system would drop."""
        return S3Path(str(self))


@dataclass(frozen=True)
class S3File(InputFile):
    """Its stamp is its ETag."""

    bucket: str
    key: str

    def open(self) -> IO[bytes]:
        return open_range(_Download(self).read_at, 0, self.size)

    def has_changed(self) -> bool:
        """Every read names the ETag and fails on another, so what was read is always this version."""
        return False

    def fetch(self, start: int, end: int) -> bytes:
        def get(client: Any) -> bytes:
            span = f"bytes={start}-{end - 1}"
            answer = client.get_object(Bucket=self.bucket, Key=self.key, Range=span, IfMatch=self.stamp)
            with closing(answer["Body"]) as body:
                data: bytes = body.read()
            if len(data) != end - start:
                raise ConnectionError(f"{len(data):,} bytes came in place of {end - start:,}")
            return data

        try:
            return _request(get)
        except PermissionError as error:
            # Readers pass over a file that is denied until its stamp changes, and an ETag says nothing of access.
            raise OSError(errno.EIO, error.strerror) from None


class _Download:
    def __init__(self, file: S3File) -> None:
        self._file, self._start, self._data = file, 0, b""

    def read_at(self, offset: int, count: int) -> bytes:
        end = self._start + len(self._data)
        if not self._start <= offset < end:
            ahead = 4 * len(self._data) if end <= offset < end + FIRST_RANGE_BYTES else 0
            length = min(max(count, ahead, FIRST_RANGE_BYTES), MAX_RANGE_BYTES)
            self._data, self._start = self._file.fetch(offset, min(offset + length, self._file.size)), offset
        return self._data[offset - self._start : offset - self._start + count]


def find_object(path: S3Path) -> S3File | None:
    """By a HEAD request, since a directory bucket lists only prefixes that end in a slash."""
    if not path.key:
        return None
    try:
        head = _request(lambda client: client.head_object(Bucket=path.bucket, Key=path.key))
    except FileNotFoundError:
        return None
    except OSError:
        # A policy may allow `job/` and not `job`. And a listing's error names its cause, where HEAD has only a status.
        if any(list_objects(path, recursive=False)):
            return None
        raise
    # Some tools mark a folder with an empty object of its name.
    size = head["ContentLength"]
    return S3File(path, size, head["ETag"], path.bucket, path.key, modified_ns=_modified_ns(head)) if size else None


def _modified_ns(about: Any) -> int | None:
    return int(about["LastModified"].timestamp()) * 10**9 if "LastModified" in about else None


def list_objects(folder: S3Path, *, recursive: bool) -> Iterator[S3File | S3Path]:
    """The objects below a prefix; or, if not `recursive`, the objects and the prefixes directly in it."""
    prefix = f"{folder.key}/" if len(folder.parts) > 2 else ""
    query = {"Bucket": folder.bucket, "Prefix": prefix, "MaxKeys": PAGE_KEYS} | (
        {} if recursive else {"Delimiter": "/"}
    )
    while True:
        page = _request(lambda client: client.list_objects_v2(**query))
        prefixes = (item["Prefix"] for item in page.get("CommonPrefixes", ()))
        yield from (S3Path.of(f"{SCHEME}{folder.bucket}/{inner}") for inner in prefixes)
        yield from (_file(folder.bucket, item) for item in page.get("Contents", ()) if not item["Key"].endswith("/"))
        if not page.get("IsTruncated"):
            return
        query["ContinuationToken"] = page["NextContinuationToken"]


def _file(bucket: str, item: dict[str, Any]) -> S3File:
    return S3File(
        S3Path.of(f"{SCHEME}{bucket}/{item['Key']}"),
        item["Size"],
        item["ETag"],
        bucket,
        item["Key"],
        modified_ns=_modified_ns(item),
    )


def _request(call: Callable[[Any], _T]) -> _T:
    """Retry here and not in boto3, which gives up on a body that breaks off. Errors become those of a disk."""
    try:
        from botocore import exceptions
        from urllib3.exceptions import HTTPError
    except ImportError:
        raise UsageError("Reading s3:// URLs needs boto3. In tracemill's folder, run: pip install '.[s3]'") from None

    broken = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
    is_signed = True
    for attempt in range(ATTEMPTS):
        try:
            client, is_signed = _client(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))
            return call(client)
        except exceptions.ClientError as error:
            status, code = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code")
            if status < 500 and status not in (408, 429) and code != "RequestTimeout":
                raise _refusal(status, code, error.response["Error"].get("Message"), is_signed) from None
            cause = _without_login(error)
        except (*broken, HTTPError, ConnectionError) as error:
            cause = _without_login(error)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise OSError(errno.EINVAL, _without_login(error)) from None
        if attempt + 1 < ATTEMPTS:
            time.sleep(FIRST_PAUSE_SECONDS * 2**attempt)
    raise OSError(errno.EIO, f"S3 failed {ATTEMPTS} times in a row: {cause}")


def _without_login(error: Exception) -> str:
    """boto3 quotes the endpoint as it was given, even where that is no valid URL."""
    return " ".join(re.sub(r'("?\w+://)?\S*@', r"\1", str(error)).split())


def _refusal(status: int, code: str | None, message: str | None, is_signed: bool) -> Exception:
    if status == 412:
        return BadInputError("it was replaced while it was read; ingest it again")
    if status == 404:
        return FileNotFoundError(errno.ENOENT, f"there is no such {'bucket' if code == 'NoSuchBucket' else 'object'}")
    if status in (401, 403) and code != "InvalidObjectState":
        advice = "check the credentials, which need s3:ListBucket and s3:GetObject"
        if not is_signed:
            advice = "there are no S3 credentials, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
        return PermissionError(errno.EACCES, f"access is denied ({code}); {advice}")
    return OSError(errno.EIO, f"S3 answered {code}: {message}")


@lru_cache(maxsize=1)
def _client(environment: object) -> tuple[Any, bool]:
    """A client, and whether it has credentials. Without any it can still read a public bucket.

    `environment` is only the cache's key: a notebook may set other keys between calls.
    """
    from boto3 import Session
    from botocore import UNSIGNED
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": 1}, connect_timeout=10, max_pool_connections=CONNECTIONS)
    session = Session()
    is_signed = session.get_credentials() is not None
    config = config if is_signed else config.merge(Config(signature_version=UNSIGNED))
    return session.client("s3", config=config), is_signed
