"""The shapes of Kubernetes' objects. Only these fields are read, so `env`, arguments and annotations go nowhere."""

from msgspec import Struct, field

from logmine.model.pods import NodeTerm, Pace, PodTerm, Taint, Toleration
from logmine.schedulers.shared.lenient import Entry

Quantities = dict[str, str | int | float] | None
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class _Json(Struct, rename="camel", gc=False, omit_defaults=True):
    pass


class Reference(_Json):
    kind: str = ""
    name: str = ""
    namespace: str | None = None
    uid: str | None = None
    controller: bool | None = None


class Metadata(_Json):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    labels: dict[str, str] | None = None
    owner_references: list[Reference] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    resource_version: str | None = None
    next_page: str | None = field(name="continue", default=None)


class Resources(_Json):
    requests: Quantities = None
    limits: Quantities = None


class Port(_Json):
    container_port: int | None = None
    host_port: int | None = None
    host_ip: str | None = field(name="hostIP", default=None)
    protocol: str | None = None


class ContainerJson(_Json):
    name: str = ""
    resources: Resources | None = None
    ports: list[Port] | None = None
    restart_policy: str | None = None


class _NodeTerms(_Json):
    node_selector_terms: tuple[NodeTerm, ...] | None = None


class _NodeAffinity(_Json):
    required: _NodeTerms | None = field(name=_REQUIRED, default=None)


class _PodAffinity(_Json):
    required: tuple[PodTerm, ...] | None = field(name=_REQUIRED, default=None)


class Affinity(_Json):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _Present(_Json):
    """Only that it is there matters."""


class _Volume(_Json):
    persistent_volume_claim: _Present | None = None
    ephemeral: _Present | None = None


class _Update(_Json):
    max_surge: Pace = None
    max_unavailable: Pace = None


class Strategy(_Json):
    type: str | None = None
    rolling_update: _Update | None = None


class Spec(_Json):
    """Of a pod, a node or a workload."""

    containers: list[ContainerJson] | None = None
    init_containers: list[ContainerJson] | None = None
    overhead: Quantities = None
    resources: Resources | None = None
    node_name: str | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: tuple[PodTerm, ...] | None = None
    host_network: bool | None = None
    scheduling_gates: list[Reference] | None = None
    scheduler_name: str | None = None
    priority: int | None = None
    priority_class_name: str | None = None
    runtime_class_name: str | None = None
    volumes: list[_Volume] | None = None
    resource_claims: list[_Present] | None = None
    taints: tuple[Taint, ...] | None = None
    unschedulable: bool | None = None
    replicas: int | None = None
    parallelism: int | None = None
    completions: int | None = None
    suspend: bool | None = None
    strategy: Strategy | None = None
    update_strategy: Strategy | None = None
    volume_claim_templates: list[_Present] | None = None
    template: "KubeObject | None" = None
    job_template: "KubeObject | None" = None


class Condition(_Json):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None
    last_heartbeat_time: str | None = None
    last_update_time: str | None = None


class _Waiting(_Json):
    reason: str | None = None


class _State(_Json):
    waiting: _Waiting | None = None


class _ContainerStatus(_Json):
    state: _State | None = None


class _NodeInfo(_Json):
    kubelet_version: str | None = None


class Status(_Json):
    phase: str | None = None
    conditions: list[Condition] | None = None
    container_statuses: list[_ContainerStatus] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None
    nominated_node_name: str | None = None
    allocatable: Quantities = None
    node_info: _NodeInfo | None = None
    hard: Quantities = None
    used: Quantities = None


class Series(_Json):
    count: int | None = None
    last_observed_time: str | None = None


class KubeObject(Entry, gc=False):
    kind: str | None = None
    metadata: Metadata = field(default_factory=Metadata)
    spec: Spec | None = None
    status: Status | None = None
    # The rest are an event's, in `v1` and in `events.k8s.io/v1`.
    reason: str | None = None
    message: str | None = None
    note: str | None = None
    involved_object: Reference | None = None
    regarding: Reference | None = None
    count: int | None = None
    deprecated_count: int | None = None
    series: Series | None = None
    event_time: str | None = None
    first_timestamp: str | None = None
    last_timestamp: str | None = None
    deprecated_last_timestamp: str | None = None

    def condition(self, name: str) -> Condition | None:
        for each in (self.status and self.status.conditions) or ():
            if each.type == name:
                return each
        return None

    def last_happened(self) -> str | None:
        """Return when an event last happened, from whichever field its version of the API uses."""
        series = self.series or Series()
        latest = series.last_observed_time or self.last_timestamp or self.deprecated_last_timestamp
        return latest or self.event_time or self.first_timestamp


WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob")
KINDS = ("Node", "ResourceQuota", *WORKLOADS, "Pod", "Event")
KIND_IN_LOWER_CASE = {kind.lower(): kind for kind in KINDS}
