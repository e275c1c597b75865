"""What is kept of Marathon's events."""

from collections import defaultdict
from collections.abc import Iterator

from logmine.events import Backoff, Dequeued, Event, Heartbeat, Placed, Queued, Rejection
from logmine.why.history import Ledger, Window
from logmine.why.marathon.diagnose import diagnose_marathon
from logmine.why.marathon.evidence import Evidence
from logmine.why.marathon.groups import Groups, size_of
from logmine.why.marathon.life import Life
from logmine.why.model import AppDiagnosis
from logmine.why.standing import SeenOffer


class MarathonLedger(Ledger):
    def __init__(self) -> None:
        super().__init__()
        self.last_offer_at: str | None = None
        self.lives: defaultdict[str, Life] = defaultdict(Life)
        self.evidence: defaultdict[str, Evidence] = defaultdict(Evidence)
        self.groups = Groups()
        # Each agent's latest whole offer, to whichever app.
        self.offers: dict[str, SeenOffer] = {}
        self._attempts = Window()

    def add(self, event: Event) -> None:
        if not self._ids.shift(event.id, 1):
            self._rejection(event) if isinstance(event, Rejection) else self._change(event)

    def diagnose(self, now: str | None) -> Iterator[AppDiagnosis]:
        return diagnose_marathon(self, now)

    def _note_offer(self, time: str | None) -> None:
        if time and (self.last_offer_at is None or time > self.last_offer_at):
            self.last_offer_at = time

    def _change(self, event: Event) -> None:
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
                self.note_time(time)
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
