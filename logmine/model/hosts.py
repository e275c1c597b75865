"""A host, and what it has free."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.model.needs import Constraint
from logmine.model.pods import HostPort, RunningPod, Taint
from logmine.model.time import NEVER, Instant

Roles = tuple[str, ...] | None
Spans = tuple[tuple[int, int], ...]

UNMEASURED = 1e18
# The role of an offer of which the log says only that the app does not accept it.
UNKNOWN_ROLE = "?"


def without(spans: Iterable[tuple[int, int]], taken: Iterable[tuple[int, int]]) -> Spans:
    """Return the ranges of ports that are left once others are taken out."""
    for first, last in taken:
        halves = (part for low, high in spans for part in ((low, min(high, first - 1)), (max(low, last + 1), high)))
        spans = [(low, high) for low, high in halves if low <= high]
    return tuple(spans)


class DiskRoom(NamedTuple):
    """What is free of one disk other than the root disk."""

    role: str
    type: str
    path: str
    size: float


class NodeResources(Struct, frozen=True, gc=False):
    """What a host has free, or in all."""

    # By role, then by resource.
    amounts: Mapping[str, Mapping[str, float]]
    # By role. None if unknown; some may still be known to be `lacking`.
    ports: Mapping[str, Spans] | None = None
    lacking: frozenset[int] = frozenset()
    # If it is complete, a resource that is absent is used up. If not, it is unmeasured.
    is_complete: bool = True
    # The largest single entry of each resource that has several.
    largest: Mapping[str, float] = field(default_factory=dict)
    # None if the input does not tell disks apart, so that `amounts` may count them as root disk.
    disks: tuple[DiskRoom, ...] | None = None
    # The pods that it runs, by namespace; the ports that they hold; and those of them that keep others away.
    pods: Mapping[str, tuple[RunningPod, ...]] = field(default_factory=dict)
    bound: tuple[HostPort, ...] = ()
    existing_anti_affinity: tuple[RunningPod, ...] = ()

    def accepted(self, roles: Roles) -> list[str]:
        return [role for role in self.amounts if roles is None or role in roles]

    def free(self, resource: str, roles: Roles) -> float:
        total, absent = 0.0, 0.0 if self.is_complete else UNMEASURED
        for role, amounts in self.amounts.items():
            if roles is None or role in roles:
                total += amounts.get(resource, absent)
        return total

    def summed(self) -> dict[str, float]:
        """Return each resource's sum over all roles and disks."""
        total = dict.fromkeys([name for amounts in self.amounts.values() for name in amounts], 0.0)
        for name in total:
            others = sum(disk.size for disk in self.disks or ()) if name == "disk" else 0
            total[name] = round(self.free(name, None) + others, 3)
        return total

    def spans(self, roles: Roles) -> Spans:
        return tuple(span for role, spans in (self.ports or {}).items() if not roles or role in roles for span in spans)

    def missing(self, ports: tuple[int, ...], roles: Roles) -> tuple[int, ...]:
        if self.ports is None or not ports:
            return tuple(filter(self.lacking.__contains__, ports))
        spans = self.spans(roles)
        return tuple([p for p in ports if p in self.lacking or not any([low <= p <= high for low, high in spans])])

    def port_count(self, roles: Roles) -> float:
        return UNMEASURED if self.ports is None else sum([high - low + 1 for low, high in self.spans(roles)])

    def changed(self, by: Mapping[str, float], roles: Roles) -> "NodeResources":
        """Return it with amounts added or taken. Reserved resources are taken first."""
        amounts = {role: dict(each) for role, each in self.amounts.items()}
        order = sorted(self.accepted(roles), key="*".__eq__) or ["*"]
        for resource, change in by.items():
            for role in order:
                held = amounts.setdefault(role, {})
                if self.is_complete or resource in held:
                    step = max(change, -held.get(resource, 0.0))
                    held[resource], change = round(held.get(resource, 0.0) + step, 9), change - step
        return replace(self, amounts=amounts)

    def less_ports(self, fixed: tuple[int, ...], dynamic: int, roles: Roles) -> "NodeResources":
        taken = [(port, port) for port in fixed]
        for low, high in reversed(without(self.spans(roles), taken)):
            count = min(dynamic, high - low + 1)
            if count > 0:
                taken.append((high - count + 1, high))
                dynamic -= count
        ports = self.ports and {role: without(spans, taken) for role, spans in self.ports.items()}
        return replace(self, ports=ports, lacking=self.lacking.union(fixed))

    def with_ports(self, fixed: tuple[int, ...], roles: Roles) -> "NodeResources":
        role, freed = (*self.accepted(roles), "*")[0], tuple((port, port) for port in fixed)
        ports = None if self.ports is None else {**self.ports, role: without(self.ports.get(role, ()), freed) + freed}
        return replace(self, ports=ports, lacking=self.lacking.difference(fixed))

    def with_pods(self, pods: Sequence[RunningPod]) -> "NodeResources":
        """Return it once these pods run on the node."""
        free, spaces = dict(self.amounts["*"]), defaultdict[str, list[RunningPod]](list)
        bound, existing_anti_affinity = list(self.bound), list(self.existing_anti_affinity)
        for pod in pods:
            for name, need in pod.amounts.items():
                free[name] = free.get(name, 0.0) - need
            spaces[pod.namespace].append(pod)
            spec = pod.manifest.spec
            if spec.anti_affinity:
                existing_anti_affinity.append(pod)
            for container in spec.containers:
                if container.ports and container.role != "init":
                    bound += container.ports
        return replace(
            self,
            amounts={"*": {name: round(left, 6) for name, left in free.items()}},
            pods={**self.pods, **{name: (*self.pods.get(name, ()), *new) for name, new in spaces.items()}},
            bound=tuple(bound),
            existing_anti_affinity=tuple(existing_anti_affinity),
        )

    def without_pod(self, pod: RunningPod) -> "NodeResources":
        """Return it once this pod has gone."""
        if pod not in (neighbours := self.pods.get(pod.namespace, ())):
            return self
        ports = pod.manifest.spec.host_ports()
        return replace(
            self,
            amounts={
                "*": {name: round(left + pod.amounts.get(name, 0.0), 6) for name, left in self.amounts["*"].items()}
            },
            pods={**self.pods, pod.namespace: tuple(each for each in neighbours if each is not pod)},
            bound=tuple(each for each in self.bound if each not in ports),
            existing_anti_affinity=tuple(each for each in self.existing_anti_affinity if each is not pod),
        )


