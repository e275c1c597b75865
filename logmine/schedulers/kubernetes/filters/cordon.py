"""A cordoned node takes only the pods that tolerate that."""

from collections.abc import Iterator

from logmine.model import reasons as reason
from logmine.model.pods import Taint
from logmine.placement.default_filters import Cordon
from logmine.placement.failures import NodeFailure
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest
from logmine.schedulers.kubernetes.filters.node_affinity import is_unselected
from logmine.schedulers.shared.filters import CORDON

_CORDON_TAINT = Taint(CORDON, "NoSchedule")


class NodeUnschedulable(Cordon[PodRequest], PodFilter):
    def exemptions(self, app: PodRequest) -> Iterator[str]:
        if any(each.tolerates(_CORDON_TAINT) for each in app.spec.tolerations):
            yield reason.MAINTENANCE

    def is_moot(self, app: PodRequest, failure: NodeFailure) -> bool:
        return is_unselected(failure)
