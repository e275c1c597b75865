"""The API server's objects: writing them, listing them, and a cache that follows them by watches."""

import json
import threading
import time
from contextlib import suppress

import httpx

# Each kind's API version, its plural, and whether it is in a namespace. Owners come before what they own.
KINDS = {
    "Deployment": ("apps/v1", "deployments", True),
    "StatefulSet": ("apps/v1", "statefulsets", True),
    "DaemonSet": ("apps/v1", "daemonsets", True),
    "ReplicaSet": ("apps/v1", "replicasets", True),
    "CronJob": ("batch/v1", "cronjobs", True),
    "Job": ("batch/v1", "jobs", True),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets", True),
    "ResourceQuota": ("v1", "resourcequotas", True),
    "Pod": ("v1", "pods", True),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims", True),
    "PersistentVolume": ("v1", "persistentvolumes", False),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses", False),
    "CSINode": ("storage.k8s.io/v1", "csinodes", False),
    "Node": ("v1", "nodes", False),
    "LimitRange": ("v1", "limitranges", True),
    "ServiceAccount": ("v1", "serviceaccounts", True),
    "PriorityClass": ("scheduling.k8s.io/v1", "priorityclasses", False),
    "RuntimeClass": ("node.k8s.io/v1", "runtimeclasses", False),
    "Namespace": ("v1", "namespaces", False),
    "Event": ("v1", "events", True),
}
WATCHED = [kind for kind in KINDS if kind != "Event"]


def make(kind, name, namespace=None, metadata=(), **fields):
    metadata = {"name": name, **dict(metadata)}
    if namespace:
        metadata["namespace"] = namespace
    return {"apiVersion": KINDS[kind][0], "kind": kind, "metadata": metadata, **fields}


def name_of(item):
    return item["metadata"]["name"]


def namespace_of(item):
    return item["metadata"].get("namespace")


def uid_of(item):
    return item["metadata"]["uid"]


def of_kind(objects, *kinds):
    return [item for item in objects if item["kind"] in kinds]


def route(kind, namespace=None):
    version, plural, _ = KINDS[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    return f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"


def route_of(item):
    return f"{route(item['kind'], namespace_of(item))}/{name_of(item)}"


class Api:
    def __init__(self, client):
        self.client = client
        self.changed = threading.Event()
        self._cache = {kind: {} for kind in WATCHED}
        self._changed_at = {}
        for kind in WATCHED:
            threading.Thread(target=self._watch, args=[kind], daemon=True).start()

    def _watch(self, kind):
        """Follow a kind until the server or the client is closed. A watch from version 0 begins with all objects."""
        params = {"watch": "true", "resourceVersion": "0"}
        with suppress(httpx.TransportError):
            while not self.client.is_closed:
                with self.client.stream("GET", route(kind), params=params, timeout=None) as reply:
                    self._cache[kind] = {}
                    if reply.is_success:
                        self._follow(self._cache[kind], map(json.loads, reply.iter_lines()))
                time.sleep(0.1)

    def _follow(self, cache, events):
        for event in events:
            if event["type"] == "ERROR":
                return
            item = event["object"]
            self._changed_at[uid_of(item)] = time.monotonic()
            if event["type"] == "DELETED":
                cache.pop(uid_of(item), None)
            else:
                cache[uid_of(item)] = item
            self.changed.set()

    def cached(self):
        return [item for kind in WATCHED for item in list(self._cache[kind].values())]

    def seconds_unchanged(self, item):
        return time.monotonic() - self._changed_at[uid_of(item)]

    def list(self, kind, namespace=None):
        """Return the objects as kubectl prints them: with their kind, and without managed fields."""
        items = self.client.get(route(kind, namespace)).raise_for_status().json()["items"]
        for item in items:
            item["metadata"].pop("managedFields", None)
        return [{"apiVersion": KINDS[kind][0], "kind": kind, **item} for item in items]

    def post(self, item):
        return self.client.post(route(item["kind"], namespace_of(item)), json=item)

    def create(self, *objects):
        for item in objects:
            reply = self.post(item)
            assert reply.is_success, reply.text

    def patch(self, item, body, part="", form="strategic-merge"):
        headers = {"Content-Type": f"application/{form}-patch+json"}
        return self.client.patch(route_of(item) + part, content=json.dumps(body), headers=headers)

    def delete(self, item):
        """Delete this very object at once, and not a later one of its name."""
        # By default, a job would wait for the garbage collector, and none runs.
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background", "preconditions": {"uid": uid_of(item)}}
        return self.client.request("DELETE", route_of(item), json=options)
