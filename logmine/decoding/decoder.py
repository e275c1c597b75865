"""From what an input yields to events."""

import time
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from functools import partial
from typing import Any

from msgspec import Struct, field

from logmine.decoding.documents import read_event, unexpected_shapes
from logmine.decoding.splitter import Splitter
from logmine.decoding.topic_log import TopicStream, topic_entries
from logmine.decoding.unopened_log import UnopenedLog
from logmine.errors import InputError
from logmine.inputs.items import (
    POLL_SECONDS,
    Document,
    InputItem,
    Messages,
    Opened,
    Paused,
    Poll,
    ReadPosition,
    only_new,
)
from logmine.logs.patterns import lazy_pattern
from logmine.logs.shippers.entries import LOG_TEXT
from logmine.logs.shippers.table import NO_FIELDS, Fields
from logmine.model.events import Event, Heartbeat, Source, event_id
from logmine.model.time import format_time
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.registry import LOG_FORMAT
from logmine.schedulers.shared.bundling import Bundler

# After this long without a word from the scheduler, what is open is written.
QUIET_SECONDS = 2.0
HEARTBEAT_SECONDS = 60.0
# How a saved event is told from a shipper's record, without parsing either.
_EVENT_KEY = lazy_pattern(rb'"schema"\s*:\s*\d')


class DecoderState(Struct):
    log: Any = None
    documents: ReaderState = field(default_factory=dict)
    # Of the input read last.
    line: int = 0
    # Of a topic: the writers of its log lines, and whether it holds saved events.
    streams: dict[str, TopicStream] = field(default_factory=dict)
    has_events: bool = False


