"""A node can attach only so many volumes of each driver."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar

from logmine.model import reasons as reason
from logmine.model.hosts import UNMEASURED, Host
from logmine.model.objects import CSINode
from logmine.model.pods import Manifest
from logmine.placement.failures import NodeFailure
from logmine.placement.rules import PASS, UNKNOWN, Columns, Outcome, Rule, Unverifiable
from logmine.schedulers.kubernetes.claims import Claims
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest
from logmine.schedulers.kubernetes.filters.volumes import users_of
from logmine.schedulers.kubernetes.objects import ClusterObjects


def _own_volumes(manifest: Manifest, claims: Claims) -> Counter[str | None]:
    """Count, by driver, the volumes that each pod of a manifest has for itself."""
    templates = (*manifest.spec.ephemeral_claims, *(manifest.workload.claim_templates if manifest.workload else ()))
    return Counter(claims.of_unbound(each.name, each, exists=False).driver for each in templates)


class AttachLimit(Rule, frozen=True):
    reason: ClassVar[str] = reason.VOLUME
    can_fail: ClassVar[bool] = False
    has_capacity: ClassVar[bool] = True

    objects: ClusterObjects
    driver: str
    # The claims that its pods share, each with its namespace, and how many more each pod has.
    shared: frozenset[tuple[str, str]]
    own: int

    def _drivers(self, host: Host) -> dict[str, int | None] | None:
        node = self.objects.named(CSINode).get(host.name or "")
        return (node.drivers or {}) if node else None

    def check(self, host: Host) -> Outcome:
        """Be unknown where the node lacks the driver, since the scheduler places the pod there all the same."""
        drivers = self._drivers(host)
        return PASS if drivers is None or self.driver in drivers else UNKNOWN

    def outcomes(self, nodes: Columns) -> list[Outcome]:
        return nodes.column(("has driver", self.objects, self.driver), self.check)

    def capacities(self, nodes: Columns) -> list[float]:
        """Start from a column for any pod with so many volumes, and redo the nodes that have one of its own."""
        key = "attachable", self.objects, self.driver, len(self.shared), self.own
        column = list(nodes.usage_column(key, partial(self._capacity, are_all_new=True)))
        for index in {at for namespace, claim in self.shared for at, _ in users_of(claim, namespace, nodes)}:
            column[index] = self.capacity(nodes.hosts[index])
        return column

    def capacity(self, host: Host) -> float:
        return self._capacity(host, are_all_new=False)

    def _capacity(self, host: Host, are_all_new: bool) -> float:
        most = (self._drivers(host) or {}).get(self.driver)
        if most is None:
            return UNMEASURED
        attached, others = set(), 0
        for namespace, pods in host.room.pods.items():
            claims = Claims(self.objects, namespace)
            for pod in pods:
                attached |= {
                    (namespace, name)
                    for name in pod.manifest.spec.claims
                    if claims.of_claim(name).driver == self.driver
                }
                if pod.manifest.spec.ephemeral_claims or pod.manifest.workload:
                    others += _own_volumes(pod.manifest, claims)[self.driver]
        new = self.shared if are_all_new else self.shared - attached
        left = most - len(attached) - others - len(new)
        if not self.own:
            return UNMEASURED if left >= 0 or not new else 0
        return max(left, 0) // self.own

    def describe(self) -> str:
        return f"the limit of volumes of {self.driver}"


class NodeVolumeLimits(PodFilter):
    cause = "volume"
    rule_types = (AttachLimit,)

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        if not (app.spec.claims or app.spec.ephemeral_claims or app.workload.claim_templates):
            return
        claims = Claims(app.objects, app.namespace)
        driver_of = {name: claims.of_claim(name).driver for name in app.spec.claims}
        own = _own_volumes(app.manifest, claims)
        for driver in sorted(set(filter(None, (*driver_of.values(), *own)))):
            shared = frozenset((app.namespace, name) for name, each in driver_of.items() if each == driver)
            yield AttachLimit(app.objects, driver, shared, own[driver])
            if not app.objects.knows(CSINode):
                yield Unverifiable(reason.VOLUME)

    def describe(self, app: PodRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} at {self.failed_rules(failures)[0]}"
