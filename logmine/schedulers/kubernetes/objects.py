"""A cluster's other objects, such as its claims and quotas, and which kinds of them the input is known to hold."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeVar

from logmine.model.events import Capacity, ClusterObject, ComponentMessage
from logmine.model.objects import Facts, ResourceQuota
from logmine.schedulers.kubernetes.kinds import has_namespace
from logmine.schedulers.shared.quantities import POD_NAMES

F = TypeVar("F", bound=Facts)


def _quota_key(resource: str) -> str:
    return resource if resource == "pods" else f"requests.{POD_NAMES.get(resource, resource)}"


class ClusterObjects:
    def __init__(self, is_listed: Callable[[str, str | None], bool] = lambda kind, namespace: False) -> None:
        self._is_listed = is_listed
        # By kind and namespace, which is None for a kind that has none, and then by name.
        self._facts: defaultdict[tuple[str, str | None], dict[str, Facts]] = defaultdict(dict)
        # The latest about each claim, by its namespace and name.
        self.claim_messages: dict[tuple[str, str], ComponentMessage] = {}
        # The claims of a manifest, which the cluster has not seen yet.
        self.proposed_claims: set[tuple[str, str]] = set()

    @staticmethod
    def key_of(event: ClusterObject) -> tuple[str, str | None, str]:
        kind = type(event.facts).__name__
        return kind, (event.namespace or "default") if has_namespace(kind) else None, event.name

    def add(self, event: ClusterObject) -> None:
        kind, namespace, name = self.key_of(event)
        if event.removed:
            self.remove(kind, namespace, name)
        else:
            self._facts[kind, namespace][name] = event.facts

    def add_quota(self, name: str, quota: Capacity) -> None:
        """Take a quota's requests for its facts, which the events that release 1.2 saved do not have."""
        total = quota.total or {}
        hard = {_quota_key(key): most for key, most in total.items()}
        used = {_quota_key(key): total[key] - left for key, left in (quota.free or {}).items()}
        self._facts["ResourceQuota", quota.partition or "default"][name] = ResourceQuota(hard, used)

    def remove(self, kind: str, namespace: str | None, name: str) -> None:
        self._facts[kind, namespace].pop(name, None)
        if not self._facts[kind, namespace]:
            del self._facts[kind, namespace]
        if kind == "PersistentVolumeClaim":
            self.claim_messages.pop((namespace or "", name), None)

    def all_keys(self) -> set[tuple[str, str | None, str]]:
        return {(kind, namespace, name) for (kind, namespace), own in self._facts.items() for name in own}

    def knows(self, kind: type[Facts], namespace: str | None = None) -> bool:
        """Return whether an object of this kind that the input lacks does not exist. Some kinds have no namespace."""
        return self._is_listed(kind.__name__, namespace)

    def named(self, kind: type[F], namespace: str | None = None) -> Mapping[str, F]:
        found: Mapping[str, F] = self._facts.get((kind.__name__, namespace), {})  # type: ignore[assignment]
        return found

    def everywhere(self, kind: type[F]) -> list[F]:
        spaces = [namespace for name, namespace in self._facts if name == kind.__name__]
        return [each for namespace in spaces for each in self.named(kind, namespace).values()]
