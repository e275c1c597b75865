"""How kube-scheduler decides that a pod fits, and what can be changed in one."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any, ClassVar, NamedTuple, Self

from msgspec import field
from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host, NodeResources
from logmine.model.needs import Constraint
from logmine.model.pods import Expression, Manifest, NodeTerm, PodSpec, RunningPod, Selector, Taint
from logmine.model.words import listed, natural
from logmine.placement.app import App, Columns, Edit, Rollout, Severity
from logmine.placement.edits import nearest, values_of
from logmine.placement.filters import Filter
from logmine.placement.tallies import Tally
from logmine.schedulers.kubernetes.edits import respelt, skew_of
from logmine.schedulers.kubernetes.filters import FILTERS
from logmine.schedulers.kubernetes.relations import Relations
from logmine.schedulers.kubernetes.rooms import with_pods, without_pod
from logmine.schedulers.kubernetes.selectors import NODE_NAME, expressions_of, label_of, meets, widest
from logmine.schedulers.shared.filters import CORDON

TEMPLATE_HASH = "pod-template-hash"
# The hash of a template that no pod has yet.
NEW_HASH = "(new)"
_CORDON = Taint(CORDON, "NoSchedule")
# Kubernetes sets these itself, on a node that is unwell or is one of its own.
_NEVER_TOLERATED = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node-role.kubernetes.io/",
    "ToBeDeleted",
)
_ORDERS = 12
_RELATIONS = ("NEAR", "APART", "SHUNNED", "SPREAD")


class ClusterTaintsAndAntiAffinity(NamedTuple):
    """What the nodes and their pods can hold against any pod."""

    # A value of None stands for any, where the nodes have too many to try each.
    taints: tuple[Taint, ...] = ()
    # The topology keys of the running pods' anti-affinities.
    existing_anti_affinity: tuple[str, ...] = ()


def _term_text(terms: Sequence[NodeTerm]) -> str:
    return " or ".join(f"({' and '.join(map(str, expressions_of(term)))})" for term in terms)


def is_pinned(spec: PodSpec) -> bool:
    """Whether its node affinity only names nodes, as that of a daemon's pod does."""
    expressions = [each for term in spec.node_terms for each in expressions_of(term)]
    return bool(expressions) and all((each.key, each.operator) == (NODE_NAME, "In") for each in expressions)


