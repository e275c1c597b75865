"""The filters of a scheduler that brings none of its own. They speak of pods and nodes."""

from collections.abc import Sequence

from logmine.model import reasons as reason
from logmine.model.needs import Constraint
from logmine.model.words import listed
from logmine.placement.failures import NodeFailure, missing_ports, shortage
from logmine.placement.filters import Filter, rule_out
from logmine.placement.request import Request

SHORTAGES = frozenset((*reason.SHORT_OF.values(), reason.OTHER_RESOURCES))


def _is_required_node(constraint: Constraint) -> bool:
    return (constraint.field, constraint.operator) == ("hostname", "IS")


def _constraints(failures: Sequence[NodeFailure]) -> list[Constraint]:
    return list(dict.fromkeys(each for failure in failures for each in failure.constraints))


def describe_reported(constraint: Constraint) -> str:
    """Name a rule of which the scheduler's message gives only the kind, or a taint's key and value."""
    if constraint.operator == "TAINT":
        if constraint.field in ("*", "node"):
            return "a taint that it does not tolerate"
        value = f"={constraint.value}" if constraint.value else ""
        return f"the taint {constraint.field}{value}"
    if constraint.operator in ("AFFINITY", "ANTI_AFFINITY", "SPREAD"):
        return f"its {constraint.field} {constraint.operator.lower().replace('_', '-')}"
    return f"the constraint {constraint}" if constraint.field else "a placement constraint"


class RequiredNode(Filter[Request]):
    cause = "constraint"

    def refuses(self, app: Request, failure: NodeFailure) -> bool:
        return any(map(_is_required_node, failure.constraints))

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        required = listed([each.value or "" for each in _constraints(failures) if _is_required_node(each)])
        return f"it must run on {required}, which rules out {self.nodes(failures)}"


class Resources(Filter[Request]):
    cause = "resources"
    reasons = SHORTAGES

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_have(failures)} too little {shortage(failures)}"


class ReservedNode(Filter[Request]):
    cause = "node_reserved"
    reasons = frozenset({reason.NODE_RESERVED})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} reserved for other applications"


class Cordon(Filter[Request]):
    cause = "cordoned"
    reasons = frozenset({reason.MAINTENANCE})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} cordoned"


class HostPorts(Filter[Request]):
    cause = "fixed_port"
    reasons = frozenset({reason.PORTS})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        ports = missing_ports(failures, app.ports)
        which = f"the host port {ports}" if ports else "a host port that it needs"
        return f"{which} is taken on {self.nodes(failures)}"


class Volumes(Filter[Request]):
    cause = "volume"
    reasons = frozenset({reason.VOLUME})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"its volumes are not available on {self.nodes(failures)}"


class Taints(Filter[Request]):
    cause = "taint"

    def refuses(self, app: Request, failure: NodeFailure) -> bool:
        return any(each.operator == "TAINT" for each in failure.constraints)

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        taints = [describe_reported(each) for each in _constraints(failures) if each.operator == "TAINT"]
        return f"{self.nodes_have(failures)} {listed(taints, 2, 'or')}"


class Constraints(Filter[Request]):
    cause = "constraint"
    reasons = frozenset({reason.CONSTRAINT})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        rules = [describe_reported(each) for each in _constraints(failures)]
        return rule_out(rules or ["a placement constraint"], self.nodes(failures))


DEFAULT_FILTERS = (
    RequiredNode(),
    Resources(),
    ReservedNode(),
    Cordon(),
    HostPorts(),
    Volumes(),
    Taints(),
    Constraints(),
)
