"""The changes that can be made to an app, and how mild each is."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from logmine import reasons as reason
from logmine.placement import rules
from logmine.placement.matcher import Matcher, quota_room
from logmine.placement.model import App, Host, Rule

_NEAR = 0.7
_MOST_VALUES_COMPARED = 5_000
_MOST_ROLES = 4
# Up to each bound, the steps between the amounts that a person would type.
_CPU_STEPS = ((0.1, 0.01), (1, 0.05), (4, 0.1), (16, 0.5), (1e3, 1))
_MIB_STEPS = (
    (16, 1),
    (128, 16),
    (512, 32),
    (1024, 64),
    (4096, 128),
    (8192, 256),
    (16384, 512),
    (2**17, 1024),
    (2**24, 2**13),
)
_STEPS = {"cpus": _CPU_STEPS, "mem": _MIB_STEPS, "disk": _MIB_STEPS, "gpus": ((64, 1),)}


class Severity(IntEnum):
    """Mildest first."""

    CORRECTION = 0
    # It leaves the app itself as it is.
    PERMISSION = 1
    AMOUNT = 2
    UPGRADE = 3
    PORTS = 4
    ROLES = 5
    RELAXATION = 6
    DROP = 7


class Edit(NamedTuple):
    what: str
    old: Any
    new: Any
    severity: Severity

    @property
    def is_deep(self) -> bool:
        return self.severity == Severity.AMOUNT and bool(self.new < self.old / 2)


def edited(app: App, edits: Iterable[Edit]) -> App:
    for what, old, new, _ in edits:
        if what in reason.SHORT_OF:
            app = replace(app, amounts={**app.amounts, what: new})
        elif what == "constraint":
            app = replace(app, rules=tuple(filter(None, (new if rule == old else rule for rule in app.rules))))
        elif what == "ports":
            app = replace(app, ports=(), dynamic_ports=app.dynamic_ports + len(app.ports))
        elif what == "roles":
            app = replace(app, roles=new)
        elif what == "gpu_policy":
            app = replace(app, gpu_restricted=False)
        elif what == "quota":
            app = replace(app, quotas=tuple(quota for quota in app.quotas if quota.name != old))
        elif app.restart and app.restart.block_rules:
            app = replace(app, spread={})
    return app


@lru_cache(maxsize=128)
def round_amounts(resource: str, need: float) -> list[float]:
    """Those below `need`, smallest first. Zero cpus or mem is never among them."""
    amounts, start = {0.0} if resource in ("disk", "gpus") else set(), 0.0
    for bound, step in _STEPS[resource]:
        amounts.update(round(start + step * n, 2) for n in range(1, round((min(bound, need) - start) / step) + 1))
        start = bound
    if resource != "gpus" and round(need / 2, 3) == need / 2:
        amounts.add(need / 2)
    return sorted(float(each) for each in amounts if each < need)


def milder(edit: Edit) -> list[Edit]:
    """The same kind of edit, from this one to the mildest."""
    if edit.severity == Severity.AMOUNT:
        return [edit._replace(new=each) for each in round_amounts(edit.what, edit.old) if each >= edit.new]
    if edit.severity == Severity.RELAXATION and edit.new.operator == "MAX_PER":
        limits = range(rules.number_of(edit.new), rules.number_of(edit.old), -1)
        return [edit._replace(new=edit.new._replace(value=str(limit))) for limit in limits]
    return [edit]


def values_of(hosts: Sequence[Host], field: str) -> list[str]:
    return sorted({value for host in hosts if (value := rules.value_of(host, field)) is not None})


def matches_nothing(rule: Rule, hosts: Sequence[Host]) -> bool:
    """It asks for a field or a value that no host has."""
    if rule.operator == "UNLIKE" or any(host.verdicts.get(rule) for host in hosts):
        return False
    return all(rules.holds(rule, host) is False for host in hosts) and bool(hosts)


def _nearest(typed: str, known: Sequence[str]) -> str | None:
    """One clear near miss. A name that differs only in its numbers is another rack or host, not a slip."""

    def likeness(other: str) -> float:
        if re.sub(r"\d+", "0", other) == re.sub(r"\d+", "0", typed):
            return 0
        first, second = typed.strip().lower(), other.lower()
        swapped = sorted(first) == sorted(second) and sum(map(str.__ne__, first, second)) <= 2
        matcher = SequenceMatcher(None, first[:200], second[:200])
        return 1 if swapped else matcher.ratio() if matcher.quick_ratio() >= _NEAR else 0

    scores = sorted(((likeness(each), each) for each in known[:_MOST_VALUES_COMPARED]), reverse=True)
    (best, name), (second, _) = [*scores, (0.0, ""), (0.0, "")][:2]
    return name if _NEAR <= best > second else None


def _corrected(rule: Rule, hosts: Sequence[Host]) -> Rule | None:
    if not (values := values_of(hosts, rule.field)):
        field = _nearest(rule.field, sorted({"hostname"}.union(*(host.attributes or () for host in hosts))))
        return rule._replace(field=field) if field else None
    if (value := _nearest(rule.value or "", values)) and rule.operator == "LIKE":
        value = re.sub(r"[\\^$|?*+()\[\]{}]", r"\\\g<0>", value)
    return rule._replace(value=value) if value else None


def _of_rule(rule: Rule, app: App, matcher: Matcher) -> Iterator[Edit]:
    if matches_nothing(rule, matcher.hosts) and (corrected := _corrected(rule, matcher.hosts)):
        yield Edit("constraint", rule, corrected, Severity.CORRECTION)
    if rules.is_limit(rule) and app.is_from(*rules.FIRST_RELEASE["MAX_PER"]):
        limit = str(rules.number_of(rule) + min(app.waiting, 1_000))
        yield Edit("constraint", rule, Rule(rule.field, "MAX_PER", limit), Severity.RELAXATION)
    if rule.operator == "GROUP_BY" and rule.field not in app.estimated:
        groups = len(values_of(matcher.hosts, rule.field))
        for fewer in range(min(rules.number_of(rule) - 1, groups), 1, -1)[:2]:
            yield Edit("constraint", rule, rule._replace(value=str(fewer)), Severity.RELAXATION)
    yield Edit("constraint", rule, None, Severity.DROP)


def levers(app: App, matcher: Matcher) -> Iterator[list[Edit]]:
    """What can be changed apart from amounts. Each list has alternatives, the strongest last."""
    for rule in dict.fromkeys(app.rules):
        if rules.counts_instances(rule) or False in matcher.outcomes(app, rule):
            yield list(_of_rule(rule, app, matcher))
    if app.ports:
        yield [Edit("ports", app.ports, (), Severity.PORTS)]
    others = sorted(set[str]().union(*(host.room.amounts for host in matcher.hosts)).difference(app.roles or ()))
    if app.roles and others and reason.VOLUME not in app.unchecked:
        choices = dict.fromkeys((*((role,) for role in others[:_MOST_ROLES]), tuple(others)))
        yield [Edit("roles", app.roles, app.roles + more, Severity.ROLES) for more in choices]
    if app.gpu_restricted and any(matcher.has_gpus()):
        yield [Edit("gpu_policy", "restricted", "unrestricted", Severity.PERMISSION)]
    for quota in app.quotas:
        if quota.raisable and quota_room(quota, app.amounts) < app.waiting:
            yield [Edit("quota", quota.name, None, Severity.PERMISSION)]
    if restart := app.restart:
        count = max(restart.instances, 1)
        # Rounded down, so that Marathon's rounding up still leaves one task to kill.
        lowered = (count - 1) * 10 // count / 10
        yield [Edit("upgrade_strategy", restart.min_health, lowered, Severity.UPGRADE)]


def cuts(app: App, deep: bool) -> Iterator[list[Edit]]:
    """Each amount as low as it may go: to half, or to the least."""
    for name in reason.SHORT_OF:
        need = app.amounts.get(name, 0.0)
        allowed = [each for each in round_amounts(name, need) if deep or each >= need / 2]
        # With no GPU at all, the app can lose the agents that have them.
        lowest = allowed[1::-1] if name == "gpus" and 0 in allowed else allowed[:1]
        if lowest:
            yield [Edit(name, need, each, Severity.AMOUNT) for each in lowest]
