"""From what YuniKorn holds and has said of one application to the pod and the nodes that the matcher takes."""

from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Queued, Rejection
from logmine.model.hosts import Host
from logmine.model.needs import Constraint, Needs
from logmine.model.time import FOREVER, NEVER, SECOND
from logmine.model.words import counted
from logmine.placement.app import App, NodeFailure, Quota
from logmine.placement.matcher import Matcher
from logmine.schedulers.shared.pods import IN_ALL, PendingPods, size_of
from logmine.schedulers.shared.state import PlacementRequest
from logmine.schedulers.yunikorn.why.nodes import ANY_NODE, Partition

# A failed remedy, another pod's doing, or what the present state shows better.
_NO_PREDICATES = {
    *(reason.PREEMPTION_FAILED, reason.PREEMPTED, reason.PLACEHOLDER_TIMEOUT, reason.APPLICATION_REJECTED),
    *(reason.QUEUE_QUOTA, reason.USER_QUOTA, reason.APPLICATION_LIMIT),
}


class WaitingApp:
    """One application's placement request and live causes. Its oldest pending pod stands for those of its size."""

    def __init__(self, pods: PendingPods, partition: Partition) -> None:
        self.pods, self.partition = pods, partition
        self.asks = pods.instances()
        live = [cause for cause in pods.causes.values() if cause.ask in pods.pending or self._still_holds(cause)]
        self.causes = sorted(live, key=attrgetter("at"), reverse=True)
        self.is_sum = list(pods.pending) == [IN_ALL]
        real = [
            cause for cause in self.causes if not {reason.PREEMPTION_FAILED, reason.PREEMPTED}.issuperset(cause.reasons)
        ]
        # What Kubernetes said in words that we know outranks a later aside that we do not.
        real = [each for each in real if each.reasons != (reason.OTHER,)] or real
        self.cause = cause = next(iter(real), None)
        oldest = min(self.asks, key=lambda ask: ask.at or FOREVER, default=None)
        ask = pods.pending.get((cause and cause.ask) or "", oldest)
        sized = next((each for each in (ask, cause) if each and each.needs.amounts()), None)
        self.needs = sized.needs if sized else Needs()
        wanted = size_of(sized) if sized and not self.is_sum else {}
        self.required = ask.required_host if isinstance(ask, Queued) else None
        alike = len([each for each in self.asks if size_of(each) in (wanted, {})])
        pinned = (Constraint("hostname", "IS", self.required),) if self.required else ()
        app = App(amounts=wanted, waiting=max(alike, 1), roles=("*",), constraints=pinned)
        self.nodes = partition.nodes if wanted else []
        # Each kind of predicate that refused some node, latest first.
        predicates = [each for each in real if _NO_PREDICATES.isdisjoint(each.reasons) and not each.hostname]
        self.predicates = list({(each.reasons, each.constraints): each for each in predicates}.values())
        self._app = app
        self.request = self.refused_by(next(iter(self.predicates), None))
        others = len(self.asks) - alike
        if wanted and others:
            self.request.notes.append(
                f"Fixes count the pods of this size, and leave out {counted(others, 'other pod')}."
            )

    @cached_property
    def failures(self) -> list[NodeFailure]:
        return Matcher(self.request.hosts).failures(replace(self.request.app, quotas=()))

    def _still_holds(self, cause: Rejection) -> bool:
        """Return whether a cause of the whole application holds: until a pod gets room, or it is submitted again."""
        if cause.ask is not None and reason.PLACEHOLDER_TIMEOUT not in cause.reasons:
            return False
        if reason.APPLICATION_REJECTED in cause.reasons and self.pods.pending:
            return False
        # A pod's own times are in whole seconds.
        asked_anew = reason.PLACEHOLDER_TIMEOUT in cause.reasons and any(
            ask.at + SECOND > cause.at > NEVER and getattr(ask, "placeholder", False) for ask in self.asks
        )
        return not asked_anew and (not self.pods.last_placed_at or self.pods.last_placed_at < cause.at)

    def refused_by(self, predicate: Rejection | None) -> PlacementRequest:
        """Return the request with this predicate failed on the nodes that have room. Predicates run only on those."""
        app = self._app
        constraints = predicate.constraints if predicate else ()
        hard_failures = frozenset(predicate.reasons if predicate else ())
        if constraints:
            hard_failures -= {reason.CONSTRAINT}

        def refused(host: Host) -> Host:
            return replace(
                host, verdicts=dict.fromkeys(constraints, False), hard_failures=host.hard_failures | hard_failures
            )

        hosts = list(self.partition.hosts) if self.nodes else []
        for index in self.partition.matcher.open_hosts(app) if predicate and hosts else ():
            hosts[index] = refused(hosts[index])
        for index, node in enumerate(self.nodes):
            if node.reserved_for and self.pods.pending.keys().isdisjoint(node.reserved_for):
                hosts[index] = replace(hosts[index], hard_failures=hosts[index].hard_failures | {reason.NODE_RESERVED})
        app = replace(app, constraints=app.constraints + constraints, quotas=tuple(self._quotas()))
        return PlacementRequest(app, hosts or [refused(ANY_NODE)], is_waiting=bool(self.pods.pending))

    def _quotas(self) -> Iterator[Quota]:
        """Yield the quotas as they stand. YuniKorn's own words count only for a limit that the input lacks."""
        pods, partition, cause = self.pods, self.partition, self.cause
        known = partition.quotas(pods.queue or "", pods.user, pods.groups, is_new=not pods.placed)
        yield from known
        failed = cause.reasons if cause else ()
        left = {each.resource: each.offered or 0.0 for each in cause.shortfalls} if cause else None
        if reason.USER_QUOTA in failed and pods.user not in partition.users:
            yield Quota("its user's or group's limit", reason.USER_QUOTA, left or None)
        # A full cluster gives the same message.
        is_full = self.nodes and not partition.matcher.open_hosts(self._app)
        if reason.QUEUE_QUOTA in failed and pods.queue not in partition.queues and not is_full:
            yield Quota(f"the maximum of queue {pods.queue or 'or its parent'}", reason.QUEUE_QUOTA, left or None)
        shown = pods.user in partition.users or any(each.reason == reason.APPLICATION_LIMIT for each in known)
        if reason.APPLICATION_LIMIT in failed and not shown:
            yield Quota("the limit on running applications", reason.APPLICATION_LIMIT, None)
