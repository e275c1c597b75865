"""The nodes, with the pods that they run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.events import Capacity
from logmine.model.hosts import Host, NodeResources
from logmine.model.pods import RunningPod, Taint
from logmine.model.words import natural
from logmine.placement.growth import common_hosts
from logmine.placement.matcher import Matcher
from logmine.placement.resources import devices_of
from logmine.schedulers.kubernetes.app import Surroundings
from logmine.schedulers.kubernetes.filters.base import parts_of
from logmine.schedulers.kubernetes.kinds import BOUND_TO_A_NODE
from logmine.schedulers.kubernetes.objects import ClusterObjects
from logmine.schedulers.kubernetes.selectors import Pods, SelectorIndex, unmerged, widest
from logmine.schedulers.shared.filters import CORDON

ALL_PORTS = {"*": ((1, 65535),)}
_BLOCKING = ("NoSchedule", "NoExecute")
_MOST_VALUES = 20


class Nodes:
    def __init__(
        self,
        events: Iterable[Capacity],
        bound: Iterable[tuple[str, RunningPod]],
        saw_pods: bool,
        objects: ClusterObjects,
        nominated: Iterable[tuple[str, RunningPod]] = (),
        daemons: Iterable[tuple[str, RunningPod]] = (),
        earlier: "Nodes | None" = None,
    ) -> None:
        """Make the hosts. With `saw_pods` the input lists all pods, so a node that has none is empty.

        The `nominated` pods are pending, and have their room kept for them. The `daemons` are pending for one node.
        The `earlier` nodes serve as a cache.
        """
        self.objects, self.nominated = objects, list(nominated)
        self.events = sorted(events, key=lambda node: natural(node.hostname))
        self.pods_of: defaultdict[str, list[tuple[str, RunningPod]]] = defaultdict(list)
        on: defaultdict[str | None, list[RunningPod]] = defaultdict(list)
        for pair in bound:
            on[pair[0]].append(pair[1])
            self.pods_of[pair[1].app].append(pair)
        for name, pod in self.nominated:
            on[name].append(pod)
        pending: defaultdict[str | None, list[RunningPod]] = defaultdict(list)
        for name, pod in daemons:
            pending[name].append(pod)
        self._made: dict[str | None, tuple[object, Host]] = {}
        for node in self.events:
            parts, made = (
                (node, on[node.hostname], pending[node.hostname], saw_pods),
                earlier and earlier._made.get(node.hostname),
            )
            self._made[node.hostname] = made if made and made[0] == parts else (parts, _host(*parts))
        self.hosts = [host for _, host in self._made.values()]
        self.matcher = Matcher(self.hosts)
        values: defaultdict[tuple[str, str], set[str | None]] = defaultdict(set)
        for taint in (each for host in self.hosts for each in host.taints if each.key != CORDON):
            values[taint.key, taint.effect].add(taint.value or "")
        taints = [
            Taint(key, effect, value)
            for (key, effect), known in sorted(values.items())
            for value in (sorted(known, key=str) if len(known) <= _MOST_VALUES else [None])
        ]
        self._taints = tuple(taints)
        unwell = {each.hostname or "": filter(None, each.unhealthy.values()) for each in self.events if each.unhealthy}
        self._unwell_since = {name: since for name, times in unwell.items() if (since := min(times, default=None))}

    def matcher_for(self, app: str) -> Matcher:
        """Return the matcher without the room that is kept for the app's own nominated pods."""
        rooms: dict[int, NodeResources] = {}
        for name, pod in self.nominated:
            if pod.app == app and (at := self.matcher.index_of().get(name)) is not None:
                rooms[at] = rooms.get(at, self.hosts[at].room).without_pod(pod)
        return self.matcher.with_rooms(rooms) if rooms else self.matcher

    @cached_property
    def kinds(self) -> list[Host]:
        return common_hosts(self.hosts)

    @cached_property
    def existing_anti_affinity(self) -> SelectorIndex[tuple[str, Pods]]:
        """Each anti-affinity of a running pod, once."""
        pods = {
            (pod.app, id(pod.manifest.spec)): pod for host in self.hosts for pod in host.room.existing_anti_affinity
        }.values()
        terms = ((term, pod) for pod in pods for term in pod.manifest.spec.anti_affinity)
        distinct = {(term.topology_key, widest(term, pod.namespace)): term for term, pod in terms}
        index = SelectorIndex[tuple[str, Pods]]()
        for item, term in distinct.items():
            if selector := unmerged(term).label_selector:
                index.add(selector, item)
        return index

    @cached_property
    def movable_namespaces(self) -> set[str]:
        """The namespaces of the pods that a drain of some node would evict."""
        pods = (pod for host in self.hosts for own in host.room.pods.values() for pod in own)
        return {pod.namespace for pod in pods if parts_of(pod.app)[1] not in BOUND_TO_A_NODE}

    @cached_property
    def _claim_users(self) -> dict[str, dict[str, frozenset[str]]]:
        """By namespace and claim, the apps whose pods use it."""
        users: defaultdict[str, dict[str, frozenset[str]]] = defaultdict(dict)
        for app, pods in self.pods_of.items():
            for namespace, claim in {(pod.namespace, claim) for _, pod in pods for claim in pod.manifest.spec.claims}:
                users[namespace][claim] = users[namespace].get(claim, frozenset()) | {app}
        return users

    @cached_property
    def _nodes_with(self) -> dict[str, set[str | None]]:
        nodes: dict[str, set[str | None]] = {}
        for node in self.events:
            for device in devices_of(node.total or {}):
                nodes.setdefault(device, set()).add(node.hostname)
        return nodes

    def around(self, namespace: str, labels: Mapping[str, str] | None) -> Surroundings:
        keys = {key for key, pods in self.existing_anti_affinity.candidates(labels) if pods.include(namespace, labels)}
        users = self._claim_users.get(namespace, {})
        return Surroundings(self._taints, tuple(sorted(keys)), self._unwell_since, users, self._nodes_with)


def _host(node: Capacity, pods: list[RunningPod], pending_daemons: list[RunningPod], saw_pods: bool) -> Host:
    total = NodeResources({"*": node.total or {}}, ALL_PORTS)
    room = total.with_pods(pods)
    taints = tuple([replace(each, value=each.value or "") for each in node.taints if each.effect in _BLOCKING])
    is_cordoned = node.schedulable is False or any(each.key == CORDON for each in taints)
    # A node's description has the sum of its pods' requests, and not their labels or ports.
    unchecked = [reason.IN_USE] if node.free is None and not saw_pods else []
    return Host(
        node.hostname,
        room if node.free is None else replace(room, amounts={"*": node.free}, ports=ALL_PORTS if saw_pods else None),
        attributes=node.labels or {},
        hard_failures=frozenset([reason.MAINTENANCE] if is_cordoned else []),
        unchecked=frozenset(unchecked),
        guessed=not saw_pods,
        taints=taints,
        total=total,
        daemons=(*(pod for pod in pods if "/daemonset/" in pod.app and not pod.manifest.terminating), *pending_daemons),
    )
