"""What one message says."""

from msgspec import Struct

from logmine.model.needs import Constraint
from logmine.model.offers import Offer


class Result(Struct, frozen=True, gc=False):
    """The outcome of one scalar check."""

    resource: str
    satisfied: bool
    needed: float | None
    offered: float | None
    # The type of disk, if a persistent volume found none.
    volume: str | None = None


class Fact(Struct, frozen=True, eq=False, omit_defaults=True, gc=False):
    """The fields of one message. All messages that differ only in their offer id share one, compared by identity."""

    kind: str
    releases: int
    # A digest of the message, less what envelopes and cuts change: its offer id, dump, constraints and white space.
    digest: str = ""
    # The digest of the text before the tail, if the message is whole and its tail tells only of the agent.
    head: str = ""
    size: int = 0
    cut: bool = False
    # The record's first line is lost.
    fragment: bool = False

    app: str | None = None
    task: str | None = None
    offer_id: str | None = None
    agent: str | None = None
    host: str | None = None
    offer: Offer | None = None

    cpus: float | None = None
    mem: float | None = None
    disk: float | None = None
    gpus: float | None = None
    ports: tuple[int, ...] = ()
    dynamic_ports: int | None = None
    roles: tuple[str, ...] | None = None
    # 0.13 to 0.15 print the roles with nothing between them.
    joined_roles: str | None = None
    on_reservation: bool = False
    # A resident app is looking for room for a new instance and its volumes.
    reserving: bool = False

    results: tuple[Result, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    missing_port: int | None = None
    reasons: tuple[str, ...] | None = None

    ops: int | None = None
    passes: int | None = None
    count: int | None = None
    seconds: float | None = None
    task_state: str | None = None
    reconciled: bool = False
    restart: bool = False
