"""One Marathon app's way through the queue: its state, and its waits."""

from collections import deque

from logmine.model.diagnosis import KEPT_WAITS, State
from logmine.model.events import Backoff, Dequeued, Event, Placed, Queued, Rejection
from logmine.model.time import NEVER, Instant, instant, span_between
from logmine.schedulers.shared.waits import Spell, Waits

# A wait that a new leader takes up within this many seconds is the same wait.
_FAILOVER_SECONDS = 600
# An offer that was already being matched can be refused just after the last launch.
_STRAGGLER_SECONDS = 1.0
# Marathon's default for the longest back-off, and the time that an app gets to show that it waits after one.
_LONGEST_BACKOFF_SECONDS = 3_600
_AFTER_BACKOFF_SECONDS = 60

_CRASH_LOOP = 3
_LEADER_GONE = ("restart", "leadership_lost")


def seen_at(event: Queued) -> Instant:
    """A snapshot's time is when the wait began, and it shows that the wait lasted at least until its last offer."""
    return max(event.at, instant(event.counters.last_unused_offer_at if event.counters else None))


class QueueHistory:
    def __init__(self, kept: int | None = KEPT_WAITS) -> None:
        self._input: str | None = None
        self._state: State = "gone"
        self._changed_at = NEVER
        self.waits = Waits(kept)
        self._to_launch: int | None = None
        self._placed_at: Instant | None = None
        self._refused_at = NEVER
        self._leader: str | None = None
        self.queued: Queued | None = None
        self.backoff: Backoff | None = None
        self.backoffs = 0
        self._recent_backoffs: deque[Instant] = deque(maxlen=_CRASH_LOOP)
        self.placed = 0
        # When it last got room on each host.
        self.placed_on: dict[str, Instant] = {}
        self.backing_off_since = NEVER
        self.seen_at = NEVER

    @property
    def state(self) -> State:
        return "placed" if self._state == "waiting" and self._is_served() else self._state

    @property
    def last_change(self) -> Instant:
        return max(self._changed_at, self._refused_at)

    @property
    def instances_waiting(self) -> int | None:
        return self._to_launch if self._open and self._to_launch and self._to_launch > 0 else None

    def state_at(self, now: Instant) -> State:
        if self.state == "backoff" and self._backoff_is_over(now):
            return "waiting" if self._open else "gone"
        return self.state

    def _backoff_is_over(self, now: Instant) -> bool:
        backoff = self.backoff
        delay = (backoff and backoff.delay_seconds) or _LONGEST_BACKOFF_SECONDS
        return (span_between(backoff.at if backoff else NEVER, now) or 0) > delay + _AFTER_BACKOFF_SECONDS

    def current_wait(self) -> Spell | None:
        return self._open if self.state in ("waiting", "backoff") else None

    def keeps_crashing(self, now: Instant) -> bool:
        recent = self._recent_backoffs
        if len(recent) < _CRASH_LOOP or not self.backoff:
            return False
        # It has not yet run for longer than it did between its last failures.
        pace = (span_between(recent[0], recent[-1]) or 0) + (self.backoff.delay_seconds or 0) + _AFTER_BACKOFF_SECONDS
        return (span_between(recent[-1], now) or 0) <= min(pace, _LONGEST_BACKOFF_SECONDS)

    def interrupted_wait(self, last_offer_at: Instant) -> Spell | None:
        """It ended with its leader, and no other has been seen at work for long enough to have taken it up."""
        last = self.waits.ended[-1] if self.waits.ended and self._state == "gone" else None
        if last and last.outcome in _LEADER_GONE:
            return last if (span_between(last.end, last_offer_at) or 0) <= _FAILOVER_SECONDS else None
        return None

    def spells(self) -> list[Spell]:
        if self._open and self.state == "placed":
            served = Spell(self._open.start, self._open.start_known, self._placed_at or NEVER, "placed")
            return [*self.waits.ended, served]
        return [*self.waits.ended, *self.waits.open.values()]

    @property
    def _open(self) -> Spell | None:
        return self.waits.open.get("")

    def _is_served(self) -> bool:
        """An input can lack the event that ends a wait."""
        return self._placed_at is not None and self._placed_at >= self._refused_at and not self._to_launch

    def _is_stale(self, time: Instant) -> bool:
        return NEVER < time < self._changed_at

    def _change(self, state: State, time: Instant) -> None:
        self._state, self._changed_at = state, time or self._changed_at

    def _begin(self, time: Instant, known: bool) -> None:
        last = self.waits.ended[-1] if self.waits.ended else None
        if last and last.outcome in _LEADER_GONE and (span_between(last.end, time) or 0) <= _FAILOVER_SECONDS:
            self.waits.ended.pop()
            time, known = last.start, last.start_known
        self.waits.begin("", time, known)
        self._placed_at = self._to_launch = None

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
        self._input = event.source.input

    def _begins_after_a_gap(self, event: Queued) -> bool:
        """Between two inputs, the app may or may not have gone on waiting."""
        unseen = span_between(self.last_change, event.at) or 0
        return self._state == "waiting" and event.source.input != self._input and unseen > _FAILOVER_SECONDS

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
        if self._open is None:
            self._begin(event.at, known=event.start_known)
        elif self._begins_after_a_gap(event):
            self._end(self.last_change, "unknown")
            self._begin(event.at, known=False)
        elif event.at and event.at <= (self._open.start or event.at):
            self._open.start, self._open.start_known = event.at, event.start_known
        self._to_launch, self._placed_at, self._leader = event.count, None, event.source.host or self._leader
        self._change("waiting", max(seen, self._changed_at))

    def _on_rejection(self, event: Rejection) -> None:
        """A rejection proves a wait that no event announced."""
        time = event.at
        if event.in_snapshot and self.queued and self.queued.count == 0:
            return
        done = self._state == "placed" or (self._to_launch == 0 and self._is_served())
        if done and self._changed_at and time and (span_between(self._changed_at, time) or 0) < _STRAGGLER_SECONDS:
            return
        self._refused_at = max(self._refused_at, time)
        if self._open and time and time < self._open.start and not self._open.start_known:
            self._open.start = time
        if time > self._changed_at or not self._changed_at:
            self._leader = event.source.host or self._leader
            if self._open is None:
                self._begin(time, known=False)
            if self._state != "backoff" or not event.in_snapshot:
                self._state = "waiting"

    def _on_backoff(self, event: Backoff) -> None:
        if not self._is_stale(event.at):
            if self._open and self._is_served():
                self._end(self._placed_at, "placed")
            if self._state != "backoff" or self._backoff_is_over(event.at):
                self.backing_off_since = event.at
            self.backoff = event
            self.backoffs += 1
            self._recent_backoffs.append(event.at)
            self._change("backoff", event.at)

    def _on_placed(self, event: Placed) -> None:
        self.placed += 1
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
            self._to_launch = self._to_launch and self._to_launch - 1
        if not self._is_stale(event.at):
            self._change("waiting" if self._open else "placed", event.at)

    def _on_dequeued(self, event: Dequeued) -> None:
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
