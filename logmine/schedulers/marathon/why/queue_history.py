"""One Marathon app's way through the queue: its state, and its waits."""

from msgspec import Struct
from msgspec.structs import replace

from logmine.cluster.coverage import AsOf
from logmine.cluster.waits import UNKNOWN, WAITING, Wait, Waits, merge_overlapping
from logmine.model.diagnosis import KEPT_WAITS, State
from logmine.model.events import Backoff, Dequeued, Event, Notice, Placed, Queued, Rejection
from logmine.model.time import NEVER, Instant, instant, span_between

# A wait that a new leader takes up within this many seconds is the same wait.
_FAILOVER_SECONDS = 600
# An offer that was already being matched can be refused just after the last launch.
STRAGGLER_SECONDS = 1.0
# Marathon's default for the longest back-off, and the time that an app gets to show that it waits after one.
_LONGEST_BACKOFF_SECONDS = 3_600
_AFTER_BACKOFF_SECONDS = 60

# So many back-offs make a crash loop, if the tasks ran for less than this between them.
_CRASH_LOOP = 3
_LONGEST_RUN_SECONDS = 900
_MOST_LAUNCHES = 10_000
_LEADER_GONE = ("restart", "leadership_lost")


def seen_at(event: Queued) -> Instant:
    """Return the last time at which an event shows its app waiting.

    A snapshot's time is when the wait began, and the wait lasted at least until its last offer.
    """
    return max(event.at, instant(event.counters.last_unused_offer_at if event.counters else None))


class _Crashes(Struct):
    """Back-offs that follow each other closely."""

    wait: Wait
    # The times of the last few, and the length of the last.
    times: list[Instant]
    delay: float = 0.0
    count: int = 0
    has_launches: bool = False


