"""From the matcher's remedies to the fixes of a report, and what they add to a verdict."""

import re
import shlex
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import orjson
from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import Change, Fix, Step
from logmine.model.hosts import UNKNOWN_ROLE, Host, oldest_evidence
from logmine.model.words import counted, listed, with_unit
from logmine.placement.app import UNNAMED_CONSTRAINT, App, Edit, NodeFailure, Placement, Quota, Severity
from logmine.placement.growth import fewest_more, useful_kinds
from logmine.placement.matcher import Matcher
from logmine.placement.search import FixCandidate
from logmine.schedulers.shared.quantities import POD_NAMES, left_of, quantity

_SPREADING = ("UNIQUE", "MAX_PER", "GROUP_BY", "SPREAD", "APART")
_COSTS = {
    "mem": "It can be killed if it uses more memory than that.",
    "ports": "Clients that use the fixed port no longer reach it.",
    "roles": "Apps of that role are left with less room.",
    "toleration": "It can take room on every node that has this taint.",
    "gpu_policy": "It can take room that apps with GPUs need.",
}


def _deficit(quota: Quota, app: App) -> dict[str, float]:
    """What it lacks for every waiting instance."""
    free = quota.free or {}
    lacking = left_of({name: need * app.waiting for name, need in app.amounts.items() if name in free}, free)
    return {name: more for name, more in lacking.items() if more > 1e-9}


def _change(edit: Edit, before: App, after: App) -> Change:
    what, old, new, _ = edit
    if what == "constraint":
        return Change(what, None if old == UNNAMED_CONSTRAINT else str(old), new and str(new))
    if what == "roles":
        return Change(what, old, None if UNKNOWN_ROLE in new else new)
    if what == "toleration":
        return Change(what, None, new)
    if what == "upgrade_strategy":
        return Change(what, old and dict([old]), dict([new]))
    if what == "quota":
        quota = next(each for each in before.quotas if each.name == old)
        if quota.free is None and quota.limit:
            return Change(what, quota.limit, {name: limit + 1 for name, limit in quota.limit.items()})
        deficit = _deficit(quota, after)
        limits: dict[str, Any] = {name: (quota.limit or {}).get(name) for name in deficit}
        if not limits or None in limits.values():
            return Change(what, None, None)
        return Change(what, limits, {name: round(limits[name] + more, 9) for name, more in deficit.items()})
    return Change(what, old, new)


def _raising(change: Change, quota: Quota, after: App) -> str:
    if quota.key and change.to:
        names = POD_NAMES | {"cpus": "vcore"}
        settings = [
            f"{quota.key.format(names.get(name, name))} to {quantity(name, to)}" for name, to in change.to.items()
        ]
        return f"raise {quota.name}: set {listed(settings)} in {quota.file}"
    by = listed([f"{with_unit(resource, more)} {resource}" for resource, more in _deficit(quota, after).items()])
    return f"raise {quota.name}" + f" by {by}" * bool(by)


def _names(hosts: Sequence[Host]) -> list[str]:
    return list(dict.fromkeys([host.name for host in hosts if host.name]))


def add_caution(fix: Fix, cost: str) -> None:
    fix.caution = f"{fix.caution} {cost}" if fix.caution else cost


def _cost(edit: Edit) -> str | None:
    """What an edit costs under any scheduler."""
    if edit.what == "gpus" and not edit.new:
        return "It runs without a GPU."
    if edit.what != "constraint" or edit.severity == Severity.CORRECTION:
        return _COSTS.get(edit.what)
    if edit.old.operator == "TAINT":
        return _COSTS["toleration"]
    if edit.old.operator in _SPREADING:
        return "One failure can stop more instances, as they can crowd."
    return "It can run on hosts that this rule kept it from."


def fix_of(remedy: FixCandidate, app: App, describe: Callable[[Change], str], inferred: bool = False) -> Fix:
    changes = [_change(edit, app, remedy.app) for edit in remedy.edits]
    steps = [
        _raising(change, next(each for each in app.quotas if each.name == edit.old), remedy.app)
        if edit.what == "quota"
        else describe(change)
        for edit, change in zip(remedy.edits, changes, strict=True)
    ]
    costs = dict.fromkeys(filter(None, map(_cost, remedy.edits)))
    return Fix(
        changes,
        _names(remedy.hosts),
        reason.in_order(remedy.unchecked),
        "; ".join(steps),
        oldest_evidence(remedy.hosts),
        [Step([Change(*cut[:3])], _names(hosts)) for cut, hosts in remedy.more if _names(hosts)],
        inferred,
        remedy.places,
        app.waiting,
        any(edit.is_deep for edit in remedy.edits),
        caution=" ".join(costs) or None,
    )


