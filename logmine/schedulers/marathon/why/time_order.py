"""Puts one app's events in the order of their times, since inputs come in any order."""

from copy import deepcopy
from operator import itemgetter

from logmine.model.events import Dequeued, Event, Queued, Rejection
from logmine.model.time import NEVER, SECOND, Instant
from logmine.schedulers.marathon.why.queue_history import QueueHistory, seen_at

# The latest events can still be reordered. Earlier ones are settled.
_UNSETTLED = 200
# Of an unbroken run of rejections, only the first few seconds and the last one can change a wait.
_FIRST_SECONDS = 3


class TimeOrder:
    def __init__(self, kept: int | None) -> None:
        self._settled, self._settles = QueueHistory(kept), kept is not None
        self._events: list[tuple[Instant, Event]] = []
        # A queue up to 1.3 has no time. What it lists is taken to be the latest, until a later one lacks the app.
        self._undated: list[Event] = []
        self._reached = self._snapshot_at = self._run_end_at = NEVER
        self._run_seconds: list[Instant] = []
        self._run_end: Rejection | None = None

    def add_rejection(self, event: Rejection, time: Instant) -> None:
        seconds = self._run_seconds
        if self._run_end is None or time < seconds[0]:
            self._end_run()
            self._run_seconds, self._run_end, self._run_end_at = [time], event, time
            self._keep(event)
        elif time >= self._run_end_at:
            self._run_end, self._run_end_at = event, time
            if len(seconds) < _FIRST_SECONDS and time // SECOND > seconds[-1] // SECOND:
                seconds.append(time)
                self._keep(event)

    def add_change(self, event: Event) -> None:
        self._end_run()
        if not event.in_snapshot:
            self._keep(event)
        elif isinstance(event, Queued):
            self._snapshot_at = seen_at(event)
            self._undated = [] if self._snapshot_at else [event]
            if self._snapshot_at:
                self._keep(event)
        elif self._undated and not isinstance(event, Dequeued):
            self._undated[1:] = [event]
        else:
            for each in (*self._undated, event):
                self._keep(each)
            self._undated = []

    def history(self) -> QueueHistory:
        history, last = deepcopy(self._settled), [self._timed(self._run_end)] if self._run_end else []
        for event in (*map(itemgetter(1), sorted(self._events + last, key=itemgetter(0))), *self._undated):
            history.add(event)
        return history

    def _timed(self, event: Event) -> tuple[Instant, Event]:
        """The parts of a snapshot stay together, and what has no time follows all that came before it."""
        if event.in_snapshot and event.at:
            return max(event.at, self._snapshot_at), event
        return event.at or self._reached, event

    def _end_run(self) -> None:
        if self._run_end:
            self._keep(self._run_end)
            self._run_end = None

    def _keep(self, event: Event) -> None:
        self._events.append(timed := self._timed(event))
        self._reached = max(self._reached, timed[0])
        if self._settles and len(self._events) > 2 * _UNSETTLED:
            self._events.sort(key=itemgetter(0))
            for _, each in self._events[:_UNSETTLED]:
                self._settled.add(each)
            del self._events[:_UNSETTLED]
