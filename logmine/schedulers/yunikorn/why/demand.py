"""From what YuniKorn said of one application to the pod and the nodes that the matcher takes."""

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Capacity, Queued, Rejection
from logmine.model.hosts import Host
from logmine.model.needs import Needs
from logmine.model.time import FOREVER
from logmine.model.words import counted
from logmine.placement.app import App, Quota
from logmine.placement.matcher import Matcher, quota_room
from logmine.schedulers.shared.pods import IN_ALL, PendingPods
from logmine.schedulers.shared.tracker import Demand
from logmine.schedulers.yunikorn.why.nodes import ANY_NODE, chain_of, host_of, is_at_its_limit, limit_of, quota_of

# A failed remedy, or another pod's doing: never the reason for a wait.
_NO_CAUSES = {reason.PREEMPTION_FAILED, reason.PREEMPTED}


def _size(event: Queued | Rejection) -> dict[str, float]:
    return {name: need for name, need in {**event.needs.amounts(), **(event.other_needs or {})}.items() if need > 0}


class Situation:
    """The latest cause, and the pod that it is about."""

    def __init__(self, pods: PendingPods, capacities: list[Capacity]) -> None:
        self.pods = pods
        live = [cause for cause in pods.causes.values() if cause.ask in pods.pending or self._still_holds(cause)]
        self.causes = sorted(live, key=lambda cause: cause.at)
        real = [cause for cause in self.causes if not _NO_CAUSES.issuperset(cause.reasons)]
        # What Kubernetes said in words that we know outranks a later aside that we do not.
        self.cause = cause = next(reversed([each for each in real if each.reasons != (reason.OTHER,)] or real), None)
        self.pending = {key: ask for key, ask in pods.pending.items() if key != IN_ALL} or pods.pending
        self.oldest = min(self.pending.values(), key=lambda ask: ask.at or FOREVER, default=None)
        ask = self.pending.get((cause and cause.ask) or "", self.oldest)
        sized = next((each for each in (ask, cause) if each and each.needs.amounts()), None)
        self.needs = sized.needs if sized else Needs()
        self.is_sum = IN_ALL in self.pending
        wanted = _size(sized) if sized and not self.is_sum else {}
        required = ask.required_host if isinstance(ask, Queued) else None
        relevant = capacities if wanted and (self.pending or cause) else []
        self.nodes = [node for node in relevant if node.hostname and node.total and required in (None, node.hostname)]
        self.queues = chain_of(pods.queue, capacities)
        alike = sum(_size(each) in (wanted, {}) for each in self.pending.values())
        app = App(amounts=wanted, waiting=max(alike, 1), roles=("*",))
        self.demand = Demand(app, [host_of(node) for node in self.nodes], is_waiting=bool(self.pending))
        if wanted and (others := len(self.pending) - alike):
            self.demand.notes.append(
                f"Fixes count the pods of this size, and leave out {counted(others, 'other pod')}."
            )
        self.unknown_nodes = ANY_NODE
        self._heed_predicates()
        self.stops = Matcher(self.demand.hosts).stops(self.demand.app)
        self.demand.app = replace(self.demand.app, quotas=tuple(self._quotas(app)))

    @property
    def instances_waiting(self) -> int | None:
        return self.pending[IN_ALL].count if self.is_sum else len(self.pending) or None

    def _still_holds(self, cause: Rejection) -> bool:
        """A cause of the application as a whole holds until one of its pods gets room."""
        about_app = cause.ask is None or reason.PLACEHOLDER_TIMEOUT in cause.reasons
        placed_at = self.pods.last_placed_at
        return about_app and (reason.APPLICATION_REJECTED in cause.reasons or not placed_at or placed_at < cause.at)

    def _heed_predicates(self) -> None:
        """They run only on nodes with room, so those are the ones that failed them."""
        cause, demand = self.cause, self.demand
        if not cause or cause.categories == ("quota",) or reason.PLACEHOLDER_TIMEOUT in cause.reasons:
            return
        rules = cause.constraints
        barred = frozenset(cause.reasons) - ({reason.CONSTRAINT} if rules else set())

        def refused(host: Host) -> Host:
            return replace(host, verdicts=dict.fromkeys(rules, False), barred=barred)

        roomy = set(Matcher(demand.hosts).open_hosts(demand.app))
        demand.hosts = [refused(host) if index in roomy else host for index, host in enumerate(demand.hosts)]
        demand.app = replace(demand.app, constraints=rules)
        self.unknown_nodes = refused(ANY_NODE)

    def _quotas(self, app: App) -> list[Quota]:
        """The queues' limits up the tree, and those that only YuniKorn's own words show."""
        quotas, cause = list(map(quota_of, self.queues)), self.cause
        if not self.pods.placed:
            quotas += map(limit_of, filter(is_at_its_limit, self.queues))
        failed = cause.reasons if cause else ()
        left = {each.resource: each.offered or 0.0 for each in cause.shortfalls} if cause else None
        binding = {quota.reason for quota in quotas if not quota_room(quota, app.amounts)}
        if reason.USER_QUOTA in failed:
            quotas.append(Quota("its user's or group's limit", reason.USER_QUOTA, left or None))
        if reason.QUEUE_QUOTA in failed and reason.QUEUE_QUOTA not in binding:
            quotas.append(
                Quota(f"the maximum of queue {self.pods.queue or 'or its parent'}", reason.QUEUE_QUOTA, left or None)
            )
            if self.queues and not all(stop.reasons for stop in self.stops):
                self.demand.notes.append(
                    "The queues in the input have room, and YuniKorn says that one has none. YuniKorn's word is used."
                )
        if reason.APPLICATION_LIMIT in failed and reason.APPLICATION_LIMIT not in binding:
            quotas.append(Quota("the limit on running applications", reason.APPLICATION_LIMIT, None))
        return quotas
