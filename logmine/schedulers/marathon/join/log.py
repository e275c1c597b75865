"""The core: log text in, events out. It does no I/O and reads no clock."""

from datetime import tzinfo
from typing import Any

import msgspec
from msgspec import Struct, field

from logmine.inputs.items import MAX_DEPTH
from logmine.logs.framer import Framer
from logmine.logs.records import Record
from logmine.logs.state import FramerState
from logmine.model.events import EMPTY_QUEUE, LEADER_GONE, Event, Heartbeat, event_id, notice
from logmine.run_report import RunReport
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.join.attempts import Attempts
from logmine.schedulers.marathon.join.closing import Closing
from logmine.schedulers.marathon.join.launch_queue import LaunchQueue, doubt_listeners, note_rejection
from logmine.schedulers.marathon.join.state import OpenOffer, Process, note_want, source_of
from logmine.schedulers.marathon.syntax.facts import Fact
from logmine.schedulers.marathon.syntax.messages import (
    HARMLESS_START,
    LONGEST_WITHOUT_DUMP,
    SHAPES,
    TOO_DEEP,
    read_long_shape,
    read_message,
    without_unread_text,
)
from logmine.schedulers.marathon.syntax.wordings import REJECTING, REJECTION_KINDS, TELLTALE, VOCABULARY
from logmine.schedulers.shared.bundling import Bundler

MAX_PROCESSES = 1_000
# Seconds that the next file may start before the last one ended, and still be its continuation.
_OVERLAP = 5
# The same within one input, where a clock may also have been corrected.
_STEP_BACK = 120

# After weeks without a word, or a line with a wrong date, nothing is known to wait any more.
_STEP_AHEAD = 20 * 86_400
# Marathon reconciles its tasks every ten minutes, so after a longer pause between two files one may be missing.
_LONGEST_SILENCE = 900

_REJECTING_LOGGERS = ("mesosphere.mesos.ResourceMatcher", "mesosphere.marathon.tasks.PortsMatcher")
_DUMPING_LOGGERS = ("mesosphere.mesos.TaskBuilder", "mesosphere.mesos.RunSpecOfferMatcher")


class LogState(Struct):
    framer: FramerState = field(default_factory=FramerState)
    processes: dict[str, Process] = field(default_factory=dict)
    # The first stamp of the input, or of the one before while `new_input` is set.
    input_began: str | None = None
    new_input: bool = True


