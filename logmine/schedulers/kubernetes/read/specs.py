"""From a pod's spec to what bears on placing it, and from a pod to the workload that it belongs to."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.pods import ClaimSpec, ContainerPort, HostPort, NodeTerm, PodContainer, PodSpec
from logmine.schedulers.kubernetes.read.objects import (
    Affinity,
    ClaimJson,
    ContainerJson,
    Metadata,
    Port,
    Quantities,
    Reference,
    Resources,
    Spec,
)
from logmine.schedulers.shared.quantities import as_needs, read_quantity, read_quota_amount

# The letters that Kubernetes makes names from.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_OF_A_DEPLOYMENT = re.compile(rf"(.+)-{_RANDOM}{{8,10}}")
# A cron job adds the minutes since 1970, or before 1.21 the seconds. A date such as 20240601 is neither.
_OF_A_CRON_JOB = re.compile(r"(.+)-(?:(?:2[6-9]|3\d)\d{6}|1[4-6]\d{8})")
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
    limits = amounts_in(container.resources.limits) if container.resources else {}
    all_ports = _if_numbers_repeat(container.ports or ()) if ports else ()
    return PodContainer(container.name, role, _requests(container.resources), tuple(ports), limits or None, all_ports)


def _if_numbers_repeat(ports: Sequence[Port]) -> tuple[ContainerPort, ...]:
    own = [
        ContainerPort(each.container_port, each.protocol or "TCP", each.name) for each in ports if each.container_port
    ]
    return tuple(own) if len({each.container_port for each in own}) < len(own) else ()


def claim_spec(name: str, claim: ClaimJson | None) -> ClaimSpec:
    claim = claim or ClaimJson()
    size = (claim.resources.requests or {}).get("storage", 0) if claim.resources else 0
    return ClaimSpec(
        name,
        claim.storage_class_name,
        read_quota_amount("storage", size),
        claim.access_modes or (),
        claim.volume_mode == "Block",
        claim.selector,
    )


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
        reason.DEVICE_CLAIM: spec.resource_claims,
        reason.OTHER_SCHEDULER: spec.scheduler_name not in _OWN_SCHEDULERS,
    }
    claims = [each.persistent_volume_claim.claim_name for each in spec.volumes or () if each.persistent_volume_claim]
    ephemeral = [
        claim_spec(each.name, each.ephemeral.volume_claim_template.spec)
        for each in spec.volumes or ()
        if each.ephemeral and each.ephemeral.volume_claim_template
    ]
    account = spec.service_account_name or spec.service_account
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
        limits=(amounts_in(spec.resources.limits) or None) if spec.resources else None,
        claims=tuple(claims),
        ephemeral_claims=tuple(ephemeral),
        device_claims=tuple(each.name for each in spec.resource_claims or ()),
        scheduler=None if spec.scheduler_name in _OWN_SCHEDULERS else spec.scheduler_name,
        priority_class=spec.priority_class_name or None,
        runtime_class=spec.runtime_class_name or None,
        service_account=None if account in ("", "default") else account,
        preempts=spec.preemption_policy != "Never",
        has_deadline=spec.active_deadline_seconds is not None,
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
    return id_of(namespace, kind, name)


def id_of(namespace: str | None, kind: str, name: str) -> str:
    return f"{namespace or 'default'}/{kind.lower()}/{name}"


def controller_of(each: Metadata) -> Reference | None:
    return next((owner for owner in each.owner_references or () if owner.controller is not False), None)


def app_of_pod(pod: Metadata, owners: Mapping[str, str]) -> str:
    """Return the app of a pod. `owners` has that of each replica set and job that was read."""
    owner, labels = controller_of(pod), pod.labels or {}
    if owner is None:
        return id_of(pod.namespace, "Pod", pod.name or pod.generate_name or "")
    if app := owners.get(id_of(pod.namespace, owner.kind, owner.name)):
        return app
    if (made_by_argo := labels.get("rollouts-pod-template-hash")) and owner.kind == "ReplicaSet":
        return id_of(pod.namespace, "Rollout", owner.name.removesuffix(f"-{made_by_argo}"))
    return app_named(pod.namespace, owner.kind, owner.name, labels.get("pod-template-hash"))


def guessed_app(namespace: str | None, pod: str) -> str:
    """Return the app of a pod that is known only by name. Only a deployment's pods give their owner away."""
    made = _GENERATED.fullmatch(pod)
    if made and _OF_A_DEPLOYMENT.fullmatch(made[1]):
        return app_named(namespace, "ReplicaSet", made[1])
    return app_named(namespace, "Pod", pod)
