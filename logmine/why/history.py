"""Takes in events, once each, and keeps what a diagnosis needs: memory grows with apps × agents."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from logmine.events import Backoff, Capacity, Dequeued, Event, Heartbeat, Offer, Placed, Queued, Rejection
from logmine.why.evidence import Evidence
from logmine.why.groups import Groups, size_of
from logmine.why.life import Life
from logmine.why.pods import Pods
from logmine.why.stats import Lengths

# A repeat is noticed if it comes within this many events of the first.
REPEAT_WINDOW = 200_000


class Window:
    """Counts the most recent keys. It keeps only their 64-bit hashes."""

    def __init__(self) -> None:
        self._new: dict[int, int] = {}
        self._old: dict[int, int] = {}

    def shift(self, key: object, by: int) -> int:
        """Add to a key's count, and say what it was."""
        hashed = hash(key)
        before = self._new.get(hashed)
        if before is None:
            before = self._old.get(hashed, 0)
            if len(self._new) >= REPEAT_WINDOW:
                self._old, self._new = self._new, {}
        self._new[hashed] = before + by
        return before

    def count(self, key: object) -> int:
        return self._new.get(hashed := hash(key), self._old.get(hashed, 0))


class SeenOffer(NamedTuple):
    time: str
    offer: Offer


class History:
    def __init__(self) -> None:
        self.newest: str | None = None
        self.last_offer_at: str | None = None
        self.only_rejections = True
        self.lives: defaultdict[str, Life] = defaultdict(Life)
        self.evidence: defaultdict[str, Evidence] = defaultdict(Evidence)
        self.groups = Groups()
        # Each agent's latest whole offer, to whichever app.
        self.offers: dict[str, SeenOffer] = {}
        self.pods: defaultdict[str, Pods] = defaultdict(Pods)
        self.nodes: dict[str, Capacity] = {}
        self.queues: dict[tuple[str | None, str], Capacity] = {}
        self.queue_waits: defaultdict[str, Lengths] = defaultdict(Lengths)
        self._ids = Window()
        self._attempts = Window()

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self._note_time(event.time)
            if isinstance(event, Capacity):
                self._capacity(event)
            elif event.scheduler == "yunikorn":
                self._yunikorn(event)
            elif not self._ids.shift(event.id, 1):
                if isinstance(event, Rejection):
                    self._rejection(event)
                else:
                    self._change(event)

    def _note_time(self, time: str | None) -> None:
        if time and (self.newest is None or time > self.newest):
            self.newest = time

    def _note_offer(self, time: str | None) -> None:
        if time and (self.last_offer_at is None or time > self.last_offer_at):
            self.last_offer_at = time

    def _change(self, event: Event) -> None:
        self.only_rejections = False
        if isinstance(event, Heartbeat):
            self._note_offer(event.last_offer_at)
        elif event.app_id is None:
            return
        elif isinstance(event, Queued):
            self.lives[event.app_id].on_queued(event)
            self.evidence[event.app_id].note_needs(event.needs, None)
            for time in (
                (event.counters.last_unused_offer_at, event.counters.last_used_offer_at) if event.counters else ()
            ):
                self._note_time(time)
                self._note_offer(time)
        elif isinstance(event, Backoff):
            self.lives[event.app_id].on_backoff(event)
        elif isinstance(event, Placed):
            self.lives[event.app_id].on_placed(event)
        elif isinstance(event, Dequeued):
            self.lives[event.app_id].on_dequeued(event)

    def _rejection(self, event: Rejection) -> None:
        self._note_offer(event.time)
        host, offer = event.hostname, event.offer
        if host and offer and not offer.partial:
            seen = self.offers.get(host)
            if seen is None or (event.time or "") >= seen.time:
                self.offers[host] = SeenOffer(event.time or "", offer)
        counts = not self._is_second_account(event)
        if counts or event.app_id:
            self.groups.add(event)
        if event.app_id:
            self.evidence[event.app_id].add(event, counts)
            self.lives[event.app_id].on_rejection(event)

    def _is_second_account(self, event: Rejection) -> bool:
        """A log and a queue snapshot give one attempt different ids. Only the log's has a line."""
        if event.offer_id is None:
            return False
        by_app, by_size = (event.offer_id, event.app_id), (event.offer_id, size_of(event)[:4])
        if event.source.line is not None:
            return self._attempts.shift(by_app if event.app_id else by_size, 1) < 0
        for key in (by_app, by_size):
            if self._attempts.count(key) > 0:
                self._attempts.shift(key, -1)
                return True
        self._attempts.shift(by_app, -1)
        self._attempts.shift(by_size, -1)
        return False

    def _capacity(self, event: Capacity) -> None:
        self.only_rejections = False
        known, key = (
            (self.nodes, event.hostname) if event.hostname else (self.queues, (event.partition, event.queue or ""))
        )
        earlier = known.get(key)  # type: ignore[arg-type]
        if earlier is None or event.time is None or event.time >= (earlier.time or ""):
            known[key] = event  # type: ignore[index]

    def _yunikorn(self, event: Event) -> None:
        self.only_rejections = self.only_rejections and isinstance(event, Rejection)
        # A reply and an event record can tell of one allocation, and only one of them of its wait.
        key = (event.ask or event.id, event.wait_seconds is None) if isinstance(event, Placed) else event.id
        if event.app_id is None or self._ids.shift(key, 1):
            return
        pods = self.pods[event.app_id]
        pods.add(event)
        if isinstance(event, Placed) and event.wait_seconds is not None and pods.queue:
            self.queue_waits[pods.queue].add(event.wait_seconds)