def lack_of_room(fixes: Sequence[Fix], stops: Sequence[NodeFailure]) -> str | None:
    """Said if the best fix is a deep cut, which few apps survive."""
    if not fixes or not fixes[0].deep_cut:
        return None
    if any(not fix.deep_cut for fix in fixes):
        said = "the cluster lacks room for all of them, unless they are cut to below half"
    else:
        said = "the cluster lacks room for it, unless it is cut to below half"
    candidates = set(fixes[0].hosts)

    def distance(stop: NodeFailure) -> tuple[bool, float]:
        return stop.host not in candidates, sum(1 - (each.offered or 0) / (each.needed or 1) for each in stop.short)

    if closest := min((stop for stop in stops if stop.short and stop.host), key=distance, default=None):
        lacks = [f"{with_unit(s.resource, (s.needed or 0) - (s.offered or 0))} {s.resource}" for s in closest.short]
        said += f": {closest.host} comes closest, and lacks {listed(lacks)}"
    return said


def _uncordon(app: App, matcher: Matcher) -> Fix | None:
    """The fewest cordoned hosts that start all that they can."""
    hosts = matcher.hosts
    closed = [index for index, failed in enumerate(matcher.refusals(app)) if reason.MAINTENANCE in failed]
    opened = {
        index: replace(hosts[index], hard_failures=hosts[index].hard_failures - {reason.MAINTENANCE})
        for index in closed
    }
    closed = [closed[at] for at in Matcher(list(opened.values())).with_room(app)]
    if not closed:
        return None
    needs = [(name, need) for name, need in app.amounts.items() if need]
    closed.sort(key=lambda at: -min((app.free(hosts[at], name) // need for name, need in needs), default=0))
    closed = closed if app.counting() else closed[: app.waiting]
    always = matcher.in_play(app)

    @cache
    def trial(count: int) -> tuple[Matcher, Placement]:
        chosen = set(closed[:count])
        tried = Matcher([opened[index] if index in chosen else hosts[index] for index in sorted(chosen.union(always))])
        return tried, tried.place(app)

    most = trial(len(closed))[1].total
    if not (count := bisect_left(range(len(closed)), True, key=lambda count: trial(count)[1].total >= most)):
        return None
    tried, placement = trial(count)
    names = _names([hosts[index] for index in closed[:count]])
    how = f"uncordon {listed(names)}, which an operator has set aside"
    unchecked = reason.in_order(tried.unchecked(app, placement, ()))
    fix = Fix([Change("uncordon", None, names)], names, unchecked, how, places=most, instances=app.waiting)
    add_caution(fix, "Other pods can land there too, and maintenance may be under way.")
    return fix


def _more_hosts(app: App, matcher: Matcher, kinds: Sequence[Host]) -> Fix | None:
    if app.is_per_host:
        return None
    useful = [kinds[index] for index in useful_kinds(app, kinds)]
    # One kind is simpler to order, and a spread can need several.
    for chosen in (useful[:1], useful[len(useful) < 2 :]):
        if (found := fewest_more(app, matcher, chosen)) and (count := found[0]):
            how = f"add {counted(count, 'host')} like {listed(_names(chosen[:count]), 3)}"
            unchecked = reason.in_order(found[1])
            return Fix([Change("hosts", None, count)], [], unchecked, how, places=app.waiting, instances=app.waiting)
    return None


def with_cluster_fixes(fixes: list[Fix], app: App, matcher: Matcher, kinds: Sequence[Host], cordons: bool) -> list[Fix]:
    """Those that leave the app as it is go after the others that start all without a deep cut."""

    def rank(fix: Fix) -> tuple[bool, bool]:
        return fix.places < fix.instances, fix.deep_cut

    more = [_uncordon(app, matcher) if cordons else None, _more_hosts(app, matcher, kinds)]
    ranked = list(fixes)
    for fix in filter(None, more):
        ranked.insert(next((at for at, each in enumerate(ranked) if rank(each) > rank(fix)), len(ranked)), fix)
    return ranked


def shell_json(value: object) -> str:
    """As one word of a shell line, in ASCII."""

    def escaped(character: re.Match[str]) -> str:
        return "".join(f"\\u{unit}" for unit in character[0].encode("utf-16-be").hex(" ", 2).split())

    return shlex.quote(re.sub(r"[^ -~]", escaped, orjson.dumps(value).decode()))
