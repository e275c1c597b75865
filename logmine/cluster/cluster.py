"""One scheduler in one cluster: its coverage, its clock and its state. Every answer reads this."""

from collections.abc import Collection, Iterator
from typing import Generic, TypeVar

from logmine.cluster.coverage import LONGEST_SILENCE, LONGEST_SILENCE_OF_A_SERVER, AsOf, Coverage
from logmine.cluster.cutoff import Cutoff
from logmine.cluster.snapshots import Batch, NodeSet, SnapshotOrder
from logmine.cluster.state import ClusterState, Detail
from logmine.cluster.waits import WAITING, AppHistory, Period, Wait, mark_unconfirmed
from logmine.model.diagnosis import AppDiagnosis, Gap
from logmine.model.events import Capacity, Event, Heartbeat, Notice, Queued, Rejection
from logmine.model.time import NEVER, Instant, instant, span_between

State = TypeVar("State", bound=ClusterState)


class Cluster(Generic[State]):
    def __init__(self, name: str | None, scheduler: str, state: State, asked_for: Instant = NEVER) -> None:
        """`asked_for`: what happened after this time is left out."""
        self.name, self.scheduler, self.coverage = name, scheduler, Coverage()
        self.state, self._order = state, SnapshotOrder()
        self._cutoff = Cutoff(asked_for) if asked_for else None
        self.only_rejections = True
        # The names of the inputs that its replies and lists came from.
        self.sources: set[str] = set()
        self.nodes = NodeSet()
        # The id of each dump whose time is exact. Two of one instant are of two clusters.
        self.exact_dumps: dict[str | None, str] = {}

    @property
    def has_snapshots(self) -> bool:
        return self.state.has_snapshots

    def add(self, batch: Batch) -> None:
        events = [*batch.events, batch.listing] if batch.listing else batch.events
        types = set(map(type, events))
        self.only_rejections = self.only_rejections and types <= {Rejection}
        self._record_times(events, types)
        if self.state.has_snapshots:
            self._order.add(batch)
            if self._order.is_full:
                self.take_in_held()
        else:
            self._take_in(batch)

    def _record_times(self, events: list[Event], types: Collection[type]) -> None:
        coverage = self.coverage
        replies = [event for event in events if event.source.line is None]
        times = {event.time for event in events if type(event) is not Notice} if Notice in types else None
        times = {event.time for event in events} if times is None else times
        for event in replies:
            self.sources.add(event.source.input)
            if isinstance(event, Notice) and event.extent and event.time and "agents" not in event.extent.kinds:
                times.add(event.time)
                if event.extent.is_dated:
                    coverage.clock_read_at = max(coverage.clock_read_at, event.at)
                    coverage.fetched_by = max(coverage.fetched_by, event.at.later(event.extent.slack))
            elif isinstance(event, Queued) and event.counters and event.counters.last_offer:
                times.add(event.counters.last_offer.text)
                coverage.clock_read_at = max(coverage.clock_read_at, event.counters.last_offer)
            elif isinstance(event, Heartbeat | Capacity) and event.time:
                coverage.clock_read_at = max(coverage.clock_read_at, event.at)
                if isinstance(event, Heartbeat):
                    coverage.polled_at = max(coverage.polled_at, event.at)
        if len(replies) < len(events):
            last_line = next((each.at for each in reversed(events) if each.time and not each.in_snapshot), NEVER)
            coverage.clock_read_at = max(coverage.clock_read_at, last_line)
        coverage.record(times)

    def take_in_held(self) -> None:
        """Give the state the lists that were held to be put in order. It is called before any answer."""
        for batch in self._order.take():
            self._take_in(batch)

    def _take_in(self, batch: Batch) -> None:
        if self._cutoff and batch.listing:
            self.state.add(self._cutoff.of_snapshot(batch.events, batch.listing))
        elif self._cutoff:
            self.state.add(list(self._cutoff.of_stream(batch.events)))
        else:
            self.state.add([*batch.events, batch.listing] if batch.listing else batch.events)

    def as_of(self, present: Instant = NEVER, is_polled: bool = False) -> AsOf:
        """Return the time to answer for, which never lies in a silence that is too long for this scheduler.

        `present` is given if its input is followed, or if its server `is_polled` and has just answered.
        """
        coverage, last = self.coverage, self.coverage.last_seen
        if self._cutoff and (self._cutoff.at <= last or is_polled):
            return AsOf(self._cutoff.at, coverage, is_current=self._cutoff.at > last)
        if is_polled:
            return AsOf(max(present, last), coverage, is_current=True, was_asked=True)
        is_current = coverage.polled_at > NEVER and last - coverage.polled_at <= LONGEST_SILENCE_OF_A_SERVER
        if present and last and not self.is_overdue(present):
            return AsOf(max(present, last), coverage, is_current)
        is_dated = coverage.clock_read_at > NEVER and last - coverage.clock_read_at <= LONGEST_SILENCE
        slack = span_between(last, coverage.fetched_by) or 0.0
        return AsOf(last, coverage, is_current, is_dated, slack=slack)

    def is_overdue(self, present: Instant) -> bool:
        """Return whether a followed scheduler has been silent for longer than it is when all is well."""
        coverage = self.coverage
        is_server = coverage.polled_at > NEVER and coverage.last_seen - coverage.polled_at <= LONGEST_SILENCE
        longest = LONGEST_SILENCE_OF_A_SERVER if is_server else LONGEST_SILENCE
        return coverage.last_seen > NEVER and present - coverage.last_seen > longest

    def diagnose(self, as_of: AsOf, detail: Detail) -> Iterator[AppDiagnosis]:
        for entry in self.state.diagnose(as_of, detail):
            entry.cluster = self.name
            if entry.is_stuck and not entry.is_confirmed:
                mark_unconfirmed(entry, entry.waits[-1].end)
            if entry.timeline:
                first = instant(entry.timeline[0].time)
                gaps = (gap for gap in self.coverage.gaps(first, as_of.now) if gap[0] >= first)
                entry.gaps = [Gap(start.text, end.text, self.name, self.scheduler) for start, end in gaps]
            yield entry

    def wait_history(self, as_of: AsOf) -> Iterator[AppHistory]:
        """Yield each app's waits. One that goes on ends with the cause that `diagnose` gives it."""
        histories = list(self.state.wait_history(as_of))
        if not any(each.waits and each.waits[-1].outcome == WAITING for each in histories):
            yield from histories
            return
        present = {each.app_id: each for each in self.diagnose(as_of, Detail(with_fixes=False, in_full=False))}
        for history in histories:
            entry = present.get(history.app_id) if history.app_id or len(present) == 1 else None
            if entry and entry.is_stuck and history.waits and history.waits[-1].outcome == WAITING:
                _end_with(history.waits[-1], entry, as_of.now)
            yield history


def _end_with(wait: Wait, entry: AppDiagnosis, now: Instant) -> None:
    wait.age = entry.waited_seconds
    if wait.periods and wait.periods[-1].cause == entry.cause:
        return
    # With no earlier finding, the present one is all that is known of the whole wait.
    start = max(instant(entry.last_offer_at), wait.periods[-1].start) if wait.periods else wait.start
    wait.periods.append(Period(start=start, last=now, cause=entry.cause, verdict=entry.verdict))
