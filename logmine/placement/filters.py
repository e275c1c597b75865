"""The base class of a filter: one placement rule of a scheduler."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from logmine.placement.failures import NodeFailure, is_one_node, name_nodes
from logmine.placement.request import Request

AnyRequest = TypeVar("AnyRequest", bound=Request)


class Filter(ABC, Generic[AnyRequest]):
    # The `cause` of a wait in which this is the furthest filter that any node reaches.
    cause: str
    # The reasons of the failures that it claims.
    reasons: frozenset[str] = frozenset()

    def refuses(self, app: AnyRequest, failure: NodeFailure) -> bool:
        """Whether this filter is among those that keep the app off that node."""
        return not self.reasons.isdisjoint(failure.reasons)

    @abstractmethod
    def describe(self, app: AnyRequest, failures: Sequence[NodeFailure]) -> str:
        """Say why it refuses these nodes, as a lower-case clause without a full stop."""

    def nodes(self, failures: Sequence[NodeFailure]) -> str:
        """Name the nodes in the scheduler's own terms."""
        return name_nodes(failures)

    def nodes_have(self, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes(failures)} {'has' if is_one_node(failures) else 'have'}"

    def nodes_are(self, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes(failures)} {'is' if is_one_node(failures) else 'are'}"


def rule_out(rules: Sequence[str], nodes: str) -> str:
    """Say that some rules, of which at most two are named, rule out some nodes."""
    if len(rules) == 1:
        return f"{rules[0]} rules out {nodes}"
    rest = len(rules) - 2
    if not rest:
        return f"{rules[0]} and {rules[1]} rule out {nodes}"
    return f"{rules[0]}, {rules[1]} and {rest:,} more rule out {nodes}"
