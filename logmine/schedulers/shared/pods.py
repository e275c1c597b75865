"""One app that is made of pods: its pending pods, what was last said of each, and its waits."""

from collections import Counter

from logmine.model import reasons as reason
from logmine.model.events import AppEvent, Backoff, Dequeued, Event, Placed, Queued, Rejection
from logmine.model.reasons import charge_of
from logmine.model.time import NEVER, SECOND, instant
from logmine.schedulers.shared.stats import Timeline
from logmine.schedulers.shared.waits import Spell, Waits

# The key of all pending pods together, where a reply gives only their sum.
IN_ALL = ""
_KEPT_CAUSES = 200
_KEPT_ENDINGS = 1_000


class PendingPods:
    def __init__(self, kept: int | None) -> None:
        self.queue: str | None = None
        self.partition: str | None = None
        self.input = ""
        self.pending: dict[str, Queued | Rejection] = {}
        # For each, whether it was only missing from a snapshot. So is every pod while a scheduler restarts.
        self._ended: dict[str, bool] = {}
        # The latest of each kind for each pod, or for the application as a whole.
        self.causes: dict[tuple[str | None, tuple[str, ...], object], Rejection] = {}
        self.by_reason: Counter[str] = Counter()
        self.rejections = 0
        self._sums = 0
        self.timeline = Timeline()
        self.waits = Waits(kept)
        self.placed = 0
        # Of a real pod: a placeholder's room is no success.
        self.last_placed_at = NEVER
        self.backoff: Backoff | None = None
        self.first = NEVER
        self.last = NEVER

    def add(self, event: Event) -> None:
        if event.time:
            self.first, self.last = min(self.first or event.at, event.at), max(self.last, event.at)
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
        if event.at:
            self.timeline.add(event.at // SECOND, charge_of(event.reasons))
        key = event.ask, event.reasons, event.message if reason.OTHER in event.reasons else event.constraints
        earlier = self.causes.pop(key, event)
        self.causes[key] = event if event.at >= earlier.at else earlier
        if len(self.causes) > _KEPT_CAUSES:
            del self.causes[next(iter(self.causes))]
        if event.ask and event.ask not in self._ended and event.reasons != ("Preempted",):
            self.pending.setdefault(event.ask, event)

    def _queued(self, event: Queued) -> None:
        if event.cleared:
            self.causes = {
                key: cause
                for key, cause in self.causes.items()
                if not (cause.ask == event.ask and event.cleared in cause.reasons and cause.at <= event.at)
            }
        elif event.ask is None:
            self.pending[IN_ALL], self._sums = event, self._sums + 1
        elif self._ended.get(event.ask, True):
            self._ended.pop(event.ask, None)
            self.pending[event.ask] = event

    def _placed(self, event: Placed) -> None:
        self.placed += event.ask not in self._ended
        if not event.placeholder:
            self.last_placed_at = max(self.last_placed_at, event.at)
        if event.wait_seconds is not None:
            self.waits.lengths.add(event.wait_seconds)
            self.waits.ended.append(Spell(instant(event.requested_at), True, event.at, "placed"))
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