class MarathonLog:
    """Turns the text of a Marathon log into events. Its state can be saved, and passed back as `saved`."""

    def __init__(
        self, zone: str | tzinfo | None, report: RunReport, saved: Any = None, bundler: Bundler | None = None
    ) -> None:
        self._state = state = msgspec.convert(saved or {}, LogState, str_keys=True)
        self._report = report
        self._framer = Framer(VOCABULARY, zone, report, state.framer)
        self._processes = state.processes
        self._events: list[Event] = []
        self._bundler = bundler
        closing = Closing(self._events, bundler)
        self._attempts = Attempts(closing, report, state.processes)
        self._launch_queue = LaunchQueue(self._events.append, report)
        self._handlers = {
            **self._attempts.handlers,
            **dict.fromkeys(self._launch_queue.kinds, self._launch_queue.handle),
            "batch": self._on_batch,
            "revive": lambda process, record, *_: note_want(process, record),
            "banner": self._on_banner,
            "elected": self._on_leadership,
            "defeated": self._on_leadership,
            "aside": lambda *_: None,
        }

    def state(self, line: int) -> LogState:
        """Return the live state after `line` lines of the input. It is no copy, so serialise it at once."""
        self._framer.forget_before(line)
        for process in self._processes.values():
            # Sorted, because states are compared as bytes.
            process.rejected_apps = dict.fromkeys(sorted(process.rejected_apps))
        for unfinished in self._state.framer.open.values():
            text = "\n".join(unfinished.parts)
            needed = without_unread_text(text)
            if needed != text:
                unfinished.parts = needed.split("\n")
        return self._state

    def feed(self, text: str, name: str, line: int) -> list[Event]:
        """Read whole lines in the plain layout, which follow `line` lines of the input `name`, and return events."""
        self._read(self._framer.feed(text, name, line))
        return self._take_events()

    @property
    def last_line(self) -> int:
        return self._framer.line

    def unfinished_size(self) -> int:
        return sum(record.size for record in self._state.framer.open.values())

    def expects_more(self) -> bool:
        """Return whether the log has stopped in the middle of a record or of an offer."""
        processes = [each for each in self._processes.values() if each.expects_closers]
        offers = [offer for each in processes for offer in (each.lines_without_offer, *each.offers.values())]
        unsent = any(not attempt.sent for offer in offers for attempt in (*offer.pending, *offer.closed))
        return unsent or bool(self._state.framer.open) or any(offer.launches for offer in offers)

    def next_input(self, lines_read: int) -> None:
        self._framer.next_input(lines_read)
        self._state.new_input = True

    def flush(self, torn_line: int | None = None) -> list[Event]:
        """Return the events of all that is open, without forgetting it. The input is quiet, and may go on."""
        self._read(self._framer.flush(torn_line))
        for process in self._processes.values():
            self._attempts.close_all(process, keep=True)
        return self._take_events()

    def end_records(self, torn_line: int) -> list[Event]:
        """End the open records and return their events. The input ended in mid-line, so none goes on in the next."""
        self._read(self._framer.flush(torn_line))
        return self._take_events()

    def skim(self, text: str, name: str, line: int) -> None:
        """Update the lasting state from selected lines, and forget the offers of the processes that wrote them."""
        records = [*self._framer.feed(text, name, line), *self._framer.flush()]
        self._read(records)
        self._events.clear()
        self._state.framer.skipped.clear()
        for key in {record.origin.key for record in records} & self._processes.keys():
            process = self._processes[key]
            process.offers, process.just_finished = {}, None
            process.lines_without_offer = OpenOffer(ordinals=process.lines_without_offer.ordinals)

    def _take_events(self) -> list[Event]:
        events = self._bundler.bundled(self._events) if self._bundler else self._events.copy()
        self._events.clear()
        return events

    def _read(self, records: list[Record]) -> None:
        """Join the records, and report the framer's damaged lines in their places among them."""
        start = 0
        while self._framer.damaged:
            before, source = self._framer.damaged.pop(0)
            self._join(records[start:before])
            self._events.append(self._report.unreadable(source, "a damaged line that may hold a rejection"))
            start = before
        self._join(records[start:] if start else records)

    def _join(self, records: list[Record]) -> None:
        """Parse each record, and pass its fact to the handler of its kind. This is the hot loop."""
        processes, handlers, state = self._processes, self._handlers, self._state
        foreign = offers = 0
        origin = second = process = None
        fact: Fact | None
        for record in records:
            shape, offer_id = record.message, record.key
            if len(shape) > LONGEST_WITHOUT_DUMP:
                fact = read_long_shape(shape, offer_id) if offer_id else None
            elif offer_id:
                fact = SHAPES[shape]
            else:
                fact = None if record.cut or "?" in shape else SHAPES.get(shape)
            if fact is None or fact.cut or not fact.releases:
                fact, offer_id = self._read_whole(record)
            if record.origin is not origin or record.second != second or process is None:
                if state.new_input and record.stamp:
                    self._begin_input(record)
                process = processes.get(record.origin.key) or self._new_process(record, fact)
                if process is None:
                    foreign += 1
                    continue
                if record.second != process.second:
                    process = self._reset_on_time_jump(process, record)
                    self._tick(process, record)
                origin = None if state.new_input else record.origin
                second = record.second
            if fact is not None:
                if offer_id or fact.kind in REJECTION_KINDS:
                    offers += 1
                    process.last_offer_at = record.time or process.last_offer_at
                    if not process.seen_from_start and fact.app and fact.kind in REJECTION_KINDS:
                        note_rejection(process, fact.app)
                handlers[fact.kind](process, record, fact, offer_id)
        self._report.totals.log_records += len(records) - foreign
        self._report.totals.offer_records += offers

    def _read_whole(self, record: Record) -> tuple[Fact | None, str | None]:
        """Return the fact and the offer id of a record that the quick lookup did not settle."""
        if record.key:
            record.message, record.key = record.text, None
        fact, offer_id = read_message(record.message, record.cut)
        if fact is None and record.stamp and record.logger not in _REJECTING_LOGGERS:
            return None, None
        if fact is None or not fact.releases or fact.fragment:
            fact = self._screen(record, fact)
        return fact, offer_id

    def _screen(self, record: Record, fact: Fact | None) -> Fact | None:
        """Return the fact of a fragment that Marathon wrote. Report any other record that looks like a rejection."""
        rejecting = record.logger in _REJECTING_LOGGERS
        if fact and fact.fragment:
            from_marathon = rejecting or record.logger in _DUMPING_LOGGERS or (record.cut and len(record.message) > 1)
            return fact if from_marathon and not record.stamp else None
        suspect = rejecting and record.level != "DEBUG"
        if not record.stamp:
            suspect |= record.logger in _DUMPING_LOGGERS or bool(record.logger and TELLTALE.search(record.message))
        if suspect or (fact and record.message.startswith(REJECTING)):
            why = "is cut off" if record.cut or not record.stamp else "has a wording that logmine does not know"
            if fact is TOO_DEEP:
                why = f"is nested past the limit of {MAX_DEPTH} levels"
            header = f"[{record.stamp}] {record.level} " if record.stamp else ""
            suffix = f" ({record.logger}:{record.thread or 0})" if record.logger else ""
            text = header + record.message + suffix
            self._events.append(self._report.unreadable(source_of(record), f"what may be a rejection {why}", text))
        return None

    def _new_process(self, record: Record, fact: Fact | None) -> Process | None:
        """Add and return the record's process, if the record says something that only Marathon says."""
        is_about_offers = fact and (fact.kind in REJECTION_KINDS or fact.kind == "stump")
        has_marathon_logger = record.logger and record.logger.startswith(("mesosphere.marathon.", "akka.actor"))
        if not (
            is_about_offers
            or has_marathon_logger
            or (fact and (record.logger or "mesosphere.").startswith("mesosphere."))
        ):
            return None
        if len(self._processes) >= MAX_PROCESSES:
            where = f"{record.input}:{record.line}"
            self._report.warn("processes", f"{where}: over {MAX_PROCESSES:,} Marathon processes; forgot the oldest", 1)
            self._attempts.close_all(self._processes.pop(next(iter(self._processes))))
        process = self._processes[record.origin.key] = Process(record.origin.program)
        return process

    def _begin_input(self, record: Record) -> None:
        """Take the first record of an input. If it goes back in time, the input starts anew and continues no series."""
        state, process = self._state, self._processes.get(record.origin.key)
        if process and process.second is not None and record.second is not None:
            starts_over = record.stamp <= (state.input_began or "") and record.second <= process.second
            if starts_over or record.second < process.second - _OVERLAP:
                for each in self._processes.values():
                    self._attempts.close_all(each)
                self._processes.clear()
            elif record.second > process.second + _LONGEST_SILENCE:
                doubt_listeners(process)
        state.input_began, state.new_input = record.stamp, False

    def _reset_on_time_jump(self, process: Process, record: Record) -> Process:
        """Return the process, or a fresh one if its time has jumped.

        `zcat syslog.*` joins the newest file first, and who waited later says nothing of who waited before.
        """
        step = record.second - process.second if record.stamp and record.second and process.second else 0
        if -_STEP_BACK <= step <= _STEP_AHEAD:
            return process
        self._attempts.close_all(process)
        process = self._processes[record.origin.key] = Process(process.program)
        return process

    def _tick(self, process: Process, record: Record) -> None:
        """Move a process on to the record's second: expire old attempts, and emit a heartbeat each minute."""
        second = record.second
        if second is None:
            return
        process.second = second
        process.just_dequeued = ()
        self._attempts.expire(process, second)
        minute = second // 60
        last = process.heartbeat_minute
        if record.stamp and (last is None or minute not in (last, last - 1)):
            process.heartbeat_minute = minute
            # Only the message's start: the rest may be a command line, and an id must not be a hash of a password.
            identity = f"heartbeat {record.stamp} {record.text[:HARMLESS_START].split()[:3]}"
            self._events.append(
                Heartbeat(
                    id=event_id(identity),
                    time=record.time,
                    app_id=None,
                    source=source_of(record),
                    last_offer_at=process.last_offer_at,
                    wanted_offers_at=process.wanted_offers_at,
                )
            )

    def _on_batch(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        process.releases = releases.narrow(process.releases, fact.releases)
        process.last_offer_at = record.time or process.last_offer_at
        self._attempts.close_all(process)

    def _on_banner(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        for key, earlier in list(self._processes.items()):
            if earlier.program == process.program:
                self._attempts.close_all(earlier)
                self._launch_queue.empty_queue(earlier, record, fact, "restart")
                if earlier.last_offer_at:
                    self._emit_notice(LEADER_GONE, record)
                if earlier is not process:
                    del self._processes[key]
        process.releases = fact.releases
        process.seen_from_start = True
        process.last_offer_at = None

    def _on_leadership(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        process.releases = releases.narrow(process.releases, fact.releases)
        if fact.kind == "defeated":
            self._attempts.close_all(process)
            self._launch_queue.empty_queue(process, record, fact, "leadership_lost")
            self._emit_notice(LEADER_GONE, record)
        else:
            self._emit_notice(EMPTY_QUEUE, record)
        process.seen_from_start = True

    def _emit_notice(self, what: str, record: Record) -> None:
        self._events.append(notice(what, source_of(record), record.stamp, time=record.time))
