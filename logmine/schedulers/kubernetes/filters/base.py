"""What Kubernetes' filters know of a pod, and their base class."""

from collections.abc import Hashable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Constraint
from logmine.model.objects import PersistentVolumeClaim
from logmine.model.pods import ClaimSpec, Manifest, PodContainer, PodSpec, RunningPod, Taint, Workload
from logmine.placement.app import App, Rollout
from logmine.placement.constraints import describe_constraint
from logmine.placement.edits import Edit
from logmine.placement.failures import NodeFailure
from logmine.placement.filters import Filter
from logmine.placement.request import Nodes
from logmine.placement.rules import RuleSet
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.kubernetes.quotas import claim_charges, exhausted_counts, pod_charges

TEMPLATE_HASH = "pod-template-hash"
# The hash of a template that no pod has yet.
NEW_HASH = "(new)"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_NO_OBJECTS, _PLAIN = ClusterObjects(), Workload()


class Surroundings(NamedTuple):
    """What the nodes and their pods can hold against any pod."""

    # A value of None stands for any, where the nodes have too many to try each.
    taints: tuple[Taint, ...] = ()
    # The topology keys of the running pods' anti-affinities.
    existing_anti_affinity: tuple[str, ...] = ()
    # Since when each node has been unwell.
    unwell_since: Mapping[str, str] = {}
    # For each claim of the pod's namespace, the apps that use it on any node.
    claim_users: Mapping[str, frozenset[str]] = {}
    # For each device, the nodes that have some, in use or not.
    nodes_with: Mapping[str, Set[str | None]] = {}


class PodRequest(App, frozen=True, kw_only=True):
    namespace: str = "default"
    manifest: Manifest
    surroundings: Surroundings = Surroundings()
    # The rollout that a change of its template would start. None if nothing of it runs, or a change replaces nothing.
    on_change: Rollout | None = None
    # Its workload's template, if known. A pod can have more, which was put in when it was made.
    template: PodSpec | None = None
    # The constraints of `fit --set`.
    imposed: tuple[Constraint, ...] = ()
    objects: ClusterObjects = _NO_OBJECTS
    # Its pods must pass admission. Those that are pending have passed it already.
    is_to_be_made: bool = False
    # Why the workload itself would be refused.
    refusals: tuple[str, ...] = ()
    # Of a stateful set that has claim templates: the pods that are to be made.
    ordinals: tuple[int, ...] = ()
    # It stands for one pod of a workload whose pods differ.
    is_one_of_many: bool = False
    # The nodes of a drain. Until they are deleted, a spread counts them as domains with no pods.
    drained: Nodes | None = None
    # Set by `compiled`, so that copies which differ only in their counts share them.
    compiled_rules: RuleSet | None = None

    def with_drained(self, drained: Nodes | None) -> Self:
        return replace(self, drained=drained) if self.spec.spread else self

    @property
    def spec(self) -> PodSpec:
        return self.manifest.spec

    @property
    def workload(self) -> Workload:
        return self.manifest.workload or _PLAIN

    @cached_property
    def charges(self) -> Mapping[str, float]:
        claims = (*self.spec.ephemeral_claims, *self.workload.claim_templates)
        # Another scheduler's quotas go by logmine's own names.
        return {**pod_charges(self.spec), **claim_charges(claims, self.objects), **self.amounts}

    def claims_from(self, template: ClaimSpec) -> list[str]:
        """Return the names of the claims that a stateful set makes from a template for its new pods."""
        return [f"{template.name}-{parts_of(self.name)[2]}-{ordinal}" for ordinal in self.ordinals]

    def has_claim(self, name: str) -> bool:
        return name in self.objects.named(PersistentVolumeClaim, self.namespace)

    @property
    def kind(self) -> str:
        """The kind of its workload, in lower case."""
        return parts_of(self.name)[1]

    @cached_property
    def rules(self) -> RuleSet:
        return self.compiled_rules or self.collect_rules()

    def compiled(self) -> Self:
        """Return the app with the amounts, ports and rules of its manifest. Call it whenever that changes."""
        spec = self.spec
        unchecked = set(self.unchecked)
        if reason.OTHER_SCHEDULER in spec.unjudged:
            unchecked.add(reason.OTHER_SCHEDULER)
        if spec.gates:
            unchecked.add(reason.GATED)
        app = replace(
            self,
            amounts=spec.amounts() if spec.containers else self.amounts,
            ports=tuple(dict.fromkeys(each.port for each in spec.host_ports())),
            constraints=self.imposed,
            unchecked=frozenset(unchecked),
        )
        return replace(app, compiled_rules=app.collect_rules())

    def with_spec(self, spec: PodSpec) -> Self:
        """Return the app as it is once its template has changed, which replaces the pods that run."""
        labels = self.manifest.labels
        if labels and TEMPLATE_HASH in labels:
            labels = {**labels, TEMPLATE_HASH: NEW_HASH}
        app = replace(self, manifest=replace(self.manifest, spec=spec, labels=labels), is_to_be_made=True)
        if self.kind == "deployment":
            no_replica_set = exhausted_counts(["count/replicasets.apps"], self.namespace, self.objects)
            app = replace(app, refusals=(*self.refusals, *no_replica_set))
        if self.on_change:
            app = replace(app, rollout=self.on_change, running=0)
        return app.compiled()

    def free(self, host: Host, resource: str) -> float:
        return host.room.amounts["*"].get(resource, 0.0)

    def free_cache_key(self) -> Hashable:
        return "pod"

    def reserve(self, room: NodeResources, count: int) -> NodeResources:
        return room.with_pods([RunningPod(self.name or "", self.namespace, self.manifest, self.amounts)] * count)

    def unreserve(self, room: NodeResources, old: RunningPod) -> NodeResources:
        return room.without_pod(old)

    def last_reserved(self, room: NodeResources) -> RunningPod:
        return room.pods[self.namespace][-1]


