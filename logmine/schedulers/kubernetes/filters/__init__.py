"""Kubernetes' placement rules, in the order in which kube-scheduler runs them."""

from collections import Counter
from collections.abc import Sequence

from logmine.model import reasons as reason
from logmine.model.needs import Constraint
from logmine.model.words import listed
from logmine.placement import default_filters
from logmine.placement.default_filters import describe_reported
from logmine.placement.failures import NodeFailure, nearest_misses, unmeasured_shortages
from logmine.placement.filters import Filter, rule_out
from logmine.placement.request import Request
from logmine.schedulers.shared.quantities import POD_NAMES, quantity

_OF_OPERATOR = {"SPREAD": "the spread by", "NEAR": "the pod affinity by", "APART": "the pod anti-affinity by"}


def in_words(constraint: Constraint) -> str:
    field, operator, value = constraint.field, constraint.operator, constraint.value or ""
    if operator == "TAINT" and ":" in value:
        return f"the taint {field}{'' if value[0] == ':' else '='}{value}"
    if operator in ("TAINT", "AFFINITY", "ANTI_AFFINITY") or (operator == "SPREAD" and not value):
        return describe_reported(constraint)
    if operator in ("IS", "ANY"):
        return f"nodeSelector {field}={value}" if operator == "IS" else f"the node affinity {value}"
    if operator == "SHUNNED":
        return f"a running pod's anti-affinity by {field}"
    if operator in _OF_OPERATOR:
        return f"{_OF_OPERATOR[operator]} {field} ({value})"
    return f"the constraint {constraint}" if constraint.is_limit else f"the node affinity {constraint}"


def _kind(constraint: Constraint) -> str:
    if constraint.operator in ("TAINT", "SPREAD"):
        return constraint.operator
    if constraint.operator in ("NEAR", "APART", "SHUNNED", "ANTI_AFFINITY") or constraint.is_limit:
        return "POD"
    return "POD" if (constraint.field, constraint.operator) == ("pod", "AFFINITY") else "NODE"


class Rules(Filter[Request]):
    def __init__(self, cause: str, kind: str) -> None:
        self.cause, self._kind = cause, kind

    def refuses(self, app: Request, failure: NodeFailure) -> bool:
        return any(_kind(each) == self._kind for each in failure.constraints)

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        failed = Counter(each for failure in failures for each in failure.constraints if _kind(each) == self._kind)
        rules = [in_words(each) for each, _ in failed.most_common()]
        if self._kind == "TAINT":
            return f"{self.nodes_have(failures)} {listed(rules, 2, 'or')}"
        return rule_out(rules, self.nodes(failures))


class Resources(default_filters.Resources):
    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        parts = []
        for name, (short, node) in nearest_misses(failures).items():
            most = "none free"
            if short.offered and short.offered > 0:
                most = f"at most {quantity(name, short.offered)} free" + (f" on {node}" if node else "")
            need = "" if short.needed is None else f"needs {quantity(name, short.needed)}, "
            parts.append(f"{POD_NAMES.get(name, name)} ({need}{most})")
        parts += [POD_NAMES[name] for name in unmeasured_shortages(failures)]
        return f"{self.nodes_have(failures)} too little {listed(parts) or 'room'}"


class DeviceClaims(Filter[Request]):
    cause = "other"
    reasons = frozenset({reason.DEVICE_CLAIM})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"its device claims cannot be allocated on {self.nodes(failures)}"


FILTERS = (
    default_filters.Cordon(),
    Rules("taint", "TAINT"),
    Rules("constraint", "NODE"),
    default_filters.HostPorts(),
    Resources(),
    default_filters.Volumes(),
    DeviceClaims(),
    Rules("constraint", "SPREAD"),
    Rules("constraint", "POD"),
)
