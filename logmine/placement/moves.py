"""Where the instances go when their hosts are taken away."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice, product
from typing import NamedTuple

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host, NodeResources
from logmine.placement.app import App
from logmine.placement.matcher import FIRST_TRY, Matcher
from logmine.placement.rules import FAIL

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
    # Why they cannot be evicted, which matters to a drain and not to a host that fails.
    protected: str | None = None
    # What would let them move, if they are `fixed`.
    remedy: str | None = None


class Move(NamedTuple):
    name: str
    # With the instances that must move as those that wait.
    app: App
    to: dict[int, int]
    unchecked: set[str]
    fixed: str | None
    protected: str | None
    remedy: str | None

    @property
    def places(self) -> int:
        return sum(self.to.values())


def _lost(host: Host) -> Host:
    """Return what keeps a lost host's place in a list. It runs nothing, takes nothing and is in no domain."""
    return Host(host.name, NodeResources({"*": {}}), attributes={}, hard_failures=frozenset(["Lost"]))


class _Remaining:
    """The hosts that stay, as the moves so far have left them."""

    def __init__(self, before: Matcher, gone: Set[int], changed: dict[int, Host]) -> None:
        self._before, self.gone, self._changed = before, gone, changed
        # Made for the first app that needs all the hosts, and kept up to date from then on.
        self._all: Matcher | None = None

    @property
    def has_all(self) -> bool:
        return self._all is not None

    def _host(self, index: int) -> Host:
        return self._changed.get(index, self._before.hosts[index])

    def some(self, indices: list[int]) -> Matcher:
        return Matcher(map(self._host, indices))

    def all(self) -> Matcher:
        if self._all is None:
            lost = {index: _lost(self._before.hosts[index]) for index in self.gone}
            self._all = self._before.with_hosts(self._changed | lost)
        return self._all

    def reserve(self, index: int, app: App, count: int) -> None:
        host = self._host(index)
        room = app.reserve(host.room, count)
        self._changed[index] = replace(host, room=room)
        if self._all:
            self._all.take(index, room)


class Mover:
    """Moves instances off lost hosts. A host is known by its index in `hosts`, which has the most free cpus first."""

    def __init__(self, hosts: Sequence[Host], workloads: Iterable[RunningWorkload]) -> None:
        self.hosts = sorted(hosts, key=lambda host: -host.room.free("cpus", None))
        self._matcher = Matcher(self.hosts)
        self._on: defaultdict[str | None, list[RunningWorkload]] = defaultdict(list)
        for workload in workloads:
            for name in workload.on:
                self._on[name].append(workload)
        # By the id of a workload. An app can have several, whose instances differ.
        self._apps: dict[int, App] = {}
        self._open: dict[int, list[int]] = {}
        # Hosts looked at so far, by which a caller can bound its work.
        self.effort = 0

    def host(self, name: str) -> Host:
        return self.hosts[self._matcher.index_of()[name]]

    def workloads(self, lost: Collection[str]) -> list[RunningWorkload]:
        """Return the apps that run on these hosts, the largest first."""
        found = {id(workload): workload for name in sorted(lost) for workload in self._on.get(name, ())}
        return sorted(found.values(), key=lambda each: (-each.amounts.get("cpus", 0), -each.amounts.get("mem", 0)))

    def unexplained(self, name: str) -> dict[str, float] | None:
        """Return what is in use on a host beyond its known workloads, or None if the input does not show its use."""
        host, workloads = self.host(name), self._on.get(name, ())
        if host.total is None or reason.IN_USE in host.unchecked:
            return None
        total, free, count = host.total.summed(), host.room.summed(), sum(each.on[name] for each in workloads)
        rest = {}
        for resource, overhead in _OVERHEAD.items():
            known = sum(each.on[name] * each.amounts.get(resource, 0) for each in workloads)
            used = total.get(resource, 0) - free.get(resource, 0) - known
            if used > overhead * count + 1e-3:
                rest[resource] = round(used, 3)
        return rest

    def _displaced(self, workload: RunningWorkload, lost: Set[str]) -> App:
        """Return the app with its instances on the lost hosts as those that wait."""
        app = self._apps[id(workload)] = self._apps.get(id(workload)) or workload.app()
        gone = {self._matcher.index_of()[name]: count for name, count in workload.on.items() if name in lost}
        spread = {field: Counter(counts) for field, counts in app.spread.items()}
        for (field, counts), (index, count) in product(spread.items(), gone.items()):
            counts[app.domain_of(self.hosts[index], index, field)] -= count
        count, left = sum(gone.values()), {field: +counts for field, counts in spread.items()}
        return replace(app, waiting=count, running=max(app.running - count, 0), spread=left)

    def move(self, lost: Collection[str], changed: dict[int, Host], staying: Collection[str] = ()) -> Iterator[Move]:
        """Move each app of the lost hosts, except those in `staying`. Each host that takes some goes into `changed`."""
        lost = set(lost)
        gone = {self._matcher.index_of()[name] for name in lost}
        drained = Matcher([self.hosts[index] for index in sorted(gone)])
        remaining = _Remaining(self._matcher, gone, changed)
        for workload in (each for each in self.workloads(lost) if not (each.is_local or each.name in staying)):
            app = self._displaced(workload, lost).with_drained(drained)
            move = Move(workload.name, app, {}, set(), workload.fixed, workload.protected, workload.remedy)
            for matcher, indices in () if workload.fixed else self._tries(id(workload), app, remaining):
                placement = matcher.place_quickly(app)
                to = {indices[at]: count for at, count in placement.counts.items()}
                move = move._replace(to=to, unchecked=matcher.unchecked(app, placement, ()))
                if placement.total == app.waiting:
                    break
            for index, count in move.to.items():
                remaining.reserve(index, app, count)
            pin = None if move.to or move.fixed else self._pinned_by(app, gone)
            yield move._replace(fixed=pin, remedy="change the rule that pins it") if pin else move

    def _tries(self, key: int, app: App, remaining: _Remaining) -> Iterator[tuple[Matcher, Sequence[int]]]:
        """Yield a matcher and the indices of its hosts: a few of the roomiest first, if that is quicker, then all."""
        is_first_fit = all(rule.is_limit for rule in app.rules.counted)
        if not (app.sees_all_hosts or (is_first_fit and remaining.has_all)):
            if key not in self._open:
                self.effort += len(self.hosts) // 10
                self._open[key] = self._matcher.with_room(app)
            others = (index for index in self._open[key] if index not in remaining.gone)
            first = list(islice(others, FIRST_TRY * app.waiting))
            self.effort += len(first)
            yield remaining.some(first), first
            if next(others, None) is None:
                return
        # Its columns are shared between the apps, so a host costs far less here.
        self.effort += FIRST_TRY + len(self.hosts) // 10
        yield remaining.all(), range(len(self.hosts))

    def _pinned_by(self, app: App, gone: Collection[int]) -> str | None:
        """Say which rule allows only the lost hosts by their names, if one does."""
        for rule in app.rules.checked:
            shown = rule.as_constraint()
            if shown and shown.field.endswith(("hostname", "node name")) and not rule.is_counted:
                outcomes = self._matcher.outcomes(rule)
                if all(outcome is FAIL or index in gone for index, outcome in enumerate(outcomes)):
                    return f"{rule.describe()} pins it there"
        return None
