"""Keeps what kubelets, autoscalers and the volume controller have last said of each pod and claim."""

from typing import Any

from logmine.model.events import ComponentMessage
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.shared.pods import recency

_MOST_KEPT = 20_000


def _weight(said: ComponentMessage) -> tuple[bool, tuple[int, float]]:
    """Return a key by which a provisioner's failure outranks the notice, repeated all the while, that it was asked."""
    return said.reason != "ExternalProvisioning", recency(said)


def drop_oldest(known: dict[Any, Any]) -> None:
    if len(known) > _MOST_KEPT:
        del known[next(iter(known))]


class ComponentMessages:
    def __init__(self, objects: ClusterObjects) -> None:
        self._of_claims = objects.claim_messages
        # By namespace and name, and then by reason.
        self._of_pods: dict[tuple[str, str | None], dict[str, ComponentMessage]] = {}

    def add(self, event: ComponentMessage) -> None:
        if event.claim:
            key = event.namespace, event.claim
            self._of_claims[key] = max(event, self._of_claims.get(key, event), key=_weight)
            drop_oldest(self._of_claims)
        else:
            own = self._of_pods.setdefault((event.namespace, event.pod), {})
            own[event.reason] = max(event, own.get(event.reason, event), key=recency)
            drop_oldest(self._of_pods)

    def about(self, namespace: str, name: str | None, uid: str | None) -> list[ComponentMessage]:
        """Return what was said of a pod, and not of an earlier one of that name, the latest first."""
        said = self._of_pods.get((namespace, name), {}).values()
        return sorted((each for each in said if not (uid and each.ask and each.ask != uid)), key=recency, reverse=True)
