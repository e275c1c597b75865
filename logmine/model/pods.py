"""What bears on placing a pod, shaped as in Kubernetes. There is no place here for `env`, arguments or annotations."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

# A number of pods, or a percentage.
Pace = Annotated[int, Meta(ge=0, lt=10**9)] | Annotated[str, Meta(pattern=r"^\d{1,9}%?$")] | None
# These operators of a toleration need a feature gate. Each says how the taint's value compares with its own.
COMPARISONS = ("Gt", "Lt")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Part(Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    pass


class Expression(Part, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.key, self.operator, ",".join(self.values or ()))))


class Selector(Part, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] | None = None


class NodeTerm(Part, frozen=True):
    match_expressions: tuple[Expression, ...] | None = None
    match_fields: tuple[Expression, ...] | None = None


class PodTerm(Part, frozen=True):
    """One term of an affinity, an anti-affinity or a spread."""

    topology_key: str
    label_selector: Selector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: Selector | None = None
    match_label_keys: tuple[str, ...] | None = None
    mismatch_label_keys: tuple[str, ...] | None = None
    max_skew: int | None = None
    min_domains: int | None = None
    when_unsatisfiable: str | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class Taint(Part, frozen=True):
    key: str
    effect: str
    value: str | None = None

    def __str__(self) -> str:
        return f"{self.key}{f'={self.value}' if self.value else ''}:{self.effect}"


class Toleration(Part, frozen=True):
    key: str | None = None
    operator: str | None = None
    value: str | None = None
    effect: str | None = None
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        applies = self.effect in (None, "", taint.effect) and self.key in (None, "", taint.key)
        if not applies or self.operator == "Exists":
            return applies
        own, other = self.value or "", taint.value or ""
        if self.operator not in COMPARISONS:
            return own == other
        if not (_INTEGER.fullmatch(own) and _INTEGER.fullmatch(other)):
            return False
        return int(other) > int(own) if self.operator == "Gt" else int(other) < int(own)


class HostPort(Part, frozen=True):
    port: int
    protocol: str = "TCP"
    address: str = "0.0.0.0"
    container_port: int | None = None

    def clashes(self, other: "HostPort") -> bool:
        same = (self.port, self.protocol) == (other.port, other.protocol)
        return same and (self.address == other.address or "0.0.0.0" in (self.address, other.address))


class ContainerPort(Part, frozen=True):
    container_port: int
    protocol: str | None = None
    name: str | None = None


class PodContainer(Part, frozen=True):
    name: str
    # `init`, `sidecar`, or None for an ordinary one.
    role: str | None = None
    # In logmine's names and units.
    requests: dict[str, float] | None = None
    ports: tuple[HostPort, ...] = ()
    limits: dict[str, float] | None = None
    # All of its ports, if it has a host port and two share a number. A patch must then repeat them.
    all_ports: tuple[ContainerPort, ...] = ()


class ClaimSpec(Part, frozen=True):
    """What a claim asks of its volume. A template of claims also has a name."""

    name: str = ""
    # None stands for the default class, and an empty name for no class.
    storage_class: str | None = None
    size: float = 0.0
    access_modes: tuple[str, ...] = ()
    is_block: bool = False
    selector: Selector | None = None


class PodSpec(Part, frozen=True):
    containers: tuple[PodContainer, ...] = ()
    overhead: dict[str, float] | None = None
    # Those of the pod as a whole, which outrank its containers'.
    requests: dict[str, float] | None = None
    node_selector: dict[str, str] | None = None
    node_terms: tuple[NodeTerm, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[PodTerm, ...] = ()
    host_network: bool = False
    gates: tuple[str, ...] = ()
    # None if it has a class whose value the input does not show.
    priority: int | None = 0
    # The checks that are unknown for it, since nodes and pods alone cannot make them.
    unjudged: tuple[str, ...] = ()
    # Those of the pod as a whole.
    limits: dict[str, float] | None = None
    claims: tuple[str, ...] = ()
    # Each pod gets a claim of its own from these, which goes with the pod.
    ephemeral_claims: tuple[ClaimSpec, ...] = ()
    device_claims: tuple[str, ...] = ()
    # Each is None for the default one.
    scheduler: str | None = None
    priority_class: str | None = None
    runtime_class: str | None = None
    service_account: str | None = None
    preempts: bool = True
    has_deadline: bool = False

    def amounts(self) -> dict[str, float]:
        """Return what the pod requests. Init containers run one at a time, each beside the sidecars before it."""
        return self._total("requests") | {"pods": 1.0}

    def total_limits(self) -> dict[str, float]:
        """Return the pod's limit of each resource that has one."""
        return self._total("limits")

    def _total(self, which: str) -> dict[str, float]:
        running: defaultdict[str, float] = defaultdict(float)
        peak: dict[str, float] = {}
        for container in sorted(self.containers, key=lambda each: each.role is None):
            for name, need in (getattr(container, which) or {}).items():
                if container.role == "init":
                    peak[name] = max(peak.get(name, 0.0), running[name] + need)
                else:
                    running[name] += need
        total = {name: max(running[name], peak.get(name, 0.0)) for name in (*running, *peak)}
        total |= getattr(self, which) or {}
        for name, more in (self.overhead or {}).items():
            if which == "requests" or name in total:
                total[name] = total.get(name, 0.0) + more
        return {name: round(need, 9) for name, need in total.items()}

    def host_ports(self) -> tuple[HostPort, ...]:
        return tuple([port for each in self.containers if each.role != "init" for port in each.ports])


