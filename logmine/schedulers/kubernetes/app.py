"""A workload's pods as the matcher takes them."""

from collections.abc import Iterable, Iterator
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


def _shuffled(items: list[int], seed: int) -> Iterator[int]:
    """Yield the items in a random order. Only as many are drawn as are used."""
    rng, swapped = Random(seed), dict[int, int]()
    for last in reversed(range(len(items))):
        drawn = rng.randrange(last + 1)
        yield swapped.get(drawn, items[drawn])
        swapped[drawn] = swapped.get(last, items[last])


class PodApp(PodRequest, frozen=True, kw_only=True):
    filters: ClassVar[tuple[Filter[Any], ...]] = FILTERS
    other_editors: ClassVar[tuple[Editor[Any], ...]] = (
        MaxUnavailableEditor(),
        ResourceQuotaEditor(),
        MissingAmountsEditor(),
    )

    def node_orders(self, indices: list[int]) -> Iterator[Iterable[int]]:
        """Yield more orders of the nodes, since scores and ties matter for an affinity and where rules cross."""
        own = [rule for rule in self.rules.counted if not isinstance(rule, ExistingAntiAffinity)]
        if self.waiting > 1 and (len(own) > 1 or self.spec.affinity):
            for seed in range(1, _SHUFFLES + 1):
                yield _shuffled(indices, seed)
