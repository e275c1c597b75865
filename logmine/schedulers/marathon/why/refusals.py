"""What is kept of one app's rejections: counts, and the latest on each agent. Their order does not matter."""

from collections import Counter

from msgspec.structs import replace

from logmine.cluster.coverage import LONGEST_SILENCE, joined
from logmine.cluster.stats import Timeline
from logmine.model import reasons as reason
from logmine.model.events import FunnelStep, Rejection
from logmine.model.needs import Constraint, Needs
from logmine.model.reasons import NO_REASON, charge_of
from logmine.model.time import NEVER, SECOND, Instant, Stretch
from logmine.schedulers.marathon.why.latest import LatestRefusals, merged_needs

_PENDING_COUNTS = 50
_KEPT_STRETCHES = 100


def funnel(charged: Counter[str], processed: int) -> list[FunnelStep]:
    """Return the steps of Marathon's funnel, from the offers processed and the rejections charged to each reason."""
    steps = []
    for name in reason.FUNNEL:
        steps.append(FunnelStep(name, processed, charged[name]))
        processed -= charged[name]
    return steps


class Counts:
    """Rejections counted by the first reason of each, by every reason, and over time."""

    def __init__(self) -> None:
        self.charged: Counter[str] = Counter()
        self.by_reason: Counter[str] = Counter()
        self.timeline = Timeline()


class Refusals:
    """A summary of rejections: their counts and times, the needs that they tell, and the latest on each agent."""

    def __init__(self) -> None:
        self.first = NEVER
        self.last = NEVER
        # The stretches of rejections before the last long silence, and where the present one began.
        self._stretches: list[Stretch] = []
        self._resumed_at = NEVER
        self._counts = Counts()
        # Rejections by second and reasons, which is quicker to keep than `_counts`.
        self._pending: dict[tuple[int, tuple[str, ...]], int] = {}
        self._latest = LatestRefusals()
        # When each need, and each list of failed constraints, was last told.
        self._needs: dict[Needs, Instant] = {}
        self._constraints: dict[tuple[Constraint, ...], Instant] = {}

    def add(self, rejection: Rejection, time: Instant, counts: bool = True) -> None:
        """Add a rejection. `counts` is false if another input has already given this attempt."""
        pending = self._pending
        if counts:
            tick = time // SECOND, rejection.reasons
            pending[tick] = pending.get(tick, 0) + 1
            if len(pending) > _PENDING_COUNTS:
                self.counts()
        self._latest.add(rejection, time >= self.last)
        if time >= self.last:
            if time - self.last > LONGEST_SILENCE:
                self._stretches = self._all_stretches()[-_KEPT_STRETCHES:]
                self._resumed_at = time
            self.last = self._needs[rejection.needs] = time
        else:
            self._needs[rejection.needs] = max(time, self._needs.get(rejection.needs, time))
            if time < self._resumed_at:
                self._stretches = joined([*self._stretches, (time, time)], LONGEST_SILENCE)
        if time and not NEVER < self.first <= time:
            self.first = time
        if failed := rejection.constraints:
            self._constraints[failed] = max(time, self._constraints.get(failed, NEVER))

    def _all_stretches(self) -> list[Stretch]:
        return joined([*self._stretches, (self._resumed_at, self.last)], LONGEST_SILENCE)

    def resumed(self) -> tuple[Instant, ...]:
        """Return the time of the first rejection after each long silence."""
        return tuple(first for first, _ in self._all_stretches())

    def counts(self) -> Counts:
        for (second, reasons), count in self._pending.items():
            self._counts.charged[charge_of(reasons)] += count
            for name in reasons or (NO_REASON,):
                self._counts.by_reason[name] += count
            if second:
                self._counts.timeline.add(second, charge_of(reasons), count)
        self._pending.clear()
        return self._counts

    @property
    def count(self) -> int:
        return self.counts().charged.total()

    @property
    def sized_at(self) -> Instant:
        """Return when a rejection last told its amounts."""
        return max((at for needs, at in self._needs.items() if needs.cpus is not None), default=NEVER)

    def needs(self, since: Instant) -> Needs:
        """Return the latest of each part of the needs.

        From before `since` only the amounts count, and only if no later rejection has any.
        """
        found = Needs()
        for needs, time in sorted(self._needs.items(), key=lambda told: told[1], reverse=True):
            if time and time < since:
                needs = Needs() if found.amounts() else replace(needs, ports=(), dynamic_ports=None)
            found = merged_needs(found, needs)
        return found

    def constraints(self, since: Instant) -> list[Constraint]:
        return [each for failed, time in self._constraints.items() if not time or time >= since for each in failed]

    def absorb(self, other: "Refusals") -> None:
        self._counts.charged.update(other.counts().charged)
        self._counts.by_reason.update(other.counts().by_reason)
        self._counts.timeline.absorb(other.counts().timeline)
        self._stretches = joined([*self._all_stretches(), *other._all_stretches()], LONGEST_SILENCE)
        self._resumed_at = self._stretches[-1][0] if self._stretches else NEVER
        self.first = min(self.first or other.first, other.first or self.first)
        self.last = max(self.last, other.last)
        self._needs |= {key: max(at, self._needs.get(key, NEVER)) for key, at in other._needs.items()}
        self._constraints |= {key: max(at, self._constraints.get(key, NEVER)) for key, at in other._constraints.items()}
        self._latest.absorb(other._latest)

    def forget(self, before: Instant) -> None:
        self._latest.forget(before)
        self._needs = {key: time for key, time in self._needs.items() if time >= min(before, self.last)}

    def latest(self) -> list[Rejection]:
        return self._latest.by_agent()
