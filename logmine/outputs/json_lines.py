"""Events as JSON lines, in a file or on standard output."""

import os
import stat
import sys
from pathlib import Path

import orjson

from logmine.events import Event, to_json_lines
from logmine.outputs.sink import Sink
from logmine.support.files import writing

_LONGEST_EVENT = 16 << 20


class TextFile:
    """Unbuffered: each write is with the system when it returns, and closing has nothing left to fail on."""

    def __init__(self, name: str, append: bool = False) -> None:
        self._name = "standard output" if name == "-" else name
        with writing(self._name):
            flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)
            self._descriptor = os.dup(sys.stdout.fileno()) if name == "-" else os.open(name, flags, 0o666)

    def write(self, data: bytes) -> None:
        with writing(self._name):
            left = memoryview(data)
            while left:
                left = left[os.write(self._descriptor, left) :]

    def sync(self) -> None:
        with writing(self._name):
            if stat.S_ISREG(os.fstat(self._descriptor).st_mode):
                os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)


class JsonLines(Sink):
    """`resumable`: append, and reach the disk before a state file says so."""

    def __init__(self, name: str, resumable: bool = False) -> None:
        if resumable and name != "-" and Path(name).is_file():
            with writing(name):
                _mend_last_line(Path(name))
        self._resumable = resumable
        self._file = TextFile(name, append=resumable)

    def write(self, events: list[Event]) -> None:
        self._file.write(to_json_lines(events))

    def write_lines(self, lines: bytes) -> None:
        self._file.write(lines)

    def confirm(self) -> None:
        if self._resumable:
            self._file.sync()

    def close(self) -> None:
        self._file.close()


def _mend_last_line(path: Path) -> None:
    """A torn event was never confirmed, so it will come again."""
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        if file.read(1) in (b"\n", b""):
            return
        file.seek(max(size - _LONGEST_EVENT, 0))
        last = file.read().rpartition(b"\n")[2]
        if _is_torn_event(last):
            file.truncate(size - len(last))
        else:
            file.write(b"\n")


def _is_torn_event(line: bytes) -> bool:
    try:
        orjson.loads(line)
    except orjson.JSONDecodeError:
        return line.startswith((b"{", b"\0"))
    return False
