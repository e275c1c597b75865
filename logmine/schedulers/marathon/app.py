"""How Marathon decides that an app fits, and what can be changed in one."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Policies
from logmine.model.hosts import UNKNOWN_ROLE, UNMEASURED, Host, NodeResources
from logmine.model.needs import Constraint, Needs, Volume
from logmine.model.reasons import REMOTE_REGION
from logmine.model.words import listed, natural
from logmine.placement.app import App, Columns, Edit, Severity
from logmine.placement.edits import nearest, values_of
from logmine.placement.filters import Filter
from logmine.placement.tallies import Limit, Tally
from logmine.schedulers.marathon import operators
from logmine.schedulers.marathon.disks import less_volumes, shrunk
from logmine.schedulers.marathon.filters import FILTERS
from logmine.schedulers.marathon.operators import GroupTally

_MOST_ROLES = 4


def _has_gpus(host: Host) -> bool:
    return 0 < host.room.free("gpus", None) < UNMEASURED


def _health_for_all_but_one(instances: int) -> float:
    """The shortest minimumHealthCapacity that lets exactly one task go. Marathon multiplies, and rounds up."""
    for digits in range(1, 13):
        scale = 10**digits
        highest: int = (instances - 1) * scale // instances
        # As floats, the exact share can give a product that is a hair too large.
        for share in (highest / scale, (highest - 1) / scale):
            if math.ceil(instances * share) == instances - 1:
                return float(share)
    return float(share)


class Editable(NamedTuple):
    """What a patch must know of a definition."""

    maps_ports: bool
    over_capacity: float | None
    has_limits: bool | None


class MarathonApp(App, frozen=True, kw_only=True):
    filters: ClassVar[tuple[Filter[Any], ...]] = FILTERS

    # Whether agents with GPUs are kept from it while it needs none. None if unknown.
    gpu_restricted: bool | None = False
    # Its amounts are sums over several containers.
    is_pod: bool = False
    # Their sizes are part of its `disk`.
    volumes: tuple[Volume, ...] = ()
    # The roles beside `*` in which Marathon is known to get offers for it. None if the input does not show them.
    own_roles: tuple[str, ...] | None = None
    # It accepts whatever Marathon gets.
    has_default_roles: bool = False
    # The region that the master is taken to be in, where the input does not show it.
    home: str | None = None
    # From its definition, as the running app has it. None if only a log tells of it.
    editable: Editable | None = None
    is_deployed: bool = True

    def _stays_at_home(self) -> bool:
        return all(each.field not in ("@region", "@zone") for each in self.constraints)

    def outlook(self) -> Hashable:
        scarce, disk = self.gpu_restricted and not self.amounts.get("gpus"), self.volumes and self.amounts.get("disk")
        return self.roles, self.release, scarce, self._stays_at_home(), self.home, self.volumes, disk

    def _split_disk(self, room: NodeResources) -> tuple[float, list[Volume]]:
        """What one instance takes of the root disk, and its volumes on other disks."""
        others = [each for each in self.volumes if each.type != "root" and room.disks is not None]
        return self.amounts.get("disk", 0.0) - sum(each.size for each in others), others

    def _disk_for_volumes(self, room: NodeResources) -> float:
        """In multiples of its whole need, since the kinds of disk do not add up."""
        need, (on_root, others) = self.amounts.get("disk", 0.0), self._split_disk(room)
        root, disks, count = room.free("disk", self.roles), room.disks, 0
        if not others:
            return root
        while (
            (count + 1) * on_root <= root and count < 1_000 and (left := less_volumes(disks or (), others)) is not None
        ):
            disks, count = left, count + 1
        sizes = [max((d.size for d in disks or () if d.type == each.type), default=0.0) for each in others]
        usable = min(root, on_root) + sum(min(size, each.size) for size, each in zip(sizes, others, strict=True))
        return count * need or (usable if usable < need else 0.0)

    def taken(self, room: NodeResources, count: int) -> NodeResources:
        on_root, others = self._split_disk(room)
        for _ in range(count if others else 0):
            room = replace(room, disks=less_volumes(room.disks or (), others) or ())
        return App.taken(replace(self, amounts={**self.amounts, "disk": on_root}) if others else self, room, count)

    def free(self, host: Host, resource: str) -> float:
        if self.volumes and resource == "disk":
            return self._disk_for_volumes(host.room)
        if self.is_from(0, 9, 2):
            return host.room.free(resource, self.roles)
        return host.room.largest.get(resource) or host.room.free(resource, None)

    def refusals(self, host: Host) -> frozenset[str]:
        failed = host.hard_failures
        roles = host.room.amounts.keys()
        if self.roles and roles and roles.isdisjoint(self.roles) and self.is_from(0, 9, 2):
            failed |= {reason.ROLE}
        if self.gpu_restricted and not self.amounts.get("gpus") and _has_gpus(host):
            failed |= {reason.SCARCE}
        remote = host.value_of("@region") not in (None, self.home) if self.home else host.remote
        return failed | {REMOTE_REGION} if remote and self.is_from(1, 6) and self._stays_at_home() else failed

    def holds(self, constraint: Constraint, host: Host) -> bool | None:
        return operators.holds(constraint, host, self.release)

    def value_of(self, host: Host, field: str) -> str | None:
        return operators.value_of(host, field, self.release)

    def readings(self) -> Sequence[bool]:
        """Whether GROUP_BY follows the rule of 1.11."""
        if self.release is None and (groups := [each for each in self.constraints if each.operator == "GROUP_BY"]):
            # Without a number, it would start nothing at all under the later rule.
            return (False, True) if all(each.number for each in groups) else (False,)
        return (self.is_from(*operators.EVEN_GROUPS_FROM),)

    def tally(self, constraint: Constraint, even: bool) -> Tally:
        running = self.spread.get(constraint.field, {})
        if constraint.is_limit:
            return Limit(constraint, running, constraint.number, operators.is_hostname(constraint.field))
        if constraint.operator == "GROUP_BY":
            return GroupTally(constraint, running, self.running + self.waiting if even else None)
        return Tally(constraint, running)

    def tallies(self, reading: bool, columns: Columns) -> list[Tally]:
        return [self.tally(each, reading) for each in self.counting()]

    def doubts(self, hosts: Sequence[Host], places: int) -> set[str]:
        doubted = {
            reason.SCARCE: self.gpu_restricted is None and not self.amounts.get("gpus") and any(map(_has_gpus, hosts)),
            reason.ROLE: any(self._doubts_roles(host) for host in hosts if host.room.amounts.keys() - {"*"}),
            reason.IN_USE: self.roles != ("*",) and any(host.guessed for host in hosts),
            reason.VOLUME: bool(self.volumes) and any(host.room.disks is None for host in hosts),
            REMOTE_REGION: not self.home and self._minds_regions(hosts),
            reason.CONSTRAINT: self._doubts_counts(hosts, places),
        }
        return {name for name, applies in doubted.items() if applies}

    def _minds_regions(self, hosts: Sequence[Host]) -> bool:
        return self._stays_at_home() and self.is_from(1, 6) and any(host.remote is None for host in hosts)

    def _doubts_roles(self, host: Host) -> bool:
        """The master's list also has roles that Marathon is never offered."""
        if self.roles is None or UNKNOWN_ROLE in self.roles:
            return True
        return host.listed and not set(self.roles).intersection(host.room.amounts) <= {"*", *(self.own_roles or ())}

    def hopes(self, hosts: Sequence[Host]) -> set[str]:
        reserved = any(host.room.amounts.keys() - {"*"} for host in hosts)
        hoped = {
            reason.IN_USE: any(host.guessed for host in hosts),
            reason.ROLE: self.has_default_roles and self.own_roles is None and reserved,
            reason.DISK: bool(self.amounts.get("disk")) and any(reason.DISK in host.unchecked for host in hosts),
        }
        return {name for name, applies in hoped.items() if applies}

    def _doubts_counts(self, hosts: Sequence[Host], places: int) -> bool:
        counting = self.counting()
        # Between two fields that cut across each other, the order of the offers decides.
        crossing = len({each.field for each in counting if not operators.is_hostname(each.field)}) > 1
        if self.waiting > 1 and (crossing or (places > 1 and not self.knows_all_constraints)):
            return True
        for each in counting:
            if each.operator == "GROUP_BY" and not each.number and self.release is None:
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
        if constraint.operator == "GROUP_BY" and not number and self.release and self.readings()[0]:
            groups = len(values_of(self, hosts, constraint.field))
            yield edit(replace(constraint, value=str(groups)), Severity.CORRECTION)
        if constraint.operator == "GROUP_BY" and constraint.field not in self.estimated:
            for fewer in range(min(number - 1, len(values_of(self, hosts, constraint.field))), 1, -1)[:2]:
                yield edit(replace(constraint, value=str(fewer)), Severity.RELAXATION)
        edits = list(super().instead_of(constraint, hosts))
        yield from edits if self.is_from(*operators.FIRST_RELEASE["MAX_PER"]) else edits[-1:]

    def levers(self, hosts: Sequence[Host]) -> Iterator[list[Edit]]:
        others = sorted(set[str]().union(*(host.room.amounts for host in hosts)).difference(self.roles or ()))
        others = [role for role in others if self.own_roles is None or role in ("*", UNKNOWN_ROLE, *self.own_roles)]
        if self.roles and others and not self.volumes and reason.VOLUME not in self.unchecked:
            choices = dict.fromkeys((*((role,) for role in others[:_MOST_ROLES]), tuple(others)))
            yield [Edit("roles", self.roles, self.roles + more, Severity.RELAXATION) for more in choices]
        if self.gpu_restricted and any(map(_has_gpus, hosts)):
            yield [Edit("gpu_policy", "restricted", "unrestricted", Severity.PERMISSION)]
        if self.restart:
            key, old, count = "minimumHealthCapacity", self.restart.min_health, max(self.restart.instances, 1)
            lowered = key, _health_for_all_but_one(count)
            yield [Edit("upgrade_strategy", None if old is None else (key, old), lowered, Severity.UPGRADE)]

    def edited(self, edit: Edit) -> Self:
        if edit.what == "disk" and self.volumes:
            return replace(super().edited(edit), volumes=shrunk(self.volumes, edit.old - edit.new))
        if edit.what == "roles":
            return replace(self, roles=edit.new)
        return replace(self, gpu_restricted=False) if edit.what == "gpu_policy" else super().edited(edit)


def app_of(needs: Needs, constraints: Iterable[Constraint], policies: Policies) -> MarathonApp:
    return MarathonApp(
        amounts=needs.amounts(),
        ports=needs.ports,
        dynamic_ports=needs.dynamic_ports or 0,
        roles=needs.roles,
        constraints=tuple(dict.fromkeys(constraints)),
        gpu_restricted=policies.gpu_policy != "unrestricted",
        is_pod=policies.is_pod,
        volumes=policies.persistent,
        own_roles=(policies.role,) if policies.role else None,
        editable=Editable(policies.maps_ports, policies.over_capacity, policies.has_limits),
        unchecked=frozenset([reason.VOLUME] * (policies.volumes and not policies.persistent)),
    )
