"""Takes the log out of a shipper's JSON or CSV, and keeps count of what is missing from it."""

import re
from collections.abc import Iterator
from typing import Any

import orjson
from stringzilla import contains

from logmine.logs.patterns import lazy_pattern
from logmine.logs.shippers.entries import LOG_HEADER, Entry, EntryReader, field_advice
from logmine.logs.shippers.paging import PageTally
from logmine.logs.shippers.replies import Page, as_page, loki_sign
from logmine.logs.shippers.table import Fields
from logmine.model.events import INCOMPLETE, Event, Source, notice
from logmine.run_report import RunReport

_JSON_LINE = lazy_pattern(
    r'[ \t\x1e\ufeff]*+(?:data: )?(?P<json>\{ ?".*)'
    r'|\ufeff?(?P<time>\d[^\t]{8,40})\t(?P<tag>\S++)\t(?P<fluentd>\{".*)'
    r'|(?P<bit_tag>\S+): \[(?P<bit_time>\d{10}\.\d+), (?P<bit>\{".*)\]'
)
_BARE_JSON_LINE = lazy_pattern(r'\n[ \t\x1e\ufeff]*+(?:data: )?\{ ?"')
_JSON_LINE_STARTS = ("{", " ", "\t", "\x1e", "\ufeff", "data: ")
_NO_MESSAGE = "the record has no field that logmine knows to hold a log line"
# A reply with no records is known for a store's by one of these.
_KEYS_OF_EMPTY_PAGES = (
    *("hits", "response", "responses", "columns", "datarows", "resourceLogs", "data"),
    *("searchedLogStreams", "nextToken", "nextForwardToken", "nextPageToken"),
)
_COMMON_LABELS = (
    "some lines lack the labels that others have, so their writer is not known; "
    "logcli leaves out those that a batch shares, unless it is given --include-common-labels"
)
# While a large input is being sorted, its notices wait in memory.
_MOST_NOTICES = 10_000


def has_json_key(text: str) -> bool:
    """Say whether the text can hold JSON. Most logs hold none, and this spares them several searches."""
    return bool(contains(text, '":') or contains(text, '" :'))


def has_json(text: str) -> bool:
    return bool(contains(text, '{"') or contains(text, '{ "'))


def has_json_line(text: str) -> bool:
    # Some releases log each offer as JSON, after a prefix. These searches rule that out far faster than the pattern.
    may_have = text.startswith(_JSON_LINE_STARTS) or any(contains(text, f"\n{each}") for each in _JSON_LINE_STARTS)
    return may_have and bool(_BARE_JSON_LINE.search("\n" + text))


def is_fluentd_line(line: str) -> bool:
    match = _JSON_LINE.match(line)
    return bool(match and not match["json"])


