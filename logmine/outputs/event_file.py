"""What the files of events share: a line for each event, and going on after a crash."""

import os
from abc import abstractmethod
from pathlib import Path

from logmine.outputs.sink import Sink
from logmine.outputs.text_file import TextFile
from logmine.support.files import writing

_LONGEST_EVENT = 16 << 20


class EventFile(Sink):
    """`resumable`: append, and reach the disk before a state file says so."""

    def __init__(self, name: str, resumable: bool = False, compression: str | None = None) -> None:
        if resumable and name != "-" and Path(name).is_file():
            with writing(name):
                self._mend_last_line(Path(name))
        self._resumable = resumable
        self._file = TextFile(name, resumable, compression)

    @staticmethod
    @abstractmethod
    def is_torn(line: bytes) -> bool:
        """Of a last line that has no newline."""

    def confirm(self) -> None:
        """Only a resumable file is confirmed more than once, and that is never compressed."""
        if self._resumable:
            self._file.sync()
        else:
            self._file.finish()

    def close(self) -> None:
        self._file.close()

    def _mend_last_line(self, path: Path) -> None:
        """A torn event was never confirmed, so it will come again."""
        with path.open("r+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            if file.read(1) in (b"\n", b""):
                return
            file.seek(max(size - _LONGEST_EVENT, 0))
            last = file.read().rpartition(b"\n")[2]
            if self.is_torn(last):
                file.truncate(size - len(last))
            else:
                file.write(b"\n")
