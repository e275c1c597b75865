"""Cuts an input's bytes into lines, and hands them to the reader of the input's mode."""

from datetime import tzinfo

from stringzilla import contains

from logmine.decoding.documents import read_event
from logmine.decoding.log_feed import LogFeed
from logmine.decoding.sniffing import LOG_LINE
from logmine.decoding.unwrapping import Unwrapper
from logmine.inputs.items import ReadPosition
from logmine.logs.journal_export import ExportCutter
from logmine.logs.layouts import as_typed
from logmine.logs.lines import LineCutter
from logmine.logs.shippers.csv_rows import CsvRows, RowCutter, read_header
from logmine.logs.shippers.entries import EntryReader
from logmine.logs.shippers.table import Fields
from logmine.model.events import Event, Source
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState, TextReader
from logmine.schedulers.registry import SCHEDULERS


class LineRouter:
    def __init__(
        self, log: TextReader, documents: ReaderState, report: RunReport, zone: str | tzinfo | None, fields: Fields
    ) -> None:
        self._zone, self._fields = zone, fields
        self._entry_reader = EntryReader(fields, zone)
        self.report = report
        self._log = log
        self._documents = documents

    def resume(self, name: str, position: ReadPosition) -> None:
        self._name, self._mode, self._header = name, position.mode, position.header
        self._unwrapper = Unwrapper(name, self._entry_reader, self._fields, self.report)
        probes = position.mode == "new"
        self._feed = LogFeed(self._log, self._read_other_logs, self._unwrapper, position.line, probes)
        cutter = ExportCutter if position.mode == "export" else LineCutter
        self._cutter = cutter(self._warn_of_long_line, position.skipping)
        self._rows: CsvRows | None = None
        if position.mode == "csv" and (header := read_header(position.header)):
            self._begin_rows(*header)
        owner = SCHEDULERS.get(position.mode)
        self._blocks = owner.text_reader(None, self._documents, self.report) if owner else None
        self._blocks_gave_events = bool(self._blocks)
        # A document has ended in this line, and the totals have the line already.
        self._is_line_counted = False

    @property
    def _line(self) -> int:
        return self._feed.line

    @property
    def is_reordering(self) -> bool:
        return self._feed.is_reordering

    @property
    def is_draining(self) -> bool:
        return self._feed.is_draining

    def _begin_rows(self, delimiter: str, columns: list[str]) -> None:
        self._rows = CsvRows(delimiter, columns)
        self._cutter = RowCutter(self._rows, self._warn_of_long_line, self._cutter.skipping)

    def _read_other_logs(self, text: str, before: Source) -> list[Event]:
        """Read the lines of the schedulers whose records are one line each."""
        events = []
        for each in SCHEDULERS.values():
            if any(contains(text, marker) for marker in each.log_markers):
                events += each.read_log(text, before, self._zone, self._documents, self.report)
        return events

    def _warn_of_long_line(self) -> None:
        where = f"{self._name}:{self._line + 1}"
        self.report.warn("long line", f"{where}: the line is past the limit of 1 MiB, and was skipped")

    def _lines(self, data: bytes) -> list[Event]:
        text = self._cutter.feed(data)
        return self._text(text) if text else []

    def _text(self, text: str, at_end: bool = False) -> list[Event]:
        before = self._line
        if self._is_line_counted:
            self._is_line_counted = False
            self.report.totals.lines -= 1
        if self._rows:
            return self._feed.csv(self._rows, text, at_end)
        # What was taken for another text can be the prose above a log.
        if self._blocks and not self._blocks_gave_events and LOG_LINE.search(text.encode(errors="replace")):
            self._mode, self._blocks = "log", None
        if self._mode != "events" and not self._blocks:
            return self._feed.text(text, self._mode in ("log", "shipped"), self._mode == "shipped")
        self._feed.count_lines(text.count("\n") + (not text.endswith("\n")))
        if self._blocks:
            events = self._blocks.feed(as_typed(text), self._name, before)
            self._blocks_gave_events |= bool(events)
            return events
        events = []
        for number, line in enumerate(text.split("\n"), before + 1):
            if line and not line.isspace():
                events += read_event(line.lstrip("\ufeff"), Source(self._name, number), self.report)
        return events
