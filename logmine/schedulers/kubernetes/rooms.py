"""A node's room, as pods come and go."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from logmine.model.hosts import NodeResources
from logmine.model.pods import RunningPod

ALL_PORTS = {"*": ((1, 65535),)}


def with_pods(room: NodeResources, pods: Sequence[RunningPod]) -> NodeResources:
    free, spaces = dict(room.amounts["*"]), defaultdict[str, list[RunningPod]](list)
    bound, existing_anti_affinity, labels = list(room.bound), list(room.existing_anti_affinity), set(room.labels)
    for pod in pods:
        for name, need in pod.amounts.items():
            free[name] = free.get(name, 0.0) - need
        spaces[pod.namespace].append(pod)
        labels.update((pod.manifest.labels or {}).items())
        spec = pod.manifest.spec
        if spec.anti_affinity:
            existing_anti_affinity.append(pod)
        for container in spec.containers:
            if container.ports and container.role != "init":
                bound += container.ports
    return replace(
        room,
        amounts={"*": {name: round(left, 6) for name, left in free.items()}},
        pods={**room.pods, **{name: (*room.pods.get(name, ()), *new) for name, new in spaces.items()}},
        bound=tuple(bound),
        existing_anti_affinity=tuple(existing_anti_affinity),
        labels=frozenset(labels),
    )


def without_pod(room: NodeResources, pod: RunningPod) -> NodeResources:
    if pod not in (neighbours := room.pods.get(pod.namespace, ())):
        return room
    ports = pod.manifest.spec.host_ports()
    return replace(
        room,
        amounts={"*": {name: round(left + pod.amounts.get(name, 0.0), 6) for name, left in room.amounts["*"].items()}},
        pods={**room.pods, pod.namespace: tuple(each for each in neighbours if each is not pod)},
        bound=tuple(each for each in room.bound if each not in ports),
        existing_anti_affinity=tuple(each for each in room.existing_anti_affinity if each is not pod),
    )
