"""Gathers the events of each saved list, and puts the lists in the order of their times."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from logmine.model.events import Capacity, Event, Notice, Placed
from logmine.model.time import NEVER, Instant, ends_of

# Past this many events that are in no list, what is held is taken in as far as its order is known.
_MOST_HELD = 200_000


class Batch(Struct):
    """A saved list with its notice, or a run of events that are in no list."""

    events: list[Event]
    listing: Notice | None = None
    at: Instant = NEVER
    # For events that are of no list: the version of the list before them.
    follows: int = 0


class SnapshotAssembler:
    """Tells when all events of a saved list have come. A topic can deliver them in any order, and some twice."""

    def __init__(self) -> None:
        # By the list's id: its events by their own, and its notice.
        self._events: defaultdict[str, dict[str, Event]] = defaultdict(dict)
        self._listings: dict[str, Notice] = {}
        self._finished: set[str] = set()

    def add(self, events: list[Event]) -> Iterator[Batch]:
        unlisted: list[Event] = []
        for event in events:
            name = event.source.snapshot
            if not name or (type(event) is Notice and event.id != name):
                if unlisted and unlisted[-1].source.input != event.source.input:
                    yield Batch(unlisted)
                    unlisted = []
                unlisted.append(event)
                continue
            if type(event) is Notice:
                self._listings[name] = event
            else:
                self._events[name][event.id] = event
            listing = self._listings.get(name)
            if listing and listing.extent and len(self._events[name]) >= listing.extent.events:
                if unlisted:
                    yield Batch(unlisted)
                    unlisted = []
                self._finished.add(name)
                yield Batch(list(self._events.pop(name).values()), self._listings.pop(name))
        if unlisted:
            yield Batch(unlisted)

    def unfinished(self) -> Iterator[tuple[str, Batch]]:
        """Yield each list that lacks some events, with its input, and give up on it. It shows nothing to be gone."""
        events, listings, self._events, self._listings = self._events, self._listings, defaultdict(dict), {}
        for name in (name for name in {**events, **listings} if name not in self._finished):
            batch = Batch(list(events[name].values()))
            yield (listings.get(name) or batch.events[0]).source.input, batch


class NodeSet:
    """The nodes by which one cluster is told from another."""

    def __init__(self, names: Iterable[str] = (), ids: Iterable[str] = ()) -> None:
        self.names, self.ids = set(names), set(ids)
        # They come from a list of all nodes.
        self.is_whole = False

    @classmethod
    def of(cls, batch: Batch) -> "NodeSet":
        extent = batch.listing.extent if batch.listing else None
        if extent and extent.hosts:
            return cls(extent.hosts, extent.host_ids)
        return cls(each.hostname for each in batch.events if isinstance(each, Placed | Capacity) and each.hostname)

    def update(self, other: "NodeSet", is_whole: bool) -> None:
        self.names |= other.names
        self.ids |= other.ids
        self.is_whole = self.is_whole or is_whole

    def overlaps(self, other: "NodeSet") -> bool:
        if self.ids and other.ids:
            return not self.ids.isdisjoint(other.ids)
        return not self.names.isdisjoint(other.names)


def _age(batch: Batch) -> tuple[int, int]:
    """Return a key that sorts batches oldest first. Of two lists of one time, the newer objects tell the later."""
    extent = batch.listing.extent if batch.listing else None
    return batch.at, extent.version if extent else batch.follows


class SnapshotOrder:
    """Holds batches until an answer is due. One with no time follows all that came before it."""

    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self._reached = NEVER
        self._loose = 0
        # Most running pods are the same in each dump, so one event serves for all.
        self._running: dict[str, Event] = {}

    @property
    def is_full(self) -> bool:
        return self._loose > _MOST_HELD

    def add(self, batch: Batch) -> None:
        before = self._batches[-1] if self._batches else None
        if batch.listing:
            batch.at = batch.listing.at or self._reached
            if before:
                self._share_running(batch)
        elif batch.events:
            self._loose += len(batch.events)
            batch.at = ends_of({event.time for event in batch.events})[1] or self._reached
            # What follows in the same input, as a watch follows a list, is no earlier.
            if before and before.events and before.events[-1].source.input == batch.events[0].source.input:
                batch.at = max(batch.at, before.at)
            batch.follows = _age(before)[1] if before else 0
        self._reached = max(self._reached, batch.at)
        self._batches.append(batch)

    def _share_running(self, batch: Batch) -> None:
        for index, event in enumerate(batch.events):
            if type(event) is Placed:
                known = self._running.setdefault(event.id, event)
                if known is not event and replace(known, source=event.source) == event:
                    batch.events[index] = known

    def take(self) -> Iterable[Batch]:
        """Return all that is held, oldest first."""
        batches, self._batches, self._loose, self._running = self._batches, [], 0, {}
        return sorted(batches, key=_age)
