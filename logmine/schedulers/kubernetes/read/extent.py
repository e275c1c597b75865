"""Works out what a saved list of Kubernetes objects holds in full, and when it was fetched."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from logmine.model.events import Extent, event_id
from logmine.model.time import SECOND, instant
from logmine.schedulers.kubernetes.kinds import LISTED, has_namespace
from logmine.schedulers.kubernetes.read.objects import KubeObject
from logmine.schedulers.kubernetes.read.pods import TIME_ORDER, PodSummary, is_manifest
from logmine.schedulers.kubernetes.read.reader_state import TOO_LATE

# The objects of each kind. A workload comes with its JSON.
ByKind = dict[str, list[tuple[KubeObject, Any]]]

# The extent has this among its kinds if the nodes have kubelets, and so have system pods too.
KUBELETS = "kubelets"
# These do not have the labels of pods, so a list that has one was fetched with no selector.
_UNLABELLED = ("Event", "Namespace", "PriorityClass")
# A kubelet reports its node's status at least every five minutes, and looks whether that is due every ten seconds.
_HEARTBEAT_SECONDS = 310


def confined(kind: str, namespace: str) -> str:
    """Return the mark that an extent has among its kinds, beside a kind that it may show in only one namespace."""
    return f"{kind} in {namespace}"


def _confinements(by_kind: ByKind) -> Iterator[str]:
    # A dump can be joined from lists of all namespaces and of one, so each kind is judged by itself.
    for kind, members in by_kind.items():
        if kind in LISTED and kind != "Pod" and has_namespace(kind):
            namespaces = {_namespace_of(each) for each, _ in members}
            if len(namespaces) == 1:
                yield confined(kind, namespaces.pop())


def _namespace_of(each: KubeObject) -> str:
    about = each.involved_object or each.regarding
    return each.metadata.namespace or (about and about.namespace) or "default"


def newest_time(by_kind: ByKind) -> str | None:
    """Return the newest time in any object."""
    times = {time for time in _times(by_kind) if time and time < TOO_LATE}
    return max(times, key=TIME_ORDER, default=None)


def _times(by_kind: ByKind) -> Iterator[str | None]:
    for event, _ in by_kind["Event"]:
        yield event.last_happened()
    for members in by_kind.values():
        for each, _ in members:
            yield each.metadata.creation_timestamp
            if isinstance(each, PodSummary):
                yield each.changed_at
            for condition in (each.status and each.status.conditions) or ():
                yield condition.last_heartbeat_time or condition.last_update_time or condition.last_transition_time


def saved_extent(by_kind: ByKind, asked_for: Collection[str], pending: Sequence[str], newest: str | None) -> Extent:
    """Return what a list holds, judged by its content, since a file does not say how it was fetched."""
    nodes = [node for node, _ in by_kind["Node"]]
    pods = [pod for pod, _ in by_kind["Pod"] if not is_manifest(pod)]
    kinds = {kind for kind, members in by_kind.items() if members and (kind != "Pod" or pods)}.union(asked_for)
    statuses = [node.status for node in nodes if node.status]
    if any(status.node_info and status.node_info.kubelet_version for status in statuses):
        kinds.add(KUBELETS)
    kinds.discard("UnknownWorkload")
    slack = _slack(nodes, newest)
    return Extent(
        kinds=tuple(sorted(kinds.union(_confinements(by_kind)))),
        members=tuple(pending),
        hosts=tuple(node.metadata.name or "" for node in nodes),
        scope=_whole_namespaces(by_kind, pods) if nodes else (),
        shared_labels=(_shared_labels(pods) or None) if kinds.isdisjoint(_UNLABELLED) else None,
        is_dated=slack is not None,
        slack=slack or 0.0,
        version=max(_versions(by_kind), default=0),
        host_ids=tuple(event_id(node.metadata.uid)[:8] for node in nodes if node.metadata.uid),
    )


def _slack(nodes: list[KubeObject], newest: str | None) -> float | None:
    """Return how long after its newest time the list can have been fetched, or None if no ready node shows that."""
    ready = [each for node in nodes if (each := node.condition("Ready")) and each.status == "True"]
    due_in = [(instant(each.last_heartbeat_time) - instant(newest)) / SECOND + _HEARTBEAT_SECONDS for each in ready]
    return min((seconds for seconds in due_in if seconds >= 0), default=None) if newest else None


def _versions(by_kind: ByKind) -> Iterator[int]:
    for kind, members in by_kind.items():
        # Events can be kept in another store, which counts by itself.
        for each, _ in members if kind != "Event" else ():
            version = each.metadata.resource_version or ""
            if version.isdecimal() and len(version) < 19:
                yield int(version)


def _whole_namespaces(by_kind: ByKind, pods: list[KubeObject]) -> tuple[str, ...] | None:
    """Return the namespaces that were listed beside the nodes, or None for all.

    A selector for a pod's field is an error for nodes, so such a list had none. kubectl lists one namespace or all.
    """
    namespaces = {pod.metadata.namespace or "default" for pod in pods}
    others = (each for kind, members in by_kind.items() if kind != "Pod" for each, _ in members)
    namespaces |= {each.metadata.namespace for each in others if each.metadata.namespace}
    return None if len(namespaces) > 1 else tuple(namespaces)


def _shared_labels(pods: list[KubeObject]) -> dict[str, str]:
    shared = (pods[0].metadata.labels or {}).items() if pods else set[tuple[str, str]]()
    for pod in pods:
        if not shared:
            break
        shared = shared & (pod.metadata.labels or {}).items()
    # A controller's hash of a template is nothing to pick pods by.
    return {key: value for key, value in sorted(shared) if not key.endswith("-hash")}
