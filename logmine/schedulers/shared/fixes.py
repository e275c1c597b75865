"""Fixes as an answer shows them, and those that change the cluster instead of the app."""

import re
import shlex
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

import orjson
from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import Change, Fix, Step
from logmine.model.hosts import Host, oldest_evidence
from logmine.model.words import counted, listed, with_unit
from logmine.placement.app import App, NodeFailure
from logmine.placement.edits import Edit
from logmine.placement.growth import common_hosts, copy_of, fewest_more, useful_kinds
from logmine.placement.matcher import Matcher
from logmine.placement.placements import Placement
from logmine.placement.quotas import edited_quota, quota_deficit
from logmine.placement.resources import devices_of, has_devices
from logmine.placement.search import FixCandidate
from logmine.schedulers.shared.quantities import POD_NAMES, quantity


def _describe_quota_edit(edit: Edit, change: Change, before: App, after: App) -> str:
    quota = edited_quota(edit, before)
    if quota.key and change.to:
        names = POD_NAMES | {"cpus": "vcore"}
        settings = [
            f"{quota.key.format(names.get(name, name))} to {quantity(name, to)}" for name, to in change.to.items()
        ]
        return f"raise {quota.name}: set {listed(settings)} in {quota.file}"
    lacking = [f"{with_unit(resource, more)} {resource}" for resource, more in quota_deficit(quota, after).items()]
    return f"raise {quota.name} by {listed(lacking)}" if lacking else f"raise {quota.name}"


def _names(hosts: Sequence[Host]) -> list[str]:
    return list(dict.fromkeys([host.name for host in hosts if host.name]))


def add_caution(fix: Fix, cost: str) -> None:
    fix.caution = f"{fix.caution} {cost}" if fix.caution else cost


def fix_of(
    candidate: FixCandidate, app: App, describe: Callable[[Change], str] | None = None, inferred: bool = False
) -> Fix:
    """Return the fix as an answer shows it. `describe` words the changes in place of their filters."""
    after = candidate.app
    changes, steps, cautions = [], [], []
    for edit in candidate.edits:
        change = Change(edit.what, *edit.editor.json_values(edit, app, after))
        changes.append(change)
        cautions.append(edit.editor.caution(edit, app, after))
        if edit.what == "quota" and describe:
            steps.append(_describe_quota_edit(edit, change, app, after))
        else:
            steps.append(describe(change) if describe else edit.editor.describe_edit(edit, app, after))
    deeper = [Step([Change(cut.what, cut.old, cut.new)], _names(hosts)) for cut, hosts in candidate.more]
    return Fix(
        changes=changes,
        hosts=_names(candidate.hosts),
        unchecked=reason.in_order(candidate.unchecked),
        how="; ".join(steps),
        offer_time=oldest_evidence(candidate.hosts),
        more=[step for step in deeper if step.hosts],
        inferred=inferred,
        places=candidate.places,
        instances=app.waiting,
        deep_cut=any(edit.is_deep for edit in candidate.edits),
        caution=" ".join(dict.fromkeys(filter(None, cautions))) or None,
    )


def lack_of_room(fixes: Sequence[Fix], failures: Sequence[NodeFailure]) -> str | None:
    """Say that the cluster lacks room, if the best fix is a cut to below half, which few apps survive."""
    if not fixes or not fixes[0].deep_cut:
        return None
    if any(not fix.deep_cut for fix in fixes):
        said = "the cluster lacks room for all of them, unless they are cut to below half"
    else:
        said = "the cluster lacks room for it, unless it is cut to below half"
    candidates = set(fixes[0].hosts)

    def distance(failure: NodeFailure) -> tuple[bool, float]:
        return failure.host not in candidates, sum(
            1 - (each.offered or 0) / (each.needed or 1) for each in failure.short
        )

    if closest := min((failure for failure in failures if failure.short and failure.host), key=distance, default=None):
        lacks = [f"{with_unit(s.resource, (s.needed or 0) - (s.offered or 0))} {s.resource}" for s in closest.short]
        said += f": {closest.host} comes closest, and lacks {listed(lacks)}"
    return said


