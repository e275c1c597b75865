"""From what an input yields to events."""

import time
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from functools import partial
from typing import Any

from msgspec import Struct, field

from logmine.decoding.documents import unexpected_shapes
from logmine.decoding.splitter import Splitter
from logmine.decoding.unopened_log import UnopenedLog
from logmine.errors import InputError
from logmine.inputs.items import Document, InputItem, Messages, Opened, Paused, Poll, only_new
from logmine.model.events import Event, Heartbeat, Source, event_id
from logmine.model.time import format_time
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.registry import LOG_FORMAT
from logmine.schedulers.shared.splicing import Splicer

# After this long without a word from the scheduler, what is open is written.
QUIET_SECONDS = 2.0
HEARTBEAT_SECONDS = 60.0


class DecoderState(Struct):
    log: Any = None
    documents: ReaderState = field(default_factory=dict)
    # Of the input read last.
    line: int = 0


class Decoder(Splitter):
    """Decodes a series of inputs, so that an attempt can span two files."""

    def __init__(
        self,
        zone: str | tzinfo | None,
        report: RunReport,
        state: DecoderState | None = None,
        splicer: Splicer | None = None,
    ) -> None:
        state = state or DecoderState()
        open_log = partial(LOG_FORMAT.reader, zone, report, state.log, splicer)
        self.log = open_log() if state.log else UnopenedLog(open_log)
        # What is open is left to the next run.
        self.leaves_open = False
        self._heartbeat_due = time.monotonic() + HEARTBEAT_SECONDS
        super().__init__(self.log, state.documents, report, state.line, zone)

    def state(self) -> DecoderState:
        """Return a view of the live state, to be serialised at once."""
        return DecoderState(self.log.state(self._line), self._documents, self._line)

    def take(self, item: InputItem) -> list[Event]:
        if isinstance(item, Messages):
            self.report.totals.lines += len(item.records)
            messages = ((value, Source(f"{item.name}[{part}]@{at}")) for part, at, value in item.records)
            return [event for message in messages for event in self.read_event(*message)]
        if isinstance(item, Document):
            return self.read_document(item.content, item.name)
        if isinstance(item, Poll):
            return self._poll(item)
        if isinstance(item, Paused):
            self._pause(item.size, item.fresh)
        return super().take(item)

    def _poll(self, poll: Poll) -> list[Event]:
        try:
            if callable(poll.content):
                with unexpected_shapes():
                    events = poll.content(self._documents)
            else:
                events = only_new(
                    [*(e for each in poll.content for e in self.take(each)), *self.flush()], poll.checkpoint
                )
        except InputError as error:
            named = InputError(f"{poll.name}: {error}")
            if not poll.repeats or self.report.health[poll.name].read_at is None:
                raise named from None
            self.report.retrying(poll.name, named)
            return []
        self.report.reached(poll.name)
        if poll.alive:
            self.report.servers.add(poll.name)
        self.report.totals.whole_inputs += 1
        self.report.totals.server_polls += not (isinstance(poll.content, list) and isinstance(poll.content[0], Opened))
        return events + self._heartbeat(poll)

    def _heartbeat(self, poll: Poll) -> list[Event]:
        """Return a heartbeat when one is due, so that a quiet cluster can be told from a dead one."""
        if not (poll.repeats and poll.alive) or time.monotonic() < self._heartbeat_due:
            return []
        self._heartbeat_due, now = time.monotonic() + HEARTBEAT_SECONDS, format_time(time.time_ns())
        identity = event_id(f"heartbeat {poll.name} {now}")
        return [Heartbeat(id=identity, time=now, scheduler=poll.alive, app_id=None, source=Source(poll.name))]

    def _pause(self, size: int, fresh: bool) -> None:
        """Note that a file which is being written ends in mid-line or mid-attempt. The next run finishes that."""
        half_a_line = self.position().offset < size
        self.leaves_open = fresh and (half_a_line or self.log.expects_more())
        if half_a_line or self.leaves_open:
            what = "line" if half_a_line else "attempt"
            self.report.warn("unfinished", f"{self._name}: its last {what} is unfinished, and waits for the next run")

    def flush(self, ended: bool = True) -> list[Event]:
        """Return the events of all that is open, since no more is coming, for now or for good."""
        return self.log.flush() + (self._blocks.flush(ended) if self._blocks else [])

    def activity(self) -> object:
        """Return a value that changes whenever the scheduler says more, and not when other daemons do."""
        records = self.report.totals.log_records
        return records, self.log.unfinished_size(), self._cutter.held, self._blocks and self._line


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
                yield decoder.take(item), False
                continue
            if activity != (activity := decoder.activity()):
                quiet = 0.0
            was_quiet, quiet = quiet >= QUIET_SECONDS, quiet + item * sharers
            yield decoder.flush(ended=False) if quiet >= QUIET_SECONDS and not was_quiet else [], True
    except InputError as error:
        report.lost(name, str(error))
        report.fail(error)
