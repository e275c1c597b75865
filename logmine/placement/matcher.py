"""Where each instance of an app lands, and what stops the next.

Hosts are tried in no fixed order. Where that matters, the matcher takes the order that starts the fewest.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import UNMEASURED, Host, NodeResources
from logmine.model.needs import Constraint, Shortfall
from logmine.placement.app import App, Counts, NodeFailure, Placement, Quota, T
from logmine.placement.tallies import Limit, Tally
from logmine.placement.updates import roll

_EPSILON = 1e-7


def quota_room(quota: Quota, amounts: Mapping[str, float]) -> float:
    """How many instances it lets in. What it does not list is unlimited."""
    if quota.free is None:
        return 0
    shares = [
        (max(quota.free[name], 0) + _EPSILON) // need for name, need in amounts.items() if name in quota.free and need
    ]
    return min(shares, default=UNMEASURED)


class Matcher:
    """Keeps what it has worked out for these hosts, since a search tries many variants of one app."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self.hosts = hosts
        self._known: dict[object, Any] = {}
        self._rooms: dict[object, Any] = {}
        # The matcher that this one was made from, and the hosts whose room differs there.
        self._origin: tuple[Matcher, set[int]] | None = None
        # The matcher of its first hosts.
        self._start: Matcher | None = None

    def with_rooms(self, rooms: Mapping[int, NodeResources]) -> "Matcher":
        changed = Matcher(hosts := list(self.hosts))
        for index, room in rooms.items():
            hosts[index] = replace(hosts[index], room=room)
        origin, indices = self._origin or (self, set())
        changed._known, changed._origin = self._known, (origin, indices | rooms.keys())
        return changed

    def with_more(self, hosts: Sequence[Host]) -> "Matcher":
        """What is known of these hosts is not worked out again."""
        larger = Matcher([*self.hosts, *hosts])
        larger._start = self
        return larger

    def succeeded_by(self, hosts: Sequence[Host]) -> "Matcher":
        """For the same hosts, some with other rooms, and any more after them."""
        # Or each matcher would keep all those before it.
        self._start = self._origin = None
        pairs = enumerate(zip(self.hosts, hosts, strict=False))
        rooms = {index: new.room for index, (old, new) in pairs if old.room is not new.room}
        return self.with_rooms(rooms).with_more(hosts[len(self.hosts) :])

    def of_rooms(self, key: Hashable, of_host: Callable[[Host], T]) -> list[T]:
        if key not in self._rooms and self._origin:
            self._rooms[key] = list(self._origin[0].of_rooms(key, of_host))
            for index in self._origin[1]:
                self._rooms[key][index] = of_host(self.hosts[index])
        elif key not in self._rooms:
            first = self._start.of_rooms(key, of_host) if self._start else []
            self._rooms[key] = [*first, *map(of_host, self.hosts[len(first) :])]
        column: list[T] = self._rooms[key]
        return column

    def index_of(self) -> Mapping[str | None, int]:
        if "index" not in self._known:
            self._known["index"] = {host.name: index for index, host in enumerate(self.hosts)}
        found: dict[str | None, int] = self._known["index"]
        return found

    def _each(self, key: object, of_host: Callable[[Host], T]) -> list[T]:
        if key not in self._known:
            first = self._start._each(key, of_host) if self._start else []
            self._known[key] = [*first, *map(of_host, self.hosts[len(first) :])]
        column: list[T] = self._known[key]
        return column

    def free(self, app: App, resource: str) -> list[float]:
        return self.of_rooms(("free", resource, app.outlook()), lambda host: app.free(host, resource))

    def outcomes(self, app: App, constraint: Constraint) -> list[bool | None]:
        def outcome(host: Host) -> bool | None:
            verdict = host.verdicts.get(constraint)
            return app.holds(constraint, host) if verdict is None else verdict

        return self._each((constraint, app.release), outcome)

    def keys(self, app: App, field: str) -> list[str]:
        if (key := ("keys", field, app.release)) not in self._known:
            first = self._start.keys(app, field) if self._start else []
            rest = enumerate(self.hosts[len(first) :], len(first))
            self._known[key] = [*first, *(app.key_of(host, index, field) for index, host in rest)]
        column: list[str] = self._known[key]
        return column

    def _missing(self, app: App) -> list[tuple[int, ...]]:
        return self.of_rooms(("missing", app.ports, app.outlook()), app.missing_ports)

    def refusals(self, app: App) -> list[frozenset[str]]:
        return self._each(("refusals", app.outlook()), app.refusals)

    def _demands(self, app: App) -> list[tuple[list[float], float]]:
        demands = [(self.free(app, name), need) for name, need in app.amounts.items() if need > 0]
        if ports := app.dynamic_ports + len(app.ports):
            demands.append((self.of_rooms(("ports", app.roles), lambda host: host.room.port_count(app.roles)), ports))
        return demands

    def with_room(self, app: App) -> list[int]:
        refusals = self.refusals(app)
        key = "reachable", id(refusals), app.constraints, app.release
        if key not in self._known:
            indices = [index for index, failed in enumerate(refusals) if not failed]
            for outcomes in (self.outcomes(app, constraint) for constraint in app.constraints):
                indices = [index for index in indices if outcomes[index] is not False]
            self._known[key] = indices
        indices = self._known[key]
        if app.ports:
            missing = self._missing(app)
            indices = [index for index in indices if not missing[index]]
        for column, need in self._demands(app):
            least = need - _EPSILON
            indices = [index for index in indices if column[index] >= least]
        return indices

    def _slots(self, app: App, indices: Iterable[int]) -> Iterator[list[int]]:
        """Each index, with the number of instances that the host has room for."""
        demands = self._demands(app)
        for index in indices:
            room = min([(column[index] + _EPSILON) // need for column, need in demands], default=UNMEASURED)
            host = self.hosts[index]
            unmeasured = not host.room.is_complete and room > 1e9 and not host.is_all_hosts
            yield [index, 1 if app.ports or unmeasured else int(min(room, app.waiting))]

    def _tallies(self, app: App, *readings: object) -> list[tuple[Tally, list[str]]]:
        return [
            (each, self.keys(app, each.constraint.field)) for reading in readings for each in app.tallies(reading, self)
        ]

    def open_hosts(self, app: App) -> list[int]:
        """Those that could take the next instance."""
        indices = self.with_room(app)
        for tally, keys in self._tallies(app, *app.readings()[:2]):
            indices = [index for index in indices if tally.allows(keys[index])]
        return indices

    def in_play(self, app: App) -> Sequence[int]:
        """Those that can bear on where the app goes."""
        return range(len(self.hosts)) if app.sees_all_hosts or app.rollout else self.with_room(app)

    def place(self, app: App, most: int | None = None) -> Placement:
        if app.rollout:
            return roll(self, app)[0]
        most = int(min([most or app.waiting, *(quota_room(quota, app.amounts) for quota in app.quotas)]))
        indices = self.with_room(app) if most else []
        tried = [Placement(self._fill(app, indices, most, reading)) for reading in app.readings()]
        fewest = min(tried, key=lambda each: each.total)
        differs = any(each.total > fewest.total for each in tried)
        return fewest._replace(by_order=differs) if app.sees_all_hosts else fewest._replace(by_release=differs)

    def _fill(self, app: App, indices: list[int], most: int, reading: object) -> Counts:
        tallies, counts = self._tallies(app, reading), dict[int, int]()
        if (order := app.shuffled(indices, reading)) is not None:
            return self._one_by_one(app, order, most, tallies)
        if not tallies:
            for index, room in self._slots(app, indices):
                counts[index] = min(room, most)
                if not (most := most - counts[index]):
                    break
            return counts
        balances = [(tally, keys) for tally, keys in tallies if not isinstance(tally, Limit)]
        limits = [(tally, keys) for tally, keys in tallies if isinstance(tally, Limit)]
        per_host = min([app.waiting, *(tally.most for tally, _ in limits if tally.per_host)])
        cells = self._cells(app, indices, [keys for _, keys in balances], per_host)
        # One instance a turn for each group of hosts, until a whole round places none.
        while most and cells:
            before, alive = most, []
            for slot, rest in cells:
                if most and all([tally.allows(keys[slot[0]]) for tally, keys in balances]):
                    while slot and not (slot[1] and all([tally.allows(keys[slot[0]]) for tally, keys in limits])):
                        slot = next(rest, [])
                    if not slot:
                        continue
                    slot[1], most, counts[slot[0]] = slot[1] - 1, most - 1, counts.get(slot[0], 0) + 1
                    for tally, keys in tallies:
                        tally.add(keys[slot[0]])
                alive.append((slot, rest))
            cells = alive if most < before else []
        return counts

    def _one_by_one(self, app: App, order: list[int], most: int, tallies: list[tuple[Tally, list[str]]]) -> Counts:
        """Each instance takes the next host that allows it, round and round."""
        slots, counts, passed = deque(self._slots(app, order)), dict[int, int](), 0
        while most and passed < len(slots):
            index, room = slots[0]
            passed += 1
            if counts.get(index, 0) < room and all([tally.allows(keys[index]) for tally, keys in tallies]):
                most, counts[index], passed = most - 1, counts.get(index, 0) + 1, 0
                for tally, keys in tallies:
                    tally.add(keys[index])
            slots.rotate(-1)
        return counts

    def _cells(
        self, app: App, indices: list[int], by: list[list[str]], per_host: int
    ) -> list[tuple[list[int], Iterator[list[int]]]]:
        """Hosts that the balancing rules cannot tell apart, those with the least room first."""
        groups: defaultdict[object, list[int]] = defaultdict(list)
        for index in indices if by else ():
            groups[by[0][index] if len(by) == 1 else tuple([keys[index] for keys in by])].append(index)

        def room(group: list[int]) -> int:
            total = 0
            for _, count in self._slots(app, group):
                if (total := total + min(count, per_host)) >= app.waiting:
                    return app.waiting
            return total

        cells = (self._slots(app, group) for group in (sorted(groups.values(), key=room) if by else [indices]))
        return [(first, rest) for rest in cells if (first := next(rest, None))]

    def unchecked(self, app: App, placement: Placement, indices: Iterable[int]) -> set[str]:
        """What the input cannot show about this placement, or about one instance on any of these hosts."""
        counts, indices = placement.counts, {*indices, *placement.counts}
        hosts = [self.hosts[index] for index in indices]
        found = set(app.unchecked).union([reason.OFFER_ORDER] * placement.by_order)
        found = found.union(*{host.unchecked for host in hosts})
        if app.knows_all_constraints:
            found -= {reason.short_of(name) for name, need in app.amounts.items() if not need}.difference(app.unchecked)
        for index in (index for index in indices if not self.hosts[index].room.is_complete):
            for name, need in app.amounts.items():
                unmeasured = need and self.free(app, name)[index] >= UNMEASURED
                if unmeasured and self.hosts[index].known_sufficient.get(name, 0.0) < need * counts.get(index, 1):
                    found.add(reason.short_of(name))
        if (app.ports or app.dynamic_ports) and any(host.room.ports is None for host in hosts):
            found.add(reason.PORTS)
        if any(self.outcomes(app, each)[index] is None for each in app.constraints for index in indices):
            found.add(reason.CONSTRAINT)
        return found | app.doubts(hosts, placement.total)

    def failures(self, app: App) -> list[NodeFailure]:
        """For each host, what stands in the way of the next instance."""
        demands = [(name, need, self.free(app, name)) for name, need in app.amounts.items() if need > 0]
        of_quotas = frozenset(quota.reason for quota in app.quotas if not quota_room(quota, app.amounts))
        broken = self._broken_constraints(app)
        missing = self._missing(app) if app.ports else None
        port_counts, ports = self._demands(app)[-1] if app.ports or app.dynamic_ports else ([], 0)
        stops = []
        for index, failed in enumerate(self.refusals(app)):
            short = [
                Shortfall(name, need, round(free[index], 3))
                for name, need, free in demands
                if free[index] < need - _EPSILON
            ]
            names = [reason.short_of(each.resource) for each in short]
            lacking = missing[index] if missing and reason.ROLE not in failed else ()
            if lacking or (ports and port_counts[index] < ports and reason.ROLE not in failed):
                names.append(reason.PORTS)
            if index in broken:
                names.append(reason.CONSTRAINT)
            stops.append(
                NodeFailure(
                    self.hosts[index].name, failed.union(names, of_quotas), (*short,), lacking, broken.get(index, ())
                )
            )
        return stops

    def _broken_constraints(self, app: App) -> dict[int, tuple[Constraint, ...]]:
        broken: dict[int, tuple[Constraint, ...]] = {}
        counting = self._tallies(app, *app.readings()[:2])
        for constraint in app.constraints:
            tallies = [(tally, keys) for tally, keys in counting if tally.constraint == constraint]
            for index, outcome in enumerate(self.outcomes(app, constraint)):
                if outcome is False or (tallies and not all([tally.allows(keys[index]) for tally, keys in tallies])):
                    broken[index] = (*broken.get(index, ()), constraint)
        return broken

    def after(self, app: App, counts: Counts) -> tuple[App, list[Host]]:
        """The app and the hosts once these instances run."""
        if app.rollout:
            placement, matcher = roll(self, app)
            return replace(app, waiting=app.waiting - placement.total, rollout=None), list(matcher.hosts)
        hosts, total = list(self.hosts), sum(counts.values())
        for index, count in counts.items():
            hosts[index] = replace(hosts[index], room=app.taken(hosts[index].room, count))
        fields = () if app.sees_all_hosts else [each.field for each in app.constraints]
        spread = {field: Counter(app.spread.get(field, {})) for field in fields}
        for field, values in spread.items():
            keys = self.keys(app, field)
            for index, count in counts.items():
                values[keys[index]] += count
        quotas = tuple(
            replace(each, free=each.free and {n: left - app.amounts.get(n, 0) * total for n, left in each.free.items()})
            for each in app.quotas
        )
        app = replace(app, waiting=app.waiting - total, running=app.running + total, spread=spread, quotas=quotas)
        return app, hosts
