"""Rejections that name no app (1.4 to 1.7): gathers them by their needs, and finds whose they are.

Whoever is behind a group was among the candidates of each of its rejections. That intersection, less the apps
known to be of another size, often leaves one.
"""

import math
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Rejection
from logmine.model.needs import Needs
from logmine.model.reasons import charge_of
from logmine.model.time import FOREVER, NEVER, Instant
from logmine.schedulers.marathon.why.refusals import Refusals

# A topic's partitions can put one offer's rejections this many offers apart.
_OFFERS_IN_VIEW = 1_000
# A size's groups past this many are merged, and stay unassigned.
_GROUPS_OF_A_SIZE = 50


@lru_cache(maxsize=4096)
def logged_size(needs: Needs) -> Needs:
    """Return the part of the needs that every line about a shortage shows."""
    return Needs(needs.cpus, needs.mem, needs.disk, needs.gpus or 0.0, roles=needs.roles)


def _differ(size: Needs, other: Needs) -> bool:
    """Return whether two sizes differ. Up to 1.6.0 a need for disk that is met has no amount, so it is any but 0."""
    disks = size.disk, other.disk
    same_disk = disks[0] == disks[1] or (None in disks and 0.0 not in disks)
    return not same_disk or replace(size, disk=other.disk) != other


def _is_half(rejection: Rejection) -> bool:
    """Return whether this is a constraint failure whose app may also be behind the shortage logged just before it."""
    return reason.CONSTRAINT in rejection.reasons and reason.CPUS in rejection.unchecked


def _passed_amounts(rejection: Rejection) -> bool:
    return reason.CPUS not in rejection.unchecked and reason.ROLE not in rejection.reasons


class _OfferRejections(Struct, gc=False):
    """The rejections of one offer. Of those that name their app, only that is kept."""

    unnamed: list[Rejection] = field(default_factory=list)
    unnamed_at: list[Instant] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    halves: list[str] = field(default_factory=list)
    fitting: list[str] = field(default_factory=list)

    def add(self, rejection: Rejection, time: Instant) -> None:
        if not rejection.app_id:
            self.unnamed.append(rejection)
            self.unnamed_at.append(time)
            return
        app = sys.intern(rejection.app_id)
        self.named.append(app)
        if rejection.shortfalls:
            return
        if _is_half(rejection):
            self.halves.append(app)
        elif _passed_amounts(rejection):
            self.fitting.append(app)


class Group:
    """Unnamed rejections of one size, and the apps that may be behind them."""

    def __init__(self, size: Needs) -> None:
        self.size = size
        self.refusals = Refusals()
        # None until a rejection has had complete candidates.
        self.candidates: set[str] | None = None
        self.suspects: set[str] = set()
        # Apps that passed the checks of amounts on an offer on which this size failed them.
        self.cleared: set[str] = set()
        # The most rejections on one offer: at least so many apps have this size.
        self.apps = 1
        # For each app, the charges of the shortages that would be one attempt with its constraint failure.
        self.halves: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def overlaps(self, first: Instant, last: Instant) -> bool:
        return self.refusals.first <= last and first <= self.refusals.last


