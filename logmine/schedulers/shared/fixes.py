"""From the matcher's remedies to the fixes of a report, and what they add to a verdict."""

from collections.abc import Callable, Sequence
from typing import Any

from logmine.model import reasons as reason
from logmine.model.diagnosis import Change, Fix, Step
from logmine.model.hosts import UNKNOWN_ROLE, Host
from logmine.model.time import NEVER
from logmine.model.words import listed, with_unit
from logmine.placement.app import UNNAMED_CONSTRAINT, App, Edit, Quota, Stop
from logmine.placement.search import Remedy


def _deficit(quota: Quota, app: App) -> dict[str, float]:
    """What it lacks for every waiting instance."""
    lacking = {
        name: need * app.waiting - (quota.free or {}).get(name, need * app.waiting)
        for name, need in app.amounts.items()
    }
    return {name: round(more, 9) for name, more in lacking.items() if more > 1e-9}


def _change(edit: Edit, before: App, after: App) -> Change:
    what, old, new, _ = edit
    if what == "constraint":
        return Change(what, None if old == UNNAMED_CONSTRAINT else str(old), new and str(new))
    if what == "roles":
        return Change(what, old, None if UNKNOWN_ROLE in new else new)
    if what == "upgrade_strategy":
        return Change(what, None if old is None else {"minimumHealthCapacity": old}, {"minimumHealthCapacity": new})
    if what == "quota":
        quota = next(each for each in before.quotas if each.name == old)
        limits: dict[str, Any] = {name: (quota.limit or {}).get(name) for name in _deficit(quota, after)}
        if not limits or None in limits.values():
            return Change(what, None, None)
        return Change(
            what, limits, {name: round(limits[name] + more, 9) for name, more in _deficit(quota, after).items()}
        )
    return Change(what, old, new)


def _raising(name: str, before: App, after: App) -> str:
    deficit = _deficit(next(each for each in before.quotas if each.name == name), after)
    by = listed([f"{with_unit(resource, more)} {resource}" for resource, more in deficit.items()])
    return f"raise {name}" + f" by {by}" * bool(by)


def _names(hosts: Sequence[Host]) -> list[str]:
    return list(dict.fromkeys([host.name for host in hosts if host.name]))


def fix_of(remedy: Remedy, app: App, describe: Callable[[Change], str], inferred: bool = False) -> Fix:
    changes = [_change(edit, app, remedy.app) for edit in remedy.edits]
    steps = [
        _raising(edit.old, app, remedy.app) if edit.what == "quota" else describe(change)
        for edit, change in zip(remedy.edits, changes, strict=True)
    ]
    return Fix(
        changes,
        _names(remedy.hosts),
        reason.in_order(remedy.unchecked),
        "; ".join(steps),
        min([host.at for host in remedy.hosts if host.at], default=NEVER).text,
        [Step([Change(*cut[:3])], _names(hosts)) for cut, hosts in remedy.more if _names(hosts)],
        inferred,
        remedy.places,
        app.waiting,
        any(edit.is_deep for edit in remedy.edits),
    )


def lack_of_room(fixes: Sequence[Fix], stops: Sequence[Stop]) -> str | None:
    """Said if the best fix is a deep cut, which few apps survive."""
    if not fixes or not fixes[0].deep_cut:
        return None
    if any(not fix.deep_cut for fix in fixes):
        said = "the cluster lacks room for all of them, unless they are cut to below half"
    else:
        said = "the cluster lacks room for it, unless it is cut to below half"
    candidates = set(fixes[0].hosts)

    def distance(stop: Stop) -> tuple[bool, float]:
        return stop.host not in candidates, sum(1 - (each.offered or 0) / (each.needed or 1) for each in stop.short)

    if closest := min((stop for stop in stops if stop.short and stop.host), key=distance, default=None):
        lacks = [f"{with_unit(s.resource, (s.needed or 0) - (s.offered or 0))} {s.resource}" for s in closest.short]
        said += f": {closest.host} comes closest, and lacks {listed(lacks)}"
    return said
