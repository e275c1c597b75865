"""Which PodDisruptionBudget keeps a pod from being evicted."""

from logmine.model.objects import PodDisruptionBudget
from logmine.model.pods import RunningPod
from logmine.model.words import listed
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.kubernetes.selectors import SelectorIndex, selects


class Budgets:
    """The budgets of a cluster, by the labels that they select."""

    def __init__(self, objects: ClusterObjects) -> None:
        self._objects = objects
        self._by_namespace: dict[str, SelectorIndex[tuple[str, PodDisruptionBudget]]] = {}

    def _of(self, pod: RunningPod) -> dict[str, PodDisruptionBudget]:
        if pod.namespace not in self._by_namespace:
            index = self._by_namespace[pod.namespace] = SelectorIndex()
            for name, budget in self._objects.named(PodDisruptionBudget, pod.namespace).items():
                if budget.selector is not None:
                    index.add(budget.selector, (name, budget))
        candidates = self._by_namespace[pod.namespace].candidates(pod.manifest.labels)
        return {
            name: each for name, each in candidates if each.selector and selects(each.selector, pod.manifest.labels)
        }

    def why_not_evicted(self, pod: RunningPod) -> str | None:
        """Say why the API server would refuse to evict a pod. One disruption at a time is enough for a drain."""
        if pod.manifest.starting or pod.manifest.terminating:
            return None
        return _refusal(pod, self._of(pod))


def _refusal(pod: RunningPod, budgets: dict[str, PodDisruptionBudget]) -> str | None:
    if len(budgets) > 1:
        return f"it has the PodDisruptionBudgets {listed(sorted(budgets))}, and an eviction allows only one"
    for name, budget in budgets.items():
        is_dispensable = budget.always_evicts_unhealthy or budget.healthy >= budget.wanted > 0
        if budget.allowed <= 0 and not (pod.manifest.is_unready and is_dispensable):
            state = f"{budget.healthy:,} healthy, and it wants {budget.wanted:,}"
            return f"the PodDisruptionBudget {pod.namespace}/{name} allows no eviction ({state})"
    return None
