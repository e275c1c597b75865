"""Takes in events, once each, and keeps what a diagnosis needs: memory grows with apps × agents."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from logmine.answers.leaders import Leaders
from logmine.answers.life_signs import LifeSigns
from logmine.answers.strays import Strays
from logmine.model.diagnosis import SignOfLife
from logmine.model.events import EMPTY_QUEUE, INCOMPLETE, UNREADABLE, Event, Heartbeat, Notice, Queued, Rejection
from logmine.model.time import NEVER, Instant, ends_of, instant
from logmine.model.words import counted, listed
from logmine.schedulers.registry import SCHEDULERS
from logmine.schedulers.shared.tracker import Keeping, Moment, Tracker

LIVE = Keeping(window=50_000, tenants=False, life_signs=True)
# A live run forgets an app that has waited no more for so long, and a host that has been silent.
GONE_APP_SECONDS = 3_600
SILENT_HOST_SECONDS = 86_400


class Picture:
    """`at`: what happened later is left out."""

    def __init__(self, at: Instant = NEVER, keeping: Keeping | None = None) -> None:
        self.at = at
        self.only_rejections = True
        self.trackers: dict[tuple[str | None, str], Tracker] = {}
        self.leaders = Leaders()
        # The inputs that have gone on past `at`.
        self.passed: set[str] = set()
        self.notices: Counter[tuple[str, str | None]] = Counter()
        self.strays = Strays()
        self._strangers: set[str] = set()
        self._emptied: set[tuple[str | None, str]] = set()
        self._keeping = keeping or Keeping()
        self._signs = LifeSigns()

    @property
    def newest(self) -> Instant:
        return max((tracker.newest for tracker in self.trackers.values()), default=NEVER)

    def moment(self, now: Instant) -> Moment:
        """`now` is the present, for a live input."""
        self._add(self.strays.release())
        if not self.at:
            return Moment(latest := max(now, self.newest), latest)
        return Moment(self.at, self.at if self.passed or now else self.newest)

    def as_heard(self, key: tuple[str | None, str], moment: Moment, now: Instant) -> Moment:
        """A silence proves nothing once the scheduler, or whatever passes its events on, has fallen silent too."""
        last = self._signs.last(key, now)[0] if now else NEVER
        return moment._replace(heard_until=min(last or moment.heard_until, moment.heard_until))

    def signs_of_life(self, now: Instant) -> list[SignOfLife]:
        """`now` is the present, once all that has come is read."""
        signs = []
        for cluster, scheduler in (key for key in self._signs if key[1] in SCHEDULERS and now):
            at, is_overdue = self._signs.last((cluster, scheduler), now)
            name = SCHEDULERS[scheduler].title + (f" in {cluster}" if cluster else "")
            signs.append(SignOfLife(cluster, scheduler, name, at.text, is_overdue))
        return signs

    def unread(self) -> Iterator[str]:
        """Any record can be that of a wait."""
        if count := self.notices[UNREADABLE, None]:
            yield f"{counted(count, 'record')} could not be read; --unparsed FILE keeps them"

    def gaps(self) -> Iterator[str]:
        """What keeps any answer from being whole."""
        yield from (said for what, said in self.notices if what == INCOMPLETE and said)
        if self._strangers:
            yield f"the events of the scheduler {listed(sorted(self._strangers))} were left out; upgrade logmine"
        for event in [event for event in self.strays.undecided() if type(event) is not Heartbeat][:1]:
            yield f"{event.source.where} was left out: its date is far from those before it"

    def add(self, batch: Iterable[Event]) -> None:
        if events := list(batch):
            self._add(self.strays.sift(events, ends_of({event.time for event in events})))

    def _add(self, events: list[Event]) -> None:
        batch = list(self._up_to(events) if self.at else events)
        types = set(map(type, batch))
        if self._keeping.life_signs:
            self._signs.add(batch)
        self.only_rejections = self.only_rejections and types <= {Rejection}
        if Notice in types:
            notices = [event for event in batch if type(event) is Notice]
            self.notices.update((e.what, e.message if e.what != UNREADABLE else None) for e in notices)
            self._emptied.update((e.cluster, e.scheduler) for e in notices if e.what == EMPTY_QUEUE)
            batch = [event for event in batch if type(event) is not Notice]
        is_one = len({event.cluster for event in batch}) == len({event.scheduler for event in batch}) == 1
        keys = dict.fromkeys([(event.cluster, event.scheduler) for event in (batch[:1] if is_one else batch)])
        self._strangers.update(name for _, name in keys if name not in SCHEDULERS)
        for key in (key for key in keys if key[1] in SCHEDULERS):
            own = batch if len(keys) == 1 else [event for event in batch if (event.cluster, event.scheduler) == key]
            if key not in self.trackers:
                self._begin(*key)
            self._track(self.trackers[key], own, {event.time for event in own})
        for key in self._emptied & self.trackers.keys():
            self.trackers[key].saw_empty_queue()
        self.leaders.add(batch)

    def _track(self, tracker: Tracker, events: list[Event], times: Collection[str | None]) -> None:
        tracker.newest = max(tracker.newest, ends_of(times)[1])
        tracker.add(events)

    def _begin(self, cluster: str | None, scheduler: str) -> None:
        new = SCHEDULERS[scheduler].tracker(self._keeping)
        for peer in (tracker for (its_cluster, _), tracker in self.trackers.items() if its_cluster == cluster):
            peer.peers.append(new)
            new.peers.append(peer)
        self.trackers[cluster, scheduler] = new

    def _up_to(self, events: Iterable[Event]) -> Iterator[Event]:
        """What has no time is as late as the events before it in its input."""
        for event in events:
            if event.at > self.at:
                self.passed.add(event.source.input)
            elif (
                isinstance(event, Queued) and event.counters and instant(event.counters.last_unused_offer_at) > self.at
            ):
                self.passed.add(event.source.input)
                yield replace(event, counters=None)
            elif event.time or event.source.input not in self.passed:
                yield event

    def forget_the_long_gone(self) -> None:
        for tracker in self.trackers.values():
            tracker.forget(tracker.newest.later(-GONE_APP_SECONDS), tracker.newest.later(-SILENT_HOST_SECONDS))
