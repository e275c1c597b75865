"""One YuniKorn application: its pending pods, what was last said of each, and its waits."""

from collections import Counter, deque

from logmine import reasons as reason
from logmine.events import AppEvent, Backoff, Dequeued, Event, Placed, Queued, Rejection
from logmine.why.model import KEPT_WAITS, Wait
from logmine.why.stats import Lengths, Timeline, charge_of, seconds_of

# The key of all pending pods together, where a reply gives only their sum.
IN_ALL = ""
_KEPT_CAUSES = 200
_KEPT_ENDINGS = 1_000


class Pods:
    def __init__(self) -> None:
        self.queue: str | None = None
        self.partition: str | None = None
        self.input = ""
        self.pending: dict[str, Queued | Rejection] = {}
        # For each, whether it was only missing from a snapshot. So is every pod while YuniKorn restarts.
        self._ended: dict[str, bool] = {}
        # The latest of each kind for each pod, or for the application as a whole.
        self.causes: dict[tuple[str | None, tuple[str, ...], object], Rejection] = {}
        self.by_reason: Counter[str] = Counter()
        self.rejections = 0
        self._sums = 0
        self.timeline = Timeline()
        self.waits: deque[Wait] = deque(maxlen=KEPT_WAITS)
        self.lengths = Lengths()
        self.placed = 0
        # Of a real pod: a placeholder's room is no success.
        self.last_placed_at: str | None = None
        self.backoff: Backoff | None = None
        self.first: str | None = None
        self.last: str | None = None

    def add(self, event: Event) -> None:
        if event.time:
            self.first, self.last = min(self.first or event.time, event.time), max(self.last or "", event.time)
        self.input = event.source.input
        if isinstance(event, AppEvent):
            self.queue, self.partition = event.queue or self.queue, event.partition or self.partition
        if isinstance(event, Rejection):
            self._rejection(event)
        elif isinstance(event, Queued):
            self._queued(event)
        elif isinstance(event, Placed):
            self._placed(event)
        elif isinstance(event, Dequeued) and event.ask:
            self._end(event.ask, may_return=event.cause == "left_queue")
        elif isinstance(event, Dequeued):
            self._end_sum()
        elif isinstance(event, Backoff):
            self.backoff = event

    def _rejection(self, event: Rejection) -> None:
        self.rejections += 1
        self.by_reason.update(event.reasons)
        if (seconds := seconds_of(event.time)) is not None:
            self.timeline.add(seconds, charge_of(event.reasons))
        key = event.ask, event.reasons, event.message if reason.OTHER in event.reasons else event.constraints
        earlier = self.causes.pop(key, event)
        self.causes[key] = event if (event.time or "") >= (earlier.time or "") else earlier
        if len(self.causes) > _KEPT_CAUSES:
            del self.causes[next(iter(self.causes))]
        if event.ask and event.ask not in self._ended and event.reasons != ("Preempted",):
            self.pending.setdefault(event.ask, event)

    def _queued(self, event: Queued) -> None:
        if event.cleared:
            self.causes = {
                key: cause
                for key, cause in self.causes.items()
                if not (
                    cause.ask == event.ask
                    and event.cleared in cause.reasons
                    and (cause.time or "") <= (event.time or "")
                )
            }
        elif event.ask is None:
            self.pending[IN_ALL], self._sums = event, self._sums + 1
        elif self._ended.get(event.ask, True):
            self._ended.pop(event.ask, None)
            self.pending[event.ask] = event

    def _placed(self, event: Placed) -> None:
        self.placed += event.ask not in self._ended
        if not event.placeholder:
            self.last_placed_at = max(self.last_placed_at or "", event.time or "")
        if event.wait_seconds is not None:
            self.lengths.add(event.wait_seconds)
            self.waits.append(Wait(event.requested_at, event.time, event.wait_seconds, "placed"))
        self._end(event.ask)

    def _end_sum(self) -> None:
        """A snapshot gives the new sum before it ends the old one."""
        if self._sums > 1:
            self._sums -= 1
        else:
            self._sums = 0
            self.pending.pop(IN_ALL, None)

    def _end(self, ask: str | None, may_return: bool = False) -> None:
        if ask:
            self.pending.pop(ask, None)
            self._ended[ask] = may_return and self._ended.get(ask, True)
            if len(self._ended) > _KEPT_ENDINGS:
                del self._ended[next(iter(self._ended))]
