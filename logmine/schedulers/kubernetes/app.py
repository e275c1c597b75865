"""A workload's pods as the matcher takes them."""

from collections.abc import Iterator
from random import Random
from typing import Any, ClassVar

from logmine.placement.edits import Editor
from logmine.placement.filters import Filter
from logmine.schedulers.kubernetes.filters import FILTERS
from logmine.schedulers.kubernetes.filters.base import PodRequest, Surroundings
from logmine.schedulers.kubernetes.filters.pod_affinity import ExistingAntiAffinity
from logmine.schedulers.kubernetes.missing_amounts import MissingAmountsEditor
from logmine.schedulers.kubernetes.quotas import ResourceQuotaEditor
from logmine.schedulers.kubernetes.rollouts import MaxUnavailableEditor

__all__ = ["PodApp", "Surroundings"]

_SHUFFLES = 11


class PodApp(PodRequest, frozen=True, kw_only=True):
    filters: ClassVar[tuple[Filter[Any], ...]] = FILTERS
    other_editors: ClassVar[tuple[Editor[Any], ...]] = (
        MaxUnavailableEditor(),
        ResourceQuotaEditor(),
        MissingAmountsEditor(),
    )

    def node_orders(self, indices: list[int]) -> Iterator[list[int]]:
        """Yield more orders of the nodes, since scores and ties matter for an affinity and where rules cross."""
        own = [rule for rule in self.rules.counted if not isinstance(rule, ExistingAntiAffinity)]
        if self.waiting > 1 and (len(own) > 1 or self.spec.affinity):
            for seed in range(1, _SHUFFLES + 1):
                yield Random(seed).sample(indices, len(indices))
