"""What `fit --json` and `capacity --json` print. docs/planning.md describes every key."""

from typing import Literal

from msgspec import Struct, field

from logmine.model.diagnosis import Answer, Fix
from logmine.model.needs import Constraint, Needs, Shortfall

Amounts = dict[str, float]


class HostShare(Struct):
    hostname: str | None
    instances: int


class Obstacle(Struct):
    """What stops the next instance on one host."""

    hostname: str | None
    reasons: tuple[str, ...]
    shortfalls: tuple[Shortfall, ...]
    constraints: tuple[Constraint, ...]
    missing_ports: tuple[int, ...]
    # The constraints in the scheduler's own words, such as "the taint gpu:NoSchedule".
    rules: tuple[str, ...] = ()


class AppFit(Struct, kw_only=True):
    app_id: str | None
    cluster: str | None
    scheduler: str
    instances: int
    places: int
    running: int
    needs: Needs
    hosts: list[HostShare]
    blockers: list[Obstacle]
    unchecked: tuple[str, ...]
    fixes: list[Fix]
    # None for a list of agents that has no time.
    oldest_evidence_at: str | None
    # It was fetched from a server for this answer.
    evidence_is_live: bool
    notes: list[str]
    # With --without: why its instances cannot move at all.
    immovable: str | None = None
    # What would let them move.
    remedy: str | None = None


class Unhelped(Struct):
    app_id: str
    reasons: tuple[str, ...]


class Growth(Struct):
    count: int
    size: Amounts
    # The new agents have the attributes and reservations of these, in turn.
    like: list[str | None]
    would_not_help: list[Unhelped]
    unchecked: tuple[str, ...] = ()


class Fit(Answer, kw_only=True):
    schema: Literal[1] = 1
    as_of: str | None
    apps: list[AppFit]
    notes: list[str] = field(default_factory=list)
    cannot_tell: list[str] = field(default_factory=list)
    # The hosts that were taken away.
    without: list[str] = field(default_factory=list)
    # It is about what runs on those hosts, and no other app was asked about.
    is_drain: bool = False
    # In a drain: the new hosts that would take all that lacks room.
    more_agents: Growth | None = None

    @property
    def all_fit(self) -> bool:
        return not self.cannot_tell and all(app.places >= app.instances for app in self.apps)


class Stock(Struct):
    """The resources of a host, a role, a group of hosts or a queue."""

    name: str | None
    hosts: int
    free: Amounts
    total: Amounts | None
    # Of a host: its zone and rack, and the attribute of --by.
    location: dict[str, str] = field(default_factory=dict)


class Largest(Struct):
    most: str
    hostname: str | None
    free: Amounts


class Stranded(Struct):
    resource: str
    amount: float
    hosts: int
    # The resource that those hosts have run out of.
    without: str
    hostnames: list[str | None]


class Homeless(Struct):
    """An app that would lack room. With no id, it stands for what runs there and the input does not name."""

    app_id: str | None
    instances: int
    places: int
    immovable: str | None


class Loss(Struct):
    """A host or a group whose loss would leave something without room."""

    by: str
    name: str
    apps: list[Homeless]


class Wanted(Struct):
    app_id: str | None
    instances: int
    needs: Needs


class ClusterRoom(Struct, kw_only=True):
    cluster: str | None
    scheduler: str
    overall: Stock
    roles: list[Stock]
    by: str | None
    groups: list[Stock]
    queues: list[Stock]
    largest: list[Largest]
    stranded: list[Stranded]
    waiting: list[Wanted]
    wanted: Amounts
    runs_out_first: str | None
    more_agents: Growth | None
    hosts: list[Stock]
    without: list[str]
    # None if the input does not show what runs where.
    losses: list[Loss] | None
    notes: list[str]


class Headroom(Answer, kw_only=True):
    schema: Literal[1] = 1
    as_of: str | None
    clusters: list[ClusterRoom]
    notes: list[str] = field(default_factory=list)
    cannot_tell: list[str] = field(default_factory=list)
