"""Required pod affinity and anti-affinity: the pod's own, and that of the pods which already run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.objects import Namespace
from logmine.model.pods import PodSpec
from logmine.placement.counters import InstanceLimit, RuleCounter, TopologyCounter
from logmine.placement.edits import Edit, Severity, swapped
from logmine.placement.filters import CAN_CROWD
from logmine.placement.request import Nodes
from logmine.placement.rules import Rule, RuleSet, Unverifiable
from logmine.schedulers.kubernetes.filters.base import REQUIRED, PodFilter, PodRequest
from logmine.schedulers.kubernetes.filters.topology import (
    NO_DOMAIN,
    TermRule,
    TopologyRule,
    domains_of,
    sum_by_domain,
    terms_to_patch,
)
from logmine.schedulers.kubernetes.selectors import Namespaces, Pods, picks_namespaces, pods_of


class PodAffinity(TermRule, frozen=True):
    def as_constraint(self) -> Constraint:
        return Constraint(self.term.topology_key, "NEAR", str(self.selected))

    def describe(self) -> str:
        return f"the pod affinity by {self.term.topology_key} ({self.selected})"


class PodAntiAffinity(TermRule, frozen=True):
    def as_constraint(self) -> Constraint:
        return Constraint(self.term.topology_key, "APART", str(self.selected))

    def describe(self) -> str:
        return f"the pod anti-affinity by {self.term.topology_key} ({self.selected})"


class ExistingAntiAffinity(TopologyRule, frozen=True):
    """The anti-affinities of running pods that have this topology key."""

    topology_key: str

    def as_constraint(self) -> Constraint:
        return Constraint(self.topology_key, "SHUNNED", "by running pods")

    def describe(self) -> str:
        return f"a running pod's anti-affinity by {self.topology_key}"


class AffinityCounter(TopologyCounter):
    """With `may_be_first`, no pod matches yet and this one does, so the first may go anywhere."""

    def __init__(self, running: Mapping[str, int], may_be_first: bool) -> None:
        super().__init__(running)
        self._may_be_first = may_be_first

    def allows(self, domain: str) -> bool:
        return (domain in self.counts or self._may_be_first) and domain != NO_DOMAIN

    def add(self, domain: str) -> None:
        super().add(domain)
        self._may_be_first = False


class AntiAffinityCounter(InstanceLimit):
    """With `matches_self`, each new pod is among those that the next must keep away from."""

    def __init__(self, running: Mapping[str, int], topology_key: str, matches_self: bool) -> None:
        super().__init__(running, 1, per_host=matches_self and topology_key == "kubernetes.io/hostname")
        self._matches_self = matches_self

    def allows(self, domain: str) -> bool:
        return domain not in self.counts

    def add(self, domain: str) -> None:
        if self._matches_self and domain != NO_DOMAIN:
            super().add(domain)


def _namespaces(app: PodRequest) -> Namespaces | None:
    return app.objects.named(Namespace) if app.objects.knows(Namespace) else None


def _count_matching(selections: Sequence[Pods], host: Host) -> int:
    """Count the node's pods that are in every selection."""
    pods = selections[0].on(host)
    for selection in selections[1:]:
        pods = [pod for pod in pods if selection.include(pod.namespace, pod.manifest.labels)]
    return len(pods)


def _matching_by_domain(nodes: Nodes, topology_key: str, *selections: Pods) -> Counter[str]:
    counts = nodes.usage_column(("matching", selections), partial(_count_matching, selections))
    return sum_by_domain(domains_of(nodes, topology_key), counts)


def _affinity_counters(app: PodRequest, rules: Sequence[PodAffinity], nodes: Nodes) -> Iterator[RuleCounter]:
    """Yield a counter for each term of its affinity. A pod counts only if it matches every term."""
    namespace, labels = app.namespace, app.manifest.labels
    selections = [pods_of(rule.term, namespace, labels, _namespaces(app)) for rule in rules]
    running = [_matching_by_domain(nodes, rule.term.topology_key, *selections) for rule in rules]
    may_be_first = not any(running) and all(each.include(namespace, labels) for each in selections)
    for rule, counts in zip(rules, running, strict=True):
        yield RuleCounter(rule, AffinityCounter(counts, may_be_first), domains_of(nodes, rule.term.topology_key))


