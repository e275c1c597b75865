"""What the rules about other pods share: counting pods in the domains of a topology key."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import ClassVar

from logmine.model.hosts import Host
from logmine.model.pods import PodSpec, PodTerm
from logmine.placement.request import Nodes
from logmine.placement.rules import PASS, UNKNOWN, Outcome, Rule
from logmine.schedulers.kubernetes.filters.base import PodRequest
from logmine.schedulers.kubernetes.selectors import Pods, unmerged, widest

# The domain of a node that lacks the topology key. No label can have this value.
NO_DOMAIN = "\0"


class TopologyRule(Rule, frozen=True):
    can_fail: ClassVar[bool] = False
    sees_all_hosts: ClassVar[bool] = True

    def check(self, host: Host) -> Outcome:
        """It is unknown if the input does not list the node's pods."""
        return UNKNOWN if host.guessed else PASS


class TermRule(TopologyRule, frozen=True):
    term: PodTerm
    # That of the pod which has the term.
    namespace: str

    def __hash__(self) -> int:
        # A term's selector has a dict, which cannot be hashed.
        return hash((self.term.topology_key, self.term.max_skew, self.namespace))

    @property
    def selected(self) -> Pods:
        """The pods that its selector means, before `matchLabelKeys` narrows that."""
        return widest(self.term, self.namespace)


def domains_of(nodes: Nodes, key: str) -> list[str]:
    """Return each node's value for a topology key."""
    return nodes.column(("topology", key), lambda host: (host.attributes or {}).get(key, NO_DOMAIN))


def sum_by_domain(domains: Sequence[str], counts: Sequence[int]) -> Counter[str]:
    """Add up a count for each node. Domains that have none are left out."""
    sums: Counter[str] = Counter()
    for domain, count in compress(zip(domains, counts, strict=True), counts):
        if domain != NO_DOMAIN:
            sums[domain] += count
    return sums


def terms_to_patch(before: PodRequest, after: PodSpec, field: str) -> list[PodTerm] | None:
    """Return the new terms of a field of the spec, or None if the template does not have the pod's old ones."""

    def terms(spec: PodSpec) -> list[PodTerm]:
        return [unmerged(term) for term in getattr(spec, field)]

    if before.template and terms(before.template) != terms(before.spec):
        return None
    return terms(after)
