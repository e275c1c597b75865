"""A node must have the labels that the pod's `nodeSelector` and its required node affinity ask for."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.objects import RuntimeClass
from logmine.model.pods import Expression, NodeTerm, PodSpec
from logmine.model.words import listed, natural
from logmine.placement.edits import Edit, Severity, swapped
from logmine.placement.failures import NodeFailure
from logmine.placement.request import Nodes
from logmine.placement.rules import Outcome, Rule, Unverifiable
from logmine.placement.spelling import nearest
from logmine.schedulers.kubernetes.filters.base import REQUIRED, PodFilter, PodRequest
from logmine.schedulers.kubernetes.selectors import NODE_NAME, expressions_of, is_pinned, label_of, meets


class LabelRule(Rule, frozen=True):
    expression: Expression

    def check(self, host: Host) -> Outcome:
        return meets(self.expression, label_of(host, self.expression.key))

    @property
    def value(self) -> str:
        return ",".join(self.expression.values or ())


class NodeSelectorLabel(LabelRule, frozen=True):
    """One entry of `nodeSelector`."""

    def as_constraint(self) -> Constraint:
        return Constraint(self.expression.key, "IS", self.value)

    def describe(self) -> str:
        return f"nodeSelector {self.expression.key}={self.value}"


class AffinityExpression(LabelRule, frozen=True):
    """One expression of a node affinity that has a single term."""

    def as_constraint(self) -> Constraint:
        return Constraint(self.expression.key, self.expression.operator, self.value or None)

    def describe(self) -> str:
        if (self.expression.key, self.expression.operator) == (NODE_NAME, "In"):
            return f"its tie to {listed(self.expression.values or (), 3, 'or')}"
        return f"the node affinity {self.expression}"


class AffinityTerms(Rule, frozen=True):
    """A node affinity of several terms, of which a node must meet one. An empty term meets no node."""

    terms: tuple[tuple[Expression, ...], ...]

    def check(self, host: Host) -> Outcome:
        return any(all(meets(each, label_of(host, each.key)) for each in term) for term in self.terms if term)

    def _text(self) -> str:
        return " or ".join(f"({' and '.join(map(str, term))})" for term in self.terms)

    def as_constraint(self) -> Constraint:
        return Constraint("nodeAffinity", "ANY", self._text())

    def describe(self) -> str:
        return f"the node affinity {self._text()}"


def is_unselected(failure: NodeFailure) -> bool:
    """Return whether the pod does not select the node, so that a passing trouble of the node does not matter."""
    return any(isinstance(rule, LabelRule | AffinityTerms) for rule in failure.rules)


def _values(nodes: Nodes, key: str) -> list[str]:
    values = {label_of(host, key) for host in nodes.hosts}
    return sorted(value for value in values if value is not None)


def _matches_nothing(rule: LabelRule, nodes: Nodes) -> bool:
    """Return whether it asks for a label or a value that no node has."""
    asks_for_label = rule.expression.operator == "In" and rule.expression.key != NODE_NAME
    return asks_for_label and bool(nodes.hosts) and not any(map(rule.check, nodes.hosts))


def _corrected(wanted: Expression, nodes: Nodes) -> Expression | None:
    """Return the expression with a misspelt key or value put right, if it has one."""
    if not wanted.values or len(wanted.values) > 1:
        return None
    values = _values(nodes, wanted.key)
    if values:
        value = nearest(wanted.values[0], values)
        return replace(wanted, values=(value,)) if value else None
    key = nearest(wanted.key, sorted({key for host in nodes.hosts for key in host.attributes or ()}))
    return replace(wanted, key=key) if key else None


def _is_injected(rule: NodeSelectorLabel, app: PodRequest) -> bool:
    """Return whether the label was put in when the pod was made, so that no change of its template removes it."""
    runtime = app.objects.named(RuntimeClass).get(app.spec.runtime_class or "")
    if runtime and rule.expression.key in (runtime.node_selector or {}):
        return True
    if app.template:
        return rule.expression.key not in (app.template.node_selector or {})
    return bool(app.spec.runtime_class and not runtime)


class NodeAffinity(PodFilter):
    rule_types = (LabelRule, AffinityTerms)

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        spec = app.spec
        for key, value in (spec.node_selector or {}).items():
            yield NodeSelectorLabel(Expression(key, "In", (value,)))
        terms = tuple([tuple(expressions_of(term)) for term in spec.node_terms])
        if len(terms) == 1 and terms[0]:
            yield from map(AffinityExpression, terms[0])
        elif terms:
            yield AffinityTerms(terms)
        # A pod's description leaves out its affinities.
        if reason.CONSTRAINT in spec.unjudged:
            yield Unverifiable(reason.CONSTRAINT)

    def is_reported_as(self, constraint: Constraint) -> bool:
        return (constraint.field, constraint.operator) == ("node", "AFFINITY")

    def unmatched(self, app: PodRequest, nodes: Nodes) -> Iterator[str]:
        for rule in app.rules.checked:
            if isinstance(rule, LabelRule) and _matches_nothing(rule, nodes):
                wanted = rule.expression
                values = sorted(_values(nodes, wanted.key), key=natural)
                only = f"={listed(wanted.values or (), word='or')}, only {listed(values, 6)}" if values else ""
                yield f"no node has the label {wanted.key}{only}"

    def relaxations(self, app: PodRequest, rule: Rule, nodes: Nodes) -> Iterator[Edit]:
        # For a daemon, that would make pods on other nodes, and do nothing for one that waits for its own.
        if app.is_per_host or (isinstance(rule, NodeSelectorLabel) and _is_injected(rule, app)):
            return
        if isinstance(rule, LabelRule) and _matches_nothing(rule, nodes):
            corrected = _corrected(rule.expression, nodes)
            if corrected:
                yield Edit(self, "constraint", rule, replace(rule, expression=corrected), Severity.CORRECTION)
        yield Edit(self, "constraint", rule, None, Severity.DROP)

    def edit_spec(self, spec: PodSpec, edit: Edit) -> PodSpec:
        if isinstance(edit.old, AffinityTerms):
            return replace(spec, node_terms=())
        old, new = edit.old.expression, edit.new.expression if edit.new else None
        if isinstance(edit.old, NodeSelectorLabel):
            selector = {key: value for key, value in (spec.node_selector or {}).items() if key != old.key}
            if new:
                selector[new.key] = edit.new.value
            return replace(spec, node_selector=selector)
        [term] = spec.node_terms
        fields = tuple(each for each in term.match_fields or () if replace(each, key=NODE_NAME) != old)
        term = NodeTerm(swapped(term.match_expressions or (), old, new) or None, fields or None)
        return replace(spec, node_terms=(term,) if expressions_of(term) else ())

    def describe_edit(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        if edit.new is None:
            return super().describe_edit(edit, before, after)
        key = edit.new.expression.key
        return f"{edit.old.describe()} → {edit.new.value if key == edit.old.expression.key else key}"

    def patch(self, edit: Edit, before: PodRequest, after: PodRequest) -> dict[str, Any] | None:
        if isinstance(edit.old, NodeSelectorLabel):
            return _selector_patch(before, after.spec)
        # A pod's affinity for one node may stand for a `nodeName`, and hide the real affinity.
        if is_pinned(before.spec) or (before.template and before.template.node_terms != before.spec.node_terms):
            return None
        terms = {"nodeSelectorTerms": after.spec.node_terms} if after.spec.node_terms else None
        return {"affinity": {"nodeAffinity": {REQUIRED: terms}}}


def _selector_patch(before: PodRequest, after: PodSpec) -> dict[str, Any] | None:
    old, new = before.spec.node_selector or {}, after.node_selector or {}
    removed = old.items() - new.items()
    if before.template and not removed <= (before.template.node_selector or {}).items():
        return None
    return {"nodeSelector": {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}}
