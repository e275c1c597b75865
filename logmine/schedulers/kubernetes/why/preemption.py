"""What would fit if other pods made room, by preemption or by hand, and which pods those would be."""

from itertools import islice

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import Change, Fix
from logmine.model.hosts import Host, NodeResources
from logmine.model.pods import RunningPod
from logmine.model.words import counted, listed
from logmine.placement.failures import NodeFailure
from logmine.placement.matcher import Matcher
from logmine.placement.placements import Placement
from logmine.placement.resources import devices_of, has_devices
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.filters.base import parts_of
from logmine.schedulers.kubernetes.kinds import BOUND_TO_A_NODE

_MOST_NODES_TRIED, _MOST_OPTIONS = 20, 3


def _priority(pod: RunningPod) -> int:
    return pod.manifest.spec.priority or 0


def _lesser_pods(app: PodApp, host: Host) -> list[RunningPod]:
    """Return the pods that the app could evict, those that would be spared first at the front."""
    own = app.spec.priority
    pods = (pod for each in host.room.pods.values() for pod in each if pod.app != app.name)
    return sorted((pod for pod in pods if own is None or _priority(pod) < own), key=_priority, reverse=True)


def _name(pod: RunningPod) -> str:
    return f"{pod.namespace}/{pod.name}" if pod.name else pod.app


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
    names = list(map(_name, victims))
    who = (
        f"{counted(len(victims), 'pod')} of a lower priority, such as {listed(names, 6)}"
        if victims
        else "pods of a lower priority"
    )
    return placement, f"As things stand, {placed or 'none'} would fit. For the rest the scheduler would evict {who}."


def _in_the_way(app: PodApp, host: Host) -> list[RunningPod]:
    """Return the pods that must leave a node for one of the app's. Those that use a device are spared first."""
    pods = [pod for each in host.room.pods.values() for pod in each if pod.name and pod.app != app.name]
    movable = [pod for pod in pods if parts_of(pod.app)[1] not in BOUND_TO_A_NODE]
    movable.sort(key=lambda pod: (not devices_of(pod.amounts), -_priority(pod), pod.amounts.get("cpus", 0)))
    emptied = replace(host, room=_without(host.room, movable))
    return _victims(app, emptied, movable, 1)


def _distance(failure: NodeFailure) -> tuple[bool, float]:
    """Return a key that puts first the nodes whose devices are free, and then those that lack least."""
    lacking = {each.resource: 1 - (each.offered or 0) / (each.needed or 1) for each in failure.short}
    return bool(devices_of(lacking)), sum(lacking.values())


def free_room_fix(app: PodApp, matcher: Matcher) -> Fix | None:
    """Return the fix that makes room on a node with the app's devices, since no other node can stand in for it."""
    if not devices_of(app.amounts) or app.is_per_host:
        return None
    failures = matcher.failures(app)
    short = [at for at, each in enumerate(failures) if each.short and not each.rules]
    usable = [at for at in short if not matcher.hosts[at].hard_failures]
    equipped = [at for at in usable if has_devices(matcher.hosts[at], app.amounts)]
    tried = sorted(equipped, key=lambda at: _distance(failures[at]))[:_MOST_NODES_TRIED]
    # A node that is too small even when it is empty has nothing in the way.
    found = ((at, pods) for at in tried if (pods := _in_the_way(app, matcher.hosts[at])))
    options = list(islice(found, _MOST_OPTIONS))
    options.sort(key=lambda option: (sum(bool(devices_of(pod.amounts)) for pod in option[1]), len(option[1])))
    now = matcher.place(app).total if options else 0
    for at, pods in options:
        freed = matcher.with_rooms({at: _without(matcher.hosts[at].room, pods)})
        placement, node, names = freed.place(app), matcher.hosts[at].name or "", sorted(map(_name, pods))
        if placement.total > now:
            return Fix(
                changes=[Change("free_room", None, names)],
                hosts=[node],
                unchecked=reason.in_order(freed.unchecked(app, placement, ())),
                how=f"free room on {node}: move or stop {listed(names)}",
                inferred=True,
                places=placement.total,
                instances=app.waiting,
                caution="A pod that is only deleted is made anew, and can take the same room again.",
            )
    return None
