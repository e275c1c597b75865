"""The shapes of Kubernetes' objects. Only these fields are read, so `env`, arguments and annotations go nowhere."""

from typing import Any

from msgspec import Struct, field

from logmine.model.pods import NodeTerm, Pace, PodTerm, Selector, Taint, Toleration
from logmine.schedulers.shared.lenient import Entry

Quantities = dict[str, str | int | float] | None
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class JsonPart(Struct, rename="camel", gc=False, omit_defaults=True):
    pass


class Reference(JsonPart):
    kind: str = ""
    name: str = ""
    namespace: str | None = None
    uid: str | None = None
    controller: bool | None = None


class Metadata(JsonPart):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    uid: str | None = None
    labels: dict[str, str] | None = None
    owner_references: list[Reference] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    generation: int | None = None
    resource_version: str | None = None
    next_page: str | None = field(name="continue", default=None)


class Resources(JsonPart):
    requests: Quantities = None
    limits: Quantities = None


class Port(JsonPart):
    container_port: int | None = None
    host_port: int | None = None
    host_ip: str | None = field(name="hostIP", default=None)
    protocol: str | None = None
    name: str | None = None


class ContainerJson(JsonPart):
    name: str = ""
    resources: Resources | None = None
    ports: list[Port] | None = None
    restart_policy: str | None = None


class NodeTerms(JsonPart):
    node_selector_terms: tuple[NodeTerm, ...] | None = None


class _NodeAffinity(JsonPart):
    required: NodeTerms | None = field(name=_REQUIRED, default=None)


class _PodAffinity(JsonPart):
    required: tuple[PodTerm, ...] | None = field(name=_REQUIRED, default=None)


class Affinity(JsonPart):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class ClaimJson(JsonPart):
    """The spec of a claim."""

    storage_class_name: str | None = None
    access_modes: tuple[str, ...] | None = None
    resources: Resources | None = None
    selector: Selector | None = None
    volume_mode: str | None = None
    volume_name: str | None = None


class ClaimTemplate(JsonPart):
    metadata: Metadata | None = None
    spec: ClaimJson | None = None


class ClaimName(JsonPart):
    claim_name: str = ""


class _Ephemeral(JsonPart):
    volume_claim_template: ClaimTemplate | None = None


class Volume(JsonPart):
    name: str = ""
    persistent_volume_claim: ClaimName | None = None
    ephemeral: _Ephemeral | None = None


class _Ordinals(JsonPart):
    start: int = 0


class _Update(JsonPart):
    max_surge: Pace = None
    max_unavailable: Pace = None
    partition: int | None = None


class Strategy(JsonPart):
    type: str | None = None
    rolling_update: _Update | None = None


class Spec(JsonPart):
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
    volumes: list[Volume] | None = None
    resource_claims: list[Reference] | None = None
    service_account_name: str | None = None
    service_account: str | None = None
    preemption_policy: str | None = None
    active_deadline_seconds: int | None = None
    taints: tuple[Taint, ...] | None = None
    unschedulable: bool | None = None
    replicas: int | None = None
    parallelism: int | None = None
    completions: int | None = None
    suspend: bool | None = None
    strategy: Strategy | None = None
    update_strategy: Strategy | None = None
    paused: bool | None = None
    ordinals: _Ordinals | None = None
    volume_claim_templates: list[ClaimTemplate] | None = None
    template: "KubeObject | None" = None
    job_template: "KubeObject | None" = None


class Condition(JsonPart):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None
    last_heartbeat_time: str | None = None
    last_update_time: str | None = None


class _Waiting(JsonPart):
    reason: str | None = None


class _Terminated(JsonPart):
    exit_code: int = 0
    finished_at: str | None = None


class ContainerState(JsonPart):
    waiting: _Waiting | None = None
    terminated: _Terminated | None = None


class ContainerStatus(JsonPart):
    name: str = ""
    state: ContainerState | None = None
    last_state: ContainerState | None = None
    ready: bool = False
    restart_count: int = 0
    resources: Resources | None = None
    allocated_resources: Quantities = None


class _NodeInfo(JsonPart):
    kubelet_version: str | None = None


class Status(JsonPart):
    phase: str | None = None
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    nominated_node_name: str | None = None
    allocatable: Quantities = None
    node_info: _NodeInfo | None = None
    hard: Quantities = None
    used: Quantities = None
    observed_generation: int | None = None
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    unavailable_replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    update_revision: str | None = None
    # Of a job. A cron job's `active` is a list.
    start_time: str | None = None
    active: Any = None
    succeeded: int = 0
    failed: int = 0


class Series(JsonPart):
    count: int | None = None
    last_observed_time: str | None = None


class _EventSource(JsonPart):
    component: str = ""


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
    source: _EventSource | str | None = None
    reporting_component: str | None = None
    reporting_controller: str | None = None

    def condition(self, name: str) -> Condition | None:
        for each in (self.status and self.status.conditions) or ():
            if each.type == name:
                return each
        return None

    def sender(self) -> str:
        """Return the component that sent an event."""
        source = self.source.component if isinstance(self.source, _EventSource) else self.source
        return self.reporting_controller or self.reporting_component or source or ""

    def last_happened(self) -> str | None:
        """Return when an event last happened, from whichever field its version of the API uses."""
        series = self.series or Series()
        latest = series.last_observed_time or self.last_timestamp or self.deprecated_last_timestamp
        return latest or self.event_time or self.first_timestamp
