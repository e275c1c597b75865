"""What a scheduler keeps of one cluster's hosts and apps, for `fit` and `capacity`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.cluster.coverage import AsOf
from logmine.cluster.state import ClusterState, Retention
from logmine.model import reasons as reason
from logmine.model.diagnosis import Fix
from logmine.model.events import Capacity, ClusterObject, Definition
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.placement.app import App, NodeFailure, Quota
from logmine.placement.matcher import Matcher
from logmine.placement.moves import RunningWorkload
from logmine.placement.placements import Placement
from logmine.placement.search import FixCandidate
from logmine.schedulers.shared.fixes import fix_of, with_cluster_fixes

AnyApp = TypeVar("AnyApp", bound=App)


class PlacementRequest(Struct, dict=True):
    """One app as the matcher takes it, and the hosts that the scheduler has tried it on."""

    app: App
    hosts: list[Host] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_waiting: bool = False
    # How many instances run, and where, if the input shows that.
    running: int | None = None
    tasks: tuple[str, ...] | None = None
    min_health: float | None = None
    revision: str | None = None
    # By what is unchecked, the step that would settle it for this app.
    advice: dict[str, str] = field(default_factory=dict)

    @cached_property
    def _judged_hosts(self) -> dict[str, Host]:
        return {
            host.name: host
            for host in self.hosts
            if host.name and (host.verdicts or host.hard_failures or host.known_sufficient or host.unchecked)
        }

    def apply_scheduler_results(self, host: Host) -> Host:
        """Return a host with what the scheduler said of this app there."""
        judged = self._judged_hosts.get(host.name or "")
        if judged is None or judged is host:
            return host
        return replace(
            host,
            verdicts=judged.verdicts,
            hard_failures=host.hard_failures | judged.hard_failures,
            known_sufficient=judged.known_sufficient,
            unchecked=host.unchecked | judged.unchecked,
        )


class QueueLimits(NamedTuple):
    """The YuniKorn queue and quotas that apply to a Kubernetes pod."""

    queue: str | None
    quotas: tuple[Quota, ...]


class Settings(Struct):
    """What `fit --set` changes. `own` has the values of the keys that one scheduler brings."""

    amounts: dict[str, float] = field(default_factory=dict)
    instances: int | None = None
    ports: tuple[int, ...] | None = None
    # Added in turn. None clears those before it.
    constraints: list[Constraint | None] = field(default_factory=list)
    own: dict[str, list[Any]] = field(default_factory=dict)

    def last(self, key: str) -> Any:
        return self.own.get(key, [None])[-1]

    def applied(self, app: AnyApp) -> AnyApp:
        for each in self.constraints:
            constraints = tuple(dict.fromkeys((*app.constraints, each))) if each else ()
            app = replace(app, constraints=constraints, knows_all_constraints=app.knows_all_constraints or not each)
        if self.ports is not None:
            fixed, dynamic = tuple(filter(None, self.ports)), self.ports.count(0)
            app = replace(app, ports=fixed, dynamic_ports=dynamic, unchecked=app.unchecked - {reason.PORTS})
        return replace(
            app,
            amounts={**app.amounts, **self.amounts},
            unchecked=app.unchecked.difference(map(reason.short_of, self.amounts)),
            waiting=app.waiting if self.instances is None else self.instances,
        )


class SchedulerState(ClusterState):
    """Adds what planning needs to what the answers about waits need. Each scheduler has a subclass."""

    # An operator can lift what keeps a host from taking instances with one command.
    has_cordons = False
    # Which input shows what each host would have if it were empty.
    totals_advice = "the input shows only what is free"

    def __init__(self, retention: Retention) -> None:
        super().__init__(retention)
        # Those of the other schedulers in its cluster.
        self.peers: list[SchedulerState] = []
        self.drained: set[str] = set()

    def running_advice(self) -> str:
        """Say which input shows what runs on each host."""
        return "add the applications that run"

    def default_namespace(self) -> str | None:
        """Return the namespace of a manifest that names none, if the input shows that."""
        return None

    def apps_named(self, typed: str) -> Iterable[str]:
        """Return the ids of the apps that the scheduler's own users would mean by this name."""
        return ()

    def hosts(self) -> list[Host]:
        """Return each host, with what it has free now."""
        return []

    def placement_requests(self, as_of: AsOf) -> Mapping[str, PlacementRequest]:
        return {}

    def queues(self) -> list[Capacity]:
        return []

    def running_workloads(self) -> Iterable[RunningWorkload]:
        return ()

    def drain(self, hosts: Collection[str]) -> None:
        """From now on, answer as if these hosts and what runs on them were gone."""
        self.drained.update(hosts)

    def unchecked_in_a_drain(self) -> set[str]:
        """Return what could keep any instance from moving, and is not in the input."""
        return set()

    def propose_object(self, event: ClusterObject) -> None:
        """Take in an object that comes with the definitions that `fit` is asked about."""

    def by_preempting(self, app: App, matcher: Matcher, placed: int) -> tuple[Placement, str] | None:
        """Return a placement of more than `placed` instances that evicts others, and a sentence about those."""
        return None

    def described_pods(self) -> Collection[str]:
        """Return the uids of the pods whose nodes and rules it knows. A peer leaves those to it."""
        return ()

    def queue_limits_for(self, pods: Collection[str]) -> QueueLimits | None:
        return None

    def has_better_source(self) -> bool:
        """Return whether a peer knows more of the same hosts."""
        return False

    def proposal(
        self, definition: Definition | None, live: PlacementRequest | None, settings: Settings
    ) -> PlacementRequest:
        """Return what `fit` is asked about: a definition, a live app, the one in place of the other, or neither."""
        app = App(amounts={})
        if definition:
            needs, constraints = definition.needs, definition.constraints
            app = App(amounts=needs.amounts(), waiting=definition.instances, ports=needs.ports, constraints=constraints)
        request = replace(live, notes=[*live.notes]) if live and not definition else PlacementRequest(app)
        return replace(request, app=settings.applied(request.app))

    def remarks(self, request: PlacementRequest, failures: Sequence[NodeFailure], by_release: bool) -> Iterable[str]:
        """Return notes on a count of places. There are `failures` if it is too low."""
        return ()

    def advice(self, unchecked: str) -> str | None:
        """Return which input would settle what is unchecked."""
        return None

    def fix(self, candidate: FixCandidate, app: App) -> Fix:
        """Return a fix, worded in the scheduler's own terms."""
        return fix_of(candidate, app, lambda change: f"{change.what} {change.from_} → {change.to}")

    def cluster_fixes(self, fixes: list[Fix], app: App, matcher: Matcher, kinds: Sequence[Host]) -> list[Fix]:
        return with_cluster_fixes(fixes, app, matcher, kinds, self.has_cordons)
