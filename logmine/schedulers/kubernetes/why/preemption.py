"""What would fit if the scheduler evicted pods of a lower priority, and which pods those would be."""

from msgspec.structs import replace

from logmine.model.hosts import Host, NodeResources
from logmine.model.pods import RunningPod
from logmine.model.words import counted, listed
from logmine.placement.matcher import Matcher
from logmine.placement.placements import Placement
from logmine.schedulers.kubernetes.app import PodApp


def _priority(pod: RunningPod) -> int:
    return pod.manifest.spec.priority or 0


def _lesser_pods(app: PodApp, host: Host) -> list[RunningPod]:
    """Return the pods that the app could evict, those that would be spared first at the front."""
    own = app.spec.priority
    pods = (pod for each in host.room.pods.values() for pod in each if pod.app != app.name)
    return sorted((pod for pod in pods if own is None or _priority(pod) < own), key=_priority, reverse=True)


def _without(room: NodeResources, pods: list[RunningPod]) -> NodeResources:
    for pod in pods:
        room = room.without_pod(pod)
    return room


def _victims(app: PodApp, emptied: Host, lesser: list[RunningPod], count: int) -> list[RunningPod]:
    """Return the pods that cannot stay on a node that takes `count` of the app's."""
    alone, room, victims = replace(app, rollout=None, quotas=(), waiting=count), emptied.room, []
    most = Matcher([emptied]).place(alone).total
    for pod in lesser:
        spared = room.with_pods([pod])
        if Matcher([replace(emptied, room=spared)]).place(alone).total >= most:
            room = spared
        else:
            victims.append(pod)
    return victims


def by_preempting(app: PodApp, matcher: Matcher, placed: int) -> tuple[Placement, str] | None:
    """Return a placement of more than `placed` pods that rests on evictions, and a sentence about those."""
    if not app.spec.preempts or app.workload.names_node:
        return None
    lesser = {at: pods for at, host in enumerate(matcher.hosts) if (pods := _lesser_pods(app, host))}
    emptied = matcher.with_rooms({at: _without(matcher.hosts[at].room, pods) for at, pods in lesser.items()})
    placement = emptied.place(app)
    if placement.total <= placed:
        return None
    victims = [
        pod
        for at, count in placement.counts.items()
        for pod in _victims(app, emptied.hosts[at], lesser.get(at, []), count)
    ]
    names = [f"{pod.namespace}/{pod.name}" if pod.name else pod.app for pod in victims]
    who = (
        f"{counted(len(victims), 'pod')} of a lower priority, such as {listed(names, 6)}"
        if victims
        else "pods of a lower priority"
    )
    return placement, f"As things stand, {placed or 'none'} would fit. For the rest the scheduler would evict {who}."
