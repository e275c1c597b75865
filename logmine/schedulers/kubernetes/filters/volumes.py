"""A pod's persistent volumes must be available on the node. Volumes are not read, so the check is unknown."""

from collections.abc import Iterator

from logmine.model import reasons as reason
from logmine.placement.default_filters import Volumes
from logmine.placement.rules import Rule, Unverifiable
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest


class VolumeBinding(Volumes[PodRequest], PodFilter):
    def rules(self, app: PodRequest) -> Iterator[Rule]:
        if reason.VOLUME in app.spec.unjudged:
            yield Unverifiable(reason.VOLUME)
