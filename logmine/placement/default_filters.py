"""The filters of a scheduler that brings none of its own. They speak of pods and nodes."""

from collections.abc import Iterator, Sequence
from typing import Any

from logmine.model import reasons as reason
from logmine.model.needs import Constraint
from logmine.model.words import listed
from logmine.placement.constraints import ConstraintFilter, ConstraintRule
from logmine.placement.edits import AnyRequest, Edit
from logmine.placement.failures import NodeFailure
from logmine.placement.filters import USES_TAINTED_NODES, Filter
from logmine.placement.ports import PortFilter
from logmine.placement.request import Nodes, Request
from logmine.placement.resources import ResourceFilter


def _is_required_node(constraint: Constraint) -> bool:
    return (constraint.field, constraint.operator) == ("hostname", "IS")


class RequiredNode(ConstraintFilter[Request]):
    def owns(self, constraint: Constraint) -> bool:
        return _is_required_node(constraint)

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        required = dict.fromkeys(each.value or "" for each in failures[0].constraints if self.owns(each))
        return f"it must run on {listed(list(required))}, which rules out {self.nodes(failures)}"

    def relaxations(self, app: Request, rule: ConstraintRule, nodes: Nodes) -> Iterator[Edit]:
        """Yield no edit, since a pod that must run on one node is of no use on another."""
        yield from ()


class ReservedNode(Filter[Request]):
    cause = "node_reserved"
    reasons = frozenset({reason.NODE_RESERVED})

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} reserved for other applications"


class Cordon(Filter[AnyRequest]):
    cause = "cordoned"
    reasons = frozenset({reason.MAINTENANCE})

    def describe(self, app: AnyRequest, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_are(failures)} cordoned"


class Volumes(Filter[AnyRequest]):
    cause = "volume"
    reasons = frozenset({reason.VOLUME})

    def describe(self, app: AnyRequest, failures: Sequence[NodeFailure]) -> str:
        return f"its volumes are not available on {self.nodes(failures)}"


class Taints(ConstraintFilter[Request]):
    cause = "taint"

    def owns(self, constraint: Constraint) -> bool:
        return constraint.operator == "TAINT"

    def describe(self, app: Request, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes_have(failures)} {listed(self.failed_rules(failures), 2, 'or')}"

    def caution(self, edit: Edit, before: Request, after: Request) -> str:
        return USES_TAINTED_NODES


class OtherConstraints(ConstraintFilter[Request]):
    def owns(self, constraint: Constraint) -> bool:
        return constraint.operator != "TAINT" and not _is_required_node(constraint)


DEFAULT_FILTERS: tuple[Filter[Any], ...] = (
    RequiredNode(),
    ResourceFilter(),
    ReservedNode(),
    Cordon(),
    PortFilter(),
    Volumes(),
    Taints(),
    OtherConstraints(),
)
