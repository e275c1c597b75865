"""Which stretches of time an input covers."""

from collections.abc import Collection
from itertools import pairwise

from logmine.model.time import FOREVER, NEVER, SECOND, Instant, Stretch, ends_of, instant

# Marathon reconciles its tasks every ten minutes, and a followed server gives a heartbeat each minute.
_LONGEST_SILENCE = 900 * SECOND
# A log that is this often silent for up to an hour is only a quiet one.
_HABIT, _QUIET_LOGS_SILENCE = 12, 3_900 * SECOND


class Coverage:
    def __init__(self) -> None:
        self._stretches: list[Stretch] = []

    def add(self, times: Collection[str | None]) -> None:
        first, last = ends_of(times)
        close = last - first <= _LONGEST_SILENCE
        new = [(first, last)] if close else [(at, at) for at in map(instant, times)]
        self._stretches = _joined([*self._stretches, *new], _LONGEST_SILENCE)

    @property
    def ends(self) -> Stretch:
        return (self._stretches[0][0], self._stretches[-1][1]) if self._stretches else (NEVER, NEVER)

    def gaps(self, since: Instant = NEVER, until: Instant = NEVER) -> list[Stretch]:
        """By default, between its ends."""
        short = sum(b[0] - a[1] <= _QUIET_LOGS_SILENCE for a, b in pairwise(self._stretches))
        longest = _QUIET_LOGS_SILENCE if short >= _HABIT else _LONGEST_SILENCE
        covered = _joined([*self._stretches, (since, since), (until, until)], longest)
        found = ((max(a[1], since), min(b[0], until or FOREVER)) for a, b in pairwise(covered))
        return [(start, end) for start, end in found if start < end]


def _joined(stretches: list[Stretch], longest: int) -> list[Stretch]:
    joined: list[Stretch] = []
    for first, last in sorted(each for each in stretches if each[0]):
        if joined and first - joined[-1][1] <= longest:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((first, last))
    return joined
