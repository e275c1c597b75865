"""The state file: a snapshot of the reading, saved only when the outputs have confirmed all that came before it."""

import glob
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from logmine.decoding.reading import Progress
from logmine.errors import OutputError, cause_of
from logmine.files import locked, remove_leftovers, replacing

FORMAT = "logmine-state"
VERSION = 1


class _Stored(Struct):
    format: str
    version: int
    checksum: int = 0
    progress: Raw = Raw(b"null")


def decode_state(data: bytes, name: object) -> Progress:
    try:
        stored = msgspec.json.decode(data, type=_Stored)
        if stored.format == FORMAT and stored.version > VERSION:
            raise OutputError(f"the state file {name} is of a newer version ({stored.version}); upgrade logmine")
        if (stored.format, stored.version, stored.checksum) == (FORMAT, VERSION, zlib.crc32(stored.progress)):
            return msgspec.json.decode(stored.progress, type=Progress)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass
    raise OutputError(f"the state file {name} is damaged, or is not one; restore it, or delete it to read all again")


def encode_state(progress: Progress) -> bytes:
    body = msgspec.json.encode(progress)
    return msgspec.json.encode(_Stored(FORMAT, VERSION, zlib.crc32(body), Raw(body))) + b"\n"


class StateFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved = b""

    def load(self) -> Progress:
        try:
            self._saved = self._path.read_bytes()
        except FileNotFoundError:
            return Progress()
        except OSError as error:
            raise OutputError(f"cannot read the state file {self._path}: {cause_of(error)}") from error
        return decode_state(self._saved, self._path)

    def save(self, progress: Progress) -> None:
        data = encode_state(progress)
        if data != self._saved:
            with replacing(self._path) as file:
                file.write(data)
            self._saved = data


@contextmanager
def open_state_file(path: Path) -> Iterator[StateFile]:
    # Through a symlink, one file would have two locks.
    path = path.resolve()
    with locked(path.with_name(f".{path.name}.lock"), f"the state file {path}"):
        remove_leftovers(path.parent, glob.escape(path.name))
        yield StateFile(path)
