"""Workloads that wait though none of their pods lacks a node: they are suspended, or their pods do not start."""

from collections import Counter
from typing import NamedTuple

from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Evidence
from logmine.cluster.waits import Wait
from logmine.model import reasons as reason
from logmine.model.diagnosis import AppDiagnosis
from logmine.model.events import ComponentMessage
from logmine.model.time import NEVER, Instant, instant, span_between
from logmine.model.words import counted, listed
from logmine.schedulers.kubernetes.read.messages import KUBELET, VOLUMES
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.workloads import kind_of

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


def _suspended(name: str, inventory: Inventory, as_of: AsOf) -> Unstarted | None:
    definition = inventory.definitions.get(name)
    workload = definition.manifest.workload if definition and definition.manifest else None
    if not (definition and workload and workload.is_suspended and definition.instances):
        return None
    if kind_of(name) == "job":
        words, pods = (
            "its job makes no pods until its queue, or an operator, sets suspend to false",
            definition.instances,
        )
    elif workload.missing:
        words, pods = f"its rollout is paused with {counted(workload.missing, 'pod')} to go", workload.missing
    else:
        return None
    return Unstarted(Evidence(state="waiting", suspended=words), _wait(instant(workload.suspended_at), as_of), pods)


def unstarted(name: str, inventory: Inventory, nodes: Nodes, as_of: AsOf) -> Unstarted | None:
    return _stalled(name, inventory, nodes, as_of) or _suspended(name, inventory, as_of)


def commonest_trouble(name: str, nodes: Nodes, as_of: AsOf) -> tuple[str, int] | None:
    """Return why most of an app's pods that have a node do not run, and their number."""
    troubles: Counter[str] = Counter()
    for _, pod in nodes.pods_of.get(name, ()):
        manifest = pod.manifest
        has_just_crashed = (
            manifest.crashed_at and (span_between(instant(manifest.crashed_at), as_of.now) or 0) < _LONGEST_START
        )
        if (manifest.trouble or has_just_crashed) and not manifest.terminating:
            troubles[manifest.trouble or "CrashLoopBackOff"] += 1
    return next(iter(troubles.most_common(1)), None)


def add_later_trouble(entry: AppDiagnosis, inventory: Inventory, nodes: Nodes, as_of: AsOf) -> None:
    """Say of an app with pending pods that those which have a node do not run, so that room alone may not help."""
    name = entry.app_id or ""
    stalled, trouble = _stalled(name, inventory, nodes, as_of), commonest_trouble(name, nodes, as_of)
    if stalled:
        entry.notes.append(f"Also, {stalled.evidence.stalled}.")
    elif trouble:
        entry.notes.append(f"Also, it has {counted(trouble[1], 'pod')} in {trouble[0]}.")
    for fix in entry.fixes if stalled or trouble else ():
        fix.unchecked = reason.in_order((*fix.unchecked, reason.START))
