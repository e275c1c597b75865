"""Follows each app through the launch queue, and writes one event for each change of state."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any

from logmine.logs.records import Record
from logmine.model.events import AppEvent, Backoff, Dequeued, Event, Placed, Queued, event_id
from logmine.model.time import SECOND, to_nanoseconds
from logmine.run_report import RunReport
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.join.state import Process, QueueEntry, source_of
from logmine.schedulers.marathon.syntax.facts import Fact

MAX_APPS = 10_000
_LATEST_LAUNCH_SECONDS = 660
_REMEMBERED_INSTANCES = 2_000
_REMEMBERED_ENDS = 100
_FIRST_STATES = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING")


class LaunchQueue:
    """Handles the records about the launch queue, and emits `queued`, `backoff`, `placed` and `dequeued` events."""

    def __init__(self, emit: Callable[[Event], object], report: RunReport) -> None:
        self._emit = emit
        self._report = report
        self._handlers: dict[str, Callable[[Process, Record, Fact, QueueEntry], None]] = {
            "queue": self._queue,
            "lacking": self._queue,
            "listening": self._listening,
            "deaf": self._matcher_removed,
            "idle": self._end("launched"),
            "stopped": self._end("stopped"),
            "running": self._running,
            "delay": self._delay,
            "undelay": self._undelay,
            "launch": self._launch,
            "stored": self._launch,
            "status": self._status,
        }
        self.kinds = self._handlers.keys()

    def handle(self, process: Process, record: Record, fact: Fact, offer_id: str | None) -> None:
        process.releases = releases.narrow(process.releases, fact.releases)
        app = fact.app
        if app is None:
            if fact.kind == "listening" and not fact.cut:
                process.other_matchers += 1
            elif fact.kind == "deaf" and not fact.cut:
                process.other_matchers = max(process.other_matchers - 1, 0)
            return
        wait = process.waits.get(app) or QueueEntry()
        before = wait.state, wait.listening
        self._handlers[fact.kind](process, record, fact, wait)
        if wait.state != "idle" or wait.since is None:
            wait.ended = None
        if wait.state != "idle":
            process.rejected_apps.pop(app, None)
        if wait == QueueEntry():
            process.waits.pop(app, None)
        else:
            process.waits[app] = wait
        if len(process.waits) > MAX_APPS:
            where = source_of(record).where
            self._report.warn("apps", f"{where}: over {MAX_APPS:,} apps wait; forgot the oldest", 1)
            process.waits = dict(list(process.waits.items())[MAX_APPS // 10 :])
            process.seen_from_start = False
            process.candidates = tuple(sorted(filter(process.waits.__contains__, process.candidates)))
            process.listeners = len([each for each in process.waits.values() if each.listening])
        if before != (wait.state, wait.listening):
            _update_candidates(process, app, wait, was_listening=before[1])

    def empty_queue(self, process: Process, record: Record, fact: Fact, cause: str) -> None:
        """End every wait of a process, since the queue lives only in the leader's memory."""
        waiting = [app for app, wait in process.waits.items() if wait.state != "idle"]
        for app in (*waiting, *sorted(process.rejected_apps)):
            self._emit(_event(Dequeued, process, record, fact, app, cause=cause))
        process.waits, process.rejected_apps = {}, {}
        process.candidates = ()
        process.listeners = process.other_matchers = 0

    def _start(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        # A wait counts from when the app can be placed, and a repeating message does not say when that was.
        wait.since = record.time if fact.kind != "lacking" or process.seen_from_start else None
        wait.state = "waiting"
        keys = {"count": wait.count, "start_known": wait.since is not None, "restart": fact.restart}
        self._emit(_event(Queued, process, record, fact, fact.app, **keys))

    def _queue(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        if not fact.count or fact.count < 0:
            return
        if wait.state == "idle":
            wait.count = fact.count
            self._start(process, record, fact, wait)
            return
        wait.count = max(wait.count or 0, fact.count)
        if fact.kind == "queue" and wait.state == "waiting" and wait.since is None and not wait.listening:
            wait.since = record.time

    def _listening(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        if wait.state != "waiting":
            self._start(process, record, fact, wait)
        elif wait.since is None and not wait.listening:
            wait.since = record.time
        wait.listening = True

    def _matcher_removed(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        wait.listening = False
        if wait.state == "waiting" or fact.app in process.rejected_apps:
            self._dequeue(process, record, fact, wait, None)

    def _end(self, cause: str) -> Callable[[Process, Record, Fact, QueueEntry], None]:
        """Return a handler that ends a wait with this cause."""

        def end(process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
            # The log may have begun after the wait did, but "no tasks left" proves that there was one.
            proves_a_wait = cause == "launched" and wait.since is None and not wait.listening
            if wait.state != "idle" or fact.app in process.rejected_apps or proves_a_wait:
                self._dequeue(process, record, fact, wait, cause)
            if cause == "stopped":
                wait.since = None

        return end

    def _dequeue(self, process: Process, record: Record, fact: Fact, wait: QueueEntry, cause: str | None) -> None:
        # `since` stays: from 1.4 to 1.7 the last launch is logged after the wait's end.
        wait.state, wait.ended = "idle", record.second
        wait.count = wait.delay = None
        if fact.app and record.second and not process.seen_from_start:
            process.just_dequeued = (*process.just_dequeued, fact.app)[-_REMEMBERED_ENDS:]
        process.rejected_apps.pop(fact.app or "", None)
        self._emit(_event(Dequeued, process, record, fact, fact.app, cause=cause))

    def _running(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        # It is also said while a restart waits. Later releases say when the app stops getting offers.
        was_rejected = fact.app in process.rejected_apps and releases.within(process.releases, releases.SERIAL)
        if was_rejected or (wait.state != "idle" and not wait.listening):
            self._dequeue(process, record, fact, wait, "launched")
        if wait.state == "idle":
            wait.since = None

    def _delay(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        if fact.seconds != 0 and (wait.state != "backoff" or fact.seconds not in (None, wait.delay)):
            wait.state = "backoff"
            wait.since = None
            wait.delay = fact.seconds
            self._emit(_event(Backoff, process, record, fact, fact.app, delay_seconds=fact.seconds))

    def _undelay(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        # Later releases activate the matcher, if there is anything to launch.
        if wait.state == "backoff" and wait.count and releases.within(process.releases, releases.SERIAL):
            self._start(process, record, fact, wait)

    def _launch(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        if fact.task is None:
            return
        requested = process.instances.get(fact.task)
        _remember_instance(process, fact.task, requested=fact.kind == "launch")
        if fact.count and fact.app in process.rejected_apps:
            # The log lacks the start of this wait, and only now says how many instances it is for.
            wait.state, wait.count = "waiting", fact.count
            self._emit(_event(Queued, process, record, fact, fact.app, count=fact.count, start_known=False))
        if fact.kind == "launch" or not requested:
            self._place(process, record, fact, wait)

    def _status(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        """Take the first status of a waiting app's new task as its launch, in the releases that log no launch."""
        if fact.task is None or fact.task in process.instances or not process.releases & releases.SILENT_LAUNCH:
            return
        _remember_instance(process, fact.task, requested=False)
        awaited = wait.state != "idle" or wait.since is not None or fact.app in process.rejected_apps
        if awaited and fact.task_state in _FIRST_STATES and not (fact.reconciled or fact.cut):
            self._place(process, record, fact, wait)
            if wait.count == 0 and not wait.listening:
                self._dequeue(process, record, fact, wait, "launched")
                wait.since = None

    def _place(self, process: Process, record: Record, fact: Fact, wait: QueueEntry) -> None:
        process.rejected_apps.pop(fact.app or "", None)
        if wait.count:
            wait.count -= 1
        if wait.ended and record.second and record.second - wait.ended > _LATEST_LAUNCH_SECONDS:
            # It is of a later wait, whose start the log has lost.
            wait.since = None
        since, now = to_nanoseconds(wait.since), to_nanoseconds(record.time)
        offer = next((offer for offer in process.offers.values() if offer.matched == fact.app), None)
        waited = (now - since) / SECOND if since is not None and now is not None and now >= since else None
        keys = {"instance_id": fact.task, "offer_id": offer and offer.id, "hostname": fact.host}
        placed = _event(Placed, process, record, fact, fact.app, requested_at=wait.since, wait_seconds=waited, **keys)
        if offer:
            offer.matched = None
            offer.launches.append(placed)
        else:
            self._emit(placed)


def note_rejection(process: Process, app: str) -> None:
    """Note a rejected app that is not known to wait, so that the end of its wait is written."""
    is_known = app in process.waits or app in process.just_dequeued
    if not is_known and len(process.rejected_apps) < MAX_APPS:
        process.rejected_apps[app] = None


def doubt_listeners(process: Process) -> None:
    """Stop counting on the waiting apps to get offers, because some log is missing. They stay candidates."""
    for wait in process.waits.values():
        wait.listening = False
    process.listeners = process.other_matchers = 0
    process.seen_from_start = False


def _event(kind: type[AppEvent], process: Process, record: Record, fact: Fact, app: str | None, **keys: Any) -> Any:
    identity = process.ordinals.identify(record.stamp, f"{kind.type} {app} {fact.task or fact.kind}")
    return kind(id=event_id(identity), time=record.time, app_id=app, source=source_of(record), **keys)


def _remember_instance(process: Process, task: str, requested: bool) -> None:
    process.instances[task] = requested
    if len(process.instances) > _REMEMBERED_INSTANCES:
        del process.instances[next(iter(process.instances))]


def _update_candidates(process: Process, app: str, wait: QueueEntry, was_listening: bool) -> None:
    if wait.listening and not was_listening:
        process.listeners += 1
    elif was_listening and not wait.listening:
        process.listeners -= 1
    apps = process.candidates
    itself = (app,) if wait.listening or wait.state == "waiting" else ()
    process.candidates = apps[: bisect_left(apps, app)] + itself + apps[bisect_right(apps, app) :]
    for offer in process.offers.values():
        if app not in offer.apps_changed_during_offer:
            offer.apps_changed_during_offer.append(app)
