"""Kubernetes taints a node that is down or under pressure, and so keeps new pods off it."""

from collections.abc import Iterator, Sequence

from logmine.model.time import clock
from logmine.model.words import listed
from logmine.placement.failures import NodeFailure, is_one_node
from logmine.placement.rules import Rule
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest
from logmine.schedulers.kubernetes.filters.node_affinity import is_unselected
from logmine.schedulers.kubernetes.filters.taints import TaintRule, untolerated
from logmine.schedulers.kubernetes.health import AILMENTS


class Ailment(TaintRule, frozen=True):
    def describe(self) -> str:
        return AILMENTS[self.taint.key].words


class NodeHealth(PodFilter):
    cause = "node_unhealthy"
    rule_types = (Ailment,)

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        return (Ailment(taint, own) for taint, own in untolerated(app) if taint.key in AILMENTS)

    def describe(self, app: PodRequest, failures: Sequence[NodeFailure]) -> str:
        states = list(dict.fromkeys(self.failed_rules(failures)))
        times = [since for each in failures if (since := app.surroundings.unwell_since.get(each.host or ""))]
        if not times:
            return f"{self.nodes_are(failures)} {listed(states, 2, 'or')}"
        since = f"since {clock(min(times))}" if is_one_node(failures) else f"the first since {clock(min(times))}"
        return f"{self.nodes_are(failures)} {listed(states, 2, 'or')}, {since}"

    def is_moot(self, app: PodRequest, failure: NodeFailure) -> bool:
        return is_unselected(failure)
