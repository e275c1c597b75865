"""What the rules about other pods share: counting pods in the domains of a topology key."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import ClassVar

from logmine.model.hosts import Host
from logmine.model.pods import PodSpec, PodTerm, RunningPod
from logmine.placement.pod_index import PodOnNode
from logmine.placement.request import Nodes
from logmine.placement.rules import PASS, UNKNOWN, Columns, Outcome, Rule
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

    def outcomes(self, nodes: Columns) -> list[Outcome]:
        return nodes.column("lists its pods", self.check)


class TermRule(TopologyRule, frozen=True):
    term: PodTerm
    # That of the pod which has the term.
    namespace: str

    def __hash__(self) -> int:
        # A term's selector has a dict, which cannot be hashed.
        selector = self.term.label_selector
        labels = selector and (frozenset((selector.match_labels or {}).items()), selector.match_expressions)
        return hash((self.term.topology_key, self.term.max_skew, self.namespace, labels))

    @property
    def selected(self) -> Pods:
        """The pods that its selector means, before `matchLabelKeys` narrows that."""
        return widest(self.term, self.namespace)


def domains_of(nodes: Nodes, key: str) -> list[str]:
    """Return each node's value for a topology key."""
    return nodes.column(("topology", key), lambda host: (host.attributes or {}).get(key, NO_DOMAIN))


def _label(key: str, pod: RunningPod) -> Sequence[tuple[str, str]]:
    labels = pod.manifest.labels
    return ((key, labels[key]),) if labels and key in labels else ()


def _namespace(pod: RunningPod) -> Sequence[tuple[str, str]]:
    return (("namespace", pod.namespace),)


def selected_pods(nodes: Nodes, selection: Pods) -> list[PodOnNode]:
    """Return the pods of a selection. Only those that have the rarest label that it asks for are looked at."""
    if selection.expressions is None:
        return []
    choices = []
    for each in selection.expressions:
        if each.operator == "In":
            index = nodes.pod_index(("label", each.key), partial(_label, each.key))
            choices.append([pair for value in set(each.values or ()) for pair in index.find(each.key, value)])
    if choices:
        pods = min(choices, key=len)
    elif selection.namespaces is not None:
        index = nodes.pod_index("namespace", _namespace)
        pods = [pair for name in set(selection.namespaces) for pair in index.find("namespace", name)]
    else:
        pods = [(at, pod) for at, host in enumerate(nodes.hosts) for own in host.room.pods.values() for pod in own]
    return [(at, pod) for at, pod in pods if selection.include(pod.namespace, pod.manifest.labels)]


def count_by_domain(domains: Sequence[str], pods: Iterable[PodOnNode]) -> dict[str, int]:
    """Count the pods in each domain that has any."""
    counts: dict[str, int] = {}
    for index, _ in pods:
        counts[domains[index]] = counts.get(domains[index], 0) + 1
    counts.pop(NO_DOMAIN, None)
    return counts


def terms_to_patch(before: PodRequest, after: PodSpec, field: str) -> list[PodTerm] | None:
    """Return the new terms of a field of the spec, or None if the template does not have the pod's old ones."""

    def terms(spec: PodSpec) -> list[PodTerm]:
        return [unmerged(term) for term in getattr(spec, field)]

    if before.template and terms(before.template) != terms(before.spec):
        return None
    return terms(after)
