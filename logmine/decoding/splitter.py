"""Finds out what an input holds, and reads its JSON documents.

An input starts undecided, and stays so through prose, prompts and whole JSON documents. A log line settles it as
a log, a shipper's record or header as a shipped log, and a saved event as a file of events. From then on it is read
by the block.
"""

import re
from collections.abc import Iterator
from datetime import tzinfo
from itertools import chain

from logmine.decoding.documents import (
    BrokenJson,
    UnknownDocument,
    is_event,
    load,
    read_document,
    unexpected_shapes,
)
from logmine.decoding.json_errors import JsonErrors
from logmine.decoding.line_router import LineRouter
from logmine.decoding.scanner import OPENING, Broken, DocumentScanner, TooDeep, TooLarge, Torn
from logmine.decoding.sniffing import (
    ENOUGH_TO_TELL,
    KLOG_BLOCK,
    LOG_LINE,
    Unsupported,
    check_not_csv,
    check_supported,
    is_end_of_record,
    is_member_of_reply,
)
from logmine.decoding.unwrapping import is_fluentd_line
from logmine.errors import InputError
from logmine.inputs.items import BLOCK, Ended, InputItem, Opened, ReadPosition
from logmine.logs.journal_export import SIGNATURES, ExportCutter
from logmine.logs.shippers.csv_rows import read_header
from logmine.logs.shippers.entries import field_advice
from logmine.logs.shippers.replies import error_in
from logmine.logs.shippers.table import NO_FIELDS, Fields
from logmine.model.events import UNSUITABLE, Event, Source, notice
from logmine.run_report import RunReport
from logmine.schedulers.base import LargeReader, ReaderState, TextReader
from logmine.schedulers.registry import SCHEDULERS

# An input that has gone this many lines without a document is a log.
_LONGEST_PREAMBLE = 1_000
# So is one that has more lines of a Go program's log than a command's warnings come to.
_MOST_GO_LINES = 12
# The header of a CSV file can stand below a title.
_LONGEST_TITLE = 10
_LINE = re.compile(rb"[^\r\n]*+(?:\n|\r\n|\r(?=[^\n]))")


