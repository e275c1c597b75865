"""How Marathon decides that an app fits, and what can be changed in one."""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Self

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import UNMEASURED, Host
from logmine.model.needs import Constraint
from logmine.model.reasons import REMOTE_REGION
from logmine.model.words import listed, natural
from logmine.placement.app import App, Edit, Severity
from logmine.placement.edits import nearest, values_of
from logmine.placement.tallies import Limit, Tally
from logmine.schedulers.marathon.rules import operators
from logmine.schedulers.marathon.rules.operators import GroupTally

_MOST_ROLES = 4


def _has_gpus(host: Host) -> bool:
    return 0 < host.room.free("gpus", None) < UNMEASURED


class MarathonApp(App, frozen=True, kw_only=True):
    # Whether agents with GPUs are kept from it while it needs none. None if unknown.
    gpu_restricted: bool | None = False
    # Its amounts are sums over several containers.
    is_pod: bool = False

    def _stays_at_home(self) -> bool:
        return all(each.field not in ("@region", "@zone") for each in self.constraints)

    def outlook(self) -> Hashable:
        return self.roles, self.release, self.gpu_restricted and not self.amounts.get("gpus"), self._stays_at_home()

    def free(self, host: Host, resource: str) -> float:
        if self.is_from(0, 9, 2):
            return host.room.free(resource, self.roles)
        return host.room.largest.get(resource) or host.room.free(resource, None)

    def refusals(self, host: Host) -> frozenset[str]:
        failed = host.barred
        if (
            self.roles
            and host.room.amounts
            and host.room.amounts.keys().isdisjoint(self.roles)
            and self.is_from(0, 9, 2)
        ):
            failed |= {reason.ROLE}
        if self.gpu_restricted and not self.amounts.get("gpus") and _has_gpus(host):
            failed |= {reason.SCARCE}
        return failed | {REMOTE_REGION} if host.remote and self.is_from(1, 6) and self._stays_at_home() else failed

    def holds(self, constraint: Constraint, host: Host) -> bool | None:
        return operators.holds(constraint, host, self.release)

    def value_of(self, host: Host, field: str) -> str | None:
        return operators.value_of(host, field, self.release)

    def readings(self) -> Sequence[bool]:
        """Whether GROUP_BY follows the rule of 1.11."""
        if self.release is None and any(each.operator == "GROUP_BY" for each in self.constraints):
            return False, True
        return (self.is_from(*operators.EVEN_GROUPS_FROM),)

    def tally(self, constraint: Constraint, even: bool) -> Tally:
        running = self.spread.get(constraint.field, {})
        if constraint.is_limit:
            return Limit(constraint, running, constraint.number, operators.is_hostname(constraint.field))
        if constraint.operator == "GROUP_BY":
            return GroupTally(constraint, running, self.running + self.waiting if even else None)
        return Tally(constraint, running)

    def tallies(self, reading: bool) -> list[Tally]:
        return [self.tally(each, reading) for each in self.constraints if operators.counts_instances(each)]

    def doubts(self, hosts: Sequence[Host], places: int) -> set[str]:
        doubted = {
            reason.SCARCE: self.gpu_restricted is None and not self.amounts.get("gpus") and any(map(_has_gpus, hosts)),
            reason.ROLE: self.roles is None and any(host.room.amounts.keys() - {"*"} for host in hosts),
            REMOTE_REGION: self._stays_at_home() and any(host.remote is None for host in hosts),
            reason.CONSTRAINT: self._doubts_counts(hosts, places),
        }
        return {name for name, applies in doubted.items() if applies}

    def _doubts_counts(self, hosts: Sequence[Host], places: int) -> bool:
        counting = list(filter(operators.counts_instances, self.constraints))
        # Between two fields that cut across each other, the order of the offers decides.
        crossing = len({each.field for each in counting if not operators.is_hostname(each.field)}) > 1
        if self.waiting > 1 and (crossing or (places > 1 and not self.knows_all_constraints)):
            return True
        for each in counting:
            if each.operator == "GROUP_BY" and not each.number and self.is_from(*operators.EVEN_GROUPS_FROM):
                return True
            vague = each.field in self.estimated or not all(operators.knows(host, each.field) for host in hosts)
            if vague and (self.waiting > 1 or not all(host.verdicts.get(each) for host in hosts)):
                return True
        return False

    def matches_nothing(self, constraint: Constraint, hosts: Sequence[Host]) -> bool:
        """It asks for a field or a value that no host has."""
        if constraint.operator == "UNLIKE" or any(host.verdicts.get(constraint) for host in hosts):
            return False
        return bool(hosts) and all(operators.holds(constraint, host) is False for host in hosts)

    def unmatched(self, hosts: Sequence[Host]) -> Iterator[str]:
        for each in (each for each in self.constraints if self.matches_nothing(each, hosts)):
            if values := sorted(values_of(self, hosts, each.field), key=natural):
                yield f"no agent has {each.field} {each.value}, only {listed(values, 6)}"
            else:
                yield f"no agent has the attribute {each.field}"

    def _corrected(self, constraint: Constraint, hosts: Sequence[Host]) -> Constraint | None:
        if not (values := values_of(self, hosts, constraint.field)):
            field = nearest(constraint.field, sorted({"hostname"}.union(*(host.attributes or () for host in hosts))))
            return replace(constraint, field=field) if field else None
        if (value := nearest(constraint.value or "", values)) and constraint.operator == "LIKE":
            value = re.sub(r"[\\^$|?*+()\[\]{}]", r"\\\g<0>", value)
        return replace(constraint, value=value) if value else None

    def instead_of(self, constraint: Constraint, hosts: Sequence[Host]) -> Iterator[Edit]:
        edit, number = partial(Edit, "constraint", constraint), constraint.number
        if self.matches_nothing(constraint, hosts) and (corrected := self._corrected(constraint, hosts)):
            yield edit(corrected, Severity.CORRECTION)
        if constraint.operator == "GROUP_BY" and constraint.field not in self.estimated:
            for fewer in range(min(number - 1, len(values_of(self, hosts, constraint.field))), 1, -1)[:2]:
                yield edit(replace(constraint, value=str(fewer)), Severity.RELAXATION)
        edits = list(super().instead_of(constraint, hosts))
        yield from edits if self.is_from(*operators.FIRST_RELEASE["MAX_PER"]) else edits[-1:]

    def levers(self, hosts: Sequence[Host]) -> Iterator[list[Edit]]:
        others = sorted(set[str]().union(*(host.room.amounts for host in hosts)).difference(self.roles or ()))
        if self.roles and others and reason.VOLUME not in self.unchecked:
            choices = dict.fromkeys((*((role,) for role in others[:_MOST_ROLES]), tuple(others)))
            yield [Edit("roles", self.roles, self.roles + more, Severity.ROLES) for more in choices]
        if self.gpu_restricted and any(map(_has_gpus, hosts)):
            yield [Edit("gpu_policy", "restricted", "unrestricted", Severity.PERMISSION)]

    def edited(self, edit: Edit) -> Self:
        if edit.what == "roles":
            return replace(self, roles=edit.new)
        return replace(self, gpu_restricted=False) if edit.what == "gpu_policy" else super().edited(edit)
