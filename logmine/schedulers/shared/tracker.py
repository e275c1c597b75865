"""What a scheduler keeps of one cluster's events, and tells the answers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from logmine.cluster.coverage import AsOf
from logmine.cluster.state import ClusterState, Retention
from logmine.model import reasons as reason
from logmine.model.diagnosis import Fix
from logmine.model.events import Capacity, Definition
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.placement.app import App, NodeFailure, Quota
from logmine.placement.matcher import Matcher
from logmine.placement.moves import RunningWorkload
from logmine.placement.search import FixCandidate
from logmine.schedulers.shared.fixes import fix_of, with_cluster_fixes

AnyApp = TypeVar("AnyApp", bound=App)


class Demand(Struct):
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

    def viewer(self) -> Callable[[Host], Host]:
        """Gives a host with what the scheduler said of this app there."""
        judged = (
            host
            for host in self.hosts
            if host.verdicts or host.hard_failures or host.known_sufficient or host.unchecked
        )
        own = {host.name: host for host in judged if host.name}

        def view(host: Host) -> Host:
            if not (said := own.get(host.name or "")) or said is host:
                return host
            hard_failures, unchecked = host.hard_failures | said.hard_failures, host.unchecked | said.unchecked
            return replace(
                host,
                verdicts=said.verdicts,
                hard_failures=hard_failures,
                known_sufficient=said.known_sufficient,
                unchecked=unchecked,
            )

        return view


class Loan(NamedTuple):
    """What one scheduler holds against pods that another describes."""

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


class Tracker(ClusterState):
    # An operator can lift what keeps a host from taking instances with one command.
    has_cordons = False
    # Which input shows what runs on each host, and what each would have if it were empty.
    tenants_advice = "add the applications that run"
    totals_advice = "the input shows only what is free"

    def __init__(self, retention: Retention) -> None:
        super().__init__(retention)
        # Those of the other schedulers in its cluster.
        self.peers: list[Tracker] = []
        self.drained: set[str] = set()

    def hosts(self) -> list[Host]:
        """Each host, with what it has free now."""
        return []

    def demands(self, as_of: AsOf) -> Mapping[str, Demand]:
        return {}

    def queues(self) -> list[Capacity]:
        return []

    def tenants(self) -> Iterable[RunningWorkload]:
        return ()

    def drain(self, hosts: Collection[str]) -> None:
        """From now on, answer as if these hosts and what runs on them were gone."""
        self.drained.update(hosts)

    def described_pods(self) -> Collection[str]:
        """The uids of the pods that it knows the nodes and the rules for. A peer leaves those to it."""
        return ()

    def lend(self, pods: Collection[str]) -> Loan | None:
        return None

    def defers(self) -> bool:
        """A peer knows more of the same hosts."""
        return False

    def proposal(self, definition: Definition | None, live: Demand | None, settings: Settings) -> Demand:
        """What `fit` is asked about: a definition, an app of the input, one in place of the other, or neither."""
        app = App(amounts={})
        if definition:
            needs, constraints = definition.needs, definition.constraints
            app = App(amounts=needs.amounts(), waiting=definition.instances, ports=needs.ports, constraints=constraints)
        demand = replace(live, notes=[*live.notes]) if live and not definition else Demand(app)
        return replace(demand, app=settings.applied(demand.app))

    def remarks(self, demand: Demand, stops: Sequence[NodeFailure], by_release: bool) -> Iterable[str]:
        """For the reader of a count. There are `stops` if it is short."""
        return ()

    def advice(self, unchecked: str) -> str | None:
        """Which input would settle it."""
        return None

    def fix(self, remedy: FixCandidate, app: App) -> Fix:
        """In the scheduler's own terms."""
        return fix_of(remedy, app, lambda change: f"{change.what} {change.from_} → {change.to}")

    def cluster_fixes(self, fixes: list[Fix], app: App, matcher: Matcher, kinds: Sequence[Host]) -> list[Fix]:
        return with_cluster_fixes(fixes, app, matcher, kinds, self.has_cordons)
