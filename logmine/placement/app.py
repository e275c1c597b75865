"""An app as the matcher takes it: what it asks for, and the filters that judge it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from logmine.model.hosts import Host
from logmine.placement.columns import NodeColumns
from logmine.placement.default_filters import DEFAULT_FILTERS
from logmine.placement.edits import Editor
from logmine.placement.failures import NodeFailure
from logmine.placement.filters import Filter
from logmine.placement.quotas import QuotaEditor
from logmine.placement.request import Nodes, Quota, Request, Restart, Rollout
from logmine.placement.rules import RuleSet

__all__ = ["App", "NodeFailure", "Quota", "Restart", "Rollout"]


class App(Request, frozen=True, kw_only=True, dict=True):
    # In the order in which the scheduler runs them. A scheduler's own subclass has its own list.
    filters: ClassVar[tuple[Filter[Any], ...]] = DEFAULT_FILTERS
    # They make the edits that are about no filter.
    other_editors: ClassVar[tuple[Editor[Any], ...]] = (QuotaEditor(),)

    @cached_property
    def rules(self) -> RuleSet:
        return self.collect_rules()

    def collect_rules(self) -> RuleSet:
        rules = [rule for each in self.filters for rule in each.rules(self)]
        return RuleSet.of(rules, [name for each in self.filters for name in each.exemptions(self)])

    @property
    def editors(self) -> tuple[Editor[Any], ...]:
        return (*self.filters, *self.other_editors)

    @property
    def sees_all_hosts(self) -> bool:
        """Whether what one host allows depends on what runs on the others, whatever app that is of."""
        return any(rule.sees_all_hosts for rule in self.rules.counted)

    def placement_variants(self) -> Sequence[Any]:
        """Return the ways in which the scheduler may count instances, where the input does not show which."""
        return (None,)

    def node_orders(self, indices: list[int]) -> Iterator[Iterable[int]]:
        """Yield further orders in which to try the nodes, where the scheduler's choice can change the count."""
        yield from ()

    def unknowns_that_may_help(self, nodes: Nodes) -> set[str]:
        """Return what the input does not show, and could let more instances start."""
        return {name for each in self.filters for name in each.unknowns_that_may_help(self, nodes)}

    def unmatched(self, hosts: Sequence[Host]) -> Iterator[str]:
        """Yield a clause for each label or attribute that it asks for and no host has."""
        nodes = NodeColumns(hosts)
        for each in self.filters:
            yield from each.unmatched(self, nodes)
