"""Stands in for the reader of logs until there is a line to read. Its grammars are most of the start-up time."""

from collections.abc import Callable
from typing import Any

from logmine.model.events import Event
from logmine.schedulers.base import LogReader


class UnopenedLog(LogReader):
    def __init__(self, open_reader: Callable[[], LogReader]) -> None:
        self._open_reader = open_reader
        self._reader: LogReader | None = None
        self._line = 0

    def opened(self) -> LogReader:
        self._reader = self._reader or self._open_reader()
        return self._reader

    @property
    def last_line(self) -> int:
        return self._reader.last_line if self._reader else self._line

    def feed(self, text: str, name: str, line: int) -> list[Event]:
        if self._reader or not text.isspace():
            return self.opened().feed(text, name, line)
        self._line = line + text.count("\n") + (not text.endswith("\n"))
        return []

    def skim(self, text: str, name: str, line: int) -> None:
        self.opened().skim(text, name, line)

    def state(self, line: int) -> Any:
        return self.opened().state(line)

    def next_input(self, lines_read: int) -> None:
        if self._reader:
            self._reader.next_input(lines_read)

    def end_records(self, torn_line: int) -> list[Event]:
        return self._reader.end_records(torn_line) if self._reader else []

    def flush(self) -> list[Event]:
        return self._reader.flush() if self._reader else []

    def unfinished_size(self) -> int:
        return self._reader.unfinished_size() if self._reader else 0

    def expects_more(self) -> bool:
        return bool(self._reader and self._reader.expects_more())
