"""The typed events and their JSON form. docs/events.md describes every key."""

from collections.abc import Container, Iterable
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import orjson
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

Time = Annotated[str, msgspec.Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?Z$")]


class Value(Struct, frozen=True, gc=False):
    """Immutable, so that cached parts can be shared between events."""


class Source(Value, frozen=True):
    """Where an event was read, and which process wrote it."""

    input: str
    line: int | None = None
    host: str | None = None
    pid: int | None = None


class Needs(Value, frozen=True):
    """What one instance asks for: cpus in cores, mem and disk in MiB."""

    cpus: float | None = None
    mem: float | None = None
    disk: float | None = None
    gpus: float | None = None
    ports: tuple[int, ...] = ()
    dynamic_ports: int | None = None
    roles: tuple[str, ...] | None = None

    def amounts(self) -> dict[str, float]:
        """The scalar needs that are known."""
        named = {"cpus": self.cpus, "mem": self.mem, "disk": self.disk, "gpus": self.gpus}
        return {name: amount for name, amount in named.items() if amount is not None}


class Shortfall(Value, frozen=True):
    resource: str
    needed: float | None
    offered: float | None


class Constraint(Value, frozen=True):
    field: str
    operator: str
    value: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.field, self.operator, self.value)))


class Range(Value, frozen=True):
    begin: int
    end: int


class Reservation(Value, frozen=True, omit_defaults=True):
    principal: str | None = None
    labels: dict[str, str] | None = None


class Disk(Value, frozen=True, omit_defaults=True):
    type: str | None = None
    root: str | None = None
    persistence_id: str | None = None


class Resource(Value, frozen=True, omit_defaults=True):
    name: str
    role: str | None = None
    scalar: float | None = None
    ranges: tuple[Range, ...] | None = None
    set: tuple[str, ...] | None = None
    omitted_ranges: int = 0
    reservation: Reservation | None = None
    disk: Disk | None = None


class Attribute(Value, frozen=True, omit_defaults=True):
    name: str
    text: str | None = None
    scalar: float | None = None
    ranges: tuple[Range, ...] | None = None
    set: tuple[str, ...] | None = None


class Maintenance(Value, frozen=True):
    start: Time | None
    duration_seconds: float | None


class Offer(Value, frozen=True, omit_defaults=True):
    """What an agent had on offer. A `partial` one was cut off, and proves nothing about what it lacks."""

    resources: tuple[Resource, ...]
    attributes: tuple[Attribute, ...]
    region: str | None = None
    zone: str | None = None
    maintenance: Maintenance | None = None
    partial: bool = False

    def entries(self, name: str, roles: Container[str | None] | None = None) -> list[Resource]:
        """The entries of one resource in the given roles, or in any."""
        return [entry for entry in self.resources if entry.name == name and (roles is None or entry.role in roles)]

    def total(self, name: str, roles: Container[str | None] | None = None) -> float:
        # Mesos itself counts in thousandths.
        return round(sum([entry.scalar or 0.0 for entry in self.entries(name, roles)], 0.0), 3)

    def lacking_ports(self, ports: Iterable[int], roles: Container[str | None] | None = None) -> list[int]:
        """Those of `ports` that are known not to be on offer."""
        entries = self.entries("ports", roles)
        if self.partial or any(entry.omitted_ranges for entry in entries):
            return []
        ranges = [span for entry in entries for span in entry.ranges or ()]
        return [port for port in ports if not any(span.begin <= port <= span.end for span in ranges)]


class FunnelStep(Value, frozen=True):
    reason: str
    processed: int
    declined: int


class Counters(Value, frozen=True):
    """Marathon's own statistics of one launch attempt."""

    processed_offers: int
    unused_offers: int
    last_unused_offer_at: Time | None
    last_used_offer_at: Time | None
    funnel_last_offers: tuple[FunnelStep, ...]
    funnel_all_offers: tuple[FunnelStep, ...]


class Policies(Value, frozen=True):
    """What a definition says of placement beside its needs and constraints."""

    role: str | None = None
    gpu_policy: str | None = None
    volumes: bool = False
    min_health: float | None = None
    is_pod: bool = False


class Task(Value, frozen=True):
    hostname: str
    agent_id: str | None = None
    # It is of the definition's present configuration.
    current: bool = True


class Event(Struct, frozen=True, kw_only=True, tag_field="type", gc=False):
    """The keys that every event has."""

    type: ClassVar[str]

    schema: Literal[1] = 1
    id: str
    time: Time | None
    scheduler: str = "marathon"
    app_id: str | None
    cluster: str | None = None
    source: Source

    def to_json(self) -> bytes:
        return _ENCODER.encode(self)

    def to_dict(self) -> dict[str, Any]:
        return dict(orjson.loads(self.to_json()))


class AppEvent(Event, frozen=True, kw_only=True):
    """An event about an app. YuniKorn also says which of its pods."""

    partition: str | None = None
    queue: str | None = None
    pod: str | None = None
    ask: str | None = None


