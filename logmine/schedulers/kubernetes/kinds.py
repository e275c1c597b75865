"""The kinds of object that logmine reads. `kube://`, the suggested command and the sample role follow this table."""

from typing import NamedTuple


class Kind(NamedTuple):
    api: str
    resource: str
    # What kubectl calls it for short.
    short: str
    has_namespace: bool = True


_CORE, _APPS, _BATCH, _STORAGE = "/api/v1", "/apis/apps/v1", "/apis/batch/v1", "/apis/storage.k8s.io/v1"
# In the order in which they are read: an owner comes before what it owns, and an event last.
LISTED = {
    "Node": Kind(_CORE, "nodes", "nodes", has_namespace=False),
    "Namespace": Kind(_CORE, "namespaces", "ns", has_namespace=False),
    "ServiceAccount": Kind(_CORE, "serviceaccounts", "sa"),
    "LimitRange": Kind(_CORE, "limitranges", "limits"),
    "ResourceQuota": Kind(_CORE, "resourcequotas", "quota"),
    "RuntimeClass": Kind("/apis/node.k8s.io/v1", "runtimeclasses", "runtimeclass", has_namespace=False),
    "PriorityClass": Kind("/apis/scheduling.k8s.io/v1", "priorityclasses", "pc", has_namespace=False),
    "StorageClass": Kind(_STORAGE, "storageclasses", "sc", has_namespace=False),
    "CSINode": Kind(_STORAGE, "csinodes", "csinodes", has_namespace=False),
    "PersistentVolume": Kind(_CORE, "persistentvolumes", "pv", has_namespace=False),
    "PersistentVolumeClaim": Kind(_CORE, "persistentvolumeclaims", "pvc"),
    "PodDisruptionBudget": Kind("/apis/policy/v1", "poddisruptionbudgets", "pdb"),
    "Deployment": Kind(_APPS, "deployments", "deploy"),
    "StatefulSet": Kind(_APPS, "statefulsets", "sts"),
    "DaemonSet": Kind(_APPS, "daemonsets", "ds"),
    "ReplicaSet": Kind(_APPS, "replicasets", "rs"),
    "CronJob": Kind(_BATCH, "cronjobs", "cj"),
    "Job": Kind(_BATCH, "jobs", "jobs"),
    "Pod": Kind(_CORE, "pods", "pods"),
    "Event": Kind(_CORE, "events", "events"),
}
WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob")
# The pods of these kinds of app belong to their node, and do not move.
BOUND_TO_A_NODE = ("daemonset", "node")
# These are read where the input has them, and are not asked for.
_UNLISTED = ("ReplicationController", "HorizontalPodAutoscaler")
_LAST = ("Pod", "Event")
KINDS = (*(kind for kind in LISTED if kind not in _LAST), *_UNLISTED, *_LAST)
KIND_IN_LOWER_CASE = {kind.lower(): kind for kind in KINDS}

DUMP_COMMAND = f"kubectl get {','.join(each.short for each in LISTED.values())} -A -o json"


def has_namespace(kind: str) -> bool:
    return kind not in LISTED or LISTED[kind].has_namespace
