"""Where the instances go when their hosts are taken away."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.placement.app import App
from logmine.placement.matcher import Matcher

# An instance is first tried on so many of the roomiest hosts, which is nearly always enough.
_FIRST_TRY = 24
# What an executor can take beside each instance.
_OVERHEAD = {"cpus": 0.1, "mem": 32.0}


class RunningWorkload(NamedTuple):
    """An app that runs, and how many instances it has on each host."""

    name: str
    # Made only for those that have to move.
    app: Callable[[], App]
    amounts: Mapping[str, float]
    on: Mapping[str, int]
    # Why they cannot move, if they cannot.
    fixed: str | None = None
    # They belong to their host, and nothing is lost when they go with it.
    is_local: bool = False


class Move(NamedTuple):
    name: str
    # With the instances that must move as those that wait.
    app: App
    to: dict[int, int]
    unchecked: set[str]
    fixed: str | None

    @property
    def places(self) -> int:
        return sum(self.to.values())


class Mover:
    """Hosts are known by their index in `hosts`, which has the roomiest first."""

    def __init__(self, hosts: Sequence[Host], tenants: Iterable[RunningWorkload]) -> None:
        self.hosts = sorted(hosts, key=lambda host: -host.room.free("cpus", None))
        self._matcher = Matcher(self.hosts)
        self._on: defaultdict[str | None, list[RunningWorkload]] = defaultdict(list)
        for tenant in tenants:
            for name in tenant.on:
                self._on[name].append(tenant)
        self._apps: dict[str, App] = {}
        self._open: dict[str, list[int]] = {}
        # Hosts looked at so far, by which a caller can bound its work.
        self.effort = 0

    def host(self, name: str) -> Host:
        return self.hosts[self._matcher.index_of()[name]]

    def tenants(self, lost: Collection[str]) -> list[RunningWorkload]:
        """The largest first."""
        found = {tenant.name: tenant for name in sorted(lost) for tenant in self._on.get(name, ())}
        return sorted(found.values(), key=lambda each: (-each.amounts.get("cpus", 0), -each.amounts.get("mem", 0)))

    def unexplained(self, name: str) -> dict[str, float] | None:
        """What is in use on a host beyond its known tenants. None if the input does not show what is in use."""
        host, tenants = self.host(name), self._on.get(name, ())
        if host.total is None or reason.IN_USE in host.unchecked:
            return None
        total, free, count = host.total.summed(), host.room.summed(), sum(each.on[name] for each in tenants)
        rest = {}
        for resource, overhead in _OVERHEAD.items():
            known = sum(each.on[name] * each.amounts.get(resource, 0) for each in tenants)
            if (used := total.get(resource, 0) - free.get(resource, 0) - known) > overhead * count + 1e-3:
                rest[resource] = round(used, 3)
        return rest

    def _displaced(self, tenant: RunningWorkload, lost: Collection[str]) -> App:
        app = self._apps[tenant.name] = self._apps.get(tenant.name) or tenant.app()
        gone = {self._matcher.index_of()[name]: tenant.on[name] for name in tenant.on.keys() & lost}
        spread = {field: Counter(counts) for field, counts in app.spread.items()}
        for (field, counts), (index, count) in product(spread.items(), gone.items()):
            counts[app.key_of(self.hosts[index], index, field)] -= count
        count, left = sum(gone.values()), {field: +counts for field, counts in spread.items()}
        return replace(app, waiting=count, running=max(app.running - count, 0), spread=left)

    def move(self, lost: Collection[str], changed: dict[int, Host], staying: Collection[str] = ()) -> Iterator[Move]:
        """`changed` gets each host that takes some. The apps in `staying` are left to the caller."""
        gone = {self._matcher.index_of()[name] for name in lost}
        for tenant in (each for each in self.tenants(lost) if not (each.is_local or each.name in staying)):
            app = self._displaced(tenant, lost)
            move = Move(tenant.name, app, {}, set(), tenant.fixed)
            for indices in () if tenant.fixed else self._tries(tenant.name, app, gone):
                self.effort += len(indices)
                matcher = Matcher([changed.get(index, self.hosts[index]) for index in indices])
                placement = matcher.place(app)
                to = {indices[at]: count for at, count in placement.counts.items()}
                move = move._replace(to=to, unchecked=matcher.unchecked(app, placement, ()))
                if placement.total == app.waiting:
                    break
            for index, count in move.to.items():
                host = changed.get(index, self.hosts[index])
                changed[index] = replace(host, room=app.taken(host.room, count))
            yield move if move.to or move.fixed else move._replace(fixed=self._pin(app, gone))

    def _tries(self, name: str, app: App, gone: Collection[int]) -> Iterator[list[int]]:
        if app.sees_all_hosts:
            yield [index for index in range(len(self.hosts)) if index not in gone]
            return
        if name not in self._open:
            self.effort += len(self.hosts) // 10
            self._open[name] = self._matcher.with_room(app)
        others = (index for index in self._open[name] if index not in gone)
        yield (first := list(islice(others, _FIRST_TRY * app.waiting)))
        if rest := list(others):
            yield first + rest

    def _pin(self, app: App, gone: Collection[int]) -> str | None:
        for rule in (each for each in app.constraints if each.field.endswith(("hostname", "metadata.name"))):
            outcomes = self._matcher.outcomes(app, rule)
            if all(outcome is False or index in gone for index, outcome in enumerate(outcomes)):
                return f"the constraint {rule} pins it there"
        return None
