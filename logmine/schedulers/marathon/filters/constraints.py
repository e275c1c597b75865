"""An app's constraints, such as `hostname UNIQUE` and `rack_id GROUP_BY 3`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.words import listed, natural
from logmine.placement.constraints import ConstraintFilter, ConstraintRule
from logmine.placement.counters import InstanceLimit, RuleCounter, TopologyCounter
from logmine.placement.edits import Edit, Severity
from logmine.placement.request import Nodes, Release, Request
from logmine.placement.rules import FAIL, Outcome, Rule, RuleSet
from logmine.placement.spelling import nearest
from logmine.schedulers.marathon import operators
from logmine.schedulers.marathon.filters.base import MarathonFilter, MarathonRequest


class MarathonConstraint(ConstraintRule, frozen=True):
    release: Release | None

    def evaluate(self, host: Host) -> Outcome:
        return operators.holds(self.constraint, host, self.release)


class GroupCounter(TopologyCounter):
    """GROUP_BY. Under the rule of 1.11, `instances` is the app's number of instances. Under the older, it is None."""

    def __init__(self, running: Mapping[str, int], groups: int, instances: int | None) -> None:
        super().__init__(running)
        self._groups = groups
        # How many domains have each count.
        self._levels = Counter(self.counts.values())
        # With no number the later rule divides by zero, and so places nothing.
        self._share = None if instances is None else divmod(instances, groups or 1)

    def allows(self, domain: str) -> bool:
        count = self.counts.get(domain, 0)
        if self._share is None:
            return not count or (len(self.counts) >= self._groups and count == min(self._levels))
        if not count:
            return len(self.counts) < self._groups
        share, spare = self._share
        above = sum((level - share) * domains for level, domains in self._levels.items() if level > share)
        return count < share or (count == share and above < spare)

    def add(self, domain: str) -> None:
        super().add(domain)
        levels, count = self._levels, self.counts[domain]
        levels[count] += 1
        levels[count - 1] -= 1
        if levels[count - 1] <= 0:
            del levels[count - 1]


def counter_for(app: Request, constraint: Constraint, even_groups: bool) -> TopologyCounter:
    """Return a fresh counter. With `even_groups`, GROUP_BY follows the rule of 1.11."""
    running = app.spread.get(constraint.field, {})
    if constraint.is_limit:
        return InstanceLimit(running, constraint.number, operators.is_hostname(constraint.field))
    if constraint.operator == "GROUP_BY":
        return GroupCounter(running, constraint.number, app.running + app.waiting if even_groups else None)
    return TopologyCounter(running)


def group_by_variants(app: Request) -> Sequence[bool]:
    """Return the values of `even_groups` that the app's release may have."""
    groups = [each for each in app.constraints if each.operator == "GROUP_BY"]
    if app.release is None and groups:
        # Without a number, it would start nothing at all under the later rule.
        return (False, True) if all(each.number for each in groups) else (False,)
    return (app.is_from(*operators.EVEN_GROUPS_FROM),)


def _values(app: Request, hosts: Sequence[Host], field: str) -> list[str]:
    values = {app.value_of(host, field) for host in hosts}
    return sorted(value for value in values if value is not None)


def _matches_nothing(constraint: Constraint, hosts: Sequence[Host]) -> bool:
    """Return whether a constraint asks for a field or a value that no host has."""
    if constraint.operator == "UNLIKE" or any(host.verdicts.get(constraint) for host in hosts):
        return False
    return bool(hosts) and all(operators.holds(constraint, host) is FAIL for host in hosts)


def _corrected(app: Request, constraint: Constraint, hosts: Sequence[Host]) -> Constraint | None:
    """Return the constraint with a misspelt field or value put right, if it has one."""
    values = _values(app, hosts, constraint.field)
    if not values:
        field = nearest(constraint.field, sorted({"hostname"}.union(*(host.attributes or () for host in hosts))))
        return replace(constraint, field=field) if field else None
    value = nearest(constraint.value or "", values)
    if value and constraint.operator == "LIKE":
        value = re.sub(r"[\\^$|?*+()\[\]{}]", r"\\\g<0>", value)
    return replace(constraint, value=value) if value else None


