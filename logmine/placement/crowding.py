"""Whether the order in which a scheduler places several apps could leave one without room."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from math import floor, inf

from msgspec.structs import replace

from logmine.model.hosts import Host
from logmine.placement.app import App
from logmine.placement.counters import RuleCounter
from logmine.placement.matcher import Matcher
from logmine.placement.placements import Placement
from logmine.placement.request import EPSILON

# An app that can use more hosts than this is taken to compete with every other.
_FEW_HOSTS = 100
# A search that would take more steps is skipped, and the answer is that the app could lack room.
_MOST_STEPS = 2_000_000


class _Rivals:
    """The sums over some apps, from which one of them can leave itself out."""

    def __init__(self, apps: Sequence[App]) -> None:
        self._count = sum(app.waiting for app in apps)
        self._ports = Counter(port for app in apps for port in set(app.ports))
        names = {name for app in apps for name in app.amounts}
        self._two_largest = {name: nlargest(2, [app.amounts.get(name, 0.0) for app in apps]) for name in names}

    def instances(self, app: App) -> int:
        return self._count - app.waiting

    def clash_with(self, app: App) -> bool:
        return any(self._ports[port] > 1 for port in app.ports)

    def largest(self, app: App) -> dict[str, float]:
        """Return the most that another app asks for, of each resource that this one needs."""
        largest = {}
        for name, need in app.amounts.items():
            if need:
                first, second = self._two_largest[name]
                largest[name] = second if need == first else first
        return largest


class Crowding:
    """Some apps that want room on the same hosts at the same time."""

    def __init__(self, apps: Sequence[App], matcher: Matcher) -> None:
        self._apps, self._matcher = apps, matcher
        self._all = _Rivals(apps)
        # The apps by the hosts that have room for them, and the sums over each choice of those groups.
        self._by_hosts: defaultdict[frozenset[int], list[App]] = defaultdict(list)
        self._sums: dict[tuple[frozenset[int], ...], _Rivals] = {}
        # By the id of an app: the others that keep it out of a domain, under their ids and the domain's field.
        self._conflicts: defaultdict[int, dict[tuple[int, str], App]] = defaultdict(dict)
        for each in apps[0].filters if apps else ():
            for one, other, field in each.conflicts(apps):
                self._conflicts[id(one)][id(other), field] = other
                self._conflicts[id(other)][id(one), field] = one

    def _rivals_on(self, indices: Sequence[int]) -> _Rivals:
        if len(indices) > _FEW_HOSTS:
            return self._all
        if not self._by_hosts:
            for app in self._apps:
                self._by_hosts[frozenset(self._matcher.with_room(app))].append(app)
        groups = tuple([hosts for hosts in self._by_hosts if not hosts.isdisjoint(indices)])
        if groups not in self._sums:
            self._sums[groups] = _Rivals([app for hosts in groups for app in self._by_hosts[hosts]])
        return self._sums[groups]

    def may_be_crowded_out(self, app: App, places: int) -> bool:
        """Whether one of the apps could get fewer places if the others went first, where they hurt most.

        Each instance of the others is taken to be as large as the largest.
        """
        indices = self._matcher.open_hosts(app)
        if not indices:
            return False
        if id(app) in self._conflicts:
            indices = self._left_by_conflicts(app, indices)
            if Matcher(self._matcher.hosts[index] for index in indices).place_quickly(app).total < places:
                return True
        if self._may_lack_room(app, indices, places):
            return True
        return places > 1 and self._may_lose_a_domain(app, indices, places)

    def _left_by_conflicts(self, app: App, indices: list[int]) -> list[int]:
        """Return the hosts that are left if each instance of a conflicting app takes the roomiest domain it can."""
        hosts = self._matcher.hosts
        for (_, field), other in self._conflicts[id(app)].items():
            domains = self._matcher.domains(app, field)
            reached = {domains[index] for index in self._matcher.open_hosts(other)}
            room: defaultdict[str, float] = defaultdict(float)
            for index in (index for index in indices if domains[index] in reached):
                room[domains[index]] += app.free(hosts[index], "cpus")
            taken = set(nlargest(other.waiting, room, key=room.__getitem__))
            indices = [index for index in indices if domains[index] not in taken]
        return indices

    def _may_lose_a_domain(self, app: App, indices: list[int], places: int) -> bool:
        """Whether the rivals could fill a domain that the app needs. Room in one zone is of no use in another."""
        counters = self._matcher.counters(app)
        tying = [each for each in counters if each.counter.ties_hosts]
        if not tying or (len(tying) == 1 and self._keeps_domains(app, indices, tying[0], places)):
            return False
        # It is also enough that the domains of one placement each keep room for their share.
        placement = self._matcher.place(app, places)
        if placement.total < places:
            return True
        usable = _allowed(self._matcher.with_room(app), [each for each in counters if not each.counter.ties_hosts])
        if not any(self._may_lack_room(app, *group) for group in _shares(placement, usable, tying)):
            return False
        # Under a spread by host and another rule, any open hosts of the other rule's domain will do.
        by_host = [each for each in tying if len({each.domains[index] for index in usable}) == len(usable)]
        if len(by_host) != 1:
            return True
        groups = _shares(placement, _allowed(usable, by_host), [each for each in tying if each is not by_host[0]])
        return not all(self._keeps_domains(app, members, by_host[0], share) for members, share in groups)

    def _keeps_domains(self, app: App, indices: list[int], rule: RuleCounter, wanted: int) -> bool:
        """Whether so many of the open domains of these hosts are sure to have room for one instance each."""
        if not (indices and rule.counter.keeps_domains_open):
            return False
        rivals, costs = self._rivals_on(indices), Counter[str]()
        for index, cost in zip(indices, self._costs_to_fill(app, indices, rivals), strict=True):
            costs[rule.domains[index]] += cost
        return costs.total() - sum(nlargest(wanted - 1, costs.values())) > rivals.instances(app)

    def _may_lack_room(self, app: App, indices: list[int], places: int) -> bool:
        """Whether the rivals could leave room for fewer instances on these hosts together."""
        if not indices:
            return True
        rivals = self._rivals_on(indices)
        count = rivals.instances(app)
        if not count or len(indices) >= count + places:
            return False
        # Only room is counted here. The more instances move, the likelier a rule about them is to decide as well.
        most_trusted = _MOST_STEPS / count if app.sees_all_hosts else inf
        if 2 * len(indices) > most_trusted:
            return True
        costs = self._costs_to_fill(app, indices, rivals)
        # So many more rivals than there are would be needed to fill every host.
        missing = sum(costs) - count
        if missing <= 0 or sum(costs) + len(indices) > most_trusted:
            return True
        # They may leave room for one instance too few, so they can pass over at most that many hosts.
        if sum(nlargest(places - 1, costs)) < missing:
            return False
        hosts = (self._matcher.hosts[index] for index in indices)
        dearest_first = sorted(zip(costs, hosts, strict=True), key=lambda pair: -pair[0])
        return _can_save(missing, replace(app, waiting=places), dearest_first, rivals.largest(app))

    def _costs_to_fill(self, app: App, indices: list[int], rivals: _Rivals) -> list[int]:
        """Return, for each host, how many rivals leave no room for the app there, or one more than there are."""
        if rivals.clash_with(app) or not rivals.instances(app):
            return [1] * len(indices)
        scarce = tuple((name, app.amounts[name], size) for name, size in rivals.largest(app).items() if size)
        most = rivals.instances(app) + 1

        def cost(host: Host) -> int:
            fitting = [floor((app.free(host, name) + EPSILON - need) / size) for name, need, size in scarce]
            return max(min([most - 1, *fitting]), 0) + 1

        if len(indices) <= _FEW_HOSTS:
            return [cost(self._matcher.hosts[index]) for index in indices]
        column = self._matcher.usage_column(("cost to fill", scarce, most, app.free_cache_key()), cost)
        return [column[index] for index in indices]


def _allowed(indices: list[int], counters: Iterable[RuleCounter]) -> list[int]:
    for _, counter, domains in counters:
        indices = [index for index in indices if counter.allows(domains[index])]
    return indices


def _shares(
    placement: Placement, indices: list[int], counters: Sequence[RuleCounter]
) -> Iterator[tuple[list[int], int]]:
    """Group hosts by their domains under all the counters. Yield each group that a placement uses, and its count."""
    shares = Counter[tuple[str, ...]]()
    for index, count in placement.counts.items():
        shares[tuple([each.domains[index] for each in counters])] += count
    for domains, share in shares.items():
        members = indices
        for each, domain in zip(counters, domains, strict=True):
            members = [index for index in members if each.domains[index] == domain]
        yield members, share


def _can_save(wanted: int, app: App, hosts: Iterable[tuple[int, Host]], largest: Mapping[str, float]) -> bool:
    """Return whether the rivals can save so many instances on filling the hosts, and still leave too little room.

    Each host comes after the number of rivals that fills it.
    """
    # By the number of the app's instances that are left room, the most that can be saved.
    saved, steps = [0] * app.waiting, 0
    for cost, host in hosts:
        room = Matcher([host]).place(app).total or 1
        savings: dict[int, int] = {}
        for rivals in range(cost):
            for name, size in largest.items():
                room = min(room, int((app.free(host, name) - rivals * size + EPSILON) // app.amounts[name]))
            savings.setdefault(max(room, 1), cost - rivals)
        saved = [
            max([saved[total], *(saved[total - left] + gain for left, gain in savings.items() if left <= total)])
            for total in range(app.waiting)
        ]
        steps += cost + len(savings) * app.waiting
        if saved[-1] >= wanted or steps > _MOST_STEPS:
            return True
    return False
