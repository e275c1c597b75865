"""The base class of a filter: one placement rule of a scheduler, with its check, its words and its fixes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from logmine.model.hosts import Host
from logmine.placement.counters import RuleCounter
from logmine.placement.edits import AnyRequest, Edit, Editor, Severity
from logmine.placement.failures import NodeFailure, is_one_node, name_nodes
from logmine.placement.request import Nodes
from logmine.placement.rules import FAIL, Rule, RuleSet, Unverifiable

CAN_CROWD = "More of them can end up in one place, so one failure can stop more at once."
USES_TAINTED_NODES = "It can take room on every node that has this taint."


class Filter(Editor[AnyRequest]):
    # The `cause` of a wait in which this is the furthest filter that any node reaches.
    cause: str
    # A failure is this filter's if it has one of these reasons, or a rule of one of these types.
    reasons: frozenset[str] = frozenset()
    rule_types: tuple[type[Rule], ...] = ()

    # The check.

    def rules(self, app: AnyRequest) -> Iterable[Rule]:
        """Return what the app asks of a node under this filter."""
        return ()

    def exemptions(self, app: AnyRequest) -> Iterable[str]:
        """Return the reasons among `Host.hard_failures` that do not apply to the app."""
        return ()

    def counters(self, app: AnyRequest, rules: RuleSet, nodes: Nodes, variant: Any) -> Iterable[RuleCounter]:
        """Return a fresh counter for each of its counted rules. `variant` is one of `App.placement_variants`."""
        return ()

    def unverified_checks(self, app: AnyRequest, hosts: Sequence[Host], places: int) -> Iterable[str]:
        """Return what is unknown about placing so many instances on these nodes, though each node's check is known."""
        return ()

    def unknowns_that_may_help(self, app: AnyRequest, nodes: Nodes) -> Iterable[str]:
        """Return what the input does not show, and could let more instances start."""
        return ()

    def conflicts(self, apps: Sequence[AnyRequest]) -> Iterable[tuple[AnyRequest, AnyRequest, str]]:
        """Return each pair of these apps that may not share a domain, and the field that makes the domains."""
        return ()

    # The words.

    def refuses(self, app: AnyRequest, failure: NodeFailure) -> bool:
        """Return whether this filter is among those that keep the app off that node."""
        if not self.reasons.isdisjoint(failure.reasons):
            return True
        return any(isinstance(rule, self.rule_types) for rule in failure.rules)

    def is_moot(self, app: AnyRequest, failure: NodeFailure) -> bool:
        """Return whether a later filter is the better reason to give for a node that this one refuses."""
        return False

    def describe(self, app: AnyRequest, failures: Sequence[NodeFailure]) -> str:
        """Say why it refuses these nodes, as a lower-case clause without a full stop."""
        names = self.failed_rules(failures) or ["a placement constraint"]
        if len(names) == 1:
            return f"{names[0]} rules out {self.nodes(failures)}"
        if len(names) == 2:
            return f"{names[0]} and {names[1]} rule out {self.nodes(failures)}"
        return f"{names[0]}, {names[1]} and {len(names) - 2:,} more rule out {self.nodes(failures)}"

    def failed_rules(self, failures: Sequence[NodeFailure]) -> list[str]:
        """Name its rules that these nodes fail, the commonest first."""
        failed = Counter([rule for each in failures for rule in each.rules if isinstance(rule, self.rule_types)])
        return [rule.describe() for rule, _ in failed.most_common()]

    def unmatched(self, app: AnyRequest, nodes: Nodes) -> Iterable[str]:
        """Return a clause for each label or attribute that the app asks for and no node has."""
        return ()

    def nodes(self, failures: Sequence[NodeFailure]) -> str:
        """Name the nodes in the scheduler's own terms."""
        return name_nodes(failures)

    def nodes_have(self, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes(failures)} {'has' if is_one_node(failures) else 'have'}"

    def nodes_are(self, failures: Sequence[NodeFailure]) -> str:
        return f"{self.nodes(failures)} {'is' if is_one_node(failures) else 'are'}"

    # The fixes.

    def relaxations(self, app: AnyRequest, rule: Any, nodes: Nodes) -> Iterable[Edit]:
        """Return the edits of one of its rules that is in the way, with the strongest last."""
        return ()

    def candidate_edits(self, app: AnyRequest, nodes: Nodes) -> Iterator[list[Edit]]:
        for rule in dict.fromkeys(self.rules(app)):
            if isinstance(rule, Unverifiable):
                continue
            if rule.is_counted or rule.has_capacity or (rule.can_fail and FAIL in nodes.outcomes(rule)):
                edits = list(self.relaxations(app, rule, nodes))
                if edits:
                    yield edits

    def caution(self, edit: Edit, before: AnyRequest, after: AnyRequest) -> str | None:
        if edit.severity == Severity.CORRECTION:
            return None
        return f"It can run on {before.terms.host}s that this rule kept it from."