class Splitter(LineRouter):
    def __init__(
        self,
        log: TextReader,
        documents: ReaderState,
        report: RunReport,
        line: int = 0,
        zone: str | tzinfo | None = None,
        fields: Fields = NO_FIELDS,
    ) -> None:
        super().__init__(log, documents, report, zone, fields)
        self._opened = Opened("")
        self.resume("", ReadPosition(line=line))

    def take(self, item: InputItem) -> Iterator[list[Event]]:
        """Yield the events of a stream's start, bytes or end."""
        opened = self._opened = item if isinstance(item, Opened) else self._opened
        events: list[Event] = []
        try:
            if item is opened and opened.checkpoint and opened.resumed:
                self.resume(opened.name, opened.checkpoint.position)
            elif item is opened:
                self.start(opened.name, opened.found, opened.checkpoint.position.offset if opened.checkpoint else 0)
            elif isinstance(item, bytes | Ended) and not opened.refused:
                if isinstance(item, Ended):
                    events = yield from self._feed.while_draining(self.release())
                events += self.feed(item) if isinstance(item, bytes) else self.end_input(item.broken)
                self._move_checkpoint()
        except Unsupported as error:
            opened.refused = True
            if opened.found:
                self.report.warn("skipped", f"{error}; skipped")
            else:
                self.report.fail(error)
        yield events

    def _move_checkpoint(self) -> None:
        if self._opened.checkpoint:
            self._opened.checkpoint.position = self.position()

    def start(self, name: str, found: bool = False, offset: int = 0) -> None:
        """Begin an input. One that was `found` lay in a directory or an archive, and may be nothing of ours."""
        self._log.next_input(self._line)
        self.resume(name, ReadPosition(offset))
        self._errors.is_found = found

    def resume(self, name: str, position: ReadPosition) -> None:
        super().resume(name, position)
        self._start, self._fed = position, position.offset
        self._failures_before = self.report.totals.failed_inputs
        self._undecided = b""
        self._in_prose = position.skipping
        self._scanner: DocumentScanner | None = None
        self._errors = JsonErrors(self._unwrapper)
        # After a broken document, its inner objects must not pass for documents.
        self._deepest_opening = ENOUGH_TO_TELL
        self._opening = self._go_lines = 0
        # Each entry of a reply counts as a line in the events, and not where a message names a broken document.
        self._added_lines = 0

    def position(self) -> ReadPosition:
        if self._feed.is_holding:
            return self._start
        held = self._cutter.held + len(self._undecided) + (self._scanner.size if self._scanner else 0)
        if self._rows:
            line = self._line - self._rows.held_lines
            return ReadPosition(self._fed - held, line, self._mode, self._cutter.skipping, self._header)
        return ReadPosition(self._fed - held, self._line, self._mode, self._cutter.skipping)

    @property
    def is_in_long_document(self) -> bool:
        return bool(self._scanner and self._scanner.size > BLOCK)

    def feed(self, data: bytes) -> list[Event]:
        events = []
        for start in range(0, len(data), BLOCK):
            block = data[start : start + BLOCK]
            self._fed += len(block)
            events += self._decide(block) if self._mode in ("new", "documents") else self._lines(block)
        return events

    def release(self) -> Iterator[list[Event]]:
        """Read the input's last line, and then all that was held back to be put in order, a block at a time."""
        events = self._decide(b"", at_end=True) if self._undecided else []
        rest = self._cutter.rest()
        if rest or self._rows:
            events += self._text(rest, at_end=True)
        if events:
            yield events
        is_reordering = self.is_reordering
        yield from self._feed.release()
        if rest and not rest.endswith("\n") and not is_reordering:
            yield self._log.end_records(self._line)

    def end_input(self, broken: bool = False) -> list[Event]:
        """Finish the input, and report JSON that could not be used."""
        events = list(chain.from_iterable(self.release()))
        if self._scanner:
            self._errors.note_broken(self._scanner.head)
            self._scanner.close()
            self._defer_error("the JSON is broken: it is cut off")
            self.report.totals.lines += max(self._scanner.newlines, 1)
            self._scanner = None
        events += self._blocks.flush(ended=True) if self._blocks else ()
        self._errors.report_at_end(is_undecided=self._mode == "new", is_text_output=bool(self._blocks))
        if self._unwrapper.failures and not (self._unwrapper.entries or self._start.offset):
            self.report.fail(InputError(f"{self._name}: none of its records could be read"))
        totals = self.report.totals
        totals.whole_inputs += not broken and self._mode != "new" and totals.failed_inputs == self._failures_before
        return events

    def read_document(self, document: object, name: str) -> list[Event]:
        return read_document(document, Source(name), self._documents, self.report)

    def _decide(self, data: bytes, at_end: bool = False) -> list[Event]:
        data, self._undecided = self._undecided + data, b""
        events: list[Event] = []
        at = 0
        while at < len(data):
            if self._mode not in ("new", "documents"):
                return events + self._lines(data[at:])
            if self._scanner:
                step = BLOCK if self._scanner.size > BLOCK else ENOUGH_TO_TELL * 4
                at += self._scan(self._scanner, data[at : at + step], events)
                if self._undecided:
                    data, at, self._undecided = self._undecided + data[at:], 0, b""
                continue
            if not data[at] and not self._in_prose:
                data, at = data[at:].lstrip(b"\0"), 0
                continue
            whole = _LINE.match(data, at)
            line = whole[0] if whole else data[at:]
            if not (whole or at_end or self._in_prose or len(line) >= ENOUGH_TO_TELL):
                self._undecided = line
                break
            opening = None if self._in_prose else OPENING.match(line)
            if opening and opening.end() <= self._deepest_opening:
                self._scanner, self._opening = DocumentScanner(line[opening.end() :]), opening.end()
                at += opening.end()
                continue
            if not self._in_prose and (why := self._why_loose(line)):
                self._defer_error(f"the JSON is broken: {why}")
                self._feed.count_lines(1)
                at += len(line)
                continue
            if not self._in_prose:
                events += self._judge_line(line)
            if self._mode in ("new", "documents"):
                events += self._lines(line)
                at += len(line)
                self._in_prose = not whole
        return events

    def _why_loose(self, line: bytes) -> str | None:
        """Say how a line is a loose piece of a shipper's JSON. Read as a plain log, it would lose text."""
        if self._line == 0 and is_end_of_record(line):
            return "its start is cut off"
        return "this line is outside any whole object" if is_member_of_reply(line) else None

    def _judge_line(self, line: bytes) -> list[Event]:
        """Settle the mode, if the line shows it."""
        check_supported(line, self._name, is_first=self._line == 0)
        if hint := next(filter(None, (each.unsupported_format_hint(line) for each in SCHEDULERS.values())), None):
            self.report.totals.cli_tables += 1
            source = Source(self._name, self._line + 1)
            self.report.warn("table", f"{source.where}: {hint}", most=1)
            return [*self._feed.release_all(), notice(UNSUITABLE, source, line, message=hint)]
        self._go_lines += b".go:" in line
        is_long = self._line >= _LONGEST_PREAMBLE or self._go_lines >= _MOST_GO_LINES or KLOG_BLOCK.search(line[:1000])
        text = line[:ENOUGH_TO_TELL].decode(errors="replace")
        if self._line == 0:
            self._header = text
        if line.removeprefix(b"\xef\xbb\xbf").startswith(SIGNATURES):
            self._mode, self._cutter = "export", ExportCutter(self._warn_of_long_line)
        elif is_fluentd_line(text):
            self._begin_shipped("shipped")
        elif self._is_csv_header(text):
            self._begin_shipped("csv")
        elif LOG_LINE.search(line, 0, ENOUGH_TO_TELL):
            check_not_csv(self._header, text, self._name)
            self._mode = "log"
        elif self._mode == "new" and is_long and not self._errors.deferred:
            self._mode = "log"
        is_rest_of_dump = self._errors.broke_in_dump and text[:1].isspace()
        if is_rest_of_dump or self._mode not in ("new", "documents"):
            return []
        for each in SCHEDULERS.values():
            if blocks := each.text_reader(line.replace("\u00a0".encode(), b" "), self._documents, self.report):
                self._mode, self._blocks = each.name, blocks
                return self._feed.release_all()
        return []

    def _is_csv_header(self, line: str) -> bool:
        """Say whether the line names a column of messages. If so, the rows below it are read from here on."""
        header = read_header(line) if self._line < _LONGEST_TITLE and self._mode == "new" else None
        if not (header and self._entry_reader.is_header(header[1], is_first=self._line == 0)):
            return False
        self._header = line
        self._begin_rows(*header)
        return True

    def _begin_shipped(self, mode: str) -> None:
        """Settle the input as a shipper's. The JSON that could not be used so far was its first records."""
        self._mode = mode
        self._errors.report_as_records()

    def _scan(self, scanner: DocumentScanner, data: bytes, events: list[Event]) -> int:
        """Give `data` to the open document, and say how much of it was used."""
        try:
            end = scanner.feed(data)
        except TooLarge as limit:
            self._scanner = None
            self._defer_error(f"the JSON document is past the limit of {limit}", now=True)
            self._feed.count_lines(scanner.newlines - data.count(b"\n"))
            self._deepest_opening, self._in_prose, self._cutter.skipping = self._opening, True, True
            return 0
        except Broken as broken:
            scanner.close()
            self._scanner = None
            self._errors.note_broken(scanner.head + data[:ENOUGH_TO_TELL])
            # The line that broke it may be the next document, or a log line.
            line_start = data.rfind(b"\n", 0, broken.at) + 1
            below = 0 if isinstance(broken, TooDeep | Torn) else scanner.newlines + data.count(b"\n", 0, line_start)
            self._defer_error(f"the JSON is broken: {broken}", now=isinstance(broken, TooDeep), below=below)
            self._feed.count_lines(scanner.newlines + data.count(b"\n", 0, line_start))
            self._deepest_opening = self._opening
            self._in_prose = not line_start and (not scanner.newlines or scanner.open_line is None)
            self._undecided = b"" if line_start else scanner.open_line or b""
            # The rest of a shipper's broken batch is no line of the log.
            self._cutter.skipping |= self._in_prose and bool(self._unwrapper.entries)
            return line_start
        if end is None:
            return len(data)
        self._scanner = None
        try:
            events += self._document(scanner)
        except InputError as error:
            self._defer_error(str(error), below=error.lines_before if isinstance(error, BrokenJson) else 0)
        self._feed.count_lines(scanner.newlines)
        if self._mode != "shipped" and not self._is_line_counted:
            # No newline need follow.
            self._is_line_counted = True
            self.report.totals.lines += 1
        return end

    def _document(self, scanner: DocumentScanner) -> list[Event]:
        if scanner.reader:
            return self._large(scanner.reader, scanner.mapped())
        document, one_line = load(raw := scanner.take()), not scanner.newlines
        if self._unwrapper.is_surely_shipped(document):
            return self._shipped(document, raw)
        try:
            events = self.read_document(document, self._name)
        except UnknownDocument as error:
            if self._unwrapper.may_be_shipped(document):
                return self._shipped(document, raw)
            if self._unwrapper.entries and error_in(document):
                self._unwrapper.note_failed_request()
            advice = field_advice(document)
            raise InputError(f"the JSON is of an unknown kind; {advice}") if advice else error from None
        self._mode = "events" if one_line and is_event(document) else "documents"
        self._errors.report_as_documents()
        return self._feed.release_all() + events

    def _shipped(self, document: object, raw: bytes) -> list[Event]:
        if b"\n" not in raw and not self._unwrapper.is_batch(document):
            self._begin_shipped("shipped")
            return [event for start in range(0, len(raw), BLOCK) for event in self._lines(raw[start : start + BLOCK])]
        # A batch can be far longer than a line may be, so the next ones are read as documents too.
        self._begin_shipped("documents")
        entries = self._unwrapper.document(document, Source(self._name, self._line + 1 - self._added_lines))
        self._added_lines += len(entries)
        events = self._feed.entries(entries)
        # The totals count a reply's entries in place of its own lines.
        self.report.totals.lines -= raw.count(b"\n")
        self._is_line_counted = True
        return events

    def _large(self, read: LargeReader, raw: object) -> list[Event]:
        self._mode = "documents"
        self.report.totals.documents += 1
        with unexpected_shapes():
            events = self.report.with_notices(read(raw, Source(self._name), self._documents, self.report))
        return self._feed.release_all() + events

    def _defer_error(self, why: str, now: bool = False, below: int = 0) -> None:
        self._errors.add(self._line - self._added_lines + below + 1, why, self._mode, now)
