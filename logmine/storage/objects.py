"""Objects in S3, through fsspec, with those methods of a Path that reading and batches need."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, NamedTuple

from msgspec import Struct

from logmine.errors import SettingError, cause_of

_SCHEME = "s3://"
_READ_AHEAD = 4 << 20
_UPLOAD_PART = 8 << 20
_NO_KEY = "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"


class Listed(NamedTuple):
    """An object's size and version, as the store lists them."""

    st_size: int
    version: str


def is_object(name: str) -> bool:
    return name[: len(_SCHEME)].lower() == _SCHEME


def object_at(url: str) -> "ObjectPath":
    """Return the path for an s3:// URL, or raise SettingError if it cannot name anything."""
    bucket = url[len(_SCHEME) :].partition("/")[0]
    if "@" in bucket or ":" in bucket:
        raise SettingError("an s3:// URL holds no credentials and no host; those go in the AWS_* variables")
    if not bucket:
        raise SettingError("an s3:// URL needs a bucket: s3://BUCKET/PREFIX")
    return ObjectPath(url[len(_SCHEME) :].rstrip("/"))


@cache
def _client() -> Any:
    try:
        from s3fs import S3FileSystem
    except ImportError:
        raise SettingError("s3:// needs logmine[s3]; in logmine's checkout run: pip install '.[s3]'") from None
    return S3FileSystem(use_listings_cache=False)


@contextmanager
def _store() -> Iterator[Any]:
    """Yield the store's client, and turn each of its failures into an OSError with a clear message."""
    client = _client()
    try:
        yield client
    except FileNotFoundError as error:
        cause = cause_of(error) if error.__cause__ else "no such object"
        raise FileNotFoundError(errno.ENOENT, cause) from error
    except PermissionError as error:
        if "InvalidObjectState" in str(error.__cause__):
            raise OSError(errno.EIO, "it is in an archive storage class, such as Glacier; restore it first") from error
        raise PermissionError(errno.EACCES, f"the store refused the key: {cause_of(error)}") from error
    except Exception as error:
        cause = _NO_KEY if type(error).__name__ == "NoCredentialsError" else cause_of(error)
        raise OSError(errno.EIO, cause) from error


class _Stream(io.RawIOBase):
    """An open object, whose failures are told from those of a decompressor above it."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return bool(self._file.mode == "rb")

    seekable = readable

    def writable(self) -> bool:
        return not self.readable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _store():
            return int(self._file.readinto(buffer))

    def write(self, data: Any) -> int:
        with _store():
            return int(self._file.write(data))

    def close(self) -> None:
        super().close()
        with _store():
            self._file.close()


class ObjectPath(Struct, frozen=True):
    """The path of an object. An object appears whole when it is closed, or not at all.

    universal-pathlib's S3Path has no `replace`, and its `resolve` turns a key with `..` into another key.
    """

    # The bucket and the key.
    path: str

    def __str__(self) -> str:
        return _SCHEME + self.path

    def __truediv__(self, name: str) -> "ObjectPath":
        return ObjectPath(f"{self.path}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def resolve(self) -> "ObjectPath":
        return self

    def with_suffix(self, suffix: str) -> "ObjectPath":
        return ObjectPath(self.path.rpartition(".")[0] + suffix)

    def below(self) -> dict["ObjectPath", Listed]:
        """Return all objects under this name. A last `*` takes whatever starts as its name does."""
        folder, start = (self.path.rpartition("/")[0], self.name[:-1]) if self.path.endswith("*") else (self.path, "")
        with _store() as client:
            found = client.find(folder, prefix=start, detail=True)
        files = {key: each for key, each in found.items() if each["type"] == "file" and not key.endswith("/")}
        return {ObjectPath(key): Listed(each["size"], each.get("ETag", "")) for key, each in files.items()}

    def itself(self) -> dict["ObjectPath", Listed]:
        """Return the object of exactly this name, if there is one. That needs no right to list the bucket."""
        bucket, _, key = self.path.partition("/")
        with suppress(FileNotFoundError, PermissionError), _store() as client:
            if key and not key.endswith("*"):
                head = client.call_s3("head_object", Bucket=bucket, Key=key)
                return {self: Listed(head["ContentLength"], head.get("ETag", ""))}
        return {}

    def stat(self) -> Listed:
        with _store() as client:
            info = client.info(self.path)
        return Listed(info["size"], info.get("ETag", ""))

    def exists(self) -> bool:
        with _store() as client:
            return bool(client.exists(self.path))

    def open(self, mode: str, ahead: int = _READ_AHEAD) -> IO[bytes]:
        with _store() as client:
            stream = _Stream(client.open(self.path, mode, block_size=ahead if mode == "rb" else _UPLOAD_PART))
        return io.BufferedReader(stream) if mode == "rb" else io.BufferedWriter(stream)

    def read_bytes(self) -> bytes:
        with _store() as client:
            return bytes(client.cat_file(self.path))

    def write_bytes(self, data: bytes) -> None:
        with _store() as client:
            client.pipe_file(self.path, data)

    def replace(self, target: Any) -> None:
        with _store() as client:
            client.cp_file(self.path, target.path)
        self.unlink()

    def unlink(self, missing_ok: bool = True) -> None:
        """Delete the object. The store does not say whether there was one."""
        with _store() as client:
            client.rm_file(self.path)
