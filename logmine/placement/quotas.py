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


def quota_deficit(quota: Quota, app: Request) -> dict[str, float]:
    """Return how much the quota lacks for all the waiting instances."""
    free = quota.free or {}
    lacking = {name: round(need * app.waiting - free[name], 9) for name, need in app.amounts.items() if name in free}
    return {name: more for name, more in lacking.items() if more > 1e-9}


def edited_quota(edit: Edit, before: Request) -> Quota:
    return next(each for each in before.quotas if each.name == edit.old)


class QuotaEditor(Editor[Request]):
    def candidate_edits(self, app: Request, nodes: Nodes) -> Iterator[list[Edit]]:
        for quota in app.quotas:
            if quota.raisable and quota_room(quota, app.amounts) < app.waiting:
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
