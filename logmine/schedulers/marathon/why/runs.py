"""Cuts an app's rejections into runs in which the hosts fail in the same ways, and keeps a sample of each run."""

from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from logmine.cluster.classify import LONGEST_WITHOUT_OFFERS
from logmine.cluster.waits import SHORTEST_PERIOD
from logmine.model import reasons as reason
from logmine.model.events import Rejection
from logmine.model.needs import Constraint, Needs
from logmine.model.time import NEVER, SECOND, Instant
from logmine.schedulers.marathon.why.agents import STALE_SECONDS

# Offers are matched side by side, and their rejections come when each is finished.
_DISORDER = 120 * SECOND
Kind = tuple[frozenset[str], tuple[Constraint, ...], tuple[int, ...]]


class Sample(NamedTuple):
    """Of the hosts that failed in one way: the rejection of the one with the most room, and all their names."""

    refusal: Rejection
    hosts: tuple[str | None, ...]


class Run(Struct, kw_only=True):
    """A stretch of time in which the hosts refuse one app in the same ways."""

    start: Instant
    last: Instant
    # The rejection that began it.
    event: Rejection
    kinds: frozenset[Kind]
    size: Needs
    samples: tuple[Sample, ...] = ()


@lru_cache(maxsize=1024)
def _folded(reasons: tuple[str, ...]) -> frozenset[str]:
    """Return the reasons with one name for the shortages that have the same cause."""
    return frozenset(reason.CPUS if name in (reason.MEMORY, reason.GPUS) else name for name in reasons)


def _kind(refusal: Rejection) -> Kind:
    return _folded(refusal.reasons), refusal.constraints, refusal.missing_ports


def _untested_values(refusal: Rejection, fields: set[str]) -> object:
    """Return the host's values of the fields that constraints name, if Marathon refused it before testing those."""
    if not fields or reason.CONSTRAINT not in refusal.unchecked:
        return None
    if "hostname" in fields:
        return refusal.hostname
    return tuple([each for each in refusal.offer.attributes if each.name in fields]) if refusal.offer else None


class RunFinder:
    """Follows one app, or the rejections of one size that name none. The latest on each host counts, as in `why`."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.latest: dict[str | None, Rejection] = {}
        self.newest: Rejection | None = None
        # What the last rejection that was looked at closely had. Another that has the same changes nothing.
        self.minute: str | None = None
        self.candidates: tuple[str, ...] = ()
        self._open: Run | None = None
        self._hosts_by_kind: Counter[Kind] = Counter()
        self._size = Needs()
        self._stale_dropped_at = NEVER

    def note(self, new: Rejection) -> None:
        """Look closely at a rejection, before it takes its host's place in `latest`."""
        silence = new.at - self.newest.at if self.newest else 0
        if not -_DISORDER <= silence <= STALE_SECONDS * SECOND:
            self.pause()
        elif silence > LONGEST_WITHOUT_OFFERS * SECOND:
            self.close()
        if new.at > self._stale_dropped_at.later(STALE_SECONDS):
            self._drop_stale(new.at)
        if old := self.latest.get(new.hostname):
            self._hosts_by_kind[_kind(old)] -= 1
        self._hosts_by_kind[_kind(new)] += 1
        if new.needs.cpus is not None and (new.needs.cpus, new.needs.mem) != (self._size.cpus, self._size.mem):
            self._size = Needs(new.needs.cpus, new.needs.mem)
        kinds = frozenset([kind for kind, count in self._hosts_by_kind.items() if count])
        run = self._open
        if run and (run.size != self._size or new.app_candidates != self.candidates):
            self.close()
        elif run and run.kinds != kinds and new.at - run.start < SHORTEST_PERIOD:
            run.kinds = kinds
        elif run and run.kinds != kinds:
            self.close()
        self.candidates = new.app_candidates
        self._open = self._open or Run(start=new.at, last=new.at, event=new, kinds=kinds, size=self._size)

    def _drop_stale(self, now: Instant) -> None:
        self._stale_dropped_at = now
        before = now.later(-STALE_SECONDS)
        for host in [host for host, each in self.latest.items() if each.at < before]:
            self._hosts_by_kind[_kind(self.latest.pop(host))] -= 1

    def close(self) -> None:
        """End the present run, and take its samples."""
        if not (self._open and self.newest):
            return
        by_kind = defaultdict(list)
        rules = {rule for kind in self._hosts_by_kind for rule in kind[1]}
        fields = {rule.field for rule in rules if not rule.counts_instances}
        for each in self.latest.values():
            by_kind[_kind(each), _untested_values(each, fields)].append(each)
        self._open.last = max(self._open.start, self.newest.at)
        self._open.samples = tuple(map(self._sample, by_kind.values()))
        self.runs.append(self._open)
        self._open = None

    def _sample(self, alike: list[Rejection]) -> Sample:
        def room(refusal: Rejection) -> float:
            if refusal.shortfalls:
                return min([(each.offered or 0) / (each.needed or 1) for each in refusal.shortfalls])
            offer, size = refusal.offer, self._size
            if not (offer and size.cpus and size.mem and reason.CPUS in refusal.unchecked):
                return 1.0
            return min(offer.total("cpus") / size.cpus, offer.total("mem") / size.mem)

        return Sample(max(alike, key=room), tuple([each.hostname for each in alike]))

    def pause(self) -> None:
        """Forget what it was refused so far, which says nothing of what comes."""
        self.close()
        self.latest.clear()
        self._hosts_by_kind.clear()
        self.newest = self.minute = None
