"""Constraints that are no part of the pod's spec: those of `fit --set`, and of another scheduler's definition."""

from collections.abc import Iterator

from logmine.model import reasons as reason
from logmine.model.needs import OPERATORS, Constraint
from logmine.placement.constraints import ConstraintFilter, ConstraintRule
from logmine.placement.edits import Edit
from logmine.placement.failures import NodeFailure
from logmine.placement.request import Nodes
from logmine.schedulers.kubernetes.filters.base import PodRequest


class ImposedConstraints(ConstraintFilter[PodRequest]):
    def owns(self, constraint: Constraint) -> bool:
        return constraint.operator in OPERATORS

    def refuses(self, app: PodRequest, failure: NodeFailure) -> bool:
        """Return whether it refuses the node. It also takes a failed constraint of which nothing more is known."""
        if failure.constraints:
            return any(each in app.constraints for each in failure.constraints)
        return reason.CONSTRAINT in failure.reasons and not failure.rules

    def relaxations(self, app: PodRequest, rule: ConstraintRule, nodes: Nodes) -> Iterator[Edit]:
        """Yield no edit, since no patch could change these constraints."""
        yield from ()
