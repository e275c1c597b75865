"""ResourceQuotas: which of them count a pod, what the pod takes of each, and the edit that raises one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from logmine.model import reasons as reason
from logmine.model.objects import PersistentVolumeClaim, ResourceQuota, StorageClass
from logmine.model.pods import ClaimSpec, Expression, PodSpec
from logmine.model.words import listed
from logmine.placement.edits import Edit
from logmine.placement.quotas import QuotaEditor
from logmine.placement.request import Quota, Request
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.kubernetes.selectors import meets
from logmine.schedulers.shared.quantities import POD_NAMES, quantity

PREFIX = "the ResourceQuota "
# A quota with one of these keys makes every container say how much it wants.
MUST_BE_SET = {
    **dict.fromkeys(("cpu", "requests.cpu"), ("requests", "cpus")),
    **dict.fromkeys(("memory", "requests.memory"), ("requests", "mem")),
    "limits.cpu": ("limits", "cpus"),
    "limits.memory": ("limits", "mem"),
}


def default_class(objects: ClusterObjects) -> str | None:
    """Return the name of the default storage class. Of several, the newest counts."""
    defaults = [(each.created_at or "", name) for name, each in objects.named(StorageClass).items() if each.is_default]
    return max(defaults)[1] if defaults else None


def pod_charges(spec: PodSpec) -> dict[str, float]:
    """Return what one pod takes, under each key that a quota can have for it."""
    charges = {"count/pods": 1.0}
    for resource, amount in spec.amounts().items():
        name = POD_NAMES.get(resource, resource)
        charges[name] = charges[f"requests.{name}"] = amount
    return charges | {f"limits.{POD_NAMES.get(name, name)}": most for name, most in spec.total_limits().items()}


def claim_charges(claims: Sequence[ClaimSpec], objects: ClusterObjects) -> dict[str, float]:
    charges: Counter[str] = Counter()
    for claim in claims:
        own = {"persistentvolumeclaims": 1.0, "requests.storage": claim.size}
        name = default_class(objects) if claim.storage_class is None else claim.storage_class
        charges.update({**own, "count/persistentvolumeclaims": 1.0})
        charges.update({f"{name}.storageclass.storage.k8s.io/{key}": amount for key, amount in own.items()})
    return dict(charges)


def _is_in_scope(scope: Expression, spec: PodSpec) -> bool:
    if scope.key == "PriorityClass":
        return meets(scope, spec.priority_class)
    amounts = [spec.requests, spec.limits, *(part for each in spec.containers for part in (each.requests, each.limits))]
    is_best_effort = not any(each.get("cpus") or each.get("mem") for each in amounts if each)
    terms = (*spec.affinity, *spec.anti_affinity)
    return {
        "BestEffort": is_best_effort,
        "NotBestEffort": not is_best_effort,
        "Terminating": spec.has_deadline,
        "NotTerminating": not spec.has_deadline,
        "CrossNamespacePodAffinity": any(each.namespaces or each.namespace_selector is not None for each in terms),
    }.get(scope.key, False)


def _counting(spec: PodSpec, namespace: str, objects: ClusterObjects) -> dict[str, ResourceQuota]:
    quotas = objects.named(ResourceQuota, namespace).items()
    return {name: each for name, each in quotas if all(_is_in_scope(scope, spec) for scope in each.scopes)}


def unspecified_resources(spec: PodSpec, namespace: str, objects: ClusterObjects) -> Iterator[tuple[str, list[str]]]:
    """Yield each quota that wants an amount which some container does not set, and its keys for those amounts."""
    if spec.requests or spec.limits:
        return
    for name, quota in _counting(spec, namespace, objects).items():
        missing = [
            key
            for key, (part, resource) in MUST_BE_SET.items()
            if key in (quota.hard or {})
            and any(resource not in (getattr(each, part) or {}) for each in spec.containers)
        ]
        if missing:
            yield name, missing


def is_counted_alike(before: PodSpec, after: PodSpec, namespace: str, objects: ClusterObjects) -> bool:
    """Return whether a changed pod stays in the scopes of the same quotas."""
    return _counting(before, namespace, objects).keys() == _counting(after, namespace, objects).keys()


def quotas_of(
    spec: PodSpec,
    namespace: str,
    objects: ClusterObjects,
    held: Sequence[PodSpec],
    old: PodSpec | None,
    claimed: dict[str, float],
) -> tuple[Quota, ...]:
    """Return the quotas that count a pod.

    What the pending pods in `held` and the existing claims in `claimed` take is there for the new pods. Each running
    pod, which is like `old`, gives its share back when it stops.
    """
    quotas = []
    for name, quota in _counting(spec, namespace, objects).items():
        pending: Counter[str] = Counter()
        for each in held:
            pending.update(pod_charges(each) if name in _counting(each, namespace, objects) else {})
        hard, used = quota.hard or {}, quota.used or {}
        free = {key: round(most - used.get(key, 0.0) + pending[key], 9) for key, most in hard.items()}
        # A claim that exists is not admitted again, though its quota may be overdrawn.
        free |= {key: max(free[key], 0.0) + amount for key, amount in claimed.items() if key in free}
        returned = pod_charges(old) if old and name in _counting(old, namespace, objects) else {}
        each_holds = {key: amount / len(held) for key, amount in pending.items()}
        quotas.append(
            Quota(f"{PREFIX}{namespace}/{name}", reason.QUEUE_QUOTA, free, hard, returned=returned, held=each_holds)
        )
    return tuple(quotas)


def usage(quota: ResourceQuota, pods: Sequence[PodSpec], namespace: str, objects: ClusterObjects) -> dict[str, float]:
    """Return what these pods and the cluster's claims would use of a quota that is new."""
    used: Counter[str] = Counter()
    for spec in pods:
        if all(_is_in_scope(scope, spec) for scope in quota.scopes):
            used.update(pod_charges(spec))
    claims = objects.named(PersistentVolumeClaim, namespace).items()
    used.update(
        claim_charges([each.spec for name, each in claims if (namespace, name) not in objects.proposed_claims], objects)
    )
    return {key: used[key] for key in quota.hard or ()}


