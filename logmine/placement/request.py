"""What an app asks for, and what its instances take from a node."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Protocol, Self, TypeVar

from msgspec import Struct, field

from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Constraint
from logmine.model.terms import POD_TERMS, Terms
from logmine.placement.rules import Columns, Outcome, Rule

T = TypeVar("T")
Release = tuple[int, ...]

# Stands for a constraint that failed, where the scheduler does not say which.
UNNAMED_CONSTRAINT = Constraint("", "")
# Amounts that differ by less than this are equal.
EPSILON = 1e-7


class Quota(Struct, frozen=True):
    name: str
    reason: str
    # None: it is used up, and the input does not say by how much.
    free: Mapping[str, float] | None
    limit: Mapping[str, float] | None = None
    raisable: bool = True
    # Where it is set, with {} for a resource's name.
    key: str | None = None
    file: str = ""
    # What each old instance of a rollout gives back when it stops.
    returned: Mapping[str, float] = field(default_factory=dict)
    # What each of the app's pending instances holds. `free` counts that as given back.
    held: Mapping[str, float] = field(default_factory=dict)


class Restart(Struct, frozen=True):
    """Tasks of an earlier configuration, which hold their resources until they are killed."""

    hosts: tuple[str | None, ...]
    # The app's number of instances, or a lower bound if that is not known.
    instances: int
    amounts: Mapping[str, float]
    ports: tuple[int, ...]
    min_health: float | None = None
    # The old tasks also count for constraints.
    blocks_constraints: bool = False
    unchecked: frozenset[str] = frozenset()

    @property
    def may_kill_first(self) -> bool:
        return self.min_health is not None and self.min_health <= (self.instances - 1) / max(self.instances, 1)


class Rollout(Struct, frozen=True):
    """An update in which new instances replace old ones, as fast as `surge` and `unavailable` allow."""

    # Each old instance: its host's name, and the value to pass to `Request.unreserve`.
    old: tuple[tuple[str, Any], ...]
    old_pending: int
    surge: int
    unavailable: int
    # How many of the old instances are not waiting now, so that replacing them is no gain.
    kept: int = 0
    # The app of the old instances that are pending, if placing a new instance can let them in.
    former: Any = None
    # The old instances stop in the order given, and in no other.
    is_ordered: bool = False


class Request(Struct, frozen=True, kw_only=True):
    """The part of an app that filters read and edit."""

    terms: ClassVar[Terms] = POD_TERMS

    name: str | None = None
    amounts: Mapping[str, float]
    waiting: int = 1
    ports: tuple[int, ...] = ()
    dynamic_ports: int = 0
    # None accepts any.
    roles: tuple[str, ...] | None = None
    constraints: tuple[Constraint, ...] = ()
    # A log names a constraint only once it has failed.
    knows_all_constraints: bool = True
    running: int = 0
    # By field, the running instances with each value; and the fields for which that is an estimate.
    spread: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    estimated: frozenset[str] = frozenset()
    release: Release | None = None
    quotas: tuple[Quota, ...] = ()
    restart: Restart | None = None
    rollout: Rollout | None = None
    # Each instance belongs to one host, as a daemon does, so room on another is of no use to it.
    is_per_host: bool = False
    # What the input does not show of the app itself.
    unchecked: frozenset[str] = frozenset()

    @property
    def charges(self) -> Mapping[str, float]:
        """What one instance takes of a quota."""
        return self.amounts

    def is_from(self, *release: int) -> bool:
        """Return whether its scheduler is this release or a later one. An unknown release counts as recent."""
        return self.release is None or self.release >= release

    def free(self, host: Host, resource: str) -> float:
        """Return how much of a resource the app can use on a host."""
        return host.room.free(resource, self.roles)

    def free_cache_key(self) -> Hashable:
        """Return a key that is equal for apps that get the same results from `free`."""
        return self.roles

    def reserve(self, room: NodeResources, count: int) -> NodeResources:
        """Return what is left of a node once `count` instances run there."""
        room = room.changed({name: -need * count for name, need in self.amounts.items()}, self.roles)
        if self.ports or self.dynamic_ports:
            return room.less_ports(self.ports, self.dynamic_ports * count, self.roles)
        return room

    def unreserve(self, room: NodeResources, old: Any) -> NodeResources:
        """Return what a node has once an old instance of the rollout has gone."""
        return room

    def last_reserved(self, room: NodeResources) -> Any:
        """Return the instance that `reserve` last put on a node, as `unreserve` takes it."""
        return None

    def value_of(self, host: Host, field: str) -> str | None:
        """Return a host's value for a constraint's field."""
        return host.value_of(field)

    def with_drained(self, drained: "Nodes | None") -> Self:
        """Return the app in a cluster that still lists these hosts, which are empty and take nothing."""
        return self

    def domain_of(self, host: Host, index: int, field: str) -> str:
        """Return the key under which `spread` counts a host. One whose value is unknown is a domain of its own."""
        value = self.value_of(host, field)
        return f"\0{host.name or index}" if value is None else value


class Nodes(Columns, Protocol):
    """The columns that a filter reads, with those for a rule or an app."""

    def outcomes(self, rule: Rule) -> list[Outcome]: ...

    def domains(self, app: Request, field: str) -> list[str]: ...
