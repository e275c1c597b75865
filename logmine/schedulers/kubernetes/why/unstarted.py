"""Workloads that wait though none of their pods lacks a node: they are suspended or refused, or do not start."""

from collections import Counter
from typing import NamedTuple

from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Evidence
from logmine.cluster.waits import Wait
from logmine.model import reasons as reason
from logmine.model.diagnosis import AppDiagnosis
from logmine.model.events import ComponentMessage
from logmine.model.pods import RunningPod
from logmine.model.time import NEVER, Instant, clock, instant, span_between
from logmine.model.words import counted, listed
from logmine.placement.quotas import quota_room
from logmine.schedulers.kubernetes.filters.admission import Refusal
from logmine.schedulers.kubernetes.read.messages import KUBELET, VOLUMES
from logmine.schedulers.kubernetes.why.controllers import Controller, controller_of
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.workloads import kind_of, uncreated_app

# Few images take longer to pull, and an app that has not crashed for so long has recovered.
_LONGEST_START = 600
_WAITS_ON = {
    "FailedMount": "a volume that cannot be mounted",
    "FailedMapVolume": "a volume that cannot be mapped",
    "FailedAttachVolume": "a volume that cannot be attached",
    "FailedPrepareDynamicResources": "a device",
    "NetworkNotReady": "the node's network",
}


class Unstarted(NamedTuple):
    evidence: Evidence
    wait: Wait
    pods: int
    # No event says so, but a quota or admission refuses the pods that it lacks.
    is_refused: bool = False


def _wait(since: Instant, as_of: AsOf, age: float | None = None) -> Wait:
    wait = Wait(since, start_known=bool(since), age=age)
    wait.state(since, as_of.now)
    return wait


def _complaint(messages: list[ComponentMessage]) -> ComponentMessage | None:
    """Return the message that says most. The kubelet's timeout only repeats that some volume is missing."""
    own = [each for each in messages if each.sender in (KUBELET, VOLUMES)]
    return max(own, key=lambda each: ("timed out waiting" not in each.message, each.at), default=None)


def _stalled(name: str, inventory: Inventory, nodes: Nodes, as_of: AsOf) -> Unstarted | None:
    stalled = []
    # On a test cluster with no kubelets, every pod stays as it was bound.
    unstarted_stages = ("ContainerCreating", "Pending") if inventory.lists.has_kubelets else ("ContainerCreating",)
    for host, pod in nodes.pods_of.get(name, ()):
        if pod.manifest.starting and not (pod.manifest.terminating or pod.manifest.trouble):
            since, age = inventory.starting_since.get((pod.namespace, pod.name), (NEVER, None))
            said = _complaint(inventory.messages_about(pod.namespace, pod.name))
            is_late = (span_between(since, as_of.now) or 0) > _LONGEST_START
            if said or (is_late and pod.manifest.starting in unstarted_stages):
                stalled.append((since, host, said, age or (said.source.age if said else None) or None))
    if not stalled:
        return None
    said = next((each for _, _, each, _ in stalled if each), None)
    who = f"{counted(len(stalled), 'pod')} on {listed(sorted({host for _, host, _, _ in stalled}), 3)}"
    if said:
        waits = "waits" if len(stalled) == 1 else "wait"
        words = f"{who} {waits} on {_WAITS_ON.get(said.reason, 'its sandbox')} (“{said.message.rstrip('.')}”)"
    else:
        are = "is" if len(stalled) == 1 else "are"
        words = f"{who} {are} still in ContainerCreating or before it, and no event of the input says why"
    since, _, _, age = min(stalled, key=lambda each: each[0])
    return Unstarted(Evidence(state="waiting", stalled=words), _wait(since, as_of, age), len(stalled))