def _anti_affinity_counter(app: PodRequest, rule: PodAntiAffinity, nodes: Nodes) -> RuleCounter:
    key, selection = rule.term.topology_key, pods_of(rule.term, app.namespace, app.manifest.labels, _namespaces(app))
    matches_self = selection.include(app.namespace, app.manifest.labels)
    counter = AntiAffinityCounter(_matching_by_domain(nodes, key, selection), key, matches_self)
    return RuleCounter(rule, counter, domains_of(nodes, key))


def _existing_counter(app: PodRequest, rule: ExistingAntiAffinity, nodes: Nodes) -> RuleCounter:
    key, namespace, labels = rule.topology_key, app.namespace, app.manifest.labels
    spaces = _namespaces(app)

    def count_terms(host: Host) -> int:
        return sum(
            term.topology_key == key
            and pods_of(term, pod.namespace, pod.manifest.labels, spaces).include(namespace, labels)
            for pod in host.room.existing_anti_affinity
            for term in pod.manifest.spec.anti_affinity
        )

    domains = domains_of(nodes, key)
    counts = nodes.usage_column(("existing anti-affinity", key, namespace, str(labels)), count_terms)
    return RuleCounter(rule, AntiAffinityCounter(sum_by_domain(domains, counts), key, matches_self=False), domains)


class InterPodAffinity(PodFilter):
    rule_types = (PodAffinity, PodAntiAffinity, ExistingAntiAffinity)

    def unknowns_that_may_help(self, app: PodRequest, nodes: Nodes) -> Iterator[str]:
        if app.surroundings.existing_anti_affinity and _namespaces(app) is None:
            pods = (pod for host in nodes.hosts for pod in host.room.existing_anti_affinity)
            if any(picks_namespaces(term) for pod in pods for term in pod.manifest.spec.anti_affinity):
                yield reason.CONSTRAINT

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        spec = app.spec
        for term in spec.affinity:
            yield PodAffinity(term, app.namespace)
        for term in spec.anti_affinity:
            yield PodAntiAffinity(term, app.namespace)
        yield from map(ExistingAntiAffinity, app.surroundings.existing_anti_affinity)
        if _namespaces(app) is None and any(map(picks_namespaces, (*spec.affinity, *spec.anti_affinity))):
            yield Unverifiable(reason.CONSTRAINT)

    def counters(self, app: PodRequest, rules: RuleSet, nodes: Nodes, variant: Any) -> Iterator[RuleCounter]:
        if app.spec.affinity:
            yield from _affinity_counters(app, [each for each in rules.counted if isinstance(each, PodAffinity)], nodes)
        for rule in rules.counted:
            if isinstance(rule, PodAntiAffinity):
                yield _anti_affinity_counter(app, rule, nodes)
            elif isinstance(rule, ExistingAntiAffinity):
                yield _existing_counter(app, rule, nodes)

    def is_reported_as(self, constraint: Constraint) -> bool:
        return constraint.field == "pod" and constraint.operator in ("AFFINITY", "ANTI_AFFINITY")

    def relaxations(self, app: PodRequest, rule: Rule, nodes: Nodes) -> Iterator[Edit]:
        if isinstance(rule, TermRule):
            yield Edit(self, "constraint", rule, None, Severity.DROP)

    def edit_spec(self, spec: PodSpec, edit: Edit) -> PodSpec:
        if isinstance(edit.old, PodAffinity):
            return replace(spec, affinity=swapped(spec.affinity, edit.old.term, None))
        return replace(spec, anti_affinity=swapped(spec.anti_affinity, edit.old.term, None))

    def caution(self, edit: Edit, before: PodRequest, after: PodRequest) -> str | None:
        return CAN_CROWD if isinstance(edit.old, PodAntiAffinity) else super().caution(edit, before, after)

    def patch(self, edit: Edit, before: PodRequest, after: PodRequest) -> dict[str, Any] | None:
        is_affinity = isinstance(edit.old, PodAffinity)
        terms = terms_to_patch(before, after.spec, "affinity" if is_affinity else "anti_affinity")
        if terms is None:
            return None
        return {"affinity": {"podAffinity" if is_affinity else "podAntiAffinity": {REQUIRED: terms or None}}}
