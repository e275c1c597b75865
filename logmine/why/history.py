"""Takes in events, once each, and keeps what a diagnosis needs: memory grows with apps × agents."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pkgutil import resolve_name

from logmine.events import Event, Rejection
from logmine.schedulers import SCHEDULERS
from logmine.why.model import AppDiagnosis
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


class Ledger(ABC):
    """What is kept of one scheduler's events."""

    def __init__(self) -> None:
        self.newest: str | None = None
        self.queue_waits: defaultdict[str, Lengths] = defaultdict(Lengths)
        self._ids = Window()

    @abstractmethod
    def add(self, event: Event) -> None: ...

    @abstractmethod
    def diagnose(self, now: str | None) -> Iterator[AppDiagnosis]: ...

    def note_time(self, time: str | None) -> None:
        if time and (self.newest is None or time > self.newest):
            self.newest = time


class History:
    def __init__(self) -> None:
        self.only_rejections = True
        self.ledgers: dict[str, Ledger] = {}

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.scheduler in SCHEDULERS:
                if event.scheduler not in self.ledgers:
                    self.ledgers[event.scheduler] = resolve_name(SCHEDULERS[event.scheduler].ledger)()
                ledger = self.ledgers[event.scheduler]
                ledger.note_time(event.time)
                ledger.add(event)
                self.only_rejections = self.only_rejections and isinstance(event, Rejection)
