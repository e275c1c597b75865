"""A control plane with played kubelets: applying, draining, and knowing when nothing more will happen."""

import os
import subprocess
import time
import uuid
from contextlib import closing, contextmanager

from tests.helpers import wait_until
from tests.kubernetes import truth
from tests.kubernetes.api import WATCHED, Api, make, name_of, namespace_of, of_kind, route_of, uid_of
from tests.kubernetes.kubelet import (
    DRIVER,
    SELECTED_NODE,
    SILENT_DRIVER,
    SLOW_TO_END,
    SLOW_TO_RESIZE,
    Kubelet,
    is_marked,
    provisioner_of,
)
from tests.kubernetes.plane import FullPlane

PROBES = "probes"
BUILT_IN = ("default", "kube-system", "kube-public", "kube-node-lease", PROBES)
QUIET_SECONDS = 0.1
PATIENT_QUIET_SECONDS = 2.5
# The scheduler looks once a second whether the claims of a pod that it has placed are bound.
BINDING_SECONDS = 1.3


@contextmanager
def live_cluster(directory):
    with closing(FullPlane(directory)) as plane:
        plane.start()
        api = Api(plane.api)
        api.create(make("Namespace", PROBES), make("ServiceAccount", "default", PROBES))
        with closing(Kubelet(api)) as kubelet:
            cluster = LiveCluster(plane, api, kubelet)
            cluster.probe()
            yield cluster


def _is_built_in(item):
    if item["kind"] == "Namespace":
        return name_of(item) in BUILT_IN
    return item["kind"] == "PriorityClass" and name_of(item).startswith("system-")


def _without_probes(objects):
    return [item for item in objects if namespace_of(item) != PROBES]


def _state(objects):
    """Return what shows progress. A nudge changes none of it."""
    return {uid_of(item): (item.get("spec"), item.get("status")) for item in objects if item["kind"] != "Event"}


