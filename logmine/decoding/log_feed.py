"""Feeds one input's log to the schedulers' readers: unwrapped, and oldest first.

The first lines are held until they show which way time runs. A log that is oldest first then streams through. Any
other is kept on disk until its end.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from itertools import chain, pairwise

from logmine.decoding.json_after_log import JsonAfterLog
from logmine.decoding.unwrapping import Unwrapper, has_json, has_json_key, has_json_line
from logmine.errors import InputError, cause_of
from logmine.logs.blocks import FIRST_LINE, count_lines
from logmine.logs.layouts import to_plain_layout
from logmine.logs.shippers.csv_rows import CsvRows
from logmine.logs.shippers.entries import Entry
from logmine.logs.shippers.order import Probe, ReversedText, SortedEntries
from logmine.model.events import Event, Source
from logmine.schedulers.base import TextReader

_UNORDERED = (
    "the order of {:,} lines that share their time cannot be known, so their records were left out; "
    "export the shipper's offset too, such as log.offset, or name it with --field order=PATH"
)
_BELOW_A_LOG = "an export that follows a plain log is not put in order; give it as an input of its own"


class LogFeed:
    def __init__(
        self,
        log: TextReader,
        read_other_logs: Callable[[str, Source], list[Event]],
        unwrapper: Unwrapper,
        line: int,
        probes: bool,
    ) -> None:
        """`line` lines came before. Unless the feed `probes`, the input is known to be oldest first."""
        self._log, self._read_other_logs = log, read_other_logs
        self.unwrapper, self._name, self._report = unwrapper, unwrapper.name, unwrapper.report
        self.line = self._first_line = line
        self._json_after_log = JsonAfterLog(self._report)
        # Most logs hold no JSON, which spares a search of each block.
        self._has_seen_json = False
        self._probe = Probe() if probes else None
        # While probing: each text, the number of lines before it, and whether the input had shown itself as a log.
        # The notices stand among them.
        self._held: list[tuple[str, int, bool] | list[Event]] = []
        # The same lines one by one, and those of them that are entries.
        self._held_lines: list[Entry | str] = []
        self._held_entries: list[Entry] = []
        # Watches the entries that follow, once plain lines alone have shown the input to be oldest first.
        self._late_probe: Probe | None = None
        self._store: ReversedText | SortedEntries | None = None
        # The readers have had some of what was kept, and not all, so no checkpoint may be saved.
        self.is_draining = False

    @property
    def is_holding(self) -> bool:
        return bool(self._held or self._store)

    @property
    def is_reordering(self) -> bool:
        return self._store is not None

    @property
    def may_be_newest_first(self) -> bool:
        return self.is_likely_newest_first or bool(self._probe and self._probe.may_be_newest_first)

    @property
    def is_likely_newest_first(self) -> bool:
        if not self._probe:
            return self.is_reordering
        # logcli prints the newest line first unless it is told otherwise, and pauses between its batches.
        return self._probe.best_guess() or bool(self.unwrapper.loki_lines and not self._probe.has_risen)

    def count_lines(self, count: int) -> None:
        self.line += count
        self._report.totals.lines += count

    def text(self, text: str, is_log: bool, is_shipped: bool) -> list[Event]:
        """Read whole lines. The flags say what the input has shown itself to be."""
        has_key = is_shipped or has_json_key(text)
        holds_json = is_shipped or (has_key and has_json(text))
        self._has_seen_json |= holds_json
        if not (is_shipped or (holds_json and has_json_line(text))):
            return self._take(text, None, is_log, has_key)
        events = []
        for lines in self.unwrapper.lines(text, self.line, is_shipped):
            events += self.entries(lines, is_log, text.endswith("\n"))
        return events

    def csv(self, rows: CsvRows, text: str, at_end: bool) -> list[Event]:
        """Read whole lines of a CSV file."""
        before, entries = self.line, []
        for line, row in rows.feed(text, before, at_end):
            if row is None:
                self.unwrapper.fail(Source(self._name, line), "the row is cut off, or does not fit the header")
            elif entry := self.unwrapper.record(row, Source(self._name, line)):
                entry.is_from_store = True
                entries.append(entry)
        events = self.entries(entries)
        self.count_lines(max(before + text.count("\n") - self.line, 0))
        return events

    def notices(self) -> list[Event]:
        """Return the unwrapper's notices, unless they must wait behind lines that are held."""
        if self._store or not self.unwrapper.notices:
            return []
        if self._probe:
            self._held.append(self.unwrapper.take_notices())
        return self.unwrapper.take_notices()

    def entries(self, lines: Sequence[Entry | str], is_log: bool = True, ends: bool = True) -> list[Event]:
        """Read entries, each as one line."""
        self._has_seen_json = True
        notices = self.notices()
        if not lines:
            return notices
        if isinstance(self._store, SortedEntries):
            self.count_lines(len(lines))
            with self._on_disk():
                self._store.add(lines)
            return []
        text = "\n".join([each if isinstance(each, str) else each.as_line() for each in lines])
        # A record that could be unwrapped is whole, even as a last line without a newline.
        if ends or lines[-1] == "" or isinstance(lines[-1], Entry):
            text += "\n"
        events = notices + self._take(text, lines, is_log)
        if self._late_probe:
            events += self._check_late_entries(self._late_probe, _entries_among(lines))
        return events

    def _check_late_entries(self, probe: Probe, entries: list[Entry]) -> list[Event]:
        """Warn if entries need to be put in order, when the input already streams through."""
        if not entries:
            return []
        verdict = _need_sorting(entries) or probe.is_newest_first("\n".join(each.as_line() for each in entries))
        if verdict is not None:
            self._late_probe = None
        if verdict:
            self.unwrapper.incomplete("order", _BELOW_A_LOG)
        return self.notices()

    def _take(self, text: str, lines: Sequence[Entry | str] | None, is_log: bool, has_key: bool = True) -> list[Event]:
        """Read, hold or store a text. `lines` are what it was made from, unless it is plain."""
        before = self.line
        if not (self._probe or self._store):
            events = self._read(text, before, is_log, has_key)
            self.count_lines(self._log.last_line - before)
            return events
        if isinstance(self._store, SortedEntries):
            return self.entries(text.removesuffix("\n").split("\n"))
        self.count_lines(count_lines(text) + (not text.endswith("\n")))
        if self._store:
            with self._on_disk():
                self._store.add(text)
            return []
        assert self._probe
        self._held.append((text, before, is_log))
        self._held_lines += lines or text.split("\n")
        entries = _entries_among(lines or ())
        self._held_entries += entries
        verdict = True if _need_sorting(self._held_entries[-len(entries) - 1 :]) else self._probe.is_newest_first(text)
        return [] if verdict is None else self._decide(verdict)

    def _decide(self, reorders: bool) -> list[Event]:
        held, lines, entries = self._held, self._held_lines, self._held_entries
        self._probe, self._held, self._held_lines, self._held_entries = None, [], [], []
        if not reorders:
            self._late_probe = None if entries else Probe()
            return [event for each in held for event in (each if isinstance(each, list) else self._read(*each))]
        self.unwrapper.notices[:0] = [event for each in held if isinstance(each, list) for event in each]
        with self._on_disk():
            if any(entry.time or entry.order for entry in entries):
                self._store = SortedEntries()
                self._store.add(lines)
            else:
                self._store = ReversedText()
                for text, _, _ in (each for each in held if isinstance(each, tuple)):
                    self._store.add(text)
        return []

    def release(self) -> Iterator[list[Event]]:
        """Read all that is held, in order. What comes later streams through."""
        was_holding = self.is_holding
        if self._probe and was_holding:
            times = [entry.time for entry in self._held_entries if entry.time]
            steps = sum((earlier > later) - (earlier < later) for earlier, later in pairwise(times))
            yield self._decide(steps > 0 or self._probe.best_guess())
        if store := self._store:
            self.is_draining, line = True, self._first_line
            with self._on_disk():
                for block in store.blocks():
                    yield self._read(block, line, is_log=True)
                    line = self._log.last_line
            self.line, self._store, self.is_draining = max(line, self.line), None, False
            if isinstance(store, SortedEntries) and store.unordered:
                self.unwrapper.incomplete("order", _UNORDERED.format(store.unordered))
        self.unwrapper.note_missing_pages(counts_lines=was_holding)
        if notices := self.unwrapper.take_notices():
            yield notices

    def while_draining(self, batches: Iterator[list[Event]]) -> Generator[list[Event], None, list[Event]]:
        """Yield the batches of an input that was put in order, and return the others, to go with the checkpoint."""
        rest: list[Event] = []
        for events in batches:
            rest += events
            if self.is_draining:
                yield rest
                rest = []
        return rest

    def release_all(self) -> list[Event]:
        return list(chain.from_iterable(self.release()))

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        import sqlite3  # noqa: PLC0415

        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._store, self.is_draining = None, False
            why = f"cannot put it in order in the temporary directory: {cause_of(error)}; set TMPDIR to one with room"
            raise InputError(f"{self._name}: {why}") from None

    def _read(self, text: str, before: int, is_log: bool, has_key: bool = True) -> list[Event]:
        text = to_plain_layout(text, self._has_seen_json)
        others = self._read_other_logs(text, Source(self._name, before))
        if others and FIRST_LINE.search(text):
            events = self._read_among(others, text, before)
        else:
            events = self._log.feed(text, self._name, before) + others
        if is_log:
            events += self._json_after_log.look(text, self._name, before, has_key)
        return events

    def _read_among(self, others: list[Event], text: str, before: int) -> list[Event]:
        """Read a text, and put the events of its other logs where their lines are. Reads can end anywhere."""
        lines, done, events = list(StringIO(text, newline="\n")), 0, []
        for other in others:
            above = (other.source.line or before) - before - 1
            if above > done:
                events += self._log.feed("".join(lines[done:above]), self._name, before + done)
                done = above
            events.append(other)
        return events + self._log.feed("".join(lines[done:]), self._name, before + done)


def _entries_among(lines: Sequence[Entry | str]) -> list[Entry]:
    return [each for each in lines if isinstance(each, Entry)]


def _need_sorting(entries: list[Entry]) -> bool:
    """Say whether the entries come from a store, or show by their offsets that ties are in no order."""
    if any(entry.is_from_store and (entry.time or entry.order) for entry in entries):
        return True
    return any(
        earlier.time == later.time and earlier.origin == later.origin and earlier.order > later.order > 0
        for earlier, later in pairwise(entries)
        if earlier.order is not None and later.order is not None
    )
