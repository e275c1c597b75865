"""Leaves out what happened after the time that an answer is asked for."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from logmine.model.events import Definition, Event, Extent, Notice, Placed, Queued, event_id
from logmine.model.time import Instant, instant


class Cutoff:
    def __init__(self, at: Instant) -> None:
        self.at = at
        # The inputs that have gone on past it.
        self._passed: set[str] = set()
        self._has_hosts = False

    def of_stream(self, events: Iterable[Event]) -> Iterator[Event]:
        """Yield the events up to that time. What has no time is as late as the events before it in its input."""
        for event in events:
            if isinstance(event, Notice) and event.extent and "agents" in event.extent.kinds:
                yield event
            elif event.at > self.at:
                self._passed.add(event.source.input)
                yield from self._as_it_was(event)
            elif isinstance(event, Queued) and event.counters and event.counters.last_offer > self.at:
                self._passed.add(event.source.input)
                yield replace(event, counters=None)
            elif isinstance(event, Definition) and instant(event.changed_at) > self.at:
                continue
            elif event.time or event.source.input not in self._passed:
                yield event

    def of_snapshot(self, events: list[Event], listing: Notice) -> list[Event]:
        """Return what a saved list shows of that time. The lists come oldest first."""
        has_hosts, self._has_hosts = self._has_hosts, self._has_hosts or bool(listing.extent and listing.extent.hosts)
        if listing.at <= self.at:
            return [*events, listing]
        kept: list[Event] = []
        for event in (*events, listing):
            if event.at > self.at and not (event.at == listing.at and event.type == "capacity"):
                kept += self._as_it_was(event)
            elif event.type == "capacity" or not event.time:
                # The nodes and the workloads of a later list stand in where no earlier one has any.
                if not has_hosts and event.type != "dequeued":
                    kept.append(event)
            else:
                kept.append(event)
        return kept

    def _as_it_was(self, event: Event) -> Iterator[Event]:
        """Yield what a later event proves of that time: that some pod or app was waiting then."""
        if isinstance(event, Placed) and event.in_snapshot and event.ask and event.wait_seconds is not None:
            if instant(event.requested_at) <= self.at:
                keys = {name: getattr(event, name) for name in ("scheduler", "app_id", "source", "queue", "pod", "ask")}
                identity = event_id(f"{event.id} queued")
                yield Queued(id=identity, time=event.requested_at, count=1, needs=event.needs, **keys)
        elif isinstance(event, Notice) and event.extent:
            yield replace(event, time=self.at.text, extent=Extent((), event.extent.members, scope=(), is_dated=True))
