"""Required pod affinity and anti-affinity: the pod's own, and that of the pods which already run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.objects import Namespace
from logmine.model.pods import PodSpec, PodTerm, RunningPod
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
    count_by_domain,
    domains_of,
    selected_pods,
    terms_to_patch,
)
from logmine.schedulers.kubernetes.selectors import (
    LabelSet,
    Namespaces,
    Pods,
    SelectorIndex,
    picks_namespaces,
    pods_of,
    required_labels,
    unmerged,
)


class PodAffinity(TermRule, frozen=True):
    def as_constraint(self) -> Constraint:
        return Constraint(self.term.topology_key, "NEAR", str(self.selected))

    def describe(self) -> str:
        return f"the pod affinity by {self.term.topology_key} ({self.selected})"


class PodAntiAffinity(TermRule, frozen=True):
    @property
    def is_limit(self) -> bool:
        return True

    def as_constraint(self) -> Constraint:
        return Constraint(self.term.topology_key, "APART", str(self.selected))

    def describe(self) -> str:
        return f"the pod anti-affinity by {self.term.topology_key} ({self.selected})"


class ExistingAntiAffinity(TopologyRule, frozen=True):
    """The anti-affinities of running pods that have this topology key."""

    topology_key: str

    @property
    def is_limit(self) -> bool:
        return True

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

    @property
    def ties_hosts(self) -> bool:
        return self._may_be_first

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

    @property
    def ties_hosts(self) -> bool:
        return self._matches_self and not self.per_host

    def refused(self, domains: Sequence[str]) -> Collection[str]:
        return self.counts

    def add(self, domain: str) -> None:
        if self._matches_self and domain != NO_DOMAIN:
            super().add(domain)


def _namespaces(app: PodRequest) -> Namespaces | None:
    return app.objects.named(Namespace) if app.objects.knows(Namespace) else None


def _matching_by_domain(nodes: Nodes, topology_key: str, first: Pods, *others: Pods) -> dict[str, int]:
    """Count the pods that are in every selection."""
    pods = selected_pods(nodes, first)
    for selection in others:
        pods = [(index, pod) for index, pod in pods if selection.include(pod.namespace, pod.manifest.labels)]
    return count_by_domain(domains_of(nodes, topology_key), pods)


def _shunned_labels(pod: RunningPod) -> list[LabelSet]:
    """Return sets of labels, of which another pod must have one for an anti-affinity of this one to select it."""
    found = []
    for term in pod.manifest.spec.anti_affinity:
        if selector := unmerged(term).label_selector:
            found += required_labels(selector)
    return found


def _has_pod_that_picks_namespaces(host: Host) -> bool:
    pods = host.room.existing_anti_affinity
    return any(picks_namespaces(term) for pod in pods for term in pod.manifest.spec.anti_affinity)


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
    spaces, index = _namespaces(app), nodes.pod_index("shunned labels", _shunned_labels)

    def shuns(pod: RunningPod) -> bool:
        terms = [term for term in pod.manifest.spec.anti_affinity if term.topology_key == key]
        return any(
            pods_of(each, pod.namespace, pod.manifest.labels, spaces).include(namespace, labels) for each in terms
        )

    candidates = [pair for keys in index.tag_keys() for pair in index.find(keys, tuple(map((labels or {}).get, keys)))]
    # A workload's pods mostly share one manifest, which is judged once.
    domains, verdicts = domains_of(nodes, key), {}
    for _, pod in candidates:
        if (kind := (id(pod.manifest), pod.namespace)) not in verdicts:
            verdicts[kind] = shuns(pod)
    running = count_by_domain(
        domains, [(at, pod) for at, pod in candidates if verdicts[id(pod.manifest), pod.namespace]]
    )
    return RuleCounter(rule, AntiAffinityCounter(running, key, matches_self=False), domains)


class InterPodAffinity(PodFilter):
    rule_types = (PodAffinity, PodAntiAffinity, ExistingAntiAffinity)

    def unknowns_that_may_help(self, app: PodRequest, nodes: Nodes) -> Iterator[str]:
        may_be_shunned = app.surroundings.existing_anti_affinity and _namespaces(app) is None
        if may_be_shunned and any(nodes.usage_column("picks namespaces", _has_pod_that_picks_namespaces)):
            yield reason.CONSTRAINT

    def conflicts(self, apps: Sequence[PodRequest]) -> Iterator[tuple[PodRequest, PodRequest, str]]:
        terms = SelectorIndex[tuple[PodRequest, PodTerm]]()
        for app in apps:
            for term in app.spec.anti_affinity:
                if selector := unmerged(term).label_selector:
                    terms.add(selector, (app, term))
        for other in apps:
            for app, term in terms.candidates(other.manifest.labels):
                if app is other:
                    continue
                selection = pods_of(term, app.namespace, app.manifest.labels, _namespaces(app))
                if selection.include(other.namespace, other.manifest.labels):
                    yield app, other, term.topology_key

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
