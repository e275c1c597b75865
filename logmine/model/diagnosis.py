"""The diagnosis, as `why --json` prints it. docs/why.md describes every key."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import orjson
from msgspec import Struct, field

from logmine.model.causes import WaitCause
from logmine.model.events import Counters, FunnelStep, Source
from logmine.model.needs import Constraint, Needs, Shortfall, Volume
from logmine.model.words import listed, with_unit

KEPT_WAITS = 20

State = Literal["waiting", "backoff", "placed", "gone"]


class Change(Struct, frozen=True):
    what: str
    from_: Any = field(name="from")
    to: Any


class Step(Struct):
    """A deeper cut of the same amounts, and the hosts that it would open."""

    changes: list[Change]
    hosts: list[str]


class Patch(Struct, omit_defaults=True):
    """A change in the scheduler's own terms."""

    target: str
    type: str
    body: Any
    namespace: str | None = None
    # Keys to copy into the body from the live definition, since an update that lacks them clears them.
    keep: tuple[str, ...] = ()


class Fix(Struct):
    changes: list[Change]
    hosts: list[str]
    unchecked: tuple[str, ...]
    how: str
    # When the oldest of the offers that it rests on was made.
    offer_time: str | None = None
    more: list[Step] = field(default_factory=list)
    inferred: bool = False
    # It starts `places` of these `instances`.
    places: int = 0
    instances: int = 1
    # It cuts an amount to below half.
    deep_cut: bool = False
    patch: Patch | None = None
    command: str | None = None
    # What it costs, such as downtime.
    caution: str | None = None
    # The Helm release, Argo CD application or operator's object that would undo the patch.
    managed_by: str | None = None


class Forecast(Struct):
    """Whether a wait will end by itself."""

    expect: Literal["node_coming", "room_coming", "preempting", "no_node_coming"]
    detail: str


class Agent(Struct, gc=False):
    hostname: str | None
    agent_id: str | None
    time: str | None
    reasons: tuple[str, ...]
    shortfalls: tuple[Shortfall, ...]
    constraints: tuple[Constraint, ...]
    missing_ports: tuple[int, ...]
    unchecked: tuple[str, ...]
    inferred: tuple[str, ...]
    # What it had of each resource that the app needs, where that is known.
    offered: dict[str, float]
    source: Source
    stale: bool = False
    offered_ports: tuple[tuple[int, int], ...] | None = None
    attributes: Mapping[str, str] | None = None
    # Roles that the app does not accept, and that hold some of what it lacks.
    other_roles: tuple[str, ...] = ()
    has_room: bool = False
    # The placement rules that it fails, in words, where logmine has judged them itself.
    rules: tuple[str, ...] = ()


class Blocker(Struct):
    reason: str
    hosts: int
    offers: int


class Cause(Struct):
    """Something that YuniKorn or Kubernetes said of a pending pod or of the application."""

    time: str | None
    pod: str | None
    reasons: tuple[str, ...]
    message: str | None
    count: int | None
    source: Source


class Wait(Struct):
    start: str | None
    end: str | None
    seconds: float | None
    outcome: str
    # False if the input begins after the wait did, so that `seconds` is a lower bound.
    start_known: bool = True


class WaitStats(Struct):
    count: int = 0
    median: float | None = None
    p95: float | None = None
    longest: float | None = None


class Bucket(Struct):
    time: str
    seconds: int
    rejections: dict[str, int]


class Gap(Struct):
    """A stretch of time that the input does not cover."""

    start: str | None
    end: str | None
    cluster: str | None
    scheduler: str