class Host(Struct, frozen=True, gc=False):
    # None: one or more hosts that the input does not name. Empty: exactly one.
    name: str | None
    room: NodeResources
    at: Instant = NEVER
    # As the scheduler compares them, with `@region` and `@zone`. None if unknown.
    attributes: Mapping[str, str] | None = None
    # Failures that no change of the definition lifts.
    hard_failures: frozenset[str] = frozenset()
    unchecked: frozenset[str] = frozenset()
    # What the scheduler itself found here, which outranks the matcher.
    verdicts: Mapping[Constraint, bool] = field(default_factory=dict)
    # Amounts that `room` does not measure, and that were seen to be enough for one instance.
    known_sufficient: Mapping[str, float] = field(default_factory=dict)
    # The attributes that are no text.
    numeric: frozenset[str] = frozenset()
    # It is from the master's list, which shows fault domains, and roles that the scheduler may not be offered.
    listed: bool = False
    remote: bool | None = False
    # It stands for every host of an input that shows none. Any other whose amounts are unmeasured takes one instance.
    is_all_hosts: bool = False
    # The input does not show in which roles the resources in use are, or does not list the node's pods.
    guessed: bool = False
    taints: tuple[Taint, ...] = ()
    # What it would have with nothing on it. Only a list of agents or nodes shows that.
    total: NodeResources | None = None
    # The pods that a new host like it would run at once.
    daemons: tuple[RunningPod, ...] = ()

    def value_of(self, field: str) -> str | None:
        """Return the value of a field, or None if the host lacks it or that is not known."""
        if field == "hostname":
            return self.name or None
        return self.attributes.get(field) if self.attributes else None

    def attribute(self, typed: str) -> str | None:
        """Return an attribute as people name it: `zone` also finds `@zone`, and a label that ends in `/zone`."""
        names = (
            typed.replace("@hostname", "hostname"),
            f"@{typed}",
            *(n for n in self.attributes or () if n.endswith(f"/{typed}")),
        )
        return next((value for value in map(self.value_of, names) if value is not None), None)

    def kind(self) -> Hashable:
        """Return a key that is equal for hosts that are set up alike."""
        attributes = sorted(each for each in (self.attributes or {}).items() if each[1] != self.name)
        return str((attributes, self.total and self.total.amounts, self.hard_failures, self.taints))

    def renamed(self, name: str) -> "Host":
        attributes = self.attributes and {key: name if v == self.name else v for key, v in self.attributes.items()}
        return replace(self, name=name, attributes=attributes)


def oldest_evidence(hosts: Iterable[Host]) -> str | None:
    return min([host.at for host in hosts if host.at], default=NEVER).text
