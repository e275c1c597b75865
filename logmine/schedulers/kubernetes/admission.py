"""What the API server adds to a pod as it is made, and why it would refuse one."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from logmine.model.objects import (
    Facts,
    Limit,
    LimitRange,
    Namespace,
    PersistentVolumeClaim,
    PriorityClass,
    ResourceQuota,
    RuntimeClass,
    ServiceAccount,
)
from logmine.model.pods import ClaimSpec, PodContainer, PodSpec, Workload
from logmine.model.words import listed
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.kubernetes.quotas import claim_charges, exceeded_quotas, unspecified_resources
from logmine.schedulers.shared.quantities import POD_NAMES, quantity

_ENFORCED_LEVEL = "pod-security.kubernetes.io/enforce"
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_EPSILON = 1e-9


def _limits(objects: ClusterObjects, namespace: str, of: str) -> list[tuple[str, Limit]]:
    ranges = sorted(objects.named(LimitRange, namespace).items())
    return [(name, limit) for name, own in ranges for limit in own.limits if limit.type == of]


def _with_defaults(container: PodContainer, limit: Limit) -> PodContainer:
    requests = (limit.default_request or {}) | (container.requests or {})
    return replace(
        container, requests=requests or None, limits=(limit.default or {}) | (container.limits or {}) or None
    )


def _priority_class(spec: PodSpec, objects: ClusterObjects) -> tuple[str | None, PriorityClass | None]:
    classes = objects.named(PriorityClass)
    if spec.priority_class in _SYSTEM_PRIORITIES:
        return spec.priority_class, PriorityClass(_SYSTEM_PRIORITIES[spec.priority_class])
    if spec.priority_class:
        return spec.priority_class, classes.get(spec.priority_class)
    defaults = [(name, each) for name, each in classes.items() if each.is_default]
    return min(defaults, key=lambda pair: pair[1].value, default=(None, None))


def admitted(spec: PodSpec, namespace: str, objects: ClusterObjects) -> PodSpec:
    """Return a template's spec with the defaults of the LimitRanges, and what its classes add."""
    for _, limit in _limits(objects, namespace, "Container"):
        spec = replace(spec, containers=tuple(_with_defaults(each, limit) for each in spec.containers))
    if runtime := objects.named(RuntimeClass).get(spec.runtime_class or ""):
        selector = (runtime.node_selector or {}) | (spec.node_selector or {})
        tolerations = tuple(dict.fromkeys((*spec.tolerations, *runtime.tolerations)))
        spec = replace(spec, overhead=runtime.overhead, node_selector=selector or None, tolerations=tolerations)
    name, priority = _priority_class(spec, objects)
    if priority:
        spec = replace(spec, priority=priority.value, priority_class=name, preempts=priority.preempts)
    return spec


def with_injected(spec: PodSpec, template: PodSpec, running: PodSpec) -> PodSpec:
    """Return a new spec with what a webhook has put into a running pod, which its admitted `template` lacks."""
    own = {each.name for each in (*template.containers, *spec.containers)}
    containers = [each for each in running.containers if each.name not in own]
    labels = {
        key: value for key, value in (running.node_selector or {}).items() if key not in (template.node_selector or {})
    }
    tolerations = [each for each in running.tolerations if each not in (*template.tolerations, *spec.tolerations)]
    return replace(
        spec,
        containers=(*spec.containers, *containers),
        node_selector=labels | (spec.node_selector or {}) or None,
        tolerations=(*spec.tolerations, *tolerations),
    )


def least_request(container: PodContainer, resource: str, namespace: str, objects: ClusterObjects) -> float:
    """Return the least that the LimitRanges let a container request."""
    least = [0.0]
    for _, limit in _limits(objects, namespace, "Container"):
        least.append((limit.min or {}).get(resource, 0.0))
        if ratio := (limit.max_ratio or {}).get(resource):
            least.append((container.limits or {}).get(resource, 0.0) / ratio)
    return max(least)


def _out_of_bounds(who: str, requests: Mapping[str, float], limits: Mapping[str, float], limit: Limit) -> Iterator[str]:
    for resource, least in (limit.min or {}).items():
        if min(requests.get(resource, 0.0), limits.get(resource, least)) < least - _EPSILON:
            yield f"wants {who} to request at least {_spelt(resource, least)}"
    for resource, most in (limit.max or {}).items():
        if resource not in limits or max(limits[resource], requests.get(resource, 0.0)) > most + _EPSILON:
            yield f"wants {who} to have a limit of at most {_spelt(resource, most)}"
    for resource, ratio in (limit.max_ratio or {}).items():
        if not limits.get(resource) or limits[resource] > requests.get(resource, 0.0) * ratio + _EPSILON:
            name = POD_NAMES.get(resource, resource)
            yield f"wants {who} to have a {name} limit of at most {ratio:g} times its request"


def _spelt(resource: str, amount: float) -> str:
    return f"{quantity(resource, amount)} {POD_NAMES.get(resource, resource)}"