class Workload(Part, frozen=True):
    """What a definition says beside its pods' spec, and how far its controller has come."""

    # It leaves its number of replicas, or its namespace, to whoever applies it.
    lacks_replicas: bool = False
    lacks_namespace: bool = False
    # It is paused or suspended, and since when if that is known.
    is_suspended: bool = False
    suspended_at: str | None = None
    # An update replaces no pod by itself, or none of the first so many.
    updates_on_delete: bool = False
    partition: int = 0
    # Of a stateful set.
    first_ordinal: int = 0
    claim_templates: tuple[ClaimSpec, ...] = ()
    # The `controller-revision-hash` of the pods that have its present template.
    update_revision: str | None = None
    # The `matchLabels` of its selector.
    selector: dict[str, str] | None = None
    # Its template names a node, so that its pods pass the scheduler by.
    names_node: bool = False
    # For each level of Pod Security that it does not meet, one thing that the level forbids.
    forbidden: dict[str, str] | None = None
    unchecked_fields: tuple[str, ...] = ()
    # What would undo a change of it.
    managed_by: str | None = None
    # By its status: how many pods of its newest template are not made yet, and whether older ones remain.
    missing: int | None = None
    is_rolling: bool = False
    # How many pods a daemon set wants.
    wanted: int | None = None
    # Of a job: when it began, if it has never had a pod; and why and when it failed.
    without_pods_since: str | None = None
    failure: str | None = None
    failed_at: str | None = None


class Manifest(Part, frozen=True):
    """The spec and labels of a pod, or of the pods that a workload makes."""

    spec: PodSpec
    labels: dict[str, str] | None = None
    # Why its containers do not run, if something is wrong.
    trouble: str | None = None
    terminating: bool = False
    # The node that is being cleared for it.
    nominated: str | None = None
    # How many pods an update may add, and take away.
    surge: Pace = None
    unavailable: Pace = None
    # It has a node and its containers have not started: `ContainerCreating`, or `Pending` if no kubelet has said so.
    starting: str | None = None
    is_unready: bool = False
    # When a container that keeps failing last did.
    crashed_at: str | None = None
    # Only a definition has this.
    workload: Workload | None = None


class RunningPod(Struct, frozen=True, eq=False, gc=False):
    """Pods on a node that are alike, as other pods' rules see them."""

    app: str
    namespace: str
    manifest: Manifest
    amounts: Mapping[str, float]
    # None for one that the matcher has placed.
    name: str | None = None
    created_at: str | None = None