def _is_count_unknown(app: Request, hosts: Sequence[Host], places: int) -> bool:
    """Return whether the input shows too little to count the app's instances as Marathon would."""
    counted = [each for each in app.constraints if each.counts_instances]
    # Between two fields that cut across each other, the order of the offers decides.
    crossing = len({each.field for each in counted if not operators.is_hostname(each.field)}) > 1
    if app.waiting > 1 and (crossing or (places > 1 and not app.knows_all_constraints)):
        return True
    for each in counted:
        if each.operator == "GROUP_BY" and not each.number and app.release is None:
            return True
        is_vague = each.field in app.estimated or not all(operators.knows(host, each.field) for host in hosts)
        if is_vague and (app.waiting > 1 or not all(host.verdicts.get(each) for host in hosts)):
            return True
    return False


class Constraints(MarathonFilter, ConstraintFilter[MarathonRequest]):
    def rules(self, app: MarathonRequest) -> Iterable[Rule]:
        return [MarathonConstraint(each, app.release) for each in app.constraints]

    def counters(self, app: MarathonRequest, rules: RuleSet, nodes: Nodes, variant: bool) -> Iterator[RuleCounter]:
        for rule in rules.counted:
            if isinstance(rule, MarathonConstraint):
                domains = nodes.domains(app, rule.constraint.field)
                yield RuleCounter(rule, counter_for(app, rule.constraint, variant), domains)

    def unverified_checks(self, app: MarathonRequest, hosts: Sequence[Host], places: int) -> Iterator[str]:
        if _is_count_unknown(app, hosts, places):
            yield reason.CONSTRAINT

    def unmatched(self, app: MarathonRequest, nodes: Nodes) -> Iterator[str]:
        for each in app.constraints:
            if not _matches_nothing(each, nodes.hosts):
                continue
            values = sorted(_values(app, nodes.hosts, each.field), key=natural)
            if values:
                yield f"no agent has {each.field} {each.value}, only {listed(values, 6)}"
            else:
                yield f"no agent has the attribute {each.field}"

    def relaxations(self, app: MarathonRequest, rule: ConstraintRule, nodes: Nodes) -> Iterator[Edit]:
        old = rule.constraint
        corrected = _corrected(app, old, nodes.hosts) if _matches_nothing(old, nodes.hosts) else None
        if corrected:
            yield Edit(self, "constraint", old, corrected, Severity.CORRECTION)
        if old.operator == "GROUP_BY":
            yield from self._other_group_counts(app, old, len(_values(app, nodes.hosts, old.field)))
        for edit in super().relaxations(app, rule, nodes):
            if edit.new is None or app.is_from(*operators.FIRST_RELEASE["MAX_PER"]):
                yield edit

    def _other_group_counts(self, app: MarathonRequest, old: Constraint, groups: int) -> Iterator[Edit]:
        """Yield the edits of a GROUP_BY's number, where the hosts form so many `groups`."""
        if not old.number and app.release and app.is_from(*operators.EVEN_GROUPS_FROM):
            yield Edit(self, "constraint", old, replace(old, value=str(groups)), Severity.CORRECTION)
        if old.field not in app.estimated:
            for fewer in range(min(old.number - 1, groups), 1, -1)[:2]:
                yield Edit(self, "constraint", old, replace(old, value=str(fewer)), Severity.RELAXATION)

    def patch(self, edit: Edit, before: MarathonRequest, after: MarathonRequest) -> dict[str, Any] | None:
        # A log may not show the whole list.
        if before.editable is None:
            return None
        return {"constraints": [[each.field, each.operator, *filter(None, [each.value])] for each in after.constraints]}
