"""Rollouts and restarts: new instances replace old ones, which hold their resources until they stop."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, Self, TypeVar

from msgspec.structs import replace

from logmine.model.hosts import Host, NodeResources
from logmine.placement.app import App, Rollout
from logmine.placement.placements import Placement
from logmine.placement.quotas import quotas_after


class _Matcher(Protocol):
    @property
    def hosts(self) -> Sequence[Host]: ...

    def place(self, app: App, most: int | None = None) -> Placement: ...

    def with_rooms(self, rooms: Mapping[int, NodeResources]) -> Self: ...

    def index_of(self) -> Mapping[str | None, int]: ...


AnyMatcher = TypeVar("AnyMatcher", bound=_Matcher)


def _reserved(matcher: AnyMatcher, app: App, placement: Placement) -> AnyMatcher:
    return matcher.with_rooms(
        {at: app.reserve(matcher.hosts[at].room, count) for at, count in placement.counts.items()}
    )


def _unreserved(matcher: AnyMatcher, app: App, old: Iterable[tuple[str, Any]]) -> AnyMatcher:
    rooms: dict[int, NodeResources] = {}
    for name, instance in old:
        if (at := matcher.index_of().get(name)) is not None:
            rooms[at] = app.unreserve(rooms.get(at) or matcher.hosts[at].room, instance)
    return matcher.with_rooms(rooms)


def _in_steps(matcher: AnyMatcher, app: App, plan: Rollout, old: list[tuple[str, Any]]) -> tuple[Placement, AnyMatcher]:
    """Run the rollout step by step, stopping the old instances in the order given."""
    wanted, new, pending = app.waiting + app.running, app.running, plan.old_pending
    least, counts, by_order = wanted - plan.unavailable, Counter[int](), False
    while new < wanted:
        # Those that never started go first.
        dropped = max(min(pending, len(old) + pending + new - least), 0)
        stopped = max(min(len(old), len(old) + new - least), 0)
        matcher, old, pending = _unreserved(matcher, app, old[:stopped]), old[stopped:], pending - dropped
        if app.quotas:
            app = replace(app, quotas=quotas_after(app, 0, stopped, dropped))
        allowed = min(wanted, wanted + plan.surge - len(old) - pending) - new
        placement = matcher.place(app, allowed) if allowed > 0 else Placement({})
        if not (placement.total or dropped or stopped):
            break
        matcher, new, by_order = (
            _reserved(matcher, app, placement),
            new + placement.total,
            by_order or placement.by_order,
        )
        counts.update(placement.counts)
        if app.quotas:
            app = replace(app, quotas=quotas_after(app, placement.total))
        if not (plan.former and pending):
            continue
        # A new instance can let in old ones that were pending.
        for at in Counter(matcher.place(plan.former, pending).counts).elements():
            matcher = _reserved(matcher, plan.former, Placement({at: 1}))
            host = matcher.hosts[at]
            old, pending = [*old, (host.name or "", plan.former.last_reserved(host.room))], pending - 1
    return Placement(counts, by_order=by_order, kept=plan.kept), _unreserved(matcher, app, old if new >= wanted else ())


def roll(matcher: AnyMatcher, app: App) -> tuple[Placement, AnyMatcher]:
    """Return where the new instances land before the rollout ends or sticks, and the hosts as it leaves them."""
    plan = app.rollout or Rollout((), 0, 0, 1)
    app = replace(app, rollout=None, waiting=app.waiting + plan.kept)
    if app.quotas and plan.old_pending:
        app = replace(app, quotas=quotas_after(app, 0, dropped=-plan.old_pending))
    if not (app.sees_all_hosts or plan.former):
        # Two cases need no steps: all fit beside the old instances, or stopping those would free nothing of use.
        beside, freed = matcher.place(app), _unreserved(matcher, app, plan.old)
        if beside.total >= app.waiting:
            return beside._replace(kept=plan.kept), _reserved(freed, app, beside)
        if not freed.place(replace(app, quotas=())).total:
            return beside, matcher
    orders = [list(plan.old)]
    if len(plan.old) > max(plan.unavailable, 1) and not plan.is_ordered:
        orders.append(list(reversed(plan.old)))
    tried = [_in_steps(matcher, app, plan, order) for order in orders]
    placement, matcher = min(tried, key=lambda each: each[0].total)
    return placement._replace(by_order=any(each.by_order or each.total > placement.total for each, _ in tried)), matcher


def without_old_tasks(app: App, hosts: Sequence[Host]) -> list[Host]:
    """Return the hosts as a rolling restart finds them, once it may kill each old task before it starts the new one."""
    restart, freed = app.restart, list(hosts)
    left = Counter(restart.hosts if restart else ())
    lifted = {each for each in app.constraints if each.is_limit and restart and restart.blocks_constraints}
    for index, host in enumerate(hosts):
        if restart and (count := left.pop(host.name, 0)):
            room = host.room.changed({name: need * count for name, need in restart.amounts.items()}, app.roles)
            verdicts = {r: holds for r, holds in host.verdicts.items() if r not in lifted}
            freed[index] = replace(host, room=room.with_ports(restart.ports, app.roles), verdicts=verdicts)
    return freed
