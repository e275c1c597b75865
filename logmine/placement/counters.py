"""Counters for the rules that depend on where instances run."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

from logmine.placement.rules import Rule


class TopologyCounter:
    """Counts instances in each domain, such as a rack or a zone. This base class keeps them all in one."""

    # Whether a domain that it allows stays allowed while instances go to other domains.
    keeps_domains_open: ClassVar[bool] = False

    def __init__(self, running: Mapping[str, int]) -> None:
        self.counts = {domain: count for domain, count in running.items() if count}

    def allows(self, domain: str) -> bool:
        return domain in self.counts or not self.counts

    @property
    def ties_hosts(self) -> bool:
        """Whether an instance on one host can change what it allows on another."""
        return True

    def refused(self, domains: Sequence[str]) -> Collection[str]:
        """Return the domains that it does not allow, among these and perhaps beyond."""
        return {domain for domain in set(domains) if not self.allows(domain)}

    def copy(self) -> Self:
        """Return a counter that goes on from here by itself."""
        other = object.__new__(type(self))
        for name, value in vars(self).items():
            setattr(other, name, value.copy() if isinstance(value, dict) else value)
        return other

    def add(self, domain: str) -> None:
        self.counts[domain] = self.counts.get(domain, 0) + 1


class InstanceLimit(TopologyCounter):
    """Allows at most `most` instances in each domain. With `per_host`, each node is a domain of its own."""

    keeps_domains_open = True

    def __init__(self, running: Mapping[str, int], most: int, per_host: bool) -> None:
        super().__init__(running)
        self.most, self.per_host = most, per_host

    def allows(self, domain: str) -> bool:
        return self.counts.get(domain, 0) < self.most

    @property
    def ties_hosts(self) -> bool:
        return not self.per_host


class RuleCounter(NamedTuple):
    rule: Rule
    counter: TopologyCounter
    # The domain of each node, by its index.
    domains: Sequence[str]
