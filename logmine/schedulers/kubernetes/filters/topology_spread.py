"""A topology spread constraint keeps the numbers of pods in its domains within `maxSkew` of each other."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.pods import PodSpec, PodTerm
from logmine.placement.counters import RuleCounter, TopologyCounter
from logmine.placement.edits import Edit, Severity, swapped
from logmine.placement.filters import CAN_CROWD
from logmine.placement.request import Nodes
from logmine.placement.rules import Rule, RuleSet
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest
from logmine.schedulers.kubernetes.filters.node_affinity import NodeAffinity
from logmine.schedulers.kubernetes.filters.taints import TaintRule
from logmine.schedulers.kubernetes.filters.topology import (
    NO_DOMAIN,
    TermRule,
    count_by_domain,
    domains_of,
    selected_pods,
    terms_to_patch,
)
from logmine.schedulers.kubernetes.selectors import pods_of
from logmine.schedulers.shared.filters import CORDON

_LARGEST_RAISE = 1_000


class TopologySpread(TermRule, frozen=True):
    @property
    def max_skew(self) -> int:
        return self.term.max_skew or 1

    def with_max_skew(self, skew: int) -> "TopologySpread":
        return replace(self, term=replace(self.term, max_skew=skew))

    def as_constraint(self) -> Constraint:
        policy = ", nodeTaintsPolicy Honor" if self.term.node_taints_policy == "Honor" else ""
        return Constraint(self.term.topology_key, "SPREAD", f"{self.selected}, maxSkew {self.max_skew}{policy}")

    def describe(self) -> str:
        return f"the spread by {self.term.topology_key} ({self.selected}, maxSkew {self.max_skew})"


class SkewCounter(TopologyCounter):
    """There are so many eligible `domains`, and `running` has those that are not empty.

    With `matches_self`, the new pod adds to the skew that judges it. With `counts_self`, it is counted afterwards.
    """

    keeps_domains_open = True

    def __init__(
        self, running: Mapping[str, int], domains: int, term: PodTerm, matches_self: bool, counts_self: bool
    ) -> None:
        super().__init__(running)
        self._max_skew = term.max_skew or 1
        self._own = 1 if matches_self else 0
        self._counts_self = counts_self
        # With fewer domains than `minDomains`, the smallest count is taken to be 0.
        self._has_too_few = domains < (term.min_domains or 1)
        # How many domains have each count.
        self._levels = Counter(running.values())
        if domains > len(running):
            self._levels[0] = domains - len(running)
        self._smallest = 0 if self._has_too_few else min(self._levels)

    def allows(self, domain: str) -> bool:
        return self.counts.get(domain, 0) + self._own - self._smallest <= self._max_skew and domain != NO_DOMAIN

    def refused(self, domains: Sequence[str]) -> Collection[str]:
        most = self._smallest + self._max_skew - self._own
        if most < 0:
            return set(domains)
        return {NO_DOMAIN, *(domain for domain, count in self.counts.items() if count > most)}

    def add(self, domain: str) -> None:
        if not self._counts_self:
            return
        super().add(domain)
        self._levels[self.counts[domain]] += 1
        self._levels[self.counts[domain] - 1] -= 1
        if not self._has_too_few and self._levels[self._smallest] <= 0:
            self._smallest += 1


def _eligible_domains(term: PodTerm, rules: RuleSet, nodes: Nodes) -> list[str]:
    """Return the domain of each node whose pods count, and `NO_DOMAIN` for the others.

    A full node counts, and by default so does a tainted one.
    """
    honours_taints, honours_affinity = term.node_taints_policy == "Honor", term.node_affinity_policy != "Ignore"
    keys = tuple([rule.term.topology_key for rule in rules.counted if isinstance(rule, TopologySpread)])
    honoured = tuple(
        rule
        for rule in rules.all
        if (honours_taints and isinstance(rule, TaintRule))
        or (honours_affinity and isinstance(rule, NodeAffinity.rule_types))
    )

    def domain(host: Host) -> str:
        labels = host.attributes or {}
        if not (all(key in labels for key in keys) and all(rule.check(host) for rule in honoured)):
            return NO_DOMAIN
        if honours_taints and any(each.key == CORDON for each in host.taints) and host.hard_failures - rules.exemptions:
            return NO_DOMAIN
        return labels[term.topology_key]

    return nodes.column(("eligible", term.topology_key, keys, honoured, honours_taints, rules.exemptions), domain)


def _counter(app: PodRequest, rule: TopologySpread, rules: RuleSet, nodes: Nodes) -> RuleCounter:
    namespace, labels = app.namespace, app.manifest.labels
    matched = pods_of(rule.term, namespace, labels)
    # An empty selector counts no pod, though it matches this one.
    counted = matched if matched.expressions else matched._replace(expressions=None)
    eligible = _eligible_domains(rule.term, rules, nodes)
    pods = [(index, pod) for index, pod in selected_pods(nodes, counted) if not pod.manifest.terminating]
    domains = set(eligible)
    if app.drained and (rule.term.node_taints_policy != "Honor" or reason.MAINTENANCE in rules.exemptions):
        domains.update(_eligible_domains(rule.term, rules, app.drained))
    domains.discard(NO_DOMAIN)
    matches_self, counts_self = matched.include(namespace, labels), counted.include(namespace, labels)
    counter = SkewCounter(count_by_domain(eligible, pods), len(domains), rule.term, matches_self, counts_self)
    return RuleCounter(rule, counter, domains_of(nodes, rule.term.topology_key))


class PodTopologySpread(PodFilter):
    rule_types = (TopologySpread,)

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        for term in app.spec.spread:
            if term.when_unsatisfiable != "ScheduleAnyway":
                yield TopologySpread(term, app.namespace)

    def counters(self, app: PodRequest, rules: RuleSet, nodes: Nodes, variant: Any) -> list[RuleCounter]:
        return [_counter(app, rule, rules, nodes) for rule in rules.counted if isinstance(rule, TopologySpread)]

    def is_reported_as(self, constraint: Constraint) -> bool:
        return constraint.operator == "SPREAD"

    def relaxations(self, app: PodRequest, rule: TopologySpread, nodes: Nodes) -> Iterator[Edit]:
        if rule.term.node_taints_policy != "Honor" and any(host.taints for host in nodes.hosts):
            honouring = replace(rule, term=replace(rule.term, node_taints_policy="Honor"))
            yield Edit(self, "constraint", rule, honouring, Severity.RELAXATION)
        loosest = rule.max_skew + min(app.waiting + app.running, _LARGEST_RAISE)
        yield Edit(self, "constraint", rule, rule.with_max_skew(loosest), Severity.RELAXATION)
        yield Edit(self, "constraint", rule, None, Severity.DROP)

    def milder(self, app: PodRequest, edit: Edit) -> list[Edit]:
        if edit.new is None or edit.new.max_skew == edit.old.max_skew:
            return [edit]
        skews = range(edit.new.max_skew, edit.old.max_skew, -1)
        return [edit._replace(new=edit.old.with_max_skew(skew)) for skew in skews]

    def edit_spec(self, spec: PodSpec, edit: Edit) -> PodSpec:
        return replace(spec, spread=swapped(spec.spread, edit.old.term, edit.new.term if edit.new else None))

    def describe_edit(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        if edit.new is None:
            return super().describe_edit(edit, before, after)
        key = edit.old.term.topology_key
        if edit.new.max_skew == edit.old.max_skew:
            return f"set nodeTaintsPolicy of the spread by {key} to Honor, so that nodes it cannot use do not count"
        return f"raise maxSkew of the spread by {key} from {edit.old.max_skew} to {edit.new.max_skew}"

    def caution(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        return CAN_CROWD

    def patch(self, edit: Edit, before: PodRequest, after: PodRequest) -> dict[str, Any] | None:
        terms = terms_to_patch(before, after.spec, "spread")
        if terms is None:
            return None
        return {"topologySpreadConstraints": [*terms, {"$patch": "replace"}] if terms else None}
