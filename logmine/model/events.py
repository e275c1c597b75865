"""The typed events and their JSON form. docs/events.md describes every key."""

from typing import Annotated, Any, ClassVar, Literal, get_args

import msgspec
import orjson
from msgspec import UNSET, Struct, UnsetType
from xxhash import xxh3_128_hexdigest

from logmine.model.needs import Constraint, Needs, Shortfall, Value, Volume
from logmine.model.objects import AnyFacts
from logmine.model.offers import Offer, Resource
from logmine.model.pods import Manifest, Taint
from logmine.model.time import Instant, Time, instant


class Source(Value, frozen=True):
    """Where an event was read, and which process wrote it."""

    input: str
    line: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None
    host: str | None = None
    pid: int | None = None
    # The id of the `listing` notice of the saved list that the event is from. Other events lack the key.
    snapshot: str | UnsetType = UNSET
    # How many seconds old a pasted row was. Other events lack the key.
    age: float | UnsetType = UNSET

    @property
    def where(self) -> str:
        return self.input if self.line is None else f"{self.input}:{self.line}"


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

    @property
    def last_offer(self) -> Instant:
        return max(instant(self.last_unused_offer_at), instant(self.last_used_offer_at))


class Policies(Value, frozen=True):
    """What a definition says of placement beside its needs and constraints."""

    role: str | None = None
    gpu_policy: str | None = None
    volumes: bool = False
    min_health: float | None = None
    is_pod: bool = False
    persistent: tuple[Volume, ...] = ()
    over_capacity: float | None = None
    # Its host ports are in a container's mappings.
    maps_ports: bool = False
    has_limits: bool | None = None  # It sets resourceLimits or executorResources. None if unknown.


class Task(Value, frozen=True):
    hostname: str
    agent_id: str | None = None
    # It is of the definition's present configuration.
    current: bool = True


class NodeCount(Value, frozen=True):
    """So many nodes failed this check first. None where the scheduler gives no count."""

    reason: str
    nodes: int | None
    detail: str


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

    @property
    def at(self) -> Instant:
        """`time`, as a value that can be compared."""
        return instant(self.time)

    @property
    def in_snapshot(self) -> bool:
        """It is from a reply that tells how things stand, and not from a log that tells what happens."""
        return self.source.line is None

    def to_json(self) -> bytes:
        return _ENCODER.encode(self)

    def to_dict(self) -> dict[str, Any]:
        return dict(orjson.loads(self.to_json()))


class AppEvent(Event, frozen=True, kw_only=True):
    """An event about an app. A scheduler of pods also says which of them."""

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
    node_counts: tuple[NodeCount, ...] = ()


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
    user: str | None = None
    groups: tuple[str, ...] = ()
    task_group: str | None = None
    # Where the source gives an age and no time.
    waited_seconds: float | None = None
    manifest: Manifest | None = None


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
    manifest: Manifest | None = None


class Dequeued(AppEvent, frozen=True, kw_only=True, tag="dequeued"):
    """An app waits no more."""

    type: ClassVar[str] = "dequeued"

    cause: str | None = None


class Heartbeat(Event, frozen=True, kw_only=True, tag="heartbeat"):
    """A Marathon process, or a followed server, was alive in this minute."""

    type: ClassVar[str] = "heartbeat"

    last_offer_at: Time | None = None
    # When it last wanted offers, while the log showed no app that waits.
    wanted_offers_at: Time | None = None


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
    total_disks: tuple[Resource, ...] | None = None
    user: str | None = None
    group: str | None = None
    reserved_for: tuple[str, ...] = ()
    labels: dict[str, str] | None = None
    taints: tuple[Taint, ...] = ()
    inferred: tuple[str, ...] = ()
    # Of a node that is unwell: each condition that is wrong, and since when. Other events lack the key.
    unhealthy: dict[str, str | None] | UnsetType = UNSET


class Definition(Event, frozen=True, kw_only=True, tag="definition"):
    """What a Marathon app or pod asks for, and where it runs."""

    type: ClassVar[str] = "definition"

    instances: int = 1
    needs: Needs = Needs()
    constraints: tuple[Constraint, ...] = ()
    policies: Policies = Policies()
    tasks: tuple[Task, ...] | None = None
    # Changes with the settings that restart an app. It is too short to give any of them away.
    revision: str | None = None
    # When it was last changed, if it says.
    changed_at: Time | None = None
    manifest: Manifest | None = None


