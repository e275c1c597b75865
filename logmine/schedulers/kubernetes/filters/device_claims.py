"""A pod's resource claims must be allocated on the node. Claims are not read, so the check is unknown."""

from collections.abc import Iterator, Sequence

from logmine.model import reasons as reason
from logmine.model.words import listed
from logmine.placement.failures import NodeFailure
from logmine.placement.rules import Rule, Unverifiable
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest


class DeviceClaims(PodFilter):
    cause = "other"
    reasons = frozenset({reason.DEVICE_CLAIM})

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        if reason.DEVICE_CLAIM in app.spec.unjudged:
            yield Unverifiable(reason.DEVICE_CLAIM)

    def describe(self, app: PodRequest, failures: Sequence[NodeFailure]) -> str:
        names = f" ({listed(app.spec.device_claims)})" if app.spec.device_claims else ""
        return f"its device claims{names} cannot be allocated on {self.nodes(failures)}"