class Unwrapper:
    """Unwraps the records of one input."""

    def __init__(self, name: str, reader: EntryReader, fields: Fields, report: RunReport) -> None:
        self.name, self.reader, self._fields, self.report = name, reader, fields, report
        self.notices: list[Event] = []
        self.entries = self.failures = 0
        self.advice: str | None = None
        self.loki_lines = 0
        # Whether lines of logcli have named a host, and whether others have not.
        self._names_host: set[bool] = set()
        self._pages = PageTally()

    def is_surely_shipped(self, document: Any) -> bool:
        """Say whether the document holds text that looks like a log, or holds what --field names."""
        messages = [each.message for each in self._sample(document)]
        return any(self._fields.message or (LOG_HEADER.search(each) and each[0] != "{") for each in messages)

    def may_be_shipped(self, document: Any) -> bool:
        """Say whether the document has the form of a log's entries, whatever they say."""
        if isinstance(document, dict) and document.keys() >= {"status", "error"}:
            # A server's error reply can have a time and a message too.
            return False
        page = as_page(document, self._fields)
        if page is not None and not page.records and isinstance(document, dict):
            return not document.keys().isdisjoint(_KEYS_OF_EMPTY_PAGES)
        return any(each.time or each.host or each.message.startswith("{") for each in self._sample(document))

    def is_batch(self, document: Any) -> bool:
        return as_page(document, self._fields) is not None

    def _sample(self, document: Any) -> list[Entry]:
        page = as_page(document, self._fields)
        records = [document] if page is None else page.records[:1000]
        if any(isinstance(each, dict) and each.keys() >= {"kind", "apiVersion"} for each in records):
            return []
        return [entry for each in records if isinstance(each, dict) and (entry := self.reader.read(each))]

    def document(self, document: Any, source: Source) -> list[Entry]:
        """Return the entries of a record or of a reply."""
        page = as_page(document, self._fields)
        if page is not None:
            return self._page(page, source)
        entry = self.record(document, source)
        return [entry] if entry else []

    def record(self, record: Any, source: Source, which: str = "") -> Entry | None:
        entry = self.reader.read(record) if isinstance(record, dict) else None
        if entry:
            self.entries += 1
        # Splunk ends an export with a row that says only so.
        elif not (isinstance(record, dict) and record.keys() <= {"preview", "lastrow"} and record):
            self.advice = self.advice or field_advice(record)
            self.fail(source, f"{which}{_NO_MESSAGE}; {self.advice}" if self.advice else which + _NO_MESSAGE)
        return entry

    def _page(self, page: Page, source: Source) -> list[Entry]:
        entries = []
        for number, record in self._pages.add(page):
            if entry := self.record(record, source, f"record {number}: "):
                entry.is_from_store = page.is_from_store
                entry.is_search_hit |= page.is_search
                entries.append(entry)
        return entries

    def lines(self, text: str, before: int, is_strict: bool) -> Iterator[list[Entry | str]]:
        """Yield an entry for each line that is a shipper's, and any other as it is. A list ends before each failure.

        With `is_strict`, the input is a shipper's, and JSON that cannot be unwrapped is counted. In a plain log, that
        is another program's.
        """
        found: list[Entry | str] = []
        read, loads = self.reader.read, orjson.loads
        for number, line in enumerate(text.removesuffix("\n").split("\n"), before + 1):
            try:
                record = loads(line) if line[:2] == '{"' else _record_in(line, is_strict)
            except orjson.JSONDecodeError:
                if is_strict:
                    yield found
                    self.fail(Source(self.name, number), "the JSON of this record is broken")
                    found = [""]
                else:
                    # This keeps a broken entry, escapes and all, from passing for a record with a strange prefix.
                    found.append(line.replace("] ", "]\t"))
                continue
            if record is None:
                found.append(line)
            elif entry := read(record):
                self.entries += 1
                if "line" in record and "labels" in record:
                    self.loki_lines += 1
                    self._names_host.add(entry.host is not None)
                # Splunk repeats the rows of a preview once the search is done.
                found.append("" if entry.is_from_store and record.get("preview") is True else entry)
            elif is_strict or self.may_be_shipped(record):
                yield found
                found = [*self.document(record, Source(self.name, number))] or [""]
            else:
                found.append(line)
        yield found

    def message(self, text: str, source: Source) -> list[Entry] | list[str]:
        """Return the entries of one message of a topic, or its lines if it is plain text."""
        lines = text.removesuffix("\n").split("\n")
        if not re.match(r'\s*(?:\[\s*)?\{\s*"', text) and not is_fluentd_line(text):
            return lines
        try:
            documents = [orjson.loads(text)]
        except orjson.JSONDecodeError:
            try:
                documents = [_record_in(line) for line in lines if line]
            except orjson.JSONDecodeError:
                self.fail(source, "the JSON is broken")
                return []
        return [entry for each in documents for entry in self.document(each, source)]

    def fail(self, source: Source, why: str) -> None:
        """Count a record that cannot be unwrapped. Its text is left out, since a shipper's fields can hold secrets."""
        self.failures += 1
        unreadable = self.report.unreadable(source, why)
        if len(self.notices) < _MOST_NOTICES:
            self.notices.append(unreadable)

    def incomplete(self, kind: str, said: str) -> None:
        self.report.warn(kind, f"{self.name}: {said}")
        self.notices.append(notice(INCOMPLETE, Source(self.name), said, message=f"{self.name}: {said}"))

    def note_failed_request(self) -> None:
        """Take note of an error reply among the pages."""
        self._pages.add(Page([], failure="the request for one of its pages failed"))

    def note_missing_pages(self, counts_lines: bool) -> None:
        """Say so if the replies so far are less than the store has. `counts_lines` if they were all of the input."""
        sign = self._pages.sign_of_missing()
        if counts_lines and not sign:
            sign = loki_sign(self.loki_lines)
        if sign:
            self.incomplete("first page", f"this is only a part of what the store has ({sign}); export all of it")
        if len(self._names_host) > 1:
            self.report.warn("labels", f"{self.name}: {_COMMON_LABELS}", most=1)
        self._pages, self.loki_lines, self._names_host = PageTally(), 0, set()

    def take_notices(self) -> list[Event]:
        notices, self.notices = self.notices, []
        return notices


def _record_in(line: str, may_have_tag: bool = True) -> dict[str, Any] | None:
    """Return the JSON object of a line that has something before it."""
    match = _JSON_LINE.match(line)
    if not match or not (may_have_tag or match["json"]):
        return None
    record: dict[str, Any] = orjson.loads(match["json"] or match["fluentd"] or match["bit"])
    if match["json"]:
        return record
    return {"time": match["time"] or match["bit_time"], "tag": match["tag"] or match["bit_tag"], "record": record}
