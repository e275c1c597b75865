"""A daemon set has one pod on each node. Its controller sees to that, and not the scheduler."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from logmine.model.needs import Constraint
from logmine.placement.counters import InstanceLimit, RuleCounter
from logmine.placement.failures import NodeFailure
from logmine.placement.request import Nodes
from logmine.placement.rules import Rule, RuleSet
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest

# The key of `spread` that has the daemon's running pods, by node.
BY_NODE = "hostname"


class OnePerNode(Rule, frozen=True):
    can_fail: ClassVar[bool] = False

    @property
    def is_counted(self) -> bool:
        return True

    @property
    def is_limit(self) -> bool:
        return True

    @property
    def spread_field(self) -> str:
        return BY_NODE

    def as_constraint(self) -> Constraint:
        return Constraint("hostname", "UNIQUE")

    def describe(self) -> str:
        return "it has a pod of this daemon set already"


class OneDaemonPerNode(PodFilter):
    rule_types = (OnePerNode,)

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        if app.is_per_host:
            yield OnePerNode()

    def counters(self, app: PodRequest, rules: RuleSet, nodes: Nodes, variant: Any) -> Iterator[RuleCounter]:
        if not app.is_per_host:
            return
        domains, running = nodes.domains(app, BY_NODE), dict(app.spread.get(BY_NODE, {}))
        for host, domain in zip(nodes.hosts, domains, strict=True):
            # A rollout has placed these pods in its earlier steps.
            if any(pod.manifest is app.manifest and not pod.name for pod in host.room.pods.get(app.namespace, ())):
                running[domain] = 1
        yield RuleCounter(OnePerNode(), InstanceLimit(running, 1, per_host=True), domains)

    def describe(self, app: PodRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_have(failures)} a pod of this daemon set already"
