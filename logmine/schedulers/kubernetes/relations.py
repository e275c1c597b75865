"""A pod's rules about other pods, counted over the nodes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from typing import Any

from logmine.model.hosts import Host
from logmine.model.needs import Constraint
from logmine.model.pods import Expression, PodTerm, Taint
from logmine.placement.app import App, Columns
from logmine.placement.tallies import Tally
from logmine.schedulers.kubernetes.selectors import Pods, pods_of
from logmine.schedulers.kubernetes.tallies import Apart, Near, Skew, by_topology
from logmine.schedulers.shared.filters import CORDON


class Relations:
    def __init__(
        self,
        app: App,
        namespace: str,
        labels: Mapping[str, str] | None,
        meanings: Mapping[Constraint, Any],
        columns: Columns,
    ) -> None:
        self._app, self._namespace, self._labels = app, namespace, labels
        self._meanings, self._columns = meanings, columns

    def _pods(self, term: PodTerm) -> Pods:
        return pods_of(term, self._namespace, self._labels)

    def _terms(self, operator: str) -> dict[Constraint, Any]:
        return {each: meaning for each, meaning in self._meanings.items() if each.operator == operator}

    def _is_own(self, pods: Pods) -> bool:
        return pods.include(self._namespace, self._labels)

    def _counted(self, constraint: Constraint, key: Hashable, of_host: Callable[[Host], int]) -> Counter[str]:
        return by_topology(self._columns.keys(self._app, constraint.field), self._columns.of_rooms(key, of_host))

    def tallies(self) -> Iterator[Tally]:
        yield from starmap(self._skew, self._terms("SPREAD").items())
        yield from self._near()
        for constraint, term in self._terms("APART").items():
            pods = self._pods(term)
            yield Apart(constraint, self._counted(constraint, pods, partial(_count, [pods])), self._is_own(pods))
        for constraint in self._terms("SHUNNED"):
            key = "shunned", constraint.field, self._namespace, str(self._labels)
            yield Apart(constraint, self._counted(constraint, key, partial(self._shunners, constraint.field)), False)

    def _shunners(self, topology: str, host: Host) -> int:
        return sum(
            term.topology_key == topology
            and pods_of(term, pod.namespace, pod.manifest.labels).include(self._namespace, self._labels)
            for pod in host.room.existing_anti_affinity
            for term in pod.manifest.spec.anti_affinity
        )

    def _near(self) -> list[Tally]:
        """A pod counts only if it matches every term."""
        terms = self._terms("NEAR")
        every = tuple(map(self._pods, terms.values()))
        counts = {each: self._counted(each, every, partial(_count, every)) for each in terms}
        may_lead = not any(counts.values()) and all(map(self._is_own, every))
        return [Near(constraint, counts[constraint], may_lead) for constraint in terms]

    def _skew(self, constraint: Constraint, term: PodTerm) -> Tally:
        """A full or tainted node still makes its zone a domain, unless the term's policies say otherwise."""
        app, columns, pods = self._app, self._columns, self._pods(term)
        indices: Iterable[int] = range(len(columns.hosts))
        honours_taints, honours_affinity = term.node_taints_policy == "Honor", term.node_affinity_policy != "Ignore"
        for other, meaning in self._meanings.items():
            if other.operator == "SPREAD":
                keys = columns.keys(app, other.field)
                if min(keys, default="")[:1] in "\0":
                    indices = [index for index in indices if keys[index][:1] != "\0"]
            elif honours_taints if isinstance(meaning, Taint) else honours_affinity and _selects(meaning):
                outcomes = columns.outcomes(app, other)
                indices = [index for index in indices if outcomes[index]]
        if honours_taints:
            closed = [any(each.key == CORDON for each in host.taints) and app.refusals(host) for host in columns.hosts]
            indices = [index for index in indices if not closed[index]]
        # A selector that is empty counts no pod, though it matches this one.
        counted = pods if pods.expressions else pods._replace(expressions=None)
        counts = columns.of_rooms(
            ("spread", counted), lambda host: sum([not pod.manifest.terminating for pod in counted.on(host)])
        )
        keys = columns.keys(app, constraint.field)
        if not isinstance(indices, range):
            keys, counts = [keys[index] for index in indices], [counts[index] for index in indices]
        domains = dict.fromkeys(keys, 0) | by_topology(keys, counts)
        return Skew(constraint, domains, term, self._is_own(pods), self._is_own(counted))


def _selects(meaning: object) -> bool:
    return isinstance(meaning, Expression | tuple)


def _count(every: Sequence[Pods], host: Host) -> int:
    pods = every[0].on(host)
    return len([pod for pod in pods if all(each.include(pod.namespace, pod.manifest.labels) for each in every[1:])])
