"""The waits of one app under any scheduler, and what the gaps in the input leave of them."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.cluster.coverage import LONGEST_SILENCE, AsOf, joined, uncovered
from logmine.cluster.stats import Lengths
from logmine.model import diagnosis
from logmine.model.diagnosis import KEPT_WAITS, AppDiagnosis
from logmine.model.events import Event
from logmine.model.time import FOREVER, NEVER, SECOND, Instant, Stretch, clock, span_between

WAITING, UNKNOWN = "waiting", "unknown"
# A cause that held for less than this is passed over.
SHORTEST_PERIOD = 30 * SECOND


class Period(Struct, kw_only=True):
    """A stretch of a wait with one cause. It holds until the next begins."""

    start: Instant
    # When the input last showed it.
    last: Instant
    cause: str
    verdict: str = ""
    # The event that first showed it. A silence has none.
    event: Event | None = None


class Wait(Struct):
    start: Instant
    # False if the input begins after the wait did.
    start_known: bool = True
    end: Instant = NEVER
    outcome: str = WAITING
    # The stretches that the scheduler's own record states, such as a pod's or a queue's. They hold across a gap.
    stated: tuple[Stretch, ...] = ()
    # Each time at which the input shows it waiting again after a long silence, and the last time that it does.
    resumed: tuple[Instant, ...] = ()
    confirmed_until: Instant = NEVER
    # The input would have shown its end, so a silence inside the coverage means that it goes on.
    is_watched: bool = True
    # Where the input gives an age and no time.
    age: float | None = None
    # For a report.
    periods: list[Period] = field(default_factory=list)

    @property
    def seconds(self) -> float | None:
        return span_between(self.start, self.end)

    def confirm(self, at: Instant) -> None:
        """Note that the input shows it waiting at this time."""
        if at - max(self.confirmed_until, self.start) > LONGEST_SILENCE:
            self.resumed += (at,)
        self.confirmed_until = max(self.confirmed_until, at)

    def state(self, start: Instant, end: Instant) -> None:
        """Note that a record shows it waiting all through this time."""
        if start and end >= start:
            self.stated = tuple(joined([*self.stated, (start, end)]))
            self.confirmed_until = max(self.confirmed_until, end)

    def copy(self) -> "Wait":
        return replace(self, periods=[])


class Waits:
    """An app's waits. An open one is kept by the instance that waits, or under one key for the app as a whole."""

    def __init__(self, kept: int | None) -> None:
        self.open: dict[str, Wait] = {}
        self.ended: deque[Wait] = deque(maxlen=kept)
        # Of each instance that was placed.
        self.lengths = Lengths()

    def begin(self, key: str, at: Instant, known: bool) -> Wait:
        wait = self.open[key] = Wait(at, known)
        return wait

    def end(self, key: str, at: Instant, outcome: str) -> None:
        if wait := self.open.pop(key, None):
            wait.end, wait.outcome = at, outcome
            self.ended.append(wait)


class AppHistory(NamedTuple):
    """All that a report needs of one app."""

    app_id: str | None
    # Cut at the gaps, and with their periods.
    waits: list[Wait]
    # Rejections that name no app, and were found to show this one's size.
    sizes: Sequence[Event] = ()


def split_at_gaps(waits: Iterable[Wait], as_of: AsOf) -> list[Wait]:
    """Return the parts of the waits that the input shows.

    A wait spans a gap only where a record states it. Otherwise it may have ended there, so it ends as `unknown`, and
    one of unknown start begins where the input shows the app waiting again.
    """
    return [part for wait in waits for part in _observed_parts(wait, as_of)]


def _observed_parts(wait: Wait, as_of: AsOf) -> list[Wait]:
    end = as_of.now if wait.outcome == WAITING else wait.end
    if not (wait.start and end) or (end - wait.start <= LONGEST_SILENCE and wait.outcome != WAITING):
        return [wait]
    if wait.is_watched:
        gaps = as_of.coverage.gaps(wait.start, end)
        gaps += [(as_of.coverage.last_seen, end)]
    else:
        gaps = [(wait.start, end)]
    parts, part = [], wait
    for first, last in uncovered(gaps, wait.stated):
        if last <= part.start or first >= end:
            continue
        parts.append(replace(part, end=max(first, part.start), outcome=UNKNOWN, periods=[]))
        signs = (*wait.resumed, *(start for start, _ in wait.stated))
        if not (start := min((at for at in signs if last <= at <= end), default=NEVER)):
            return parts
        part = replace(wait, start=start, start_known=False, periods=[])
    return [*parts, part]


def merge_overlapping(waits: Iterable[Wait]) -> list[Wait]:
    """Return one wait for as long as any instance waits. The instance that waited last gives the outcome."""
    merged: list[Wait] = []
    for wait in sorted(waits, key=attrgetter("start")):
        if not merged or wait.start > _until(merged[-1]):
            merged.append(wait.copy())
            continue
        merged[-1].resumed += (wait.start, *wait.resumed)
        for stretch in wait.stated:
            merged[-1].state(*stretch)
        if _until(wait) >= _until(merged[-1]):
            merged[-1].end, merged[-1].outcome = wait.end, wait.outcome
    return merged


def _until(wait: Wait) -> Instant:
    return FOREVER if wait.outcome == WAITING else wait.end or wait.start


def add_period(periods: list[Period], new: Period) -> None:
    """Append a period, or extend the last. One that held only for a moment gives way, so a flicker takes no memory."""
    while periods and (old := periods[-1]).start <= new.start:
        if old.cause == new.cause:
            old.last = max(old.last, new.last)
            return
        if new.start - old.start >= SHORTEST_PERIOD:
            break
        new = replace(new, start=periods.pop().start)
    periods.append(new)


def assign_periods(periods: Iterable[Period], waits: Sequence[Wait]) -> None:
    """Give each wait the periods that fall into it. The waits are in order."""
    ends = list(accumulate(map(_until, waits), max))
    for period in sorted(periods, key=attrgetter("start")):
        at = bisect_left(ends, period.start)
        while at < len(waits) and waits[at].start <= (period.last or FOREVER):
            waits[at].periods.append(period)
            at += 1


def show_waits(entry: AppDiagnosis, waits: Sequence[Wait], as_of: AsOf) -> None:
    """Fill in an app's waits, which are cut at the gaps. If the app is stuck, the last is the present one."""
    shown = [
        diagnosis.Wait(each.start.text, each.end.text, each.seconds, each.outcome, each.start_known)
        for each in waits[-KEPT_WAITS:]
    ]
    entry.waits = shown
    if not (entry.is_stuck and waits):
        return
    current = waits[-1]
    seconds = span_between(current.start, current.end or as_of.now)
    if not (seconds or as_of.is_dated):
        # The wait's own start is the newest time in the input.
        seconds = None
    shown[-1].seconds = entry.waited_seconds = current.age if seconds is None else seconds
    entry.waiting_since, entry.waiting_since_known = current.start.text, current.start_known
    entry.is_confirmed = current.outcome == WAITING
    entry.waited_slack_seconds = as_of.slack if entry.is_confirmed and seconds is not None else 0.0
    entry.waited_until_known = entry.is_confirmed and (as_of.is_dated or seconds is None)


def mark_unconfirmed(entry: AppDiagnosis, until: str | None) -> None:
    """Say of a waiting app that the input shows it only up to this time."""
    entry.is_confirmed = entry.waited_until_known = False
    entry.confirmed_until = until
    entry.verdict += f" The input shows it only up to {clock(until)}, and it may have started since."
