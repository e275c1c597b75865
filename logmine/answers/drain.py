"""What taking hosts away would do."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from logmine.answers.more_hosts import more_hosts
from logmine.answers.obstacles import Obstacles
from logmine.errors import SettingError
from logmine.model import reasons as reason
from logmine.model.hosts import Host, oldest_evidence
from logmine.model.needs import Needs
from logmine.model.plans import AppFit, Growth, Homeless, HostShare, Loss
from logmine.model.words import listed, natural, with_unit
from logmine.placement.app import App
from logmine.placement.crowding import Crowding
from logmine.placement.growth import common_hosts
from logmine.placement.matcher import Matcher
from logmine.placement.moves import Move, Mover
from logmine.schedulers.shared.state import PlacementRequest, SchedulerState

# Hosts that the matcher may look at, over all losses: some ten seconds.
_MOST_EFFORT = 2_000_000
_UNPROTECT = "add healthy replicas, or relax its disruption budgets"
_DELETE_NODES = "delete the drained nodes, which its spread counts until then"


def chosen_hosts(states: Iterable[SchedulerState], patterns: Sequence[str]) -> set[str]:
    """Return the names of the hosts that the patterns of `--without` match."""
    hosts = [host for each in states for host in each.hosts() if host.name] if patterns else []
    chosen: set[str] = set()
    for pattern in patterns if hosts else ():
        field, _, wanted = pattern.partition("=") if "=" in pattern else ("hostname", "", pattern)
        values = {host.name or "": value for host in hosts if (value := host.attribute(field)) is not None}
        found = {name for name, value in values.items() if value == wanted or fnmatchcase(value, wanted)}
        # A misspelt name must not pass for a host that is safe to drain.
        if not found:
            known = listed(sorted(set(values.values()), key=natural), 10)
            there = f"there are {known}" if known else f"the input shows no {field}"
            raise SettingError(f"--without {pattern} matches nothing; {there}")
        chosen |= found
    return chosen


class Drain:
    """One cluster, once the instances of the `lost` hosts have moved. The apps in `staying` are left to the caller."""

    def __init__(self, state: SchedulerState, chosen: Collection[str], staying: Collection[str] = ()) -> None:
        hosts = state.hosts()
        self._state, self.mover = state, Mover(hosts, state.running_workloads())
        self.lost = [host.name for host in hosts if host.name and host.name in chosen]
        changed: dict[int, Host] = {}
        self.moves = list(self.mover.move(self.lost, changed, staying))
        self.changed = {host.name: host for host in changed.values()}

    def left_of(self, hosts: Iterable[Host]) -> list[Host]:
        """Return the hosts that stay, with the moved instances on them."""
        lost = set(self.lost)
        return [self.changed.get(host.name, host) for host in hosts if host.name not in lost]

    def doubts(self) -> Iterator[str]:
        """Say where more runs on the lost hosts than the input shows."""
        rest = {name: self.mover.unexplained(name) for name in self.lost}
        if unknown := [name for name, used in rest.items() if used != {}]:
            used = Counter[str]()
            for each in filter(None, rest.values()):
                used.update(each)
            which = listed([f"{with_unit(name, amount)} {name}" for name, amount in used.items()])
            what = f"what uses {which}" if which else "what runs"
            yield f"the input does not show {what} on {listed(unknown)}; {self._state.running_advice()}"

    def notes(self) -> Iterator[str]:
        if local := [each.name for each in self.mover.workloads(self.lost) if each.is_local]:
            yield f"Left out, since they go with their node: {listed(local)}."

    def homeless(self) -> list[Move]:
        return [move for move in self.moves if move.places < move.app.waiting]

    def fits(self, cluster: str | None, scheduler: str, is_live: bool) -> Iterator[AppFit]:
        """Yield, for each app that must move, how many of its instances find room."""
        lost = set(self.lost)
        before = Matcher([host for host in self._state.hosts() if host.name not in lost])
        after = Matcher(self.left_of(before.hosts))
        once_deleted = after.with_hosts({})
        kinds, oldest = common_hosts(after.hosts), oldest_evidence(before.hosts)
        crowding = Crowding([each.app for each in self.moves if not each.fixed], before)
        obstacles, unchecked_for_all = Obstacles(after), self._state.unchecked_in_a_drain()
        for move in self.moves:
            if move.protected:
                move = move._replace(to={}, fixed=move.protected, remedy=_UNPROTECT)
            app, unchecked = move.app, move.unchecked | unchecked_for_all
            if move.places and crowding.may_be_crowded_out(app, move.places):
                unchecked.add(reason.OFFER_ORDER)
            is_open = move.places < app.waiting and not move.fixed
            rest = self._unplaced(move) if is_open else app
            if is_open and before.place_quickly(app).total > move.places:
                unchecked.add(reason.OFFER_ORDER)
            remedy = move.remedy if move.fixed else None
            if is_open and _fits_once_deleted(rest, once_deleted):
                remedy = _DELETE_NODES
            yield AppFit(
                app_id=move.name,
                cluster=cluster,
                scheduler=scheduler,
                instances=app.waiting,
                places=move.places,
                running=app.running,
                needs=needs_of(app),
                hosts=[HostShare(self.mover.hosts[index].name, count) for index, count in move.to.items()],
                blockers=obstacles.of(rest) if is_open else [],
                unchecked=reason.in_order(unchecked | (app.unknowns_that_may_help(after) if is_open else set())),
                # A change of the app would restart the instances that stay, so only the cluster is changed.
                fixes=self._state.cluster_fixes([], rest, after, kinds) if is_open else [],
                oldest_evidence_at=oldest,
                evidence_is_live=is_live,
                notes=[],
                immovable=move.fixed,
                remedy=remedy,
            )

    def _unplaced(self, move: Move) -> App:
        takers = Matcher([self.mover.hosts[index] for index in move.to])
        return takers.rest_of(move.app, dict(enumerate(move.to.values())))

    def placement_requests(self) -> dict[str, PlacementRequest]:
        """Return the demand of each app's instances that have found no room."""
        requests, seen = {}, Counter[str]()
        for move in (each for each in self.homeless() if not each.fixed):
            # An app whose instances differ has several moves.
            seen[move.name] += 1
            name = move.name if seen[move.name] == 1 else f"{move.name} ({seen[move.name]})"
            requests[name] = PlacementRequest(self._unplaced(move))
        return requests

    def more_hosts(self) -> Growth | None:
        """Return the new hosts that would take all that has found no room, if the input shows the hosts' sizes."""
        left, requests = self.left_of(self._state.hosts()), self.placement_requests()
        return more_hosts(left, requests) if requests and left and left[0].total else None

    def losses(self, groups: Mapping[tuple[str, str], Sequence[str]]) -> tuple[list[Loss], int]:
        """Return the losses that would leave something without room, and how many there was no time to try."""
        found, free = list[Loss](), Counter[str]()
        for host in (host for host in self.mover.hosts if not host.hard_failures):
            free.update(host.room.summed())
        for done, ((by, name), members) in enumerate(groups.items()):
            if self.mover.effort > _MOST_EFFORT:
                return found, len(groups) - done
            moves = self.mover.move({*self.lost, *members}, {})
            short = [each for each in moves if each.places < each.app.waiting]
            apps = [Homeless(each.name, each.app.waiting, each.places, each.fixed) for each in short]
            if apps or self._outweighs(members, free):
                found.append(Loss(by, name, apps or [Homeless(None, 1, 0, None)]))
        return found, 0

    def _outweighs(self, members: Sequence[str], free: Counter[str]) -> bool:
        """Return whether more is in use there than is free on all the others together."""
        left = free.copy()
        for name in members:
            left.subtract(self.mover.unexplained(name) or {})
            host = self.mover.host(name)
            if not host.hard_failures:
                left.subtract(host.room.summed())
        return min(left.values(), default=0) < -1e-3


def _fits_once_deleted(app: App, matcher: Matcher) -> bool:
    """Return whether an app lacks room only because its spread still counts the drained hosts. If so, take the room."""
    alone = app.with_drained(None)
    if alone is app or (placement := matcher.place_quickly(alone)).total < app.waiting:
        return False
    for index, count in placement.counts.items():
        matcher.take(index, alone.reserve(matcher.hosts[index].room, count))
    return True


def needs_of(app: App) -> Needs:
    cpus, mem, disk, gpus = map(app.amounts.get, reason.SHORT_OF)
    return Needs(cpus, mem, disk, gpus, app.ports, app.dynamic_ports, app.roles)
