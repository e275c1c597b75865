"""From a pod's spec to what bears on placing it, and from a pod to the workload that it belongs to."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.pods import HostPort, NodeTerm, PodContainer, PodSpec
from logmine.schedulers.kubernetes.read.objects import Affinity, ContainerJson, Metadata, Quantities, Resources, Spec
from logmine.schedulers.shared.quantities import as_needs, read_quantity

# The letters that Kubernetes makes names from.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_OF_A_DEPLOYMENT = re.compile(rf"(.+)-{_RANDOM}{{8,10}}")
_OF_A_CRON_JOB = re.compile(r"(.+)-\d{8,10}")
_GENERATED = re.compile(rf"(.+)-{_RANDOM}{{5}}")
_OWN_SCHEDULERS = (None, "", "default-scheduler")


def amounts_in(quantities: Quantities) -> dict[str, float]:
    return dict([read_quantity(name, text) for name, text in (quantities or {}).items()])


def _requests(resources: Resources | None) -> dict[str, float] | None:
    """Return a container's requests. A limit with no request is the request."""
    return (amounts_in(resources.limits) | amounts_in(resources.requests) or None) if resources else None


def _container(container: ContainerJson, role: str | None, on_host: bool) -> PodContainer:
    ports = [
        HostPort(number, port.protocol or "TCP", port.host_ip or "0.0.0.0", port.container_port)
        for port in container.ports or ()
        if (number := port.host_port or (port.container_port if on_host else None))
    ]
    return PodContainer(container.name, role, _requests(container.resources), tuple(ports))


def pod_spec(spec: Spec) -> PodSpec:
    """Return what bears on placing a pod, or raise ValueError for an amount that is none."""
    on_host, affinity = bool(spec.host_network), spec.affinity or Affinity()
    containers = [_container(each, None, on_host) for each in spec.containers or ()]
    for each in spec.init_containers or ():
        containers.append(_container(each, "sidecar" if each.restart_policy == "Always" else "init", on_host))
    of_pod, whole = amounts_in(spec.resources.requests) if spec.resources else {}, _requests(spec.resources) or {}
    # The pod's own limit stands in only for what no container asks for.
    asked = set(of_pod).union(*(each.requests or () for each in containers))
    of_pod |= {name: most for name, most in whole.items() if name not in asked}
    nodes = affinity.node_affinity and affinity.node_affinity.required
    unjudged = {
        reason.VOLUME: any(each.persistent_volume_claim or each.ephemeral for each in spec.volumes or ()),
        reason.DEVICE_CLAIM: spec.resource_claims,
        reason.OTHER_SCHEDULER: spec.scheduler_name not in _OWN_SCHEDULERS,
        # A runtime class adds its overhead and its selector only when the pod is made.
        reason.CONSTRAINT: spec.runtime_class_name and spec.priority is None,
    }
    return PodSpec(
        tuple(containers),
        amounts_in(spec.overhead) or None,
        of_pod or None,
        spec.node_selector or None,
        (nodes.node_selector_terms or (NodeTerm(),)) if nodes else (),
        spec.tolerations or (),
        (affinity.pod_affinity.required or ()) if affinity.pod_affinity else (),
        (affinity.pod_anti_affinity.required or ()) if affinity.pod_anti_affinity else (),
        spec.topology_spread_constraints or (),
        on_host,
        tuple(gate.name for gate in spec.scheduling_gates or ()),
        None if spec.priority is None and spec.priority_class_name else spec.priority or 0,
        tuple(name for name, applies in unjudged.items() if applies),
    )


def needs_of(spec: PodSpec) -> dict[str, Any]:
    """Return the `needs` and `other_needs` of an event."""
    keys = as_needs(spec.amounts())
    return keys | {"needs": replace(keys["needs"], ports=tuple(dict.fromkeys(each.port for each in spec.host_ports())))}


@lru_cache(maxsize=20_000)
def app_named(namespace: str | None, kind: str, name: str, template_hash: str | None = None) -> str:
    """Return the id of an app. A replica set stands for its deployment, and a job for its cron job."""
    if kind == "ReplicaSet" and template_hash and name.endswith(f"-{template_hash}"):
        kind, name = "Deployment", name.removesuffix(f"-{template_hash}")
    elif kind == "ReplicaSet" and (made := _OF_A_DEPLOYMENT.fullmatch(name)):
        kind, name = "Deployment", made[1]
    elif kind == "Job" and (made := _OF_A_CRON_JOB.fullmatch(name)):
        kind, name = "CronJob", made[1]
    return f"{namespace or 'default'}/{kind.lower()}/{name}"


def app_of_pod(pod: Metadata) -> str:
    for owner in pod.owner_references or ():
        if owner.controller is not False:
            return app_named(pod.namespace, owner.kind, owner.name, (pod.labels or {}).get("pod-template-hash"))
    return app_named(pod.namespace, "Pod", pod.name or pod.generate_name or "")


def guessed_app(namespace: str | None, pod: str) -> str:
    """Return the app of a pod that is known only by name. Only a deployment's pods give their owner away."""
    made = _GENERATED.fullmatch(pod)
    if made and _OF_A_DEPLOYMENT.fullmatch(made[1]):
        return app_named(namespace, "ReplicaSet", made[1])
    return app_named(namespace, "Pod", pod)
