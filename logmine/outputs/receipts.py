"""A receipt records what logmine wrote to a file, so that a later run can tell whether anyone has changed it.

It is an extended attribute, which leaves no second file behind. Without one, forms.py judges the content.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

_ATTRIBUTE = "user.logmine"


class Receipt(Struct):
    kind: str
    # Of the content before any compression.
    digest: str
    # While these two hold, the file need not be read.
    size: int
    modified_ns: int

    def is_current(self, path: Path) -> bool:
        status = path.stat()
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified_ns)


def write_receipt(path: Path, kind: str, digest: str) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            status = path.stat()
            os.setxattr(
                path, _ATTRIBUTE, msgspec.json.encode(Receipt(kind, digest, status.st_size, status.st_mtime_ns))
            )


def read_receipt(path: Path) -> Receipt | None:
    if sys.platform == "linux":
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(os.getxattr(path, _ATTRIBUTE), type=Receipt)
    return None


def remove_receipt(path: Path) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(path, _ATTRIBUTE)
