"""Reads the objects that stand between a manifest and a running pod: claims, classes, limits, quotas and budgets."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import field

from logmine.model import objects
from logmine.model.objects import AnyFacts
from logmine.model.pods import Expression, NodeTerm, Selector, Toleration
from logmine.schedulers.kubernetes.read.objects import ClaimJson, JsonPart, KubeObject, NodeTerms, Quantities
from logmine.schedulers.kubernetes.read.specs import amounts_in, claim_spec
from logmine.schedulers.shared.quantities import read_quota_amount

_ZONE_LABELS = ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")
_DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_DRIVERS = {
    "aws_elastic_block_store": "ebs.csi.aws.com",
    "azure_disk": "disk.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gce_persistent_disk": "pd.csi.storage.gke.io",
    "vsphere_volume": "csi.vsphere.vmware.com",
}
# A custom resource with one of these keys in its spec is taken to make pods.
_SIGNS_OF_PODS = {"podTemplate", "jobTemplate", "workloadRef", "replicas", "instances"}


class _Limit(JsonPart):
    type: str = ""
    min: Quantities = None
    max: Quantities = None
    default: Quantities = None
    default_request: Quantities = None
    max_limit_request_ratio: Quantities = None


class _Scope(JsonPart):
    scope_name: str
    operator: str
    values: tuple[str, ...] | None = None


class _ScopeSelector(JsonPart):
    match_expressions: list[_Scope] | None = None


class _VolumeAffinity(JsonPart):
    required: NodeTerms | None = None


class _Named(JsonPart):
    kind: str = ""
    name: str = ""
    namespace: str = ""
    driver: str | None = None


class _Count(JsonPart):
    count: int | None = None


class _Driver(JsonPart):
    name: str
    allocatable: _Count | None = None


class _Spec(ClaimJson):
    limits: list[_Limit] | None = None
    hard: Quantities = None
    scopes: list[str] | None = None
    scope_selector: _ScopeSelector | None = None
    capacity: Quantities = None
    node_affinity: _VolumeAffinity | None = None
    claim_ref: _Named | None = None
    csi: _Named | None = None
    aws_elastic_block_store: Any = None
    azure_disk: Any = None
    cinder: Any = None
    gce_persistent_disk: Any = None
    vsphere_volume: Any = None
    scale_target_ref: _Named | None = None
    min_replicas: int = 1
    drivers: list[_Driver] | None = None
    unhealthy_pod_eviction_policy: str | None = None


class _Status(JsonPart):
    phase: str | None = None
    hard: Quantities = None
    used: Quantities = None
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class _Overhead(JsonPart):
    pod_fixed: Quantities = None


class _Scheduling(JsonPart):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] | None = None


class _LabelValues(JsonPart):
    key: str
    values: tuple[str, ...]


class _Topology(JsonPart):
    match_label_expressions: list[_LabelValues] | None = None


class _Metadata(JsonPart):
    labels: dict[str, str] | None = None
    annotations: dict[str, Any] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class _Object(JsonPart):
    metadata: _Metadata = field(default_factory=_Metadata)
    spec: _Spec | None = None
    status: _Status | None = None
    overhead: _Overhead | None = None
    scheduling: _Scheduling | None = None
    value: int = 0
    global_default: bool | None = None
    preemption_policy: str | None = None
    provisioner: str = ""
    volume_binding_mode: str | None = None
    allowed_topologies: list[_Topology] | None = None

    def annotation(self, key: str) -> str | None:
        value = (self.metadata.annotations or {}).get(key)
        return value if isinstance(value, str) else None


def _limit(limit: _Limit) -> objects.Limit:
    """Return a limit with the defaults that the API server gives it."""
    least, most = amounts_in(limit.min), amounts_in(limit.max)
    default, default_request = amounts_in(limit.default), amounts_in(limit.default_request)
    if limit.type == "Container":
        default = most | default
        default_request = least | default | default_request
    ratios = limit.max_limit_request_ratio or {}
    # A ratio has no unit, and is read as a number of cpus is.
    ratio = {next(iter(amounts_in({name: 0}))): amounts_in({"cpu": text})["cpus"] for name, text in ratios.items()}
    if limit.type == "PersistentVolumeClaim":
        least, most = _quota_amounts(limit.min), _quota_amounts(limit.max)
    return objects.Limit(limit.type, *(each or None for each in (least, most, default, default_request, ratio)))


def _quota_amounts(quantities: Quantities) -> dict[str, float]:
    return {key: read_quota_amount(key, text) for key, text in (quantities or {}).items()}


def _quota(_: _Object, spec: _Spec, status: _Status) -> AnyFacts:
    scopes = [Expression(name, "Exists") for name in spec.scopes or ()]
    for each in (spec.scope_selector and spec.scope_selector.match_expressions) or ():
        scopes.append(Expression(each.scope_name, each.operator, each.values))
    hard, used = _quota_amounts(status.hard or spec.hard), _quota_amounts(status.used)
    return objects.ResourceQuota(hard or None, used or None, tuple(scopes))


def _runtime_class(whole: _Object, *_: object) -> AnyFacts:
    scheduling, overhead = whole.scheduling or _Scheduling(), whole.overhead or _Overhead()
    return objects.RuntimeClass(
        amounts_in(overhead.pod_fixed) or None, scheduling.node_selector, scheduling.tolerations or ()
    )


def _claim(whole: _Object, spec: _Spec, _: _Status) -> AnyFacts:
    return objects.PersistentVolumeClaim(
        claim_spec("", spec),
        volume=spec.volume_name or None,
        selected_node=whole.annotation("volume.kubernetes.io/selected-node"),
        terminating=bool(whole.metadata.deletion_timestamp),
    )


def _driver(spec: _Spec) -> str | None:
    """Return the CSI driver of a volume. Kubernetes hands the older kinds of disk to such a driver too."""
    if spec.csi:
        return spec.csi.driver
    return next((driver for key, driver in _DRIVERS.items() if getattr(spec, key)), None)


def _autoscaler(_: _Object, spec: _Spec, __: _Status) -> AnyFacts:
    target = spec.scale_target_ref or _Named()
    return objects.HorizontalPodAutoscaler(f"{target.kind}/{target.name}", spec.min_replicas)


def _volume(whole: _Object, spec: _Spec, status: _Status) -> AnyFacts:
    required = spec.node_affinity and spec.node_affinity.required
    terms, labels = (required and required.node_selector_terms) or (), whole.metadata.labels or {}
    # Older volumes have their zones as a label.
    zones = tuple(Expression(key, "In", tuple(labels[key].split("__"))) for key in _ZONE_LABELS if key in labels)
    return objects.PersistentVolume(
        storage_class=spec.storage_class_name or "",
        size=_quota_amounts(spec.capacity).get("storage", 0.0),
        access_modes=spec.access_modes or (),
        is_block=spec.volume_mode == "Block",
        labels=whole.metadata.labels,
        node_terms=terms or ((NodeTerm(zones),) if zones else ()),
        driver=_driver(spec),
        claim=f"{spec.claim_ref.namespace}/{spec.claim_ref.name}" if spec.claim_ref else None,
        is_available=status.phase in (None, "Available") and not whole.metadata.deletion_timestamp,
    )


def _storage_class(whole: _Object, *_: object) -> AnyFacts:
    terms = [
        NodeTerm(tuple(Expression(each.key, "In", each.values) for each in topology.match_label_expressions or ()))
        for topology in whole.allowed_topologies or ()
    ]
    return objects.StorageClass(
        provisioner=whole.provisioner,
        waits_for_pod=whole.volume_binding_mode == "WaitForFirstConsumer",
        node_terms=tuple(terms),
        is_default="true" in map(whole.annotation, _DEFAULT_CLASS),
        created_at=whole.metadata.creation_timestamp,
    )


def _csi_node(_: _Object, spec: _Spec, __: _Status) -> AnyFacts:
    return objects.CSINode(
        {each.name: each.allocatable.count if each.allocatable else None for each in spec.drivers or ()}
    )


def _budget(_: _Object, spec: _Spec, status: _Status) -> AnyFacts:
    selector: Selector | None = spec.selector
    counts = status.disruptions_allowed, status.current_healthy, status.desired_healthy
    return objects.PodDisruptionBudget(selector, *counts, spec.unhealthy_pod_eviction_policy == "AlwaysAllow")


_READERS: dict[str, Callable[[_Object, _Spec, _Status], AnyFacts]] = {
    "Namespace": lambda whole, *_: objects.Namespace(whole.metadata.labels, bool(whole.metadata.deletion_timestamp)),
    "ServiceAccount": lambda *_: objects.ServiceAccount(),
    "LimitRange": lambda _, spec, __: objects.LimitRange(tuple(map(_limit, spec.limits or ()))),
    "ResourceQuota": _quota,
    "RuntimeClass": _runtime_class,
    "PriorityClass": lambda whole, *_: objects.PriorityClass(
        whole.value, bool(whole.global_default), whole.preemption_policy != "Never"
    ),
    "PersistentVolumeClaim": _claim,
    "PersistentVolume": _volume,
    "StorageClass": _storage_class,
    "CSINode": _csi_node,
    "PodDisruptionBudget": _budget,
    "HorizontalPodAutoscaler": _autoscaler,
}
OBJECT_KINDS = tuple(_READERS)


def facts_of(kind: str, raw: Any) -> AnyFacts:
    """Return the facts of an object, or raise ValueError."""
    whole = msgspec.convert(raw, _Object, strict=False)
    return _READERS[kind](whole, whole.spec or _Spec(), whole.status or _Status())


def unknown_workload(raw: dict[str, Any]) -> tuple[KubeObject, Any] | None:
    """Return a stand-in for an object of a kind that is not read, if it seems to make pods."""
    spec, metadata = raw.get("spec"), raw.get("metadata")
    if not (isinstance(spec, dict) and isinstance(metadata, dict) and _makes_pods(spec)):
        return None
    stand_in = KubeObject(kind="UnknownWorkload")
    stand_in.metadata.name = str(metadata.get("name", ""))
    stand_in.metadata.namespace = str(metadata["namespace"]) if metadata.get("namespace") else None
    return stand_in, raw


def _makes_pods(spec: dict[str, Any]) -> bool:
    # The template of a sealed secret or a certificate has no spec.
    has_template = isinstance(spec.get("template"), dict) and "spec" in spec["template"]
    return has_template or not _SIGNS_OF_PODS.isdisjoint(spec) or _has_pods_within(spec, depth=3)


def _has_pods_within(part: dict[str, Any], depth: int) -> bool:
    if "containers" in part or "replicas" in part:
        return True
    return depth > 0 and any(_has_pods_within(each, depth - 1) for each in part.values() if isinstance(each, dict))
