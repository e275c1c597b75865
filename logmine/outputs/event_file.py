"""What the files of events share: a line for each event, and going on after a crash."""

from abc import abstractmethod
from pathlib import Path

from logmine.outputs.sink import Sink
from logmine.outputs.text_file import TextFile


class EventFile(Sink):
    """A file with a line for each event. With `state` it is appended to, and is synced before the state is saved."""

    header = b""

    def __init__(self, name: str, state: Path | None = None, compression: str | None = None) -> None:
        self.file = self._file = TextFile(name, "events", state, compression, self.header)
        self._file.mend_last_line(self.is_torn)

    @staticmethod
    @abstractmethod
    def is_torn(line: bytes) -> bool:
        """Return whether a last line that has no newline is an event that a crash cut off."""

    def confirm(self) -> None:
        self._file.sync()

    def close(self) -> None:
        self._file.close()
