"""What the status of a pod or of a node says of its health and of its size."""

from collections.abc import Iterator

from msgspec.structs import replace

from logmine.model.pods import Manifest, PodSpec
from logmine.schedulers.kubernetes.read.objects import ContainerStatus, KubeObject, Status
from logmine.schedulers.kubernetes.read.specs import amounts_in

_STARTING = ("ContainerCreating", "PodInitializing")
_RESTARTS_OF_A_LOOP = 3
_BAD_IF_TRUE = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")


def _containers(status: Status) -> list[ContainerStatus]:
    return (status.init_container_statuses or []) + (status.container_statuses or [])


def _waiting_reasons(status: Status) -> Iterator[str]:
    for container in _containers(status):
        if container.state and container.state.waiting and container.state.waiting.reason:
            yield container.state.waiting.reason


def _last_failure(container: ContainerStatus) -> str | None:
    """Return when a container last failed, if it has failed again and again. It is empty if the time is not known."""
    if container.restart_count >= _RESTARTS_OF_A_LOOP:
        for state in (container.state, container.last_state):
            if state and state.terminated:
                return (state.terminated.finished_at or "") if state.terminated.exit_code else None
    return None


def manifest_of(pod: KubeObject, spec: PodSpec, has_node: bool) -> Manifest:
    status, reasons, crashed_at = pod.status or Status(), [], None
    if status.container_statuses or status.init_container_statuses:
        reasons = list(_waiting_reasons(status))
        for container in _containers(status):
            failed_at = _last_failure(container)
            if failed_at is not None and not container.ready:
                # Between two back-offs its state has another name.
                reasons.append("CrashLoopBackOff")
            crashed_at = failed_at or crashed_at
    starting = None
    if has_node and status.phase == "Pending":
        starting = next((each for each in reasons if each in _STARTING), "Pending")
        if reasons and len(reasons) == len(_containers(status)) and set(reasons) <= set(_STARTING):
            # Until its first init container starts, the kubelet has another word for the same stage.
            starting = "ContainerCreating"
    ready = pod.condition("Ready")
    return Manifest(
        spec,
        pod.metadata.labels,
        trouble=next((each for each in reasons if each not in _STARTING), None),
        terminating=bool(pod.metadata.deletion_timestamp),
        nominated=status.nominated_node_name,
        starting=starting,
        is_unready=bool(has_node and ready and ready.status != "True"),
        crashed_at=crashed_at,
    )


def while_resized(pod: KubeObject, spec: PodSpec) -> PodSpec:
    """Return the spec as the scheduler counts it: a container holds the larger of its old and its new requests."""
    status = pod.status
    if not (status and status.container_statuses):
        return spec
    held = {each.name: each for each in _containers(status) if each.resources or each.allocated_resources}
    pending = pod.condition("PodResizePending") if held else None
    containers = []
    for container in spec.containers:
        own, requests = held.get(container.name), container.requests or {}
        if own and container.role != "init":
            counted = {} if pending and pending.reason == "Infeasible" else dict(requests)
            for amounts in (own.allocated_resources, own.resources.requests if own.resources else None):
                for name, amount in amounts_in(amounts).items():
                    counted[name] = max(counted.get(name, 0.0), amount)
            container = container if counted == requests else replace(container, requests=counted)
        containers.append(container)
    return spec if tuple(containers) == spec.containers else replace(spec, containers=tuple(containers))


def wrong_conditions(node: KubeObject) -> dict[str, str | None]:
    """Return what is wrong with a node, and since when."""
    wrong = {}
    for each in (node.status and node.status.conditions) or ():
        if each.type == "Ready" and each.status != "True":
            wrong["NotReady" if each.status == "False" else "Unreachable"] = each.last_transition_time
        elif each.type in _BAD_IF_TRUE and each.status == "True":
            wrong[each.type] = each.last_transition_time
    return wrong