def _uncordon(app: App, matcher: Matcher) -> Fix | None:
    """Return the fix that uncordons the fewest hosts that together start as many instances as all would."""
    hosts = matcher.hosts
    closed = [index for index, failed in enumerate(matcher.hard_failures(app)) if reason.MAINTENANCE in failed]
    opened = {
        index: replace(hosts[index], hard_failures=hosts[index].hard_failures - {reason.MAINTENANCE})
        for index in closed
    }
    closed = [closed[at] for at in Matcher(list(opened.values())).with_room(app)]
    if not closed:
        return None
    needs = [(name, need) for name, need in app.amounts.items() if need]
    closed.sort(key=lambda at: -min((app.free(hosts[at], name) // need for name, need in needs), default=0))
    closed = closed if app.rules.counted else closed[: app.waiting]

    @cache
    def trial(count: int) -> tuple[Matcher, Placement]:
        tried = matcher.with_hosts({index: opened[index] for index in closed[:count]})
        return tried, tried.place(app)

    most = trial(len(closed))[1].total
    count = bisect_left(range(len(closed)), True, key=lambda count: trial(count)[1].total >= most)
    if not count:
        return None
    tried, placement = trial(count)
    names = _names([hosts[index] for index in closed[:count]])
    how = f"uncordon {listed(names)}, which an operator has set aside"
    unchecked = reason.in_order(tried.unchecked(app, placement, ()))
    fix = Fix([Change("uncordon", None, names)], names, unchecked, how, places=most, instances=app.waiting)
    add_caution(fix, "Other pods can land there too, and maintenance may be under way.")
    return fix


def _more_hosts(app: App, matcher: Matcher, kinds: Sequence[Host]) -> Fix | None:
    """Return the fix that adds the fewest hosts like those in `kinds`."""
    if app.is_per_host:
        return None
    useful = [kinds[index] for index in useful_kinds(app, kinds)]
    # One kind is simpler to order, and a spread can need several.
    for chosen in [useful[:1], useful] if len(useful) > 1 else [useful]:
        count, unchecked = fewest_more(app, matcher, chosen) or (0, set())
        if count:
            how = f"add {counted(count, app.terms.host)} like {listed(_names(chosen[:count]), 3)}"
            change = Change("hosts", None, count)
            return Fix([change], [], reason.in_order(unchecked), how, places=app.waiting, instances=app.waiting)
    return None


def _larger_hosts(app: App, matcher: Matcher, kinds: Sequence[Host]) -> Fix | None:
    """Return the fix that adds hosts like one in `kinds`, but with enough of what that is too small in."""
    if app.is_per_host:
        return None
    for kind in kinds:
        empty = copy_of(kind, 0)
        needs = {name: need for name, need in app.amounts.items() if app.free(empty, name) < need}
        # Where some of it is in a role that the app does not accept, the size is not what is wrong.
        if not needs or any(app.free(empty, name) != empty.room.free(name, None) for name in needs):
            continue
        total = (kind.total or kind.room).changed(
            {name: need - app.free(empty, name) for name, need in needs.items()}, app.roles
        )
        count, unchecked = fewest_more(app, matcher, [replace(kind, total=total)]) or (0, set())
        if count:
            amounts = listed([_describe_amount(app, name, need) for name, need in needs.items()])
            how = f"add {counted(count, app.terms.host)} like {kind.name}, but with at least {amounts}"
            change = Change("larger_hosts", None, {"count": count, "at_least": needs})
            return Fix([change], [], reason.in_order(unchecked), how, places=app.waiting, instances=app.waiting)
    return None


def _describe_amount(app: App, name: str, need: float) -> str:
    if app.terms.has_offers:
        return f"{with_unit(name, need)} {name}"
    return f"{quantity(name, need)} {POD_NAMES.get(name, name)}"


def _with_devices(kinds: Sequence[Host], app: App, matcher: Matcher) -> Sequence[Host]:
    """Return the kinds of host to add for an app. Those that have its devices are seldom the commonest."""
    if not devices_of(app.amounts) or any(has_devices(each, app.amounts) for each in kinds):
        return kinds
    return common_hosts([host for host in matcher.hosts if has_devices(host, app.amounts)]) or kinds


def with_cluster_fixes(fixes: list[Fix], app: App, matcher: Matcher, kinds: Sequence[Host], cordons: bool) -> list[Fix]:
    """Add the fixes that leave the app as it is. They go after those that start all without a deep cut."""

    def rank(fix: Fix) -> tuple[bool, bool]:
        return fix.places < fix.instances, fix.deep_cut

    kinds = _with_devices(kinds, app, matcher)
    more = [_uncordon(app, matcher) if cordons else None, _more_hosts(app, matcher, kinds)]
    if not (fixes or any(more)):
        more = [_larger_hosts(app, matcher, kinds)]
    ranked = list(fixes)
    for fix in filter(None, more):
        ranked.insert(next((at for at, each in enumerate(ranked) if rank(each) > rank(fix)), len(ranked)), fix)
    return ranked


def shell_json(value: object) -> str:
    """Return the value as JSON, quoted as one word of a shell line, in ASCII."""

    def escaped(character: re.Match[str]) -> str:
        return "".join(f"\\u{unit}" for unit in character[0].encode("utf-16-be").hex(" ", 2).split())

    return shlex.quote(re.sub(r"[^ -~]", escaped, orjson.dumps(value).decode()))
