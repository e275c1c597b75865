"""What makes an app's pods: its own workload, or a job that it has made."""

from typing import NamedTuple

from msgspec.structs import replace

from logmine.model.objects import Job, ReplicaSet
from logmine.model.pods import Manifest, Workload
from logmine.schedulers.kubernetes.why.inventory import Inventory
from logmine.schedulers.kubernetes.why.workloads import ARGO_HASH, kind_of, namespace_of

_MAKE_NO_JOBS = ("deployment", "statefulset", "daemonset", "replicaset", "job", "pod", "node")


class Controller(NamedTuple):
    instances: int
    manifest: Manifest
    # The name of the job, if it is one that the app has made.
    job: str | None = None

    @property
    def workload(self) -> Workload:
        return self.manifest.workload or Workload()


def controlled_apps(inventory: Inventory) -> list[str]:
    """Return the apps of which the input has the workload, or a job."""
    return list(dict.fromkeys((*inventory.definitions, *(job.owner for job in inventory.objects.everywhere(Job)))))


def controller_of(name: str, inventory: Inventory) -> Controller | None:
    """Return the app's workload. For one that makes jobs, return a job that waits, or else the latest."""
    definition = inventory.definitions.get(name)
    own = Controller(definition.instances, definition.manifest) if definition and definition.manifest else None
    if kind_of(name) in _MAKE_NO_JOBS:
        return own
    jobs = [pair for pair in inventory.objects.named(Job, namespace_of(name)).items() if pair[1].owner == name]
    if not jobs:
        return own
    job_name, job = max(jobs, key=lambda pair: (_waits(pair[1]), pair[1].created_at or "", pair[0]))
    workload = replace(job.manifest.workload or Workload(), managed_by=own.workload.managed_by if own else None)
    return Controller(job.instances, replace(job.manifest, workload=workload), job_name)


def _waits(job: Job) -> bool:
    workload = job.manifest.workload
    return bool(workload and (workload.missing or workload.is_suspended))


def rollout_template(name: str, pod: Manifest, inventory: Inventory) -> Manifest | None:
    """Return the template from which an Argo Rollout made this pod, as its replica set has it."""
    revision = (pod.labels or {}).get(ARGO_HASH)
    for each in inventory.objects.named(ReplicaSet, namespace_of(name)).values():
        if revision and each.owner == name and (each.manifest.labels or {}).get(ARGO_HASH) == revision:
            return each.manifest
    return None
