"""Feeds an input's bytes to the reader that their content calls for.

An input starts undecided, and stays so through prose, prompts and whole JSON documents. A log line settles it as
a log, and a saved event as a file of events; from then on it is read by the block.
"""

import re
from datetime import tzinfo

import msgspec
from stringzilla import contains

from logmine.decoding.documents import BrokenJson, is_event, load, read_document, unexpected_shapes
from logmine.decoding.json_after_log import JsonAfterLog
from logmine.decoding.scanner import OPENING, Broken, DocumentScanner, TooDeep, TooLarge, Torn
from logmine.errors import InputError
from logmine.inputs.items import BLOCK, Ended, InputItem, Opened, ReadPosition
from logmine.logs.journal_export import SIGNATURES, ExportCutter
from logmine.logs.layouts import as_typed, is_log_entry, to_plain_layout
from logmine.logs.lines import LineCutter
from logmine.model.events import UNSUITABLE, Event, Source, from_json, notice
from logmine.run_report import RunReport
from logmine.schedulers.base import LargeReader, ReaderState, TextReader
from logmine.schedulers.registry import SCHEDULERS

# An input that has gone this many lines without a document is a log.
_LONGEST_PREAMBLE = 1_000

# So is one that has more lines of a Go program's log than a command's warnings come to.
_MOST_GO_LINES = 12
_ENOUGH_TO_TELL = 4_096
_LINE = re.compile(rb"[^\r\n]*+(?:\n|\r\n|\r(?=[^\n]))")
_LOG_LINE = re.compile(rb"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[,.]\d{3}\] ")
_REFUSED = {
    rb"\xff\xfe|\xfe\xff|(?:[ -~]\x00){8}|(?:\x00[ -~]){8}": "it is UTF-16; save it as UTF-8 (iconv -f UTF-16)",
    rb"(?:\xef\xbb\xbf)?type,id,time,scheduler,": "logmine's CSV omits keys, and is not read back; save JSON lines",
    rb"LPKSHHRH": "it is a binary journal file; pipe `journalctl --file FILE -o json --all` into logmine",
    rb"PK\x03\x04|(?s:.{257})ustar": "it is an archive inside a pipe or another archive; give its path, or unpack it",
}
_VERBOSE_JOURNAL = re.compile(rb"\w+ \d{4}-\d\d-\d\d [\d:.]+ \S+ \[s=\w+;i=")


class Unsupported(InputError):
    """An input is in a form that logmine recognises and does not read."""