def _is_up_to_date(item, objects):
    """Say whether an object's controller has seen all that has happened to it."""
    kind, spec, status = item["kind"], item.get("spec"), item.get("status", {})
    if kind == "Deployment" and truth.condition(item, "Progressing").get("reason") == "ReplicaSetCreateError":
        # The controller stops at this error, before it brings the rest of the status up to date.
        return True
    if kind == "Job":
        has_begun = "startTime" in status or truth.condition(item, "Suspended")
        return bool(has_begun) and status.get("active", 0) == len(truth.pods_of(item, objects))
    if kind in (*truth.WORKLOADS, "ReplicaSet", "PodDisruptionBudget"):
        if status.get("observedGeneration") != item["metadata"]["generation"]:
            return False
        if kind == "PodDisruptionBudget":
            pods = [pod for pod in of_kind(objects, "Pod") if namespace_of(pod) == namespace_of(item)]
            pods = [pod for pod in pods if spec["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()]
            return status["currentHealthy"] == len(list(filter(truth.is_ready, pods)))
        pods = truth.pods_of(item, objects)
        ready = list(filter(truth.is_ready, pods))
        if kind == "DaemonSet":
            # While it surges, only the oldest pod of each node is counted.
            return status["numberReady"] == len(ready) or len(pods) > len({pod["spec"].get("nodeName") for pod in pods})
        if kind == "ReplicaSet" and len(pods) != spec["replicas"] and not truth.condition(item, "ReplicaFailure"):
            return False
        return (status.get("replicas", 0), status.get("readyReplicas", 0)) == (len(pods), len(ready))
    if kind == "ResourceQuota":
        return status.get("hard") == spec["hard"] and status.get("used", {}).keys() == spec["hard"].keys()
    if kind == "PersistentVolume":
        return status["phase"] != "Pending" and not (status["phase"] == "Available" and "claimRef" in spec)
    if kind == "PersistentVolumeClaim":
        is_coming = spec.get("volumeName") or provisioner_of(item) == DRIVER
        return status["phase"] != "Pending" or not is_coming
    return True


class LiveCluster:
    def __init__(self, plane, api, kubelet):
        self.plane, self.api, self._kubelet = plane, api, kubelet

    def objects(self):
        return _without_probes(self.api.cached())

    def is_unchanged(self, objects):
        return _state(self.objects()) == _state(objects)

    def _has_verdict(self, pod, objects):
        if truth.is_terminating(pod):
            return is_marked(pod, SLOW_TO_END)
        if pod["spec"].get("nodeName") or pod["spec"]["schedulerName"] != "default-scheduler":
            return True
        claims = truth.claims_of(pod, objects)
        if any(
            provisioner_of(each) == SILENT_DRIVER and SELECTED_NODE in each["metadata"]["annotations"]
            for each in claims
        ):
            return True
        if any(
            each["spec"].get("volumeName") and self.api.seconds_unchanged(each) < BINDING_SECONDS for each in claims
        ):
            return False
        said = truth.condition(pod, "PodScheduled")
        return said.get("reason") == "Unschedulable" or "is forbidden" in said.get("message", "")

    def _is_at_rest(self, objects):
        return (
            all(_is_up_to_date(item, objects) for item in objects)
            and all(self._has_verdict(pod, objects) for pod in of_kind(objects, "Pod"))
            and self._kubelet.is_idle(objects)
        )

    def probe(self):
        """Give the controllers and the scheduler one more pod, and wait until they have worked through to it."""
        name = f"probe-{uuid.uuid4().hex}"
        spec = {"containers": [{"name": "main", "image": "probe"}], "nodeSelector": {"no": "node"}}
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        probe = make(
            "ReplicaSet", name, PROBES, spec={"selector": {"matchLabels": {"app": name}}, "template": template}
        )
        probe = self.api.post(probe).raise_for_status().json()

        def tried():
            return [pod for pod in truth.owned_by(probe, self.api.cached()) if truth.condition(pod, "PodScheduled")]

        pods = wait_until(tried, 120)
        for item in (probe, *pods):
            self.api.delete(item)

    def _nudge(self, objects):
        """Have the controllers try now what they would try again after a backoff."""
        for workload in truth.incomplete(objects):
            makers = truth.owned_by(workload, objects) if workload["kind"] == "Deployment" else [workload]
            for maker in makers:
                self.api.patch(maker, {"metadata": {"annotations": {"example.com/nudge": uuid.uuid4().hex}}})

    def settle(self, patient=False):
        """Return all objects, once everything runs or nothing more will start.

        A cluster in which something is stuck must stay the same through a nudge and a probe. To be `patient` also
        restarts the scheduler and the controllers, which then try everything again with no backoff or stale cache.
        """
        if patient:
            for name in ("kube-scheduler", "kube-controller-manager"):
                self.plane.end(name)
                self.plane.run(name)
            self.probe()

        def settled():
            objects = self.objects()
            if not self._is_at_rest(objects):
                return None
            if truth.incomplete(objects):
                for pause in (QUIET_SECONDS / 2, PATIENT_QUIET_SECONDS) if patient else (QUIET_SECONDS / 2,):
                    time.sleep(pause)
                    if not self.is_unchanged(objects):
                        return None
                self._nudge(objects)
                self.probe()
                time.sleep(QUIET_SECONDS)
            # The cache may lag, so the server has the last word.
            listed = _without_probes([item for kind in WATCHED for item in self.api.list(kind)])
            return listed if _state(listed) == _state(objects) else None

        objects = wait_until(settled, 180)
        namespaces = [name_of(item) for item in of_kind(objects, "Namespace") if not _is_built_in(item)]
        return objects + [event for namespace in namespaces for event in self.api.list("Event", namespace)]

    def apply(self, item):
        """Create an object, or replace its spec. Return the server's refusal, if any."""
        live = self.api.client.get(route_of(item))
        if live.is_success:
            spec = {key: value for key, value in live.json()["spec"].items() if key == "replicas"} | item["spec"]
            reply = self.api.patch(item, [{"op": "replace", "path": "/spec", "value": spec}], form="json")
        else:
            reply = self.api.post(item)
        assert reply.is_success or reply.status_code == 403, reply.text
        return None if reply.is_success else reply.json()["message"]

    def run_cron_job(self, cron_job):
        """Make the job that its schedule would make, and return the server's refusal, if any."""
        stored = self.api.client.get(route_of(cron_job))
        if not stored.is_success:
            return None
        owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": name_of(cron_job), "uid": uid_of(stored.json())}
        metadata = {"ownerReferences": [owner | {"controller": True}]}
        name, spec = f"{name_of(cron_job)}-{int(time.time()) // 60}", cron_job["spec"]["jobTemplate"]["spec"]
        return self.apply(make("Job", name, namespace_of(cron_job), metadata, spec=spec))

    def begin_slow_changes(self):
        """Delete and shrink the pods whose kubelet will not follow, so that they keep their room."""
        for pod in of_kind(self.objects(), "Pod"):
            if is_marked(pod, SLOW_TO_END):
                self.api.client.delete(route_of(pod), params={"gracePeriodSeconds": 3600}).raise_for_status()
            elif is_marked(pod, SLOW_TO_RESIZE):
                smaller = {"name": "main", "resources": {"requests": {"cpu": "100m"}}}
                self.api.patch(pod, {"spec": {"containers": [smaller]}}, "/resize").raise_for_status()

    def end_slow_pods(self):
        for pod in filter(truth.is_terminating, of_kind(self.objects(), "Pod")):
            self.api.delete(pod)

    def drain(self, node, patient=False):
        """Cordon a node and evict its pods, as `kubectl drain --ignore-daemonsets` does.

        Return the settled objects, and why pods are left on the node.
        """
        self.api.patch(make("Node", node), {"spec": {"unschedulable": True}}).raise_for_status()
        self.probe()
        objects = self.settle(patient) if patient else self.objects()
        is_settled = patient
        while True:
            pods = [pod for pod in of_kind(objects, "Pod") if pod["spec"].get("nodeName") == node]
            pods = [pod for pod in pods if truth.owner_of(pod).get("kind") != "DaemonSet"]
            # The drain waits for a pod that is ending already.
            pods = [pod for pod in pods if not (truth.is_terminating(pod) and is_marked(pod, SLOW_TO_END))]
            refusals = [refusal for refusal in map(self._evict, pods) if refusal]
            if is_settled and len(refusals) == len(pods):
                return objects, refusals
            objects, is_settled = self.settle(), True

    def _evict(self, pod):
        if not truth.owner_of(pod):
            return f"{name_of(pod)} has no controller"
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
        reply = self.api.client.post(f"{route_of(pod)}/eviction", json=eviction)
        assert reply.is_success or reply.status_code in (404, 429), reply.text
        return f"{name_of(pod)}: {reply.json()['message']}" if reply.status_code == 429 else None

    def shell(self, command):
        environment = {**os.environ, **self.plane.env, "HOME": str(self.plane.directory)}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, shell=True, env=environment, cwd=self.plane.directory, **options)

    def remove(self, workloads):
        """Delete workloads with all that they own, since no garbage collector runs."""
        gone = {uid_of(each) for each in workloads}

        def is_gone():
            left = []
            for kind in (*truth.WORKLOADS, "ReplicaSet", "Pod"):
                for item in self.api.list(kind):
                    if uid_of(item) in gone or truth.owner_of(item).get("uid") in gone:
                        gone.add(uid_of(item))
                        left.append(self.api.delete(item))
            return not left

        wait_until(is_gone)

    def clear(self):
        """Delete all but events, which stay in namespaces that are not used again."""

        def is_empty():
            left = [item for item in self.api.cached() if not _is_built_in(item)]
            left = [item for item in left if (item["kind"], namespace_of(item)) != ("ServiceAccount", PROBES)]
            for item in left:
                self.api.delete(item)
                if item["kind"] == "Namespace":
                    self.api.client.put(f"{route_of(item)}/finalize", json=make("Namespace", name_of(item)))
            return not left

        wait_until(is_empty)