class QueueHistory:
    """Follows one app's state and waits through its events, which must come in order. It keeps `kept` waits."""

    def __init__(self, kept: int | None = KEPT_WAITS) -> None:
        self._kept = kept
        self._state: State = "gone"
        self._changed_at = NEVER
        self.waits = Waits(kept)
        self._to_launch: int | None = None
        self._placed_at: Instant | None = None
        self._refused_at = NEVER
        self._leader: str | None = None
        self.queued: Queued | None = None
        self.backoff: Backoff | None = None
        self.backoff_times: list[Instant] = []
        self._crashes: list[_Crashes] = []
        # A reply that has no time lists it, so it is taken to wait at present.
        self._is_listed_now = False
        self.placed = 0
        # When it last got room on each host.
        self.placed_on: dict[str, Instant] = {}
        # The hosts of its launches in the wait before this one, and in this one. Older tasks may well be gone.
        self._launches: tuple[list[str | None], list[str | None]] = [], []
        self.backing_off_since = NEVER
        self.seen_at = NEVER
        self._was_dequeued = False

    @property
    def state(self) -> State:
        return "placed" if self._state == "waiting" and self._is_served() else self._state

    @property
    def may_lack_instances(self) -> bool:
        """Return whether it counts as placed by a launch alone, with no word on how many it had to launch."""
        if self.state != "placed":
            return False
        return self._to_launch is None if self._open else not (self.queued or self._was_dequeued)

    @property
    def last_change(self) -> Instant:
        return max(self._changed_at, self._refused_at)

    @property
    def instances_waiting(self) -> int | None:
        return self._to_launch if self._open and self._to_launch and self._to_launch > 0 else None

    @property
    def recent_launches(self) -> list[str | None]:
        """Return the host of each task that it has launched of late, or None where the log does not name it."""
        return [*self._launches[0], *self._launches[1]]

    def state_at(self, now: Instant) -> State:
        if self.state == "backoff" and self._backoff_is_over(now):
            return "waiting" if self._open else "gone"
        return self.state

    def _backoff_is_over(self, now: Instant) -> bool:
        backoff = self.backoff
        delay = (backoff and backoff.delay_seconds) or _LONGEST_BACKOFF_SECONDS
        return (span_between(backoff.at if backoff else NEVER, now) or 0) > delay + _AFTER_BACKOFF_SECONDS

    def current_wait(self) -> Wait | None:
        return self._open if self.state in ("waiting", "backoff") else None

    @property
    def crashes(self) -> int:
        """Return how many back-offs have followed each other closely of late."""
        return self._crashes[-1].count if self._crashes else 0

    def launched_crashes(self, now: Instant) -> int:
        """Return the back-offs of its present crash loop, if the input shows tasks launched in it."""
        return self.crashes if self.keeps_crashing(now) and self._crashes[-1].has_launches else 0

    def keeps_crashing(self, now: Instant) -> bool:
        if self.crashes < _CRASH_LOOP:
            return False
        # It has not yet run for longer than it did between its last failures.
        times, delay = self._crashes[-1].times, self._crashes[-1].delay
        pace = (span_between(times[0], times[-1]) or 0) + delay + _AFTER_BACKOFF_SECONDS
        return (span_between(times[-1], now) or 0) <= max(min(pace, _LONGEST_BACKOFF_SECONDS), delay)

    def crash_loops(self, now: Instant) -> list[Wait]:
        """Return each crash loop as a wait, from its first back-off to the launch after its last."""
        loops = []
        for each in (each for each in self._crashes if each.count >= _CRASH_LOOP):
            released = each.times[-1].later(each.delay)
            if each is self._crashes[-1] and self.state_at(now) in ("waiting", "backoff") and self.keeps_crashing(now):
                loops.append(replace(each.wait, end=NEVER))
            elif NEVER < each.wait.end <= released.later(_AFTER_BACKOFF_SECONDS):
                loops.append(replace(each.wait, outcome="placed"))
            else:
                loops.append(replace(each.wait, end=min(released, now), outcome=UNKNOWN))
        return loops

    def interrupted_wait(self, last_offer_at: Instant) -> Wait | None:
        """Return the last wait if it ended with its leader, and no other has worked long enough to take it up."""
        last = self.waits.ended[-1] if self.waits.ended and self._state == "gone" else None
        if last and last.outcome in _LEADER_GONE:
            return last if (span_between(last.end, last_offer_at) or 0) <= _FAILOVER_SECONDS else None
        return None

    def all_waits(self, as_of: AsOf) -> list[Wait]:
        """Return its waits in order, not yet cut at the gaps. A crash loop is one wait."""
        waits = [each.copy() for each in (*self.waits.ended, *self.waits.open.values())]
        queued = self.queued
        if self._open and self.state == "placed":
            waits[-1].end, waits[-1].outcome = self._placed_at or NEVER, "placed"
        elif self._open and queued and queued.in_snapshot and (as_of.is_current or self._is_listed_now):
            waits[-1].state(queued.at, as_of.now)
        if loops := self.crash_loops(as_of.now):
            return merge_overlapping([*waits, *loops])
        return waits

    @property
    def _open(self) -> Wait | None:
        return self.waits.open.get("")

    def _is_served(self) -> bool:
        """Return whether every instance has been launched. An input can lack the event that ends a wait."""
        return self._placed_at is not None and self._placed_at >= self._refused_at and not self._to_launch

    def _is_stale(self, time: Instant) -> bool:
        """Return whether a time is from before the last change of state."""
        return NEVER < time < self._changed_at

    def _change(self, state: State, time: Instant) -> None:
        self._state = state
        self._changed_at = time or self._changed_at

    def _begin(self, time: Instant, known: bool) -> Wait:
        """Begin a wait, or reopen the last one if a new leader takes it up."""
        last = self.waits.ended[-1] if self.waits.ended else None
        self._placed_at = self._to_launch = None
        self._is_listed_now = False
        if last and last.outcome in _LEADER_GONE and (span_between(last.end, time) or 0) <= _FAILOVER_SECONDS:
            self.waits.open[""] = replace(self.waits.ended.pop(), end=NEVER, outcome=WAITING)
            return self.waits.open[""]
        earlier = self._launches[1] if last and last.outcome == "placed" else []
        self._launches = earlier, []
        return self.waits.begin("", time, known)

    def _end(self, time: Instant | None, outcome: str) -> None:
        self.waits.end("", time or NEVER, outcome)

    def add(self, event: Event) -> None:
        if isinstance(event, Rejection):
            self._on_rejection(event)
        elif isinstance(event, Queued):
            self._on_queued(event)
        elif isinstance(event, Backoff):
            self._on_backoff(event)
        elif isinstance(event, Placed):
            self._on_placed(event)
        elif isinstance(event, Dequeued):
            self._on_dequeued(event)

    def take_listing(self, listing: Notice, is_listed: bool) -> None:
        """Take in a dated reply of the queue, which confirms the present wait or ends it."""
        if not self._open or listing.at <= self.last_change:
            return
        self._is_listed_now = False
        if not is_listed:
            self._end(listing.at, "left_queue")
            self._change("gone", listing.at)
        elif self.queued and self.queued.in_snapshot:
            self._open.state(self.queued.at, listing.at)

    def _on_queued(self, event: Queued) -> None:
        seen = seen_at(event)
        if event.count == 0 and event.in_snapshot:
            # The queue keeps an app for a while after its last launch.
            launched = max(seen, event.counters.last_offer if event.counters else NEVER)
            if not self._is_stale(launched):
                self.queued = event
                self._end(launched, "placed")
                self._change("placed", launched)
            return
        if self._is_stale(seen) and self._state != "waiting":
            return
        if self._open and self._is_served() and event.at >= (self._placed_at or NEVER):
            self._end(self._placed_at, "placed")
        # A snapshot says more of a wait than the log does.
        if not (self._open and self.queued and self.queued.in_snapshot and not event.in_snapshot):
            self.queued, self.seen_at = event, seen
        wait = self._open or self._begin(event.at, known=event.start_known)
        if event.at and event.at <= (wait.start or event.at):
            wait.start, wait.start_known = event.at, event.start_known
        wait.confirm(event.at)
        if event.in_snapshot:
            wait.state(event.at, seen)
            self._is_listed_now = not event.counters or not event.counters.last_offer
        self._to_launch = event.count
        self._placed_at = None
        self._leader = event.source.host or self._leader
        self._change("waiting", max(seen, self._changed_at))

    def _on_rejection(self, event: Rejection) -> None:
        """Confirm the open wait, or begin one. A rejection proves a wait that no event announced."""
        time = event.at
        if event.in_snapshot and self.queued and self.queued.count == 0:
            return
        done = self._state == "placed" or (self._to_launch == 0 and self._is_served())
        if done and self._changed_at and time and (span_between(self._changed_at, time) or 0) < STRAGGLER_SECONDS:
            return
        self._refused_at = max(self._refused_at, time)
        if self._open and time and time < self._open.start and not self._open.start_known:
            self._open.start = time
        if time > self._changed_at or not self._changed_at:
            self._leader = event.source.host or self._leader
            wait = self._open or self._begin(time, known=False)
            wait.confirm(time)
            if self._state != "backoff" or not event.in_snapshot:
                self._state = "waiting"

    def _on_backoff(self, event: Backoff) -> None:
        if not self._is_stale(event.at):
            if self._open and self._is_served():
                self._end(self._placed_at, "placed")
            if self._state != "backoff" or self._backoff_is_over(event.at):
                self.backing_off_since = event.at
            self.backoff = event
            self._change("backoff", event.at)
            if self._open:
                self._open.confirm(event.at)
            if event.at:
                self._count_crash(event.at, event.delay_seconds or 0.0)

    def _count_crash(self, at: Instant, delay: float) -> None:
        last = self._crashes[-1] if self._crashes else None
        if not last or (span_between(last.times[-1], at) or 0) > last.delay + _LONGEST_RUN_SECONDS:
            loops = [each for each in self._crashes if each.count >= _CRASH_LOOP]
            if self._kept:
                loops = loops[-self._kept :]
            last = _Crashes(Wait(at), [])
            self._crashes = [*loops, last]
        last.times = [*last.times[1 - _CRASH_LOOP :], at]
        last.delay = delay
        last.count += 1
        last.wait.confirm(at)
        last.wait.end = NEVER
        if self._kept is None:
            self.backoff_times.append(at)

    def _on_placed(self, event: Placed) -> None:
        self.placed += 1
        if len(self._launches[1]) < _MOST_LAUNCHES:
            self._launches[1].append(event.hostname)
        if self._crashes and not self._crashes[-1].wait.end and event.at >= self._crashes[-1].times[-1]:
            self._crashes[-1].wait.end = event.at
            self._crashes[-1].has_launches = True
        if event.hostname:
            self.placed_on[event.hostname] = event.at
        # The launch can be logged just after the end of its wait. A wait joined across leaders starts earlier.
        wait = self._open or (self.waits.ended[-1] if self.waits.ended else None)
        asked = instant(event.requested_at)
        joined = wait and wait.start_known and asked and (wait.start or asked) <= asked <= (wait.end or asked)
        seconds = span_between(wait.start, event.at) if wait and joined else event.wait_seconds
        if seconds is not None:
            self.waits.lengths.add(seconds)
        if self._open:
            self._placed_at = max(self._placed_at or NEVER, event.at or self._refused_at)
            if self._to_launch:
                self._to_launch -= 1
        if not self._is_stale(event.at):
            self._change("waiting" if self._open else "placed", event.at)

    def _on_dequeued(self, event: Dequeued) -> None:
        self._was_dequeued = True
        if self._is_stale(event.at) and (self._open is None or event.at < self._open.start):
            return
        if event.cause in _LEADER_GONE:
            # An old leader can say so after the new one has taken the app up.
            if self._leader in (None, event.source.host):
                self._end(event.at, event.cause)
                self._change("gone", event.at)
            return
        placed = event.cause == "launched" or (event.cause is None and self._placed_at is not None)
        self._end(event.at, "placed" if placed else event.cause or "left_queue")
        self._change("placed" if placed else "gone", event.at)
