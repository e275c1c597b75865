"""Which PodDisruptionBudget keeps a pod from being evicted."""

from logmine.model.objects import PodDisruptionBudget
from logmine.model.pods import RunningPod
from logmine.model.words import listed
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.kubernetes.selectors import selects


def why_not_evicted(pod: RunningPod, objects: ClusterObjects) -> str | None:
    """Say why the API server would refuse to evict a pod. One disruption at a time is enough for a drain."""
    if pod.manifest.starting or pod.manifest.terminating:
        return None
    every = objects.named(PodDisruptionBudget, pod.namespace).items()
    budgets = {
        name: each for name, each in every if each.selector is not None and selects(each.selector, pod.manifest.labels)
    }
    if len(budgets) > 1:
        return f"it has the PodDisruptionBudgets {listed(sorted(budgets))}, and an eviction allows only one"
    for name, budget in budgets.items():
        is_dispensable = budget.always_evicts_unhealthy or budget.healthy >= budget.wanted > 0
        if budget.allowed <= 0 and not (pod.manifest.is_unready and is_dispensable):
            state = f"{budget.healthy:,} healthy, and it wants {budget.wanted:,}"
            return f"the PodDisruptionBudget {pod.namespace}/{name} allows no eviction ({state})"
    return None
