"""What bears on placing a pod, shaped as in Kubernetes. There is no place here for `env`, arguments or annotations."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

# A number of pods, or a percentage.
Pace = Annotated[int, Meta(ge=0, lt=10**9)] | Annotated[str, Meta(pattern=r"^\d{1,9}%?$")] | None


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
        return applies and (self.operator == "Exists" or (self.value or "") == (taint.value or ""))


class HostPort(Part, frozen=True):
    port: int
    protocol: str = "TCP"
    address: str = "0.0.0.0"
    container_port: int | None = None

    def clashes(self, other: "HostPort") -> bool:
        same = (self.port, self.protocol) == (other.port, other.protocol)
        return same and (self.address == other.address or "0.0.0.0" in (self.address, other.address))


class PodContainer(Part, frozen=True):
    name: str
    # `init`, `sidecar`, or None for an ordinary one.
    role: str | None = None
    # In logmine's names and units.
    requests: dict[str, float] | None = None
    ports: tuple[HostPort, ...] = ()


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

    def amounts(self) -> dict[str, float]:
        """Return what the pod requests. Init containers run one at a time, each beside the sidecars before it."""
        running: defaultdict[str, float] = defaultdict(float)
        peak: dict[str, float] = {}
        for container in sorted(self.containers, key=lambda each: each.role is None):
            for name, need in (container.requests or {}).items():
                if container.role == "init":
                    peak[name] = max(peak.get(name, 0.0), running[name] + need)
                else:
                    running[name] += need
        total = {name: max(running[name], peak.get(name, 0.0)) for name in (*running, *peak)} | (self.requests or {})
        for name, more in (self.overhead or {}).items():
            total[name] = total.get(name, 0.0) + more
        return {name: round(need, 9) for name, need in total.items()} | {"pods": 1.0}

    def host_ports(self) -> tuple[HostPort, ...]:
        return tuple([port for each in self.containers if each.role != "init" for port in each.ports])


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


class RunningPod(Struct, frozen=True, eq=False, gc=False):
    """Pods on a node that are alike, as other pods' rules see them."""

    app: str
    namespace: str
    manifest: Manifest
    amounts: Mapping[str, float]