class PodApp(App, frozen=True, kw_only=True):
    filters: ClassVar[tuple[Filter[Any], ...]] = FILTERS

    namespace: str = "default"
    manifest: Manifest
    surroundings: ClusterTaintsAndAntiAffinity = ClusterTaintsAndAntiAffinity()
    # What each constraint stands for.
    meanings: Mapping[Constraint, Any] = field(default_factory=dict)
    # What a change of its template would set going. None if nothing of it runs, or a change replaces nothing.
    on_change: Rollout | None = None
    # Its workload's template, if known. A pod can have more, which was put in when it was made.
    template: PodSpec | None = None
    # Those of `fit --set`, and of a daemon set.
    imposed: tuple[Constraint, ...] = ()

    @property
    def spec(self) -> PodSpec:
        return self.manifest.spec

    def compiled(self) -> Self:
        """With all that follows from its manifest."""
        spec, meanings = self.spec, dict[Constraint, Any]()
        for taint in self.surroundings.taints:
            if not any(each.tolerates(taint) for each in spec.tolerations):
                meanings[Constraint(taint.key, "TAINT", f"{taint.value or ''}:{taint.effect}")] = taint
        for key, value in (spec.node_selector or {}).items():
            meanings[Constraint(key, "IS", value)] = Expression(key, "In", (value,))
        if len(spec.node_terms) == 1 and (expressions := expressions_of(spec.node_terms[0])):
            meanings |= {Constraint(e.key, e.operator, ",".join(e.values or ()) or None): e for e in expressions}
        elif spec.node_terms:
            meanings[Constraint("nodeAffinity", "ANY", _term_text(spec.node_terms))] = spec.node_terms
        hard = [term for term in spec.spread if term.when_unsatisfiable != "ScheduleAnyway"]
        for operator, terms in (("SPREAD", hard), ("NEAR", spec.affinity), ("APART", spec.anti_affinity)):
            for term in terms:
                skew = f", maxSkew {term.max_skew}" * (operator == "SPREAD")
                meanings[Constraint(term.topology_key, operator, f"{widest(term, self.namespace)}{skew}")] = term
        meanings |= {
            Constraint(key, "SHUNNED", "by running pods"): None for key in self.surroundings.existing_anti_affinity
        }
        terms = (*spec.affinity, *spec.anti_affinity)
        selects_namespaces = any(term.namespace_selector not in (None, Selector()) for term in terms)
        unjudged = {*spec.unjudged, *[reason.CONSTRAINT] * selects_namespaces}
        return replace(
            self,
            amounts=spec.amounts() if spec.containers else self.amounts,
            ports=tuple(dict.fromkeys(each.port for each in spec.host_ports())),
            keeps_ports=spec.host_network,
            constraints=(*meanings, *self.imposed),
            meanings=meanings,
            sees_all_hosts=bool(hard or terms or self.surroundings.existing_anti_affinity),
            unchecked=self.unchecked.union(unjudged, [reason.GATED] * bool(spec.gates)),
        )

    def outlook(self) -> Hashable:
        return any(each.tolerates(_CORDON) for each in self.spec.tolerations), self.spec.host_ports()

    def free(self, host: Host, resource: str) -> float:
        return host.room.amounts["*"].get(resource, 0.0)

    def refusals(self, host: Host) -> frozenset[str]:
        tolerated = host.hard_failures and any(each.tolerates(_CORDON) for each in self.spec.tolerations)
        return host.hard_failures - {reason.MAINTENANCE} if tolerated else host.hard_failures

    def missing_ports(self, host: Host) -> tuple[int, ...]:
        return tuple([each.port for each in self.spec.host_ports() if any(map(each.clashes, host.room.bound))])

    def value_of(self, host: Host, field: str) -> str | None:
        return host.name if field == "hostname" else label_of(host, field)

    def holds(self, constraint: Constraint, host: Host) -> bool | None:
        meaning = self.meanings.get(constraint)
        if isinstance(meaning, Expression):
            return meets(meaning, label_of(host, meaning.key))
        if isinstance(meaning, Taint):
            like = (replace(each, value=None) if meaning.value is None else each for each in host.taints)
            return not host.taints or meaning not in like
        if constraint.operator == "ANY":
            terms = filter(None, map(expressions_of, meaning or ()))
            return any(all(meets(each, label_of(host, each.key)) for each in term) for term in terms)
        return constraint.operator in _RELATIONS or super().holds(constraint, host)

    def taken(self, room: NodeResources, count: int) -> NodeResources:
        return with_pods(room, [RunningPod(self.name or "", self.namespace, self.manifest, self.amounts)] * count)

    def released(self, room: NodeResources, old: RunningPod) -> NodeResources:
        return without_pod(room, old)

    def newest_in(self, room: NodeResources) -> RunningPod:
        return room.pods[self.namespace][-1]

    def counting(self) -> list[Constraint]:
        return [each for each in self.constraints if each.operator in _RELATIONS or each.is_limit]

    def readings(self) -> Sequence[int]:
        """The scheduler's scores and ties pick the node. That matters for an affinity, and where rules cross."""
        own = [each for each in self.counting() if each.operator != "SHUNNED"]
        gathers = any(each.operator == "NEAR" for each in own)
        return range(_ORDERS if self.waiting > 1 and (len(own) > 1 or gathers) else 1)

    def shuffled(self, indices: list[int], reading: int) -> list[int] | None:
        return Random(reading).sample(indices, len(indices)) if reading else None

    def tallies(self, reading: int, columns: Columns) -> list[Tally]:
        relations = Relations(self, self.namespace, self.manifest.labels, self.meanings, columns)
        return [*relations.tallies(), *super().tallies(reading, columns)]

    def doubts(self, hosts: Sequence[Host], places: int) -> set[str]:
        return {reason.CONSTRAINT} if self.sees_all_hosts and any(host.guessed for host in hosts) else set()

    def hopes(self, hosts: Sequence[Host]) -> set[str]:
        priority = self.spec.priority
        pods = (pod for host in hosts for each in host.room.pods.values() for pod in each) if priority != 0 else ()
        lower = any(priority is None or (pod.manifest.spec.priority or 0) < priority for pod in pods)
        return {reason.PREEMPTION} if lower else set()

    def _unmatched(self, constraint: Constraint, hosts: Sequence[Host]) -> Expression | None:
        wanted = self.meanings.get(constraint)
        if isinstance(wanted, Expression) and wanted.operator == "In" and wanted.key != NODE_NAME and hosts:
            return None if any(self.holds(constraint, host) for host in hosts) else wanted
        return None

    def unmatched(self, hosts: Sequence[Host]) -> Iterator[str]:
        for wanted in filter(None, (self._unmatched(each, hosts) for each in self.constraints)):
            values = sorted(values_of(self, hosts, wanted.key), key=natural)
            only = f"={listed(wanted.values or (), word='or')}, only {listed(values, 6)}" if values else ""
            yield f"no node has the label {wanted.key}{only}"

    def _chooses_daemons_nodes(self, constraint: Constraint) -> bool:
        """Changing such a rule makes pods on other nodes, and does nothing for the one that waits for its own."""
        if constraint.operator == "TAINT":
            return not is_pinned(self.spec)
        return constraint.operator not in _RELATIONS

    def instead_of(self, constraint: Constraint, hosts: Sequence[Host]) -> Iterator[Edit]:
        edit, meaning = partial(Edit, "constraint", constraint), self.meanings.get(constraint)
        if self.is_per_host and self._chooses_daemons_nodes(constraint):
            return
        if isinstance(meaning, Taint) and not meaning.key.startswith(_NEVER_TOLERATED):
            yield Edit("toleration", constraint, str(meaning), Severity.RELAXATION)
        if meaning is None or isinstance(meaning, Taint):
            return
        if (wanted := self._unmatched(constraint, hosts)) and len(wanted.values or ()) == 1:
            values = values_of(self, hosts, wanted.key)
            if value := nearest(constraint.value or "", values):
                yield edit(replace(constraint, value=value), Severity.CORRECTION)
            elif not values and (
                key := nearest(wanted.key, sorted({key for host in hosts for key in host.attributes or ()}))
            ):
                yield edit(replace(constraint, field=key), Severity.CORRECTION)
        if constraint.operator == "SPREAD":
            loosest = (meaning.max_skew or 1) + min(self.waiting + self.running, 1_000)
            yield edit(_with_skew(constraint, loosest), Severity.RELAXATION)
        yield edit(None, Severity.DROP)

    def milder(self, edit: Edit) -> list[Edit]:
        plan = self.rollout or self.on_change
        if plan and edit.what == "upgrade_strategy":
            key, most = edit.new
            return [edit._replace(new=(key, count)) for count in range(most, plan.unavailable, -1)] or [edit]
        if (edit.what, edit.severity) != ("constraint", Severity.RELAXATION):
            return [edit]
        skews = range(skew_of(edit.new), skew_of(edit.old), -1)
        return [edit._replace(new=_with_skew(edit.new, skew)) for skew in skews]

    def levers(self, hosts: Sequence[Host]) -> Iterator[list[Edit]]:
        plan = self.rollout or self.on_change
        if plan and plan.old and "/deployment/" in (self.name or "") and plan.unavailable < len(plan.old):
            old = "maxUnavailable", self.manifest.unavailable
            counts = dict.fromkeys((plan.unavailable + 1, self.waiting + self.running))
            yield [Edit("upgrade_strategy", old, ("maxUnavailable", count), Severity.UPGRADE) for count in counts]

    def edited(self, edit: Edit) -> Self:
        if edit.what == "quota" or not self.spec.containers:
            return super().edited(edit)
        if edit.what == "upgrade_strategy":
            now, later = (plan and replace(plan, unavailable=edit.new[1]) for plan in (self.rollout, self.on_change))
            return replace(self, rollout=now, on_change=later)
        labels = self.manifest.labels
        labels = {**labels, TEMPLATE_HASH: NEW_HASH} if labels and TEMPLATE_HASH in labels else labels
        spec = respelt(self.spec, edit, self.meanings.get(edit.old) if isinstance(edit.old, Constraint) else None)
        app = replace(self, manifest=replace(self.manifest, spec=spec, labels=labels))
        return (replace(app, rollout=self.on_change, running=0) if self.on_change else app).compiled()


def _with_skew(constraint: Constraint, skew: int) -> Constraint:
    return replace(constraint, value=f"{(constraint.value or '').rpartition(' ')[0]} {skew}")