class ClusterObject(Event, frozen=True, kw_only=True, tag="object"):
    """Another object of Kubernetes that bears on starting a pod, such as a claim or a LimitRange."""

    type: ClassVar[str] = "object"

    namespace: str | None = None
    name: str
    facts: AnyFacts
    removed: bool = False


class ComponentMessage(Event, frozen=True, kw_only=True, tag="message"):
    """What a kubelet, an autoscaler or a volume controller has said of a pod or of a claim."""

    type: ClassVar[str] = "message"

    sender: str
    reason: str
    message: str
    namespace: str
    pod: str | None = None
    ask: str | None = None
    claim: str | None = None


UNREADABLE = "unreadable"
# Nothing waited, as of a reply that lists all that does, or of an election.
EMPTY_QUEUE = "empty_queue"
# The process that led has lost its leadership or was restarted, so its log no longer shows what waits.
LEADER_GONE = "leader_gone"
# The input is in a form that leaves out too much, or is itself unfinished. `message` says how.
UNSUITABLE = "unsuitable"
INCOMPLETE = "incomplete"
# A list was read. `extent` says what it holds, and `time` is the newest time in it.
LISTING = "listing"


class Extent(Value, frozen=True):
    """What one list is known to hold."""

    # Such as `Node` and `Pod`, `queue`, `agents` or `applications`.
    kinds: tuple[str, ...]
    # The ids of the pods or apps that wait in it. For a list of agents, the ids of the agents.
    members: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    # The namespaces or applications of which it would show every pod. None stands for all.
    scope: tuple[str, ...] | None = None
    # Labels that all of its pods have, so that it may have been fetched with that selector.
    shared_labels: dict[str, str] | None = None
    # Its time is that of a clock or a heartbeat. Otherwise the list may have been fetched any time later.
    is_dated: bool = False
    # How many events have its notice's id as their `source.snapshot`.
    events: int = 0
    # For how many seconds after its time a dated list may have been fetched.
    slack: float = 0.0
    # The newest resource version in it, which orders lists of the same time.
    version: int = 0
    # Short digests of the hosts' uids, which tell apart clusters whose hosts have the same names.
    host_ids: tuple[str, ...] = ()
    # The namespace of the context that it was fetched with.
    namespace: str | None = None


class Notice(Event, frozen=True, kw_only=True, tag="notice"):
    """A fact about the input that an answer depends on, such as a record that could not be read."""

    type: ClassVar[str] = "notice"
    what: str
    message: str | None = None
    # Only a listing has this key.
    extent: Extent | UnsetType = UNSET


def notice(what: str, source: Source, identity: object = "", **keys: Any) -> Notice:
    keys.setdefault("time", None)
    return Notice(id=event_id(f"notice {what} {identity}"), app_id=None, source=source, what=what, **keys)


AnyEvent = (
    Rejection
    | Queued
    | Backoff
    | Placed
    | Dequeued
    | Heartbeat
    | Capacity
    | Definition
    | Notice
    | ClusterObject
    | ComponentMessage
)
EVENT_TYPES = tuple(event_class.type for event_class in get_args(AnyEvent))

# Events that were stored without these keys are still valid.
_ADDED_LATER = (
    *("cluster", "policies", "wanted_offers_at", "revision", "user", "groups", "task_group"),
    *("node_counts", "waited_seconds", "manifest", "snapshot", "age", "extent", "changed_at"),
)
_ENCODER = msgspec.json.Encoder()
_DECODER = msgspec.json.Decoder(AnyEvent)

to_json = _ENCODER.encode
to_json_lines = _ENCODER.encode_lines
from_json = _DECODER.decode
digest_of = xxh3_128_hexdigest


def in_cluster(events: list[Event], cluster: str | None) -> list[Event]:
    """Return the events with this cluster set. An event that has a cluster keeps it."""
    if cluster is None:
        return events
    return [event if event.cluster else msgspec.structs.replace(event, cluster=cluster) for event in events]


def event_id(identity: str) -> str:
    """Return a stable id for whatever `identity` spells out."""
    return digest_of(identity.encode())


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(AnyEvent)
    for always_complete in (*get_args(AnyEvent), Source, Needs, Constraint):
        definition = schema["$defs"][always_complete.__name__]
        definition["required"] = [key for key in definition["properties"] if key not in _ADDED_LATER]
    capacity = schema["$defs"]["Capacity"]
    capacity["required"] = capacity["required"][: capacity["required"].index("agent_id")]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "logmine event", **schema}
