"""Small dumps for worked examples, and what logmine says of them."""

import json

import logmine
from tests.helpers import run
from tests.kubernetes.objects import ZONE, deployment, node, pod, spec_of

WEB = "default/deployment/web"
THEN, NOW = "2024-06-01T10:00:00Z", "2024-06-01T11:00:00Z"
_GROUPS = {
    **dict.fromkeys(("StorageClass", "CSINode"), "storage.k8s.io/"),
    **dict.fromkeys(("ReplicaSet", "StatefulSet", "DaemonSet"), "apps/"),
    **dict.fromkeys(("Job", "CronJob"), "batch/"),
    "RuntimeClass": "node.k8s.io/",
    "PriorityClass": "scheduling.k8s.io/",
    "PodDisruptionBudget": "policy/",
}


def made(kind, name, metadata=(), **keys):
    return {
        "apiVersion": f"{_GROUPS.get(kind, '')}v1",
        "kind": kind,
        "metadata": {"name": name, **dict(metadata)},
        **keys,
    }


def ready(name, cpu="4", zone="a", at=NOW, **keys):
    own = node(name, cpu, labels={ZONE: zone}, **keys)
    own["status"]["conditions"] = [{"type": "Ready", "status": "True", "lastHeartbeatTime": at}]
    return own


def _owned(name, spec, owner, status, namespace="default", **metadata):
    kind, app = owner
    labels = {"pod-template-hash": "5f6d7c8b9"} if kind == "ReplicaSet" else {}
    own = pod(name, spec, namespace, app=app, **labels)
    reference = {"kind": kind, "name": f"{app}-5f6d7c8b9" if labels else app, "controller": True}
    own["metadata"] |= {"uid": f"uid-{name}", "creationTimestamp": THEN, "ownerReferences": [reference], **metadata}
    return own | {"status": status}


def running(name, on, spec=None, owner=("ReplicaSet", "web"), status=(), **metadata):
    return _owned(name, (spec or spec_of()) | {"nodeName": on}, owner, {"phase": "Running", **dict(status)}, **metadata)


def pending(
    spec, said="0/2 nodes are available: 2 Insufficient cpu.", name="web-0", owner=("ReplicaSet", "web"), **status
):
    refused = {"type": "PodScheduled", "status": "False", "message": said, "lastTransitionTime": THEN}
    return _owned(name, spec, owner, {"phase": "Pending", "conditions": [refused] if said else [], **status})


def stored(spec, replicas=1, status=None, metadata=(), **keys):
    own = deployment(spec, replicas, **keys)
    own["metadata"] |= {"namespace": "default", **dict(metadata)}
    return own | ({"status": {"observedGeneration": 1, **status}} if status else {})


def event(reason, message, about="web-0", kind="Pod", at=NOW, sender=""):
    reference = {"kind": kind, "name": about, "namespace": "default"}
    keys = {"reason": reason, "message": message, "lastTimestamp": at, "source": {"component": sender}}
    return made("Event", f"{about}.{reason}", involvedObject=reference, **keys)


def listed(*items):
    dns = running("dns-1", "elsewhere", spec_of("0"), ("Node", "dns"), namespace="kube-system")
    return {"apiVersion": "v1", "kind": "List", "items": [*items, dns]}


def fit(manifest, *items, complete=True, **keys):
    manifests = manifest if isinstance(manifest, list) else [manifest]
    definition = {"apiVersion": "v1", "kind": "List", "items": manifests}
    return logmine.fit(listed(*items), definition=definition, complete=complete, **keys)


def drain(*items, complete=True):
    return logmine.fit(listed(*items), without="n1", complete=complete)


def why(*items, name=WEB):
    apps = logmine.explain(logmine.parse(listed(*items), types="all"), complete=True).apps
    return next(app for app in apps if app.app_id == name)


def gate(*items, flags=()):
    done = run("why", "--json", "--fail-after", "10m", *flags, stdin=json.dumps(listed(*items)).encode())
    return done.returncode, json.loads(done.stdout)
