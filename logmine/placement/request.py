"""An app as the matcher takes it. A scheduler brings its rules by overriding the methods of `App`."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Constraint
from logmine.placement.tallies import Limit, Tally

T = TypeVar("T")
Release = tuple[int, ...]


# Stands for a constraint that failed, where the scheduler does not say which.
UNNAMED_CONSTRAINT = Constraint("", "")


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


class Restart(Struct, frozen=True):
    """Tasks of an earlier configuration, which hold their room until they are killed."""

    hosts: tuple[str | None, ...]
    # Of the app, or fewer if that is not known.
    instances: int
    amounts: Mapping[str, float]
    ports: tuple[int, ...]
    min_health: float | None = None
    # They also count for constraints.
    blocks_constraints: bool = False
    unchecked: frozenset[str] = frozenset()

    @property
    def may_kill_first(self) -> bool:
        return self.min_health is not None and self.min_health <= (self.instances - 1) / max(self.instances, 1)


class Severity(IntEnum):
    """Mildest first."""

    CORRECTION = 0
    # It leaves the app itself as it is.
    PERMISSION = 1
    AMOUNT = 2
    UPGRADE = 3
    # Also accepting a role, and tolerating a taint.
    RELAXATION = 4
    # Also giving up a fixed port, which clients depend on.
    DROP = 5


class Edit(NamedTuple):
    what: str
    old: Any
    new: Any
    severity: Severity

    @property
    def is_deep(self) -> bool:
        return self.severity == Severity.AMOUNT and bool(self.new < self.old / 2)


def swapped(items: Iterable[T], old: T, new: T | None) -> tuple[T, ...]:
    """Without a new one, the old is dropped."""
    return tuple(filter(None, (new if each == old else each for each in items)))


class Rollout(Struct, frozen=True):
    """Old instances give way to new ones, as fast as its limits allow."""

    # The host of each, and what `App.released` takes.
    old: tuple[tuple[str, Any], ...]
    old_pending: int
    surge: int
    unavailable: int
    # Those among the old that are not waiting now, so that replacing them is no gain.
    kept: int = 0
    # What the old ones that are pending ask for, if a new instance can let them in.
    former: Any = None


# Instances, by the host's index.
Counts = dict[int, int]


class Placement(NamedTuple):
    counts: Counts
    # Another release would start more.
    by_release: bool = False
    # Another order would.
    by_order: bool = False
    # Those that only replace instances which run now.
    kept: int = 0

    @property
    def total(self) -> int:
        return max(sum(self.counts.values()) - self.kept, 0)


class Columns(Protocol):
    """What is worked out once for a set of hosts."""

    @property
    def hosts(self) -> Sequence[Host]: ...

    def of_rooms(self, key: Hashable, of_host: Callable[[Host], T]) -> list[T]: ...

    def outcomes(self, app: Any, constraint: Constraint) -> list[bool | None]: ...

    def keys(self, app: Any, field: str) -> list[str]: ...


class Request(Struct, frozen=True, kw_only=True):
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
    # Its fixed ports cannot be given up.
    keeps_ports: bool = False
    # Each instance belongs to one host, as a daemon does, so room on another is of no use to it.
    is_per_host: bool = False
    # What one host allows depends on what runs on the others, whatever app that is of.
    sees_all_hosts: bool = False
    unchecked: frozenset[str] = frozenset()

    def is_from(self, *release: int) -> bool:
        """An unknown release is taken for a recent one."""
        return self.release is None or self.release >= release

    def outlook(self) -> Hashable:
        """Apps that have the same get the same from `free`, `refusals` and, for the same ports, `missing_ports`."""
        return self.roles, self.release

    def free(self, host: Host, resource: str) -> float:
        return host.room.free(resource, self.roles)

    def taken(self, room: NodeResources, count: int) -> NodeResources:
        """What so many instances leave of it."""
        room = room.changed({name: -need * count for name, need in self.amounts.items()}, self.roles)
        takes_ports = self.ports or self.dynamic_ports
        return room.less_ports(self.ports, self.dynamic_ports * count, self.roles) if takes_ports else room

    def released(self, room: NodeResources, old: Any) -> NodeResources:
        """What it is once an old instance of the rollout has gone."""
        return room

    def newest_in(self, room: NodeResources) -> Any:
        """For `released`, the instance that was last taken from it."""
        return None

    def missing_ports(self, host: Host) -> tuple[int, ...]:
        return host.room.missing(self.ports, self.roles)

    def refusals(self, host: Host) -> frozenset[str]:
        """The failures other than amounts, ports and constraints."""
        return host.hard_failures

    def holds(self, constraint: Constraint, host: Host) -> bool | None:
        """What can be said without knowing where other instances run. None if the input cannot show it."""
        if (value := self.value_of(host, constraint.field)) is None:
            return None
        return value == constraint.value if constraint.operator == "IS" else constraint.is_limit or None

    def value_of(self, host: Host, field: str) -> str | None:
        return host.value_of(field)

    def key_of(self, host: Host, index: int, field: str) -> str:
        """What instances are counted by. A host whose value is unknown is a group of its own."""
        value = self.value_of(host, field)
        return f"\0{host.name or index}" if value is None else value

    def readings(self) -> Sequence[Any]:
        """The ways in which the scheduler may count, if the input does not show which."""
        return (None,)

    def counting(self) -> list[Constraint]:
        """The constraints that depend on where instances run."""
        return [each for each in self.constraints if each.counts_instances]

    def shuffled(self, indices: list[int], reading: Any) -> list[int] | None:
        """The order in which this reading tries the hosts. None: that which leaves the least room."""
        return None

    def tallies(self, reading: Any, columns: Columns) -> list[Tally]:
        """A fresh count for each constraint that depends on where the instances run."""
        limits = (each for each in self.constraints if each.is_limit)
        return [Limit(each, self.spread.get(each.field, {}), each.number, each.field == "hostname") for each in limits]

    def doubts(self, hosts: Sequence[Host], places: int) -> set[str]:
        """What else the input cannot show, about so many instances on these hosts."""
        return set()

    def hopes(self, hosts: Sequence[Host]) -> set[str]:
        """What the input cannot show, and could let more instances start."""
        return set()

    def unmatched(self, hosts: Sequence[Host]) -> Iterator[str]:
        """In words, what it asks for and no host has."""
        yield from ()

    def instead_of(self, constraint: Constraint, hosts: Sequence[Host]) -> Iterator[Edit]:
        """Edits of a constraint that is in the way, the strongest last."""
        if constraint.is_limit:
            looser = Constraint(constraint.field, "MAX_PER", str(constraint.number + min(self.waiting, 1_000)))
            yield Edit("constraint", constraint, looser, Severity.RELAXATION)
        yield Edit("constraint", constraint, None, Severity.DROP)

    def levers(self, hosts: Sequence[Host]) -> Iterator[list[Edit]]:
        """What else can be changed. Each list has alternatives, the strongest last."""
        yield from ()

    def milder(self, edit: Edit) -> list[Edit]:
        """The same kind of edit, from this one to the mildest."""
        if (edit.what, edit.severity) != ("constraint", Severity.RELAXATION) or edit.new.operator != "MAX_PER":
            return [edit]
        limits = range(edit.new.number, edit.old.number, -1)
        return [edit._replace(new=replace(edit.new, value=str(limit))) for limit in limits]

    def edited(self, edit: Edit) -> Self:
        what, old, new, severity = edit
        if severity == Severity.AMOUNT:
            return replace(self, amounts={**self.amounts, what: new})
        if what == "constraint":
            return replace(self, constraints=swapped(self.constraints, old, new))
        if what == "ports":
            return replace(self, ports=(), dynamic_ports=self.dynamic_ports + len(self.ports))
        if what == "quota":
            return replace(self, quotas=tuple(quota for quota in self.quotas if quota.name != old))
        return replace(self, spread={}) if self.restart and self.restart.blocks_constraints else self