def _of_amounts(spec: PodSpec, namespace: str, objects: ClusterObjects) -> Iterator[str]:
    for container in spec.containers:
        who, requests, limits = f"the container {container.name}", container.requests or {}, container.limits or {}
        for resource, most in limits.items():
            if requests.get(resource, 0.0) > most + _EPSILON:
                asked = _spelt(resource, requests[resource])
                yield f"{who} requests {asked}, above its limit of {quantity(resource, most)}"
        for name, limit in _limits(objects, namespace, "Container"):
            yield from (f"the LimitRange {name} {said}" for said in _out_of_bounds(who, requests, limits, limit))
    for name, limit in _limits(objects, namespace, "Pod"):
        bare = replace(spec, overhead=None)
        yield from (
            f"the LimitRange {name} {said}"
            for said in _out_of_bounds("a pod", bare.amounts(), bare.total_limits(), limit)
        )
    for name, missing in unspecified_resources(spec, namespace, objects):
        yield f"the ResourceQuota {name} wants every container to set {listed(missing)}"


def _of_names(spec: PodSpec, namespace: str, objects: ClusterObjects) -> Iterator[str]:
    named: list[tuple[type[Facts], str | None, str | None]] = [
        (RuntimeClass, spec.runtime_class, None),
        (PriorityClass, None if spec.priority_class in _SYSTEM_PRIORITIES else spec.priority_class, None),
        (ServiceAccount, spec.service_account, namespace),
    ]
    for kind, name, where in named:
        if name and name not in objects.named(kind, where) and objects.knows(kind, where):
            yield f"the {kind.__name__} {name} does not exist"
    runtime = objects.named(RuntimeClass).get(spec.runtime_class or "")
    for key, value in ((runtime and runtime.node_selector) or {}).items():
        if (spec.node_selector or {}).get(key, value) != value:
            yield f"its nodeSelector {key} conflicts with that of the RuntimeClass {spec.runtime_class}"


def refusals(spec: PodSpec, workload: Workload, namespace: str, objects: ClusterObjects) -> Iterator[str]:
    """Yield each reason why the API server would not make a pod with this admitted spec."""
    own = objects.named(Namespace).get(namespace, Namespace())
    if own.terminating:
        yield f"the namespace {namespace} is being deleted"
    yield from _of_names(spec, namespace, objects)
    yield from _of_amounts(spec, namespace, objects)
    level = (own.labels or {}).get(_ENFORCED_LEVEL, "")
    if forbidden := (workload.forbidden or {}).get(level):
        yield f"the namespace {namespace} enforces {level} Pod Security, which forbids {forbidden}"
    yield from size_refusals((*workload.claim_templates, *spec.ephemeral_claims), namespace, objects)


def claim_refusals(spec: PodSpec, namespace: str, objects: ClusterObjects) -> Iterator[str]:
    """Yield each reason why the API server would not make the claims that a pod's manifest brings along."""
    every = objects.named(PersistentVolumeClaim, namespace).items()
    proposed = {name: each.spec for name, each in every if (namespace, name) in objects.proposed_claims}
    if own := [proposed[name] for name in spec.claims if name in proposed]:
        yield from size_refusals(own, namespace, objects)
        yield from exceeded_quotas(claim_charges(list(proposed.values()), objects), namespace, objects)


def size_refusals(claims: Sequence[ClaimSpec], namespace: str, objects: ClusterObjects) -> Iterator[str]:
    """Say which LimitRange does not allow the size of one of these claims."""
    for name, limit in _limits(objects, namespace, "PersistentVolumeClaim"):
        least, most = (limit.min or {}).get("storage", 0.0), (limit.max or {}).get("storage", float("inf"))
        for claim in claims:
            if not least <= claim.size <= most:
                yield f"the LimitRange {name} does not allow a claim of {quantity('storage', claim.size)}"


def unread_kinds(spec: PodSpec, workload: Workload, namespace: str, objects: ClusterObjects) -> list[str]:
    """Return the kinds of object that could change or refuse this pod, and that the input may lack."""
    needed: list[type[Facts]] = [LimitRange, ResourceQuota]
    if workload.forbidden and namespace not in objects.named(Namespace):
        needed.append(Namespace)
    if spec.runtime_class and spec.runtime_class not in objects.named(RuntimeClass):
        needed.append(RuntimeClass)
    if spec.service_account and spec.service_account not in objects.named(ServiceAccount, namespace):
        needed.append(ServiceAccount)
    quotas = objects.named(ResourceQuota, namespace).values()
    is_scoped = any(scope.key == "PriorityClass" for quota in quotas for scope in quota.scopes)
    if (spec.priority_class or is_scoped) and not _priority_class(spec, objects)[1]:
        needed.append(PriorityClass)
    return [kind.__name__ for kind in needed if not objects.knows(kind, namespace)]


def injects_sidecars(namespace: str, labels: Mapping[str, str] | None, objects: ClusterObjects) -> bool:
    """Return whether a mesh has marked the namespace or the pod for a sidecar."""
    marks = {**(objects.named(Namespace).get(namespace, Namespace()).labels or {}), **(labels or {})}
    if marks.get("sidecar.istio.io/inject") == "false":
        return False
    values = marks.get("istio-injection"), marks.get("kuma.io/sidecar-injection"), marks.get("sidecar.istio.io/inject")
    return "istio.io/rev" in marks or "enabled" in values or "true" in values
