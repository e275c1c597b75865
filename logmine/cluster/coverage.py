"""Which stretches of time the input covers for one cluster and scheduler, and that cluster's clock."""

from bisect import bisect_right
from collections.abc import Collection, Iterable
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from logmine.model.time import FOREVER, NEVER, SECOND, Instant, Stretch, ends_of, instant

# An idle Marathon logs every ten minutes, and a pending pod is tried every five. A longer silence is a gap.
LONGEST_SILENCE = 660 * SECOND
# A followed server gives a heartbeat each minute.
LONGEST_SILENCE_OF_A_SERVER = 180 * SECOND
# A log that is this often silent for up to an hour is only a quiet one.
_SILENCES_OF_A_QUIET_LOG, _LONGEST_SILENCE_OF_A_QUIET_LOG = 12, 3_900 * SECOND


class Coverage:
    def __init__(self) -> None:
        self._stretches: list[Stretch] = []
        self._gaps: list[Stretch] | None = None
        # The newest time that was read off a running clock: that of a log line or a heartbeat, and not of a creation.
        self.clock_read_at = NEVER
        # The newest heartbeat of a followed server, which has told of all changes up to then.
        self.polled_at = NEVER
        # The latest time at which a dated dump can have been fetched.
        self.fetched_by = NEVER

    def record(self, times: Collection[str | None]) -> None:
        """Note that the input shows the scheduler at work at these times."""
        first, last = ends_of(times)
        new = [(first, last)] if last - first <= LONGEST_SILENCE else [(at, at) for at in map(instant, times)]
        self._stretches, self._gaps = joined([*self._stretches, *new], LONGEST_SILENCE), None

    @property
    def first_seen(self) -> Instant:
        return self._stretches[0][0] if self._stretches else NEVER

    @property
    def last_seen(self) -> Instant:
        return self._stretches[-1][1] if self._stretches else NEVER

    def gaps(self, start: Instant = NEVER, end: Instant = FOREVER) -> list[Stretch]:
        """Return, uncut, the gaps between its ends that reach into this time."""
        if self._gaps is None:
            silences = [(a[1], b[0]) for a, b in pairwise(self._stretches)]
            long = [(first, last) for first, last in silences if last - first > _LONGEST_SILENCE_OF_A_QUIET_LOG]
            self._gaps = long if len(silences) - len(long) >= _SILENCES_OF_A_QUIET_LOG else silences
        first = bisect_right(self._gaps, start, key=itemgetter(1))
        return self._gaps[first : bisect_right(self._gaps, end - 1, key=itemgetter(0))]

    def gaps_in_period(self, since: Instant, until: Instant) -> list[Stretch]:
        """Return, uncut, the gaps of a period, which can reach beyond the input."""
        if not self._stretches:
            return []
        outside = [(since, self.first_seen), (self.last_seen, until)]
        gaps = [*self.gaps(since, until), *(gap for gap in outside if gap[1] - gap[0] > LONGEST_SILENCE)]
        return sorted(gaps)

    def observed_until(self, at: Instant) -> Instant:
        """Return the last time, up to this one, that the input covers."""
        if at < self.first_seen:
            return NEVER
        return next((start for start, _ in self.gaps(at, at)), min(at, self.last_seen))

    def observed_seconds(self, start: Instant, end: Instant) -> float:
        """Return for how long the input shows the scheduler between these times."""
        if not start or (end := min(end, self.last_seen)) <= start:
            return 0.0
        unseen = sum(min(last, end) - max(first, start) for first, last in self.gaps(start, end))
        return (end - start - unseen) / SECOND


class AsOf(NamedTuple):
    """The time as of which one cluster is answered for."""

    now: Instant
    coverage: Coverage
    # A server has just told how things stand, so what it said waits is waiting now.
    is_current: bool = False
    # `now` is the time of a clock. Otherwise it is only the newest time in a snapshot that may be far younger.
    is_dated: bool = True
    # This very run has asked the server.
    was_asked: bool = False
    # By how many seconds the true time can be later than `now`.
    slack: float = 0.0

    @property
    def observed_until(self) -> Instant:
        """Return up to when the input would have shown an offer."""
        return self.now if self.is_current else self.coverage.observed_until(self.now)


def joined(stretches: Iterable[Stretch], longest_silence: int = 0) -> list[Stretch]:
    """Return the stretches in order, with those that are no further apart than this made one."""
    found: list[Stretch] = []
    for first, last in sorted(each for each in stretches if each[0]):
        if found and first - found[-1][1] <= longest_silence:
            found[-1] = found[-1][0], max(found[-1][1], last)
        else:
            found.append((first, last))
    return found


def uncovered(gaps: Iterable[Stretch], stated: Iterable[Stretch]) -> list[Stretch]:
    """Return what is left of gaps without the stretches that a record states, if it is still long enough to be one."""
    left, known = [], joined(stated)
    for start, end in gaps:
        for first, last in known[bisect_right(known, start, key=itemgetter(1)) :]:
            if first >= end:
                break
            left.append((start, first))
            start = last
        left.append((start, end))
    return [(start, end) for start, end in left if end - start > LONGEST_SILENCE]
