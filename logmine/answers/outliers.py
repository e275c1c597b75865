"""Keeps a lone log line with a wrong date from moving the clock by years."""

from collections.abc import Collection

from logmine.model.events import Event, Source
from logmine.model.time import NEVER, SECOND, Instant

# A step this long in one log counts only once another line bears it out.
_LONGEST_STEP = 20 * 86_400 * SECOND


class TimestampOutliers:
    def __init__(self) -> None:
        self.left_out: list[Source] = []
        self._reached: dict[str, Instant] = {}
        self._held: dict[str, list[Event]] = {}

    def filter(self, events: list[Event], times: Collection[Instant]) -> list[Event]:
        """Return the events whose dates are borne out. `times` are the earliest and the latest of them."""
        name = events[0].source.input
        reached = self._reached.get(name) if not self._held and name == events[-1].source.input else None
        if reached and all([abs(at - reached) <= _LONGEST_STEP for at in times if at]):
            self._reached[name] = max(times) or reached
            return events
        return [passed for event in events for passed in self._take(event)]

    def _take(self, event: Event) -> list[Event]:
        if event.in_snapshot or not event.at:
            return [event]
        name, at = event.source.input, event.at
        held = self._held.pop(name, [])
        if held and abs(at - held[0].at) > _LONGEST_STEP:
            self.left_out, held = [*self.left_out[:9], held[0].source], []
        if abs(at - self._reached.get(name, NEVER)) > _LONGEST_STEP and not (held and at != held[0].at):
            self._held[name] = [*held, event]
            return []
        self._reached[name] = at
        return [*held, event]

    def release(self) -> list[Event]:
        """Return what is held of the logs that have shown no other time."""
        lone = [name for name in self._held if name not in self._reached]
        self._reached |= {name: self._held[name][0].at for name in lone}
        return [event for name in lone for event in self._held.pop(name)]

    def undecided(self) -> list[Event]:
        """Return the last lines of logs, where one is far from all before it."""
        return [event for events in self._held.values() for event in events]