class Groups:
    """Gathers unnamed rejections into groups, and assigns each to its app where the log proves it."""

    def __init__(self, keeps_all: bool = False) -> None:
        self._most = math.inf if keeps_all else _GROUPS_OF_A_SIZE
        self._offers: OrderedDict[str, _OfferRejections] = OrderedDict()
        self._by_size: defaultdict[Needs, list[Group]] = defaultdict(list)
        # When each app was first and last seen, by name, to have each size.
        self._sizes: defaultdict[str, dict[Needs, tuple[Instant, Instant]]] = defaultdict(dict)

    def add(self, rejection: Rejection, time: Instant) -> None:
        """Add a rejection. It takes the named ones too, since they rule apps out."""
        if rejection.app_id and rejection.needs.cpus is not None:
            sizes = self._sizes[rejection.app_id]
            size = logged_size(rejection.needs)
            first, last = sizes.get(size, (FOREVER, NEVER))
            if not first <= time <= last:
                sizes[size] = time if time < first else first, time if time > last else last
        if on_offer := self._offers.get(rejection.offer_id or ""):
            on_offer.add(rejection, time)
            return
        on_offer = _OfferRejections()
        on_offer.add(rejection, time)
        if rejection.offer_id is None:
            self._settle(on_offer)
            return
        self._offers[rejection.offer_id] = on_offer
        if len(self._offers) > _OFFERS_IN_VIEW:
            self._settle(self._offers.popitem(last=False)[1])

    def forget(self, apps: set[str], before: Instant, hosts_before: Instant) -> None:
        for app in apps:
            self._sizes.pop(app, None)
        for size, groups in list(self._by_size.items()):
            groups[:] = [group for group in groups if group.refusals.last >= before]
            for group in groups:
                group.refusals.forget(hosts_before)
                group.suspects, group.cleared = group.suspects - apps, group.cleared - apps
                for app in apps & group.halves.keys():
                    del group.halves[app]
            if not groups:
                del self._by_size[size]

    def _settle(self, on_offer: _OfferRejections) -> None:
        """Add the unnamed rejections of a finished offer to their groups."""
        if not on_offer.unnamed:
            return
        by_size: dict[Needs, list[tuple[Rejection, Instant]]] = {}
        for timed in zip(on_offer.unnamed, on_offer.unnamed_at, strict=True):
            by_size.setdefault(logged_size(timed[0].needs), []).append(timed)
        halves, named, fitting = set(on_offer.halves), set(on_offer.named), set(on_offer.fitting)
        everyone = on_offer.unnamed[0].app_candidates
        unaccounted = set(everyone) - named
        passed_amounts = fitting | halves
        for size, alike in by_size.items():
            may_be_half = bool(halves) and any([reason.CONSTRAINT in each.unchecked for each, _ in alike])
            first = alike[0][0]
            own = first.app_candidates
            candidates = unaccounted if own is everyone or own == everyone else set(own) - named
            if may_be_half:
                candidates = candidates | halves.intersection(own)
            complete = first.app_candidates_complete and candidates
            group = self._group_for(size, candidates if complete else None, len(alike))
            group.suspects |= candidates
            if size.cpus is not None:
                group.cleared |= fitting if may_be_half else passed_amounts
            for rejection, time in alike:
                group.refusals.add(rejection, time)
            for app in halves if may_be_half else ():
                group.halves[app][charge_of(first.reasons)] += 1

    def _group_for(self, size: Needs, candidates: set[str] | None, apps: int) -> Group:
        """Return the group for rejections of this size.

        Another app can have the same size later, so candidates that no longer fit start a new group.
        """
        groups = self._by_size[size]
        group = groups[-1] if groups else None
        if group and group.candidates is not None and candidates is not None:
            if apps <= group.apps <= len(group.candidates) and group.candidates <= candidates:
                return group
            fits = len(group.candidates & candidates) >= max(apps, group.apps)
            group = group if fits else None
        if group is None:
            group = Group(size)
            groups.append(group)
            if len(groups) > self._most:
                oldest, merged = groups[0], groups.pop(1)
                oldest.refusals.absorb(merged.refusals)
                oldest.candidates = None
                oldest.suspects = oldest.suspects | merged.suspects
        if candidates is not None:
            group.candidates = candidates if group.candidates is None else group.candidates & candidates
        group.apps = max(group.apps, apps)
        return group

    def assign(self) -> Iterator[tuple[Group, tuple[str, ...], bool]]:
        """Yield each group, the apps that it may belong to, and whether that is proven to be just one."""
        while self._offers:
            self._settle(self._offers.popitem(last=False)[1])
        groups = [group for of_one_size in self._by_size.values() for group in of_one_size]
        possible = {
            group: self._possible(group) for group in groups if group.candidates and group.size.cpus is not None
        }
        rivals = {
            group: [each for each in others if each in possible] for group, others in _concurrent_groups(groups).items()
        }
        while _eliminate(possible, rivals):
            pass
        for group in groups:
            apps = possible.get(group) or self._suspects(group, {each: possible[each] for each in rivals[group]})
            is_single = len(possible.get(group, ())) == group.apps == 1
            proven = is_single and all(possible[other] != apps for other in rivals[group])
            yield group, tuple(sorted(apps)), proven

    def _suspects(self, group: Group, rivals: dict[Group, set[str]]) -> set[str]:
        """Return the apps that may be behind a group with incomplete candidates, less those of another size."""
        suspects = group.candidates or group.suspects - group.cleared
        if group.size.cpus is None:
            return suspects
        taken = [apps for other, apps in rivals.items() if len(apps) == other.apps]
        sized = {
            app for app in suspects if self._sizes.get(app) and all(_differ(s, group.size) for s in self._sizes[app])
        }
        return suspects.difference(sized, *taken)

    def _possible(self, group: Group) -> set[str]:
        """Return those of a group's complete candidates that can have had its size."""
        candidates = group.candidates or set()
        same = {app for app in candidates if group.size in self._sizes.get(app, ())}
        if len(same) == group.apps:
            return same
        return same | {app for app in candidates if not self._had_another_size(app, group)}

    def _had_another_size(self, app: str, group: Group) -> bool:
        sizes = self._sizes.get(app, {})
        return any(_differ(size, group.size) and group.overlaps(*seen) for size, seen in sizes.items())


def _concurrent_groups(groups: list[Group]) -> dict[Group, list[Group]]:
    """Return, for each group, those of another size at its time. An app cannot have two sizes at once."""
    others: dict[Group, list[Group]] = {group: [] for group in groups}
    alive: list[Group] = []
    for group in sorted(groups, key=lambda each: each.refusals.first):
        alive = [each for each in alive if each.refusals.last >= group.refusals.first]
        for other in (each for each in alive if _differ(group.size, each.size)):
            others[group].append(other)
            others[other].append(group)
        alive.append(group)
    return others


def _eliminate(possible: dict[Group, set[str]], rivals: dict[Group, list[Group]]) -> bool:
    """Rule out the apps of each group with no spare candidates for its rivals, and return whether any were."""
    changed = False
    for group, apps in possible.items():
        for other in rivals[group] if len(apps) == group.apps else ():
            if possible[other] & apps and len(possible[other] - apps) >= other.apps:
                possible[other] -= apps
                changed = True
    return changed


def add_group(refusals: Refusals, group: Group, app: str) -> None:
    """Add a group to its app, counting a shortage and a constraint failure on one offer as one attempt."""
    refusals.absorb(group.refusals)
    for charge, count in group.halves.get(app, {}).items():
        refusals.counts().charged[reason.in_order((charge, reason.CONSTRAINT))[-1]] -= count
