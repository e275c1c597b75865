"""A file or standard output, compressed if its name says so."""

import os
import stat
import sys
from contextlib import suppress
from typing import IO, Any

from logmine.support.files import writing

_COMPRESSIONS = ("gz", "bz2", "xz", "zst")


def split_compression(name: str) -> tuple[str, str | None]:
    stem, dot, suffix = name.rpartition(".")
    return (stem, suffix.lower()) if dot and suffix.lower() in _COMPRESSIONS else (name, None)


class TextFile:
    """Without `compression`, each write is with the system when it returns."""

    def __init__(self, name: str, append: bool = False, compression: Any = None) -> None:
        self._name = "standard output" if name == "-" else name
        with writing(self._name):
            flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)
            self._descriptor = os.dup(sys.stdout.fileno()) if name == "-" else os.open(name, flags, 0o666)
            self._raw: IO[bytes] = os.fdopen(self._descriptor, "wb")
            self._file: IO[bytes] = self._raw
            if compression:
                from xopen import xopen

                self._file = xopen(self._raw, "wb", format=compression, threads=0)

    def is_empty(self) -> bool:
        return not os.fstat(self._descriptor).st_size

    def write(self, data: bytes) -> None:
        with writing(self._name):
            self._file.write(data)
            self._raw.flush()

    def sync(self) -> None:
        with writing(self._name):
            if stat.S_ISREG(os.fstat(self._descriptor).st_mode):
                os.fsync(self._descriptor)

    def finish(self) -> None:
        """Write the end of a compressed file."""
        with writing(self._name):
            if self._file is not self._raw:
                self._file.close()
                self._raw.close()

    def close(self) -> None:
        """Any failure has been told by `write` or `finish`."""
        for file in (self._file, self._raw):
            with suppress(OSError):
                file.close()