class Rejection(AppEvent, frozen=True, kw_only=True, tag="rejection"):
    """One failed attempt to place one app on one offer."""

    type: ClassVar[str] = "rejection"

    app_candidates: tuple[str, ...] = ()
    app_candidates_complete: bool | None = None
    offer_id: str | None = None
    agent_id: str | None = None
    hostname: str | None = None
    reasons: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    inferred: tuple[str, ...] = ()
    needs: Needs = Needs()
    other_needs: dict[str, float] | None = None
    shortfalls: tuple[Shortfall, ...] = ()
    missing_ports: tuple[int, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    offer: Offer | None = None
    message: str | None = None
    count: int | None = None
    truncated: bool = False
    shortened: bool = False


class Queued(AppEvent, frozen=True, kw_only=True, tag="queued"):
    """An app waits for room."""

    type: ClassVar[str] = "queued"

    count: int | None = None
    start_known: bool = True
    running: int | None = None
    restart: bool = False
    cleared: str | None = None
    needs: Needs = Needs()
    other_needs: dict[str, float] | None = None
    constraints: tuple[Constraint, ...] = ()
    required_host: str | None = None
    placeholder: bool = False
    counters: Counters | None = None
    policies: Policies | None = None


class Backoff(AppEvent, frozen=True, kw_only=True, tag="backoff"):
    """An app is held back after failures, and is shown no offers."""

    type: ClassVar[str] = "backoff"

    delay_seconds: float | None = None


class Placed(AppEvent, frozen=True, kw_only=True, tag="placed"):
    """An instance got room."""

    type: ClassVar[str] = "placed"

    instance_id: str | None = None
    offer_id: str | None = None
    hostname: str | None = None
    needs: Needs = Needs()
    other_needs: dict[str, float] | None = None
    requested_at: Time | None = None
    wait_seconds: float | None = None
    placeholder: bool = False
    placeholder_used: bool = False
    placeholder_held_seconds: float | None = None


class Dequeued(AppEvent, frozen=True, kw_only=True, tag="dequeued"):
    """An app waits no more."""

    type: ClassVar[str] = "dequeued"

    cause: str | None = None


class Heartbeat(Event, frozen=True, kw_only=True, tag="heartbeat"):
    """A Marathon process was alive in this minute."""

    type: ClassVar[str] = "heartbeat"

    last_offer_at: Time | None = None


class Capacity(Event, frozen=True, kw_only=True, tag="capacity"):
    """What an agent, node or queue has free. A resource that a queue does not list is unlimited there."""

    type: ClassVar[str] = "capacity"

    partition: str | None = None
    queue: str | None = None
    hostname: str | None = None
    total: dict[str, float] | None = None
    free: dict[str, float] | None = None
    schedulable: bool | None = None
    running_apps: int | None = None
    max_running_apps: int | None = None
    agent_id: str | None = None
    total_by_role: dict[str, dict[str, float]] | None = None
    total_ports: dict[str, tuple[tuple[int, int], ...]] | None = None
    on_offer: dict[str, float] | None = None
    offer: Offer | None = None
    remote: bool | None = None
    inferred: tuple[str, ...] = ()


class Definition(Event, frozen=True, kw_only=True, tag="definition"):
    """What a Marathon app or pod asks for, and where it runs."""

    type: ClassVar[str] = "definition"

    instances: int = 1
    needs: Needs = Needs()
    constraints: tuple[Constraint, ...] = ()
    policies: Policies = Policies()
    tasks: tuple[Task, ...] | None = None


AnyEvent = Rejection | Queued | Backoff | Placed | Dequeued | Heartbeat | Capacity | Definition
EVENT_CLASSES = (Rejection, Queued, Backoff, Placed, Dequeued, Heartbeat, Capacity, Definition)
EVENT_TYPES = tuple(event_class.type for event_class in EVENT_CLASSES)

# Events that were stored without these keys are still valid.
_ADDED_LATER = ("cluster", "policies")
_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder(AnyEvent)

to_json_lines = _ENCODER.encode_lines
from_json = _DECODER.decode


def in_cluster(events: list[Event], cluster: str | None) -> list[Event]:
    """An event that has a cluster keeps it."""
    if cluster is None:
        return events
    return [event if event.cluster else msgspec.structs.replace(event, cluster=cluster) for event in events]


def event_id(identity: str) -> str:
    """A stable id for whatever `identity` spells out."""
    return xxh3_128_hexdigest(identity.encode())


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(AnyEvent)
    for always_complete in (*EVENT_CLASSES, Source, Needs, Constraint):
        definition = schema["$defs"][always_complete.__name__]
        definition["required"] = [key for key in definition["properties"] if key not in _ADDED_LATER]
    capacity = schema["$defs"]["Capacity"]
    capacity["required"] = capacity["required"][: capacity["required"].index("agent_id")]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "logmine event", **schema}