def parts_of(app: str | None) -> list[str]:
    """Return an app's namespace, kind and name. One that another scheduler's definition names has none of them."""
    parts = (app or "").split("/", 2)
    return parts if len(parts) == 3 and parts[0] else ["default", "", ""]


class PodFilter(Filter[PodRequest]):
    """Its `patch` gives a part of the pod's spec, as a strategic merge patch."""

    cause = "constraint"

    def is_reported_as(self, constraint: Constraint) -> bool:
        """Return whether this is how a scheduler's message names a failure of this filter."""
        return False

    def refuses(self, app: PodRequest, failure: NodeFailure) -> bool:
        if super().refuses(app, failure):
            return True
        return not failure.rules and any(map(self.is_reported_as, failure.constraints))

    def failed_rules(self, failures: Sequence[NodeFailure]) -> list[str]:
        reported = dict.fromkeys(each for failure in failures if not failure.rules for each in failure.constraints)
        return super().failed_rules(failures) + [describe_constraint(c) for c in reported if self.is_reported_as(c)]

    def edit_spec(self, spec: PodSpec, edit: Edit) -> PodSpec:
        """Return the spec with one of its edits made."""
        raise NotImplementedError

    def apply(self, app: PodRequest, edit: Edit) -> PodRequest:
        return app.with_spec(self.edit_spec(app.spec, edit))


def containers_patch(
    app: PodRequest, changes: Sequence[tuple[PodContainer, Mapping[str, Any]]]
) -> dict[str, Any] | None:
    """Return the patch that sets keys of some containers, or None if the template lacks one of them."""
    patch: dict[str, Any] = {}
    for container, keys in changes:
        if app.template and all(each.name != container.name for each in app.template.containers):
            return None
        patch.setdefault("initContainers" if container.role else "containers", []).append(
            {"name": container.name, **keys}
        )
    return patch
