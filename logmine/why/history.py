"""Takes in events, once each, and keeps what a diagnosis needs: memory grows with apps × agents."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pkgutil import resolve_name
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.events import Capacity, Event, Queued, Rejection
from logmine.placement.model import App, Host, Quota
from logmine.placement.search import Remedy
from logmine.schedulers import SCHEDULERS
from logmine.support.times import SECOND, format_time, to_nanoseconds
from logmine.why.leaders import Leaders
from logmine.why.model import AppDiagnosis, Fix
from logmine.why.stats import Lengths

# A repeat is noticed if it comes within this many events of the first.
REPEAT_WINDOW = 200_000
LIVE_REPEAT_WINDOW = 50_000
# A live run forgets an app that has waited no more for so long, and a host that has been silent.
GONE_APP_SECONDS = 3_600
SILENT_HOST_SECONDS = 86_400


class Window:
    """Counts the most recent keys. It keeps only their 64-bit hashes."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._new: dict[int, int] = {}
        self._old: dict[int, int] = {}

    def shift(self, key: object, by: int) -> int:
        """Add to a key's count, and say what it was."""
        hashed = hash(key)
        before = self._new.get(hashed)
        if before is None:
            before = self._old.get(hashed, 0)
            if len(self._new) >= self._size:
                self._old, self._new = self._new, {}
        self._new[hashed] = before + by
        return before

    def count(self, key: object) -> int:
        return self._new.get(hashed := hash(key), self._old.get(hashed, 0))


class Moment(NamedTuple):
    now: str | None
    # Up to when the input would have shown an offer.
    heard_until: str | None


class Case(Struct):
    """One app as the matcher takes it, and the hosts that the scheduler has tried it on."""

    app: App
    hosts: list[Host] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_waiting: bool = False
    # How many instances run, and where, if the input shows that.
    running: int | None = None
    tasks: tuple[str, ...] | None = None
    min_health: float | None = None


class Ledger(ABC):
    """What is kept of one scheduler's events in one cluster."""

    def __init__(self, window: int) -> None:
        self.newest: str | None = None
        # The scheduler was seen at work, so an app that waits would have shown.
        self.shows_queue = False
        self.queue_waits: defaultdict[str, Lengths] = defaultdict(Lengths)
        self._ids = Window(window)

    @abstractmethod
    def add(self, events: list[Event]) -> None: ...

    @abstractmethod
    def diagnose(self, moment: Moment) -> Iterator[AppDiagnosis]: ...

    def forget(self, apps_before: str, hosts_before: str) -> None:  # noqa: B027
        """Drop what has long been gone."""

    def hosts(self) -> list[Host]:
        """Each host, with what it has free now."""
        return []

    def cases(self, moment: Moment) -> Mapping[str, Case]:
        return {}

    def queues(self) -> list[Capacity]:
        return []

    def default_roles(self, own: str | None) -> tuple[str, ...]:
        """Those that an app accepts if it names none."""
        return ("*",)

    def quotas(self, queue: str) -> tuple[Quota, ...] | None:
        """The limits on a new app in this queue. None if there is no such queue."""
        return None

    def fix(self, remedy: Remedy, app: App) -> Fix:
        """In the scheduler's own terms."""
        raise NotImplementedError

    def note_time(self, time: str | None) -> None:
        if time and (self.newest is None or time > self.newest):
            self.newest = time


class History:
    """`at`: what happened later, in nanoseconds, is left out."""

    def __init__(self, at: int | None = None, live: bool = False) -> None:
        self.only_rejections = True
        self.ledgers: dict[tuple[str | None, str], Ledger] = {}
        self.leaders = Leaders()
        self.at = at
        self._window = LIVE_REPEAT_WINDOW if live else REPEAT_WINDOW
        # The inputs that have gone on past `at`.
        self.passed: set[str] = set()

    @property
    def newest(self) -> str | None:
        return max(filter(None, (ledger.newest for ledger in self.ledgers.values())), default=None)

    def add(self, events: Iterable[Event]) -> None:
        batch = list(events if self.at is None else self._up_to(self.at, events))
        keys = dict.fromkeys([(event.cluster, event.scheduler) for event in batch])
        for key in (key for key in keys if key[1] in SCHEDULERS):
            own = batch if len(keys) == 1 else [event for event in batch if (event.cluster, event.scheduler) == key]
            if key not in self.ledgers:
                self.ledgers[key] = resolve_name(SCHEDULERS[key[1]].ledger)(self._window)
            self.ledgers[key].note_time(max([event.time or "" for event in own]))
            self.ledgers[key].add(own)
            self.leaders.add(own)
            self.only_rejections = self.only_rejections and all(type(event) is Rejection for event in own)

    def _up_to(self, at: int, events: Iterable[Event]) -> Iterator[Event]:
        """What has no time is as late as the events before it in its input."""
        for event in events:
            if (to_nanoseconds(event.time) or 0) > at:
                self.passed.add(event.source.input)
            elif (
                isinstance(event, Queued)
                and event.counters
                and (to_nanoseconds(event.counters.last_unused_offer_at) or 0) > at
            ):
                self.passed.add(event.source.input)
                yield replace(event, counters=None)
            elif event.time or event.source.input not in self.passed:
                yield event

    def forget_the_long_gone(self) -> None:
        for ledger in self.ledgers.values():
            if newest := to_nanoseconds(ledger.newest):
                apps, hosts = (
                    format_time(newest - age * SECOND) or "" for age in (GONE_APP_SECONDS, SILENT_HOST_SECONDS)
                )
                ledger.forget(apps, hosts)
