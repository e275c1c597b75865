"""Instances that replace others, which hold their room until they go."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, Self, TypeVar

from msgspec.structs import replace

from logmine.model.hosts import Host, NodeResources
from logmine.placement.app import App, Placement, Rollout


class _Matcher(Protocol):
    @property
    def hosts(self) -> Sequence[Host]: ...

    def place(self, app: App, most: int | None = None) -> Placement: ...

    def with_rooms(self, rooms: Mapping[int, NodeResources]) -> Self: ...

    def index_of(self) -> Mapping[str | None, int]: ...


AnyMatcher = TypeVar("AnyMatcher", bound=_Matcher)


def _taken(matcher: AnyMatcher, app: App, placement: Placement) -> AnyMatcher:
    return matcher.with_rooms({at: app.taken(matcher.hosts[at].room, count) for at, count in placement.counts.items()})


def _released(matcher: AnyMatcher, app: App, old: Iterable[tuple[str, Any]]) -> AnyMatcher:
    rooms: dict[int, NodeResources] = {}
    for name, instance in old:
        if (at := matcher.index_of().get(name)) is not None:
            rooms[at] = app.released(rooms.get(at) or matcher.hosts[at].room, instance)
    return matcher.with_rooms(rooms)


def _in_steps(matcher: AnyMatcher, app: App, plan: Rollout, old: list[tuple[str, Any]]) -> tuple[Placement, AnyMatcher]:
    wanted, new, pending = app.waiting + app.running, app.running, plan.old_pending
    least, counts, by_order = wanted - plan.unavailable, Counter[int](), False
    while new < wanted:
        # Those that never started go first.
        dropped = max(min(pending, len(old) + pending + new - least), 0)
        stopped = max(min(len(old), len(old) + new - least), 0)
        matcher, old, pending = _released(matcher, app, old[:stopped]), old[stopped:], pending - dropped
        allowed = min(wanted, wanted + plan.surge - len(old) - pending) - new
        placement = matcher.place(app, allowed) if allowed > 0 else Placement({})
        if not (placement.total or dropped or stopped):
            break
        matcher, new, by_order = _taken(matcher, app, placement), new + placement.total, by_order or placement.by_order
        counts.update(placement.counts)
        for at, count in matcher.place(plan.former, pending).counts.items() if plan.former and pending else ():
            for former in [plan.former or app] * count:
                matcher = _taken(matcher, former, Placement({at: 1}))
                host = matcher.hosts[at]
                old, pending = [*old, (host.name or "", former.newest_in(host.room))], pending - 1
    return Placement(counts, by_order=by_order, kept=plan.kept), _released(matcher, app, old if new >= wanted else ())


def roll(matcher: AnyMatcher, app: App) -> tuple[Placement, AnyMatcher]:
    """Where the new instances land before the rollout ends or sticks, and the hosts as it leaves them."""
    plan = app.rollout or Rollout((), 0, 0, 1)
    app = replace(app, rollout=None, waiting=app.waiting + plan.kept)
    if not (app.sees_all_hosts or plan.former):
        # It takes no steps to see that all fit beside the old ones, or that these would free nothing of use.
        beside, freed = matcher.place(app), _released(matcher, app, plan.old)
        if beside.total >= app.waiting:
            return beside._replace(kept=plan.kept), _taken(freed, app, beside)
        if not freed.place(app).total:
            return beside, matcher
    orders = [list(plan.old), list(plan.old[::-1])][: 1 + (1 < len(plan.old) > plan.unavailable)]
    tried = [_in_steps(matcher, app, plan, order) for order in orders]
    placement, matcher = min(tried, key=lambda each: each[0].total)
    return placement._replace(by_order=any(each.by_order or each.total > placement.total for each, _ in tried)), matcher


def without_old_tasks(app: App, hosts: Sequence[Host]) -> list[Host]:
    """The hosts as a rolling restart finds them, once it may kill each old task before it starts the new one."""
    restart, freed = app.restart, list(hosts)
    left = Counter(restart.hosts if restart else ())
    lifted = {each for each in app.constraints if each.is_limit and restart and restart.blocks_constraints}
    for index, host in enumerate(hosts):
        if restart and (count := left.pop(host.name, 0)):
            room = host.room.changed({name: need * count for name, need in restart.amounts.items()}, app.roles)
            verdicts = {r: holds for r, holds in host.verdicts.items() if r not in lifted}
            freed[index] = replace(host, room=room.with_ports(restart.ports, app.roles), verdicts=verdicts)
    return freed
