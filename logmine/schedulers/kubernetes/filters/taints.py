"""A node's taint keeps away the pods that do not tolerate it."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.pods import PodSpec, Taint, Toleration
from logmine.model.words import listed
from logmine.placement.edits import Edit, Severity
from logmine.placement.failures import NodeFailure
from logmine.placement.filters import USES_TAINTED_NODES
from logmine.placement.request import Nodes
from logmine.placement.rules import PASS, Outcome, Rule
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest
from logmine.schedulers.kubernetes.health import AILMENTS
from logmine.schedulers.kubernetes.selectors import is_pinned

# Kubernetes sets these itself, on a node that is unwell or is one of its own.
_NEVER_TOLERATED = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node-role.kubernetes.io/",
    "ToBeDeleted",
)
# The tolerations that admission gives to a pod, and those that the controller gives to a daemon's.
_ADDED_TO_PODS = {(f"node.kubernetes.io/{name}", "NoExecute") for name in ("not-ready", "unreachable")}
_ADDED_SECONDS = 300
ADDED_TO_DAEMONS = _ADDED_TO_PODS | {
    (f"node.kubernetes.io/{name}", "NoSchedule")
    for name in ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "network-unavailable")
}


class TaintRule(Rule, frozen=True):
    # A value of None stands for any that none of these `exceptions` tolerates.
    taint: Taint
    exceptions: tuple[Toleration, ...] = ()

    def check(self, host: Host) -> Outcome:
        if not host.taints:
            return PASS
        if self.taint.value is not None:
            return self.taint not in host.taints
        alike = [each for each in host.taints if (each.key, each.effect) == (self.taint.key, self.taint.effect)]
        return all(any(own.tolerates(each) for own in self.exceptions) for each in alike)

    def as_constraint(self) -> Constraint:
        return Constraint(self.taint.key, "TAINT", f"{self.taint.value or ''}:{self.taint.effect}")


class UntoleratedTaint(TaintRule, frozen=True):
    def describe(self) -> str:
        return f"the taint {self.taint}"


def untolerated(app: PodRequest) -> Iterator[tuple[Taint, tuple[Toleration, ...]]]:
    """Yield each taint of the cluster that the app does not tolerate, and its tolerations of some of its values."""
    tolerations = app.spec.tolerations
    for taint in app.surroundings.taints:
        if taint.value is not None and not any(each.tolerates(taint) for each in tolerations):
            yield taint, ()
        elif taint.value is None and not any(
            each.operator == "Exists" and each.tolerates(taint) for each in tolerations
        ):
            yield taint, tuple(each for each in tolerations if each.key == taint.key)


class TaintToleration(PodFilter):
    cause = "taint"
    rule_types = (UntoleratedTaint,)

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        return (UntoleratedTaint(taint, own) for taint, own in untolerated(app) if taint.key not in AILMENTS)

    def is_reported_as(self, constraint: Constraint) -> bool:
        return constraint.operator == "TAINT"

    def describe(self, app: PodRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_have(failures)} {listed(self.failed_rules(failures), 2, 'or')}"

    def relaxations(self, app: PodRequest, rule: UntoleratedTaint, nodes: Nodes) -> Iterator[Edit]:
        # For a daemon, that would make pods on other nodes, and do nothing for one that waits for its own.
        if app.is_per_host and not is_pinned(app.spec):
            return
        if not rule.taint.key.startswith(_NEVER_TOLERATED):
            yield Edit(self, "toleration", rule, rule.taint, Severity.RELAXATION)

    def edit_spec(self, spec: PodSpec, edit: Edit) -> PodSpec:
        taint = edit.new
        toleration = Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)
        return replace(spec, tolerations=(*spec.tolerations, toleration))

    def json_values(self, edit: Edit, before: PodRequest, after: PodRequest) -> tuple[Any, Any]:
        return None, str(edit.new)

    def describe_edit(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        return f"tolerate {edit.old.describe()}, which sets nodes aside"

    def caution(self, edit: Edit, before: PodRequest, after: PodRequest) -> str:
        return USES_TAINTED_NODES

    def patch(self, edit: Edit, before: PodRequest, after: PodRequest) -> dict[str, Any]:
        added = after.spec.tolerations[len(before.spec.tolerations) :]
        return {"tolerations": (*_own_tolerations(before), *added)}


def _own_tolerations(app: PodRequest) -> tuple[Toleration, ...]:
    """Return the tolerations of the object that is patched, without those that Kubernetes adds to each pod."""
    if app.kind == "pod":
        return app.spec.tolerations
    if app.template:
        return app.template.tolerations
    return tuple(each for each in app.spec.tolerations if not _is_added(each, app.is_per_host))


def _is_added(toleration: Toleration, is_daemon: bool) -> bool:
    if toleration.operator != "Exists":
        return False
    if is_daemon:
        return (toleration.key, toleration.effect) in ADDED_TO_DAEMONS
    return (toleration.key, toleration.effect) in _ADDED_TO_PODS and toleration.toleration_seconds == _ADDED_SECONDS