def _suspended(name: str, controller: Controller, as_of: AsOf) -> Unstarted | None:
    workload = controller.workload
    if not (workload.is_suspended and controller.instances):
        return None
    if kind_of(name) == "job" or controller.job:
        words = f"{_the_job(controller)} makes no pods until its queue, or an operator, sets suspend to false"
        pods = controller.instances
    elif workload.missing:
        words, pods = f"its rollout is paused with {counted(workload.missing, 'pod')} to go", workload.missing
    else:
        return None
    return Unstarted(Evidence(state="waiting", suspended=words), _wait(instant(workload.suspended_at), as_of), pods)


def _refused(name: str, controller: Controller, nodes: Nodes, as_of: AsOf) -> Unstarted | None:
    """Find what refuses the missing pods. Only a deployment's own status would say, and events expire."""
    workload = controller.workload
    if not workload.missing or kind_of(name) == "deployment":
        return None
    app = uncreated_app(name, controller.instances, controller.manifest, nodes)
    is_over_quota = not all(quota_room(quota, app.charges) for quota in app.quotas)
    if not (is_over_quota or any(isinstance(rule, Refusal) for rule in app.rules.all)):
        return None
    wait = _wait(instant(workload.without_pods_since), as_of)
    return Unstarted(Evidence(state="waiting"), wait, workload.missing, is_refused=True)


def unstarted(name: str, inventory: Inventory, nodes: Nodes, as_of: AsOf) -> Unstarted | None:
    found, controller = _stalled(name, inventory, nodes, as_of), controller_of(name, inventory)
    if found or not controller:
        return found
    if controller.workload.is_suspended or not inventory.lists.has_pods:
        return _suspended(name, controller, as_of)
    return _refused(name, controller, nodes, as_of)


def _the_job(controller: Controller) -> str:
    return f"its job {controller.job}" if controller.job else "the job"


def job_failure(controller: Controller | None) -> str | None:
    """Say that the app's job, or its latest, has failed."""
    if not (controller and controller.workload.failure):
        return None
    workload = controller.workload
    when = f" at {clock(workload.failed_at)}" if workload.failed_at else ""
    return f"{_the_job(controller)} failed{when} ({workload.failure})"


def _is_long_in_init(pod: RunningPod, inventory: Inventory, as_of: AsOf) -> bool:
    """An init container may be at work or may wait for ever, so this is a doubt and no wait."""
    since, _ = inventory.starting_since.get((pod.namespace, pod.name), (NEVER, None))
    return pod.manifest.starting == "PodInitializing" and (span_between(since, as_of.now) or 0) > _LONGEST_START


def commonest_trouble(name: str, inventory: Inventory, nodes: Nodes, as_of: AsOf) -> tuple[str, int] | None:
    """Return why most of an app's pods that have a node do not run, and their number."""
    troubles: Counter[str] = Counter()
    for _, pod in nodes.pods_of.get(name, ()):
        manifest = pod.manifest
        has_just_crashed = (
            manifest.crashed_at and (span_between(instant(manifest.crashed_at), as_of.now) or 0) < _LONGEST_START
        )
        if (manifest.trouble or has_just_crashed) and not manifest.terminating:
            troubles[manifest.trouble or "CrashLoopBackOff"] += 1
        elif not manifest.terminating and _is_long_in_init(pod, inventory, as_of):
            troubles["the init stage after more than ten minutes"] += 1
    return next(iter(troubles.most_common(1)), None)


def add_later_trouble(entry: AppDiagnosis, inventory: Inventory, nodes: Nodes, as_of: AsOf) -> None:
    """Say of an app with pending pods that those which have a node do not run, so that room alone may not help."""
    name = entry.app_id or ""
    stalled, trouble = _stalled(name, inventory, nodes, as_of), commonest_trouble(name, inventory, nodes, as_of)
    if stalled:
        entry.notes.append(f"Also, {stalled.evidence.stalled}.")
    elif trouble:
        entry.notes.append(f"Also, it has {counted(trouble[1], 'pod')} in {trouble[0]}.")
    for fix in entry.fixes if stalled or trouble else ():
        fix.unchecked = reason.in_order((*fix.unchecked, reason.START))