class Splitter:
    def __init__(
        self,
        log: TextReader,
        documents: ReaderState,
        report: RunReport,
        line: int = 0,
        zone: str | tzinfo | None = None,
    ) -> None:
        self._zone = zone
        self.report = report
        self._log = log
        self._documents = documents
        self._opened = Opened("")
        self._line = line
        self.resume("", ReadPosition(line=line))

    def take(self, item: InputItem) -> list[Event]:
        """Return the events of a stream's start, bytes or end."""
        opened = self._opened = item if isinstance(item, Opened) else self._opened
        events: list[Event] = []
        try:
            if item is opened and opened.checkpoint and opened.resumed:
                self.resume(opened.name, opened.checkpoint.position)
            elif item is opened:
                self.start(opened.name, opened.found, opened.checkpoint.position.offset if opened.checkpoint else 0)
            elif isinstance(item, bytes | Ended) and not opened.refused:
                events = self.feed(item) if isinstance(item, bytes) else self.end_input(item.broken)
                if opened.checkpoint:
                    opened.checkpoint.position = self.position()
        except Unsupported as error:
            opened.refused = True
            if opened.found:
                self.report.warn("skipped", f"{error}; skipped")
            else:
                self.report.fail(error)
        return events

    def start(self, name: str, found: bool = False, offset: int = 0) -> None:
        """Begin an input. One that was `found` lay in a directory or an archive, and may be nothing of ours."""
        self._log.next_input(self._line)
        self.resume(name, ReadPosition(offset))
        self._found = found

    def resume(self, name: str, position: ReadPosition) -> None:
        self._name = name
        self._found, self._failures_before = False, self.report.totals.failed_inputs
        self._fed, self._line, self._mode = position.offset, position.line, position.mode
        self._cutter = (ExportCutter if position.mode == "export" else LineCutter)(
            self._warn_of_long_line, position.skipping
        )
        owner = SCHEDULERS.get(position.mode)
        self._blocks = owner and owner.text_reader(None, self._documents, self.report)
        self._json_after_log = JsonAfterLog(self.report)
        self._undecided = b""
        self._in_prose = position.skipping
        self._scanner: DocumentScanner | None = None
        self._deferred_error: InputError | None = None
        # What is read as text below a broken dump is the rest of that dump, and does not excuse it.
        self._broke_in_dump = False
        # After a broken document, its inner objects must not pass for documents.
        self._deepest_opening = _ENOUGH_TO_TELL
        self._opening = self._go_lines = 0
        self._blocks_gave_events = bool(self._blocks)

    def position(self) -> ReadPosition:
        held = self._cutter.held + len(self._undecided) + (self._scanner.size if self._scanner else 0)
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

    def end_input(self, broken: bool = False) -> list[Event]:
        """Read a last line that has no newline, and report JSON that could not be used."""
        events = self._decide(b"", at_end=True) if self._undecided else []
        if self._scanner:
            self._scanner.close()
            self._scanner = None
            self._defer_error("the JSON is broken: it is cut off")
        if rest := self._cutter.rest():
            events += self._text(rest)
            if not rest.endswith("\n"):
                events += self._log.end_records(self._line)
        events += self._blocks.flush(ended=True) if self._blocks else ()
        if self._deferred_error and (self._mode == "new" or (self._blocks and self._broke_in_dump)):
            if not self._found:
                self.report.fail(self._deferred_error)
            elif self._name.endswith(".json") and "is broken" in str(self._deferred_error):
                self.report.warn("skipped", f"{self._deferred_error}; skipped")
        self._deferred_error = None
        totals = self.report.totals
        totals.whole_inputs += not broken and self._mode != "new" and totals.failed_inputs == self._failures_before
        return events

    def read_document(self, document: object, name: str) -> list[Event]:
        return read_document(document, Source(name), self._documents, self.report)

    def read_event(self, text: bytes | str, source: Source) -> list[Event]:
        """Decode one line of a file of events, or one message of a topic."""
        try:
            return [from_json(text)]
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            pass
        try:
            document = load(text)
            if is_event(document):
                return self.read_document(document, source.input)
            raise InputError("this is not a logmine event")
        except InputError as error:
            # The text itself is left out: a foreign message can hold anything.
            return [self.report.unreadable(source, str(error))]

    def _warn_of_long_line(self) -> None:
        where = f"{self._name}:{self._line + 1}"
        self.report.warn("long line", f"{where}: the line is past the limit of 1 MiB, and was skipped")

    def _lines(self, data: bytes) -> list[Event]:
        text = self._cutter.feed(data)
        return self._text(text) if text else []

    def _text(self, text: str) -> list[Event]:
        before = self._line
        # What was taken for another text can be the prose above a log.
        if self._blocks and not self._blocks_gave_events and _LOG_LINE.search(text.encode(errors="replace")):
            self._mode, self._blocks = "log", None
        if self._mode != "events" and not self._blocks:
            events = self._log.feed(text := to_plain_layout(text), self._name, before)
            self._count_lines(self._log.last_line - before)
            events += self._json_after_log.look(text, self._name, before) if self._mode == "log" else ()
            for each in SCHEDULERS.values():
                if any(contains(text, clue) for clue in each.log_markers):
                    events += each.read_log(text, Source(self._name, before), self._zone, self._documents, self.report)
            return events
        self._count_lines(text.count("\n") + (not text.endswith("\n")))
        if self._blocks:
            events = self._blocks.feed(as_typed(text), self._name, before)
            self._blocks_gave_events |= bool(events)
            return events
        events = []
        for number, line in enumerate(text.split("\n"), before + 1):
            if line and not line.isspace():
                events += self.read_event(line.lstrip("\ufeff"), Source(self._name, number))
        return events

    def _count_lines(self, count: int) -> None:
        self._line += count
        self.report.totals.lines += count

    def _decide(self, data: bytes, at_end: bool = False) -> list[Event]:
        data, self._undecided = self._undecided + data, b""
        events: list[Event] = []
        at = 0
        while at < len(data):
            if self._mode not in ("new", "documents"):
                return events + self._lines(data[at:])
            if self._scanner:
                step = BLOCK if self._scanner.size > BLOCK else _ENOUGH_TO_TELL * 4
                at += self._scan(self._scanner, data[at : at + step], events)
                if self._undecided:
                    data, at, self._undecided = self._undecided + data[at:], 0, b""
                continue
            if not data[at] and not self._in_prose:
                data, at = data[at:].lstrip(b"\0"), 0
                continue
            whole = _LINE.match(data, at)
            line = whole[0] if whole else data[at:]
            if not (whole or at_end or self._in_prose or len(line) >= _ENOUGH_TO_TELL):
                self._undecided = line
                break
            opening = None if self._in_prose else OPENING.match(line)
            if opening and opening.end() <= self._deepest_opening:
                self._scanner, self._opening = DocumentScanner(line[opening.end() :]), opening.end()
                at += opening.end()
                continue
            if not self._in_prose:
                events += self._judge_line(line)
            if self._mode in ("new", "documents"):
                events += self._lines(line)
                at += len(line)
                self._in_prose = not whole
        return events

    def _judge_line(self, line: bytes) -> list[Event]:
        for pattern, why in _REFUSED.items() if self._line == 0 else ():
            if re.match(pattern, line):
                raise Unsupported(f"{self._name}: {why}")
        if _VERBOSE_JOURNAL.match(line):
            raise Unsupported(f"{self._name}: journalctl's verbose mode is not read; use -o json, or no -o at all")
        if hint := next(filter(None, (each.unsupported_format_hint(line) for each in SCHEDULERS.values())), None):
            self.report.totals.cli_tables += 1
            source = Source(self._name, self._line + 1)
            self.report.warn("table", f"{source.where}: {hint}", most=1)
            return [notice(UNSUITABLE, source, line, message=hint)]
        self._go_lines += b".go:" in line
        is_long = self._line >= _LONGEST_PREAMBLE or self._go_lines >= _MOST_GO_LINES
        if line.removeprefix(b"\xef\xbb\xbf").startswith(SIGNATURES):
            self._mode, self._cutter = "export", ExportCutter(self._warn_of_long_line)
        elif _LOG_LINE.search(line, 0, _ENOUGH_TO_TELL) or (
            self._mode == "new" and is_long and not self._deferred_error
        ):
            self._mode = "log"
        for each in SCHEDULERS.values() if self._mode in ("new", "documents") else ():
            if blocks := each.text_reader(line.replace("\u00a0".encode(), b" "), self._documents, self.report):
                self._mode, self._blocks = each.name, blocks
        return []

    def _scan(self, scanner: DocumentScanner, data: bytes, events: list[Event]) -> int:
        """Give `data` to the open document, and say how much of it was used."""
        try:
            end = scanner.feed(data)
        except TooLarge as limit:
            self._scanner = None
            self._defer_error(f"the JSON document is past the limit of {limit}", now=True)
            self._count_lines(scanner.newlines - data.count(b"\n"))
            self._deepest_opening, self._in_prose, self._cutter.skipping = self._opening, True, True
            return 0
        except Broken as broken:
            scanner.close()
            self._scanner = None
            head = scanner.head + data[:_ENOUGH_TO_TELL]
            self._broke_in_dump |= any(each.large_reader(head) for each in SCHEDULERS.values())
            # The line that broke it may be the next document, or a log line.
            line_start = data.rfind(b"\n", 0, broken.at) + 1
            below = 0 if isinstance(broken, TooDeep | Torn) else scanner.newlines + data.count(b"\n", 0, line_start)
            self._defer_error(f"the JSON is broken: {broken}", now=isinstance(broken, TooDeep), below=below)
            self._count_lines(scanner.newlines + data.count(b"\n", 0, line_start))
            self._deepest_opening = self._opening
            self._in_prose = not line_start and (not scanner.newlines or scanner.open_line is None)
            self._undecided = b"" if line_start else scanner.open_line or b""
            return line_start
        if end is None:
            return len(data)
        self._scanner = None
        try:
            events += self._document(scanner)
        except InputError as error:
            self._defer_error(str(error), below=error.lines_before if isinstance(error, BrokenJson) else 0)
        self._count_lines(scanner.newlines)
        return end

    def _document(self, scanner: DocumentScanner) -> list[Event]:
        if scanner.reader:
            return self._large(scanner.reader, scanner.mapped())
        document, one_line = load(raw := scanner.take()), not scanner.newlines
        if one_line and is_log_entry(document):
            self._mode = "log"
            return [event for start in range(0, len(raw), BLOCK) for event in self._lines(raw[start : start + BLOCK])]
        events = self.read_document(document, self._name)
        self._mode = "events" if one_line and is_event(document) else "documents"
        if self._deferred_error:
            self.report.fail(self._deferred_error)
            self._deferred_error = None
        return events

    def _large(self, read: LargeReader, raw: object) -> list[Event]:
        self._mode = "documents"
        self.report.totals.documents += 1
        with unexpected_shapes():
            return self.report.with_notices(read(raw, Source(self._name), self._documents, self.report))

    def _defer_error(self, why: str, now: bool = False, below: int = 0) -> None:
        """Keep an error until the input has shown what it is, since JSON above a log is only part of a paste."""
        error = InputError(f"{self._name}:{self._line + below + 1}: {why}")
        if (now and not self._found) or self._mode == "documents":
            self.report.fail(error)
        else:
            self._deferred_error = self._deferred_error or error