def exceeded_quotas(charges: Mapping[str, float], namespace: str, objects: ClusterObjects) -> Iterator[str]:
    """Say which quota has no room for objects other than pods, which take these amounts."""
    for name, quota in objects.named(ResourceQuota, namespace).items():
        for key, most in (quota.hard or {}).items():
            if not quota.scopes and key in charges and (quota.used or {}).get(key, 0) + charges[key] > most:
                yield f"{PREFIX}{name} allows no more than {quantity(key, most)} of {key}"


def exhausted_counts(keys: Sequence[str], namespace: str, objects: ClusterObjects) -> Iterator[str]:
    """Say which quota allows no more objects under one of these keys, such as `count/deployments.apps`."""
    return exceeded_quotas(dict.fromkeys(keys, 1.0), namespace, objects)


class ResourceQuotaEditor(QuotaEditor):
    """Raises a ResourceQuota. Its patch is for the quota, and not for the workload."""

    def _raised(self, edit: Edit, before: Request, after: Request) -> dict[str, str]:
        return {key: quantity(key, amount) for key, amount in (self.json_values(edit, before, after)[1] or {}).items()}

    def describe_edit(self, edit: Edit, before: Request, after: Request) -> str:
        settings = [f"{key} to {amount}" for key, amount in self._raised(edit, before, after).items()]
        return f"raise {edit.old}: set {listed(settings)}" if settings else f"raise {edit.old}"

    def patch(self, edit: Edit, before: Request, after: Request) -> dict[str, Any] | None:
        raised = self._raised(edit, before, after)
        return {"spec": {"hard": raised}} if raised and edit.old.startswith(PREFIX) else None
