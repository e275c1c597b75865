"""Puts one app's events in the order of their times, since inputs come in any order."""

from bisect import bisect_right
from collections.abc import Sequence
from copy import deepcopy
from operator import attrgetter, itemgetter

from logmine.cluster.coverage import LONGEST_SILENCE
from logmine.model.events import Dequeued, Event, Notice, Queued, Rejection
from logmine.model.time import FOREVER, NEVER, SECOND, Instant
from logmine.schedulers.marathon.why.queue_history import QueueHistory, seen_at

# The latest events can still be reordered. Earlier ones are settled.
_UNSETTLED = 200
# Of an unbroken run of rejections, only the first few seconds and the last one can change a wait.
_FIRST_SECONDS = 3


class TimeOrder:
    """Sorts one app's events by time, and keeps of its rejections only those that can change a wait."""

    def __init__(self, kept: int | None) -> None:
        self._settled = QueueHistory(kept)
        self._settles = kept is not None
        self._events: list[tuple[Instant, Event]] = []
        # A queue up to 1.3 has no time. What it lists is taken to be the latest, until a later one lacks the app.
        self._undated: list[Event] = []
        self._reached = self._snapshot_at = self._run_end_at = NEVER
        self._run_seconds: list[Instant] = []
        self._run_end: Rejection | None = None

    def add_rejection(self, event: Rejection, time: Instant) -> None:
        seconds = self._run_seconds
        if self._run_end is None or time < seconds[0] or time - self._run_end_at > LONGEST_SILENCE:
            self._end_run()
            self._run_seconds = [time]
            self._run_end, self._run_end_at = event, time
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

    def history(self, app: str, listings: Sequence[Notice]) -> QueueHistory:
        """Return the app's history at the end. `listings` are the dated replies of the queue, in order."""
        return Replay(self, app, listings).at(FOREVER)

    def unsettled(self) -> tuple[QueueHistory, list[tuple[Instant, Event]]]:
        """Return a copy of the history that is settled, and the events that follow it in order."""
        last = [self._timed(self._run_end)] if self._run_end else []
        events = sorted(self._events + last, key=itemgetter(0))
        return deepcopy(self._settled), [*events, *((FOREVER, each) for each in self._undated)]

    def _timed(self, event: Event) -> tuple[Instant, Event]:
        """Return an event with the time that it is sorted by.

        The parts of a snapshot stay together, and what has no time follows all that came before it.
        """
        if event.in_snapshot and event.at:
            return max(event.at, self._snapshot_at), event
        return event.at or self._reached, event

    def _end_run(self) -> None:
        if self._run_end:
            self._keep(self._run_end)
            self._run_end = None

    def _keep(self, event: Event) -> None:
        timed = self._timed(event)
        self._events.append(timed)
        self._reached = max(self._reached, timed[0])
        if self._settles and len(self._events) > 2 * _UNSETTLED:
            self._events.sort(key=itemgetter(0))
            for _, each in self._events[:_UNSETTLED]:
                self._settled.add(each)
            del self._events[:_UNSETTLED]


class Replay:
    """Plays one app's events through its history, as far as it is asked to."""

    def __init__(self, order: TimeOrder, app: str, listings: Sequence[Notice]) -> None:
        self._history, events = order.unsettled()
        # The next event is the last.
        self._upcoming = events[::-1]
        self._app, self._listings = app, listings
        self._next_listing = 0

    def at(self, time: Instant) -> QueueHistory:
        """Play the events up to this time, and return the history. Calls must not go back in time."""
        while self._upcoming and self._upcoming[-1][0] <= time:
            at, event = self._upcoming.pop()
            self._take_listings(before=at)
            self._history.add(event)
        self._take_listings(before=time)
        return self._history

    def _take_listings(self, before: Instant) -> None:
        history, listings = self._history, self._listings
        if not (listings and history.current_wait()):
            return
        index = max(self._next_listing, bisect_right(listings, history.last_change, key=attrgetter("at")))
        while index < len(listings) and listings[index].at < before and history.current_wait():
            extent = listings[index].extent or None
            is_listed = extent is not None and self._app in extent.members
            if is_listed or (extent and extent.scope is None):
                history.take_listing(listings[index], is_listed)
            index += 1
        self._next_listing = index
