"""When each followed scheduler was last known to be alive."""

from collections.abc import Iterator

from logmine.model.events import Capacity, Definition, Event, Heartbeat
from logmine.model.time import NEVER, Instant

# An idle Marathon logs every ten minutes, and a followed server gives a heartbeat each minute.
_OF_A_LOG, _OF_A_SERVER = 660, 180


class LifeSigns:
    def __init__(self) -> None:
        # By cluster and scheduler: the time, and for how many seconds a silence is usual.
        self._last: dict[tuple[str | None, str], tuple[Instant, int]] = {}
        # Those of which only replies have come. Their times are of the waits, so they count from their arrival.
        self._fresh: set[tuple[str | None, str]] = set()

    def add(self, events: list[Event]) -> None:
        for event in {(each.cluster, each.scheduler, each.in_snapshot, type(each)): each for each in events}.values():
            key = event.cluster, event.scheduler
            if not event.in_snapshot or isinstance(event, Heartbeat):
                patience = _OF_A_SERVER if event.in_snapshot else _OF_A_LOG
                self._last[key] = max(self._last.get(key, (NEVER, 0)), (event.at, patience))
            elif not isinstance(event, Capacity | Definition) and key not in self._last:
                self._fresh.add(key)

    def last(self, key: tuple[str | None, str], now: Instant) -> tuple[Instant, bool]:
        """And whether the next is overdue."""
        if key in self._fresh:
            self._fresh.remove(key)
            self._last[key] = max(self._last.get(key, (NEVER, 0)), (now, _OF_A_SERVER))
        at, patience = self._last.get(key, (NEVER, 0))
        return at, bool(at) and now > at.later(patience)

    def __iter__(self) -> Iterator[tuple[str | None, str]]:
        return iter(sorted({*self._last, *self._fresh}, key=str))