class AppDiagnosis(Struct, kw_only=True):
    app_id: str | None
    cluster: str | None = None
    app_candidates: tuple[str, ...] = ()
    app_candidates_complete: bool | None = None
    scheduler: str = "marathon"
    queue: str | None = None
    state: State
    cause: str
    verdict: str
    forecast: Forecast | None = None
    instances_waiting: int | None = None
    waiting_since: str | None = None
    waiting_since_known: bool = True
    waited_seconds: float | None = None
    # The input shows it waiting up to its end, and that end has a known time. Otherwise the wait may be longer.
    is_confirmed: bool = True
    waited_until_known: bool = True
    # If it is not confirmed: up to when the input showed it waiting.
    confirmed_until: str | None = None
    # A dump is dated only to within some minutes, so the wait may be longer by so many seconds.
    waited_slack_seconds: float = 0.0
    last_offer_at: str | None = None
    seconds_since_last_offer: float | None = None
    first_seen: str | None = None
    last_seen: str | None = None
    rejections: int = 0
    # YuniKorn's own count, which one of its messages can hold thousands of.
    times_refused: int | None = None
    needs: Needs = Needs()
    # The persistent ones that each instance asks for.
    volumes: tuple[Volume, ...] = ()
    fixes: list[Fix] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)
    funnel_last_offers: list[FunnelStep] = field(default_factory=list)
    funnel_all_offers: list[FunnelStep] = field(default_factory=list)
    marathon_counters: Counters | None = None
    agents: list[Agent] = field(default_factory=list)
    # What the matcher finds on the known hosts whose last rejection is missing, or is of an earlier definition.
    other_hosts: list[Agent] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    wait_stats: WaitStats = field(default_factory=WaitStats)
    timeline: list[Bucket] = field(default_factory=list)
    # Those that fall into its timeline.
    gaps: list[Gap] = field(default_factory=list)
    inferred: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        if self.app_id is not None:
            return self.app_id
        among = listed(self.app_candidates, 3, "or")
        among = among and ("" if self.app_candidates_complete else "may be ") + among
        return self._unnamed(among)

    @property
    def stable_name(self) -> str:
        """Its name without the candidates, which change as more is read."""
        return self._unnamed() if self.app_id is None else self.app_id

    def _unnamed(self, among: str = "") -> str:
        size = ", ".join(f"{with_unit(name, need)} {name}" for name, need in self.needs.amounts().items() if need)
        size = size or ", ".join(f"port {port}" for port in self.needs.ports)
        return f"unnamed ({'; '.join(filter(None, (size, among)))})" if size or among else "unnamed"

    @property
    def hosts(self) -> list[Agent]:
        """Each known host, as it stands now."""
        judged = {each.hostname for each in self.other_hosts}
        return [*(each for each in self.agents if each.hostname not in judged), *self.other_hosts]

    @property
    def has_known_length(self) -> bool:
        """Return whether `waited_seconds` is the length of its wait, and not only a lower bound."""
        return self.waited_seconds is not None and self.waiting_since_known and self.waited_until_known

    @property
    def is_stuck(self) -> bool:
        return self.state in ("waiting", "backoff")

    @property
    def is_in_trouble(self) -> bool:
        """Whether it waits, or has room and does not run."""
        return self.is_stuck or WaitCause(self.cause).leaves_doubt


class QueueWaits(Struct):
    queue: str
    waiting_apps: int
    wait_stats: WaitStats
    cluster: str | None = None


class SignOfLife(Struct):
    """Of a scheduler whose events are followed."""

    cluster: str | None
    scheduler: str
    name: str
    time: str | None
    is_overdue: bool


class Answer(Struct):
    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    def to_dict(self) -> dict[str, Any]:
        return dict(orjson.loads(self.to_json()))


class Diagnosis(Answer, kw_only=True):
    schema: Literal[1] = 1
    as_of: str | None
    apps: list[AppDiagnosis]
    queues: list[QueueWaits] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why the input cannot show that all is well.
    cannot_tell: list[str] = field(default_factory=list)
    signs_of_life: list[SignOfLife] = field(default_factory=list)

    @property
    def has_clusters(self) -> bool:
        return len({app.cluster for app in self.apps}) > 1

    def name_of(self, app: AppDiagnosis) -> str:
        return f"{app.cluster}: {app.name}" if app.cluster and self.has_clusters else app.name
