"""How many instances a quota lets in, and the edit that raises it."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from logmine.model.hosts import UNMEASURED
from logmine.placement.edits import Edit, Editor, Severity
from logmine.placement.request import EPSILON, Nodes, Quota, Request


def quota_room(quota: Quota, amounts: Mapping[str, float]) -> float:
    """Return how many instances of this size the quota lets in. What it does not list is unlimited."""
    if quota.free is None:
        return 0
    shares = [
        (max(quota.free[name], 0) + EPSILON) // need for name, need in amounts.items() if name in quota.free and need
    ]
    return min(shares, default=UNMEASURED)


def full_quota_reasons(app: Request) -> frozenset[str]:
    """Return the reasons of the app's quotas that let no instance in."""
    return frozenset(quota.reason for quota in app.quotas if not quota_room(quota, app.charges))


def quotas_after(app: Request, started: int, stopped: int = 0, dropped: int = 0) -> tuple[Quota, ...]:
    """Return the app's quotas once new instances have started, old ones have stopped, and pending ones are dropped."""

    def left(quota: Quota, name: str, free: float) -> float:
        back = quota.returned.get(name, 0) * stopped + quota.held.get(name, 0) * dropped
        return round(free - app.charges.get(name, 0) * started + back, 9)

    return tuple(
        replace(quota, free={name: left(quota, name, free) for name, free in quota.free.items()})
        if quota.free
        else quota
        for quota in app.quotas
    )


def quota_deficit(quota: Quota, app: Request) -> dict[str, float]:
    """Return how much the quota lacks for all the waiting instances. In a rollout, each follows an old one's end."""
    plan, lacking = app.rollout, {}
    count = app.waiting + (plan.kept if plan else 0)
    for name, free in (quota.free or {}).items():
        need, back = app.charges.get(name, 0.0), quota.returned.get(name, 0.0)
        spare = len(plan.old) - count + plan.unavailable if plan else 0
        stopped = [min(max(started + spare, 0), len(plan.old)) if plan else 0 for started in range(count)]
        most = max((need * (started + 1) - back * gone for started, gone in enumerate(stopped)), default=0.0)
        # The first new instance may have to be made beside the pending ones.
        first = need + quota.held.get(name, 0.0) * plan.old_pending if plan and plan.old_pending else 0.0
        if need and max(most, first) - free > 1e-9:
            lacking[name] = round(max(most, first) - free, 9)
    return lacking


def edited_quota(edit: Edit, before: Request) -> Quota:
    return next(each for each in before.quotas if each.name == edit.old)


class QuotaEditor(Editor[Request]):
    def candidate_edits(self, app: Request, nodes: Nodes) -> Iterator[list[Edit]]:
        for quota in app.quotas:
            if quota.raisable and (quota_room(quota, app.charges) < app.waiting or quota.held):
                yield [Edit(self, "quota", quota.name, None, Severity.PERMISSION)]

    def apply(self, app: Request, edit: Edit) -> Request:
        return replace(app, quotas=tuple(quota for quota in app.quotas if quota.name != edit.old))

    def json_values(self, edit: Edit, before: Request, after: Request) -> tuple[Any, Any]:
        quota = edited_quota(edit, before)
        limit = quota.limit or {}
        if quota.free is None and limit:
            return limit, {name: most + 1 for name, most in limit.items()}
        deficit = quota_deficit(quota, after)
        if not deficit or not deficit.keys() <= limit.keys():
            return None, None
        raised = {name: round(limit[name] + more, 9) for name, more in deficit.items()}
        return {name: limit[name] for name in deficit}, raised