class Decoder(Splitter):
    """Decodes a series of inputs, so that an attempt can span two files."""

    def __init__(
        self,
        zone: str | tzinfo | None,
        report: RunReport,
        state: DecoderState | None = None,
        bundler: Bundler | None = None,
        fields: Fields = NO_FIELDS,
    ) -> None:
        state = state or DecoderState()
        open_log = partial(LOG_FORMAT.reader, zone, report, state.log, bundler)
        self.log = open_log() if state.log else UnopenedLog(open_log)
        self._streams, self._has_events = state.streams, state.has_events
        # What is open is left to the next run.
        self.leaves_open = False
        self._heartbeat_due = time.monotonic() + HEARTBEAT_SECONDS
        super().__init__(self.log, state.documents, report, state.line, zone, fields)

    def state(self) -> DecoderState:
        """Return a view of the live state, to be serialised at once."""
        return DecoderState(self.log.state(self._line), self._documents, self._line, self._streams, self._has_events)

    def take(self, item: InputItem) -> Iterator[list[Event]]:
        if isinstance(item, Messages):
            yield self._messages(item)
        elif isinstance(item, Document):
            yield self._given_document(item)
        elif isinstance(item, Poll):
            yield self._poll(item)
        elif isinstance(item, Paused):
            yield from self._pause(item.size, item.fresh)
        else:
            yield from super().take(item)

    def _take_all(self, items: list[InputItem]) -> list[Event]:
        return [event for item in items for events in self.take(item) for event in events]

    def _given_document(self, document: Document) -> list[Event]:
        if not self._unwrapper.is_surely_shipped(document.content):
            return self.read_document(document.content, document.name)
        self.start(document.name)
        entries = self._unwrapper.document(document.content, Source(document.name))
        return self._feed.entries(entries) + self.end_input()

    def _messages(self, messages: Messages) -> list[Event]:
        """Read a topic's saved events and log lines."""
        if self._name != messages.name:
            self.resume(messages.name, ReadPosition(line=self._line, mode="shipped"))
        self._has_events = self._has_events or any(_EVENT_KEY.search(each.value) for each in messages.records)
        events: list[Event] = []
        lines = []
        for each in messages.records:
            if self._has_events and (_EVENT_KEY.search(each.value) or not self._is_log(each.value)):
                self.report.totals.lines += 1
                source = Source(f"{messages.name}[{each.partition}]@{each.offset}")
                events += read_event(each.value, source, self.report)
            else:
                lines.append(each)
        events += self._feed.entries(topic_entries(self._unwrapper, lines, self._streams))
        return events + self._unwrapper.take_notices()

    def check_topic(self) -> None:
        """Fail a topic that has ended, if it had records to unwrap and none could be."""
        if self._name.startswith("kafka://") and self._unwrapper.failures and not (self._streams or self._has_events):
            raise InputError(f"{self._name}: none of its records could be read")

    def _is_log(self, value: bytes) -> bool:
        """Say whether a message among saved events belongs to a log."""
        return bool(self._streams or LOG_TEXT.search(value.decode(errors="replace")))

    def catch_up(self) -> Iterator[list[Event]]:
        """Read what is held, if a followed file is at its end for now, or a pipe is plainly a live one."""
        if self._feed.is_holding and (self._opened.checkpoint or not self._feed.may_be_newest_first):
            events = yield from self._feed.while_draining(self._feed.release())
            self._move_checkpoint()
            yield events

    def _poll(self, poll: Poll) -> list[Event]:
        try:
            if callable(poll.content):
                with unexpected_shapes():
                    events = poll.content(self._documents)
            else:
                events = only_new([*self._take_all(poll.content), *self.flush()], poll.checkpoint)
        except InputError as error:
            named = InputError(f"{poll.name}: {error}")
            if not poll.repeats or self.report.health[poll.name].read_at is None:
                raise named from None
            self.report.retrying(poll.name, named)
            return []
        if not poll.is_partial:
            self.report.reached(poll.name)
        if poll.alive:
            self.report.servers.add(poll.name)
        self.report.totals.whole_inputs += 1
        self.report.totals.server_polls += not (isinstance(poll.content, list) and isinstance(poll.content[0], Opened))
        return events + self._heartbeat(poll)

    def _heartbeat(self, poll: Poll) -> list[Event]:
        """Return a heartbeat when one is due, so that a quiet cluster can be told from a dead one."""
        if poll.is_partial or not (poll.repeats and poll.alive) or time.monotonic() < self._heartbeat_due:
            return []
        self._heartbeat_due, now = time.monotonic() + HEARTBEAT_SECONDS, format_time(time.time_ns())
        identity = event_id(f"heartbeat {poll.name} {now}")
        return [Heartbeat(id=identity, time=now, scheduler=poll.alive, app_id=None, source=Source(poll.name))]

    def _pause(self, size: int, fresh: bool) -> Iterator[list[Event]]:
        """Note that a file which is being written ends in mid-line or mid-attempt. The next run finishes that."""
        yield from self.catch_up()
        half_a_line = self.position().offset < size
        self.leaves_open = fresh and (half_a_line or self.log.expects_more())
        if half_a_line or self.leaves_open:
            what = "line" if half_a_line else "attempt"
            self.report.warn("unfinished", f"{self._name}: its last {what} is unfinished, and waits for the next run")

    def flush(self, ended: bool = True) -> list[Event]:
        """Return the events of all that is open, since no more is coming, for now or for good."""
        # A log that is newest first is read only at its end, since all that is yet to come is older.
        is_early = self._feed.is_likely_newest_first or self._opened.checkpoint or self._opened.refused
        held = [] if is_early else self._feed.release_all()
        return held + self.log.flush() + (self._blocks.flush(ended) if self._blocks else [])

    def activity(self) -> object:
        """Return a value that changes whenever the scheduler says more, and not when other daemons do."""
        records = self.report.totals.log_records
        is_waiting = self._blocks or self._feed.is_holding
        return records, self.log.unfinished_size(), self._cutter.held, is_waiting and self._line


def flushing_when_quiet(
    decoder: Decoder, items: Iterable[InputItem], name: str = "-", sharers: int = 1
) -> Iterator[tuple[list[Event], bool]]:
    """Each batch, and whether the input is idle. A failure is reported, and ends it.

    Only time spent waiting for input counts as quiet, so a slow output changes nothing.
    `sharers` inputs wait in turn, and each sees its share of that time.
    """
    report = decoder.report
    quiet, activity = 0.0, decoder.activity()
    try:
        for item in items:
            if isinstance(item, bytes):
                report.reached(name)
            if not isinstance(item, float):
                yield from ((events, False) for events in decoder.take(item))
                continue
            if item >= POLL_SECONDS:
                yield from ((events, False) for events in decoder.catch_up())
            if activity != (activity := decoder.activity()):
                quiet = 0.0
            was_quiet, quiet = quiet >= QUIET_SECONDS, quiet + item * sharers
            if quiet >= QUIET_SECONDS and not was_quiet:
                yield decoder.flush(ended=False), True
            else:
                yield [], True
        decoder.check_topic()
    except InputError as error:
        report.lost(name, str(error))
        report.fail(error)
