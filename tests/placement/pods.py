"""Small Kubernetes clusters, and what `fit` and `why` say of them."""

import logmine
from tests.kubernetes.objects import deployment, pod, spec_of

WEB = "default/deployment/web"


def running(on, app="web", namespace="default", cpu="100m", **keys):
    return pod("", spec_of(cpu, "1Mi", nodeName=on, **keys), namespace, app=app) | {"status": {"phase": "Running"}}


def _dump(items):
    for number, item in enumerate(each for each in items if each["kind"] == "Pod"):
        item["metadata"] |= {"name": item["metadata"]["name"] or f"p{number}", "uid": f"uid-{number}"}
    return {"apiVersion": "v1", "kind": "List", "items": items}


def fit(nodes, spec, replicas=1, pods=(), complete=True, **keys):
    """One pod elsewhere shows that the dump lists pods."""
    items = [*nodes, *pods, running("elsewhere", "other")]
    [app] = logmine.fit(_dump(items), definition=deployment(spec, replicas, **keys), complete=complete).apps
    return app


def why(nodes, spec, pods=()):
    """The diagnosis of a deployment whose one pod the scheduler has refused."""
    refused = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": f"0/{len(nodes)} nodes are available: {len(nodes)} node(s) didn't match node selector.",
        "lastTransitionTime": "2024-06-01T10:00:00Z",
    }
    pending = pod("web-5f6d7c8b9-x2x2x", spec, app="web", **{"pod-template-hash": "5f6d7c8b9"})
    pending["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "web-5f6d7c8b9", "controller": True}]
    pending["status"] = {"phase": "Pending", "conditions": [refused]}
    owner = deployment(spec)
    owner["metadata"]["namespace"] = "default"
    diagnosis = logmine.explain(logmine.parse(_dump([*nodes, *pods, pending, owner]), types="all"))
    return next(app for app in diagnosis.apps if app.app_id == WEB)
