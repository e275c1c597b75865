"""Stand-ins for the kubelets, the controllers of nodes and attachments, and one CSI provisioner."""

import threading
from datetime import UTC, datetime

from tests.kubernetes.api import make, name_of, namespace_of, of_kind, uid_of
from tests.kubernetes.objects import ZONE
from tests.kubernetes.truth import claims_of, is_ready, is_terminating

DRIVER = "disk.csi.example.com"
# No node has this driver, and nothing answers its claims.
SILENT_DRIVER = "gone.csi.example.com"
MISSING_SECRET = "missing"
# A pod with one of these annotations gets no sandbox, does not end when it is deleted, or keeps its size when resized.
NO_NETWORK, SLOW_TO_END, SLOW_TO_RESIZE = (f"example.com/{name}" for name in ("no-network", "slow-end", "slow-resize"))
SELECTED_NODE = "volume.kubernetes.io/selected-node"
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_NO_ADDRESS = "rpc error: code = Unknown desc = failed to setup network for sandbox: no IP addresses available"


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def only_on(key, value):
    """Return a volume's node affinity."""
    return {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}
    }


def provisioner_of(claim):
    return claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/storage-provisioner")


def is_marked(pod, annotation):
    return annotation in pod["metadata"].get("annotations", {})


def _named(objects, kind, name):
    return next((item for item in of_kind(objects, kind) if name_of(item) == name), None)


def _obstacle(pod, objects):
    """Return the reason and message of the event that keeps a bound pod from starting, or None."""
    for volume in pod["spec"].get("volumes", ()):
        if volume.get("secret", {}).get("secretName") == MISSING_SECRET:
            message = f'MountVolume.SetUp failed for volume "{volume["name"]}" : secret "{MISSING_SECRET}" not found'
            return "FailedMount", message
    if is_marked(pod, NO_NETWORK):
        return "FailedCreatePodSandBox", f"Failed to create pod sandbox: {_NO_ADDRESS}"
    elsewhere = [
        other
        for other in of_kind(objects, "Pod")
        if is_ready(other) and other["spec"]["nodeName"] != pod["spec"]["nodeName"]
    ]
    for claim in claims_of(pod, objects):
        users = [name_of(other) for other in elsewhere if claim in claims_of(other, objects)]
        if users and claim["spec"]["accessModes"] == ["ReadWriteOnce"]:
            volume = claim["spec"].get("volumeName")
            message = f'Multi-Attach error for volume "{volume}" Volume is already used by pod(s) {", ".join(users)}'
            return "FailedAttachVolume", message
    return None


class Kubelet:
    """Starts bound pods, finishes deletions and provisions volumes, in a thread of its own."""

    def __init__(self, api):
        self._api = api
        self._done = set()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self._is_closed = True
        self._api.changed.set()
        self._thread.join()

    def is_idle(self, objects):
        assert self._thread.is_alive()
        return not any(self._chores(objects))

    def _run(self):
        while not self._is_closed:
            self._api.changed.wait(1)
            self._api.changed.clear()
            for action, item, *details in self._chores(self._api.cached()):
                if action(item, *details).is_success:
                    self._done.add((action, uid_of(item)))

    def _chores(self, objects):
        return [chore for chore in self._needs(objects) if (chore[0], uid_of(chore[1])) not in self._done]

    def _needs(self, objects):
        for node in of_kind(objects, "Node"):
            is_tainted = CORDON in node["spec"].get("taints", ())
            if node["spec"].get("unschedulable", False) != is_tainted:
                yield self._untaint if is_tainted else self._taint, node
        nodes = {name_of(node): node for node in of_kind(objects, "Node") if is_ready(node)}
        pods = [pod for pod in of_kind(objects, "Pod") if pod["spec"].get("nodeName") in nodes]
        # The cache may not yet show a start, and a pod that is starting holds its volumes too.
        holders = [self._as_started(pod) if (self._start, uid_of(pod)) in self._done else pod for pod in pods]
        claims = of_kind(objects, "PersistentVolumeClaim")
        for number, pod in enumerate(holders):
            if is_terminating(pod):
                if not is_marked(pod, SLOW_TO_END):
                    yield self._api.delete, pod
            elif not is_ready(pod):
                obstacle = _obstacle(pod, holders + claims)
                if obstacle:
                    yield self._report, pod, *obstacle
                else:
                    holders[number] = self._as_started(pod)
                    yield self._start, pod
        for claim in claims:
            storage_class = _named(objects, "StorageClass", claim["spec"].get("storageClassName"))
            if provisioner_of(claim) == DRIVER and not claim["spec"].get("volumeName") and storage_class and nodes:
                yield self._provision, claim, storage_class, nodes

    def _taint(self, node):
        return self._api.patch(node, {"spec": {"taints": [*node["spec"].get("taints", ()), CORDON]}})

    def _untaint(self, node):
        return self._api.patch(node, {"spec": {"taints": [each for each in node["spec"]["taints"] if each != CORDON]}})

    @staticmethod
    def _as_started(pod):
        return pod | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}

    def _set_status(self, pod, phase, ready, state):
        conditions = [
            {"type": name, "status": str(value), "lastTransitionTime": now()}
            for name, value in (("Initialized", True), ("ContainersReady", ready), ("Ready", ready))
        ]
        containers = [
            {"name": each["name"], "image": each["image"], "ready": ready, "started": ready, "state": state}
            for each in pod["spec"]["containers"]
        ]
        for own, container in zip(containers, pod["spec"]["containers"], strict=True):
            if is_marked(pod, SLOW_TO_RESIZE):
                own |= {"resources": container["resources"], "allocatedResources": container["resources"]["requests"]}
        status = {"phase": phase, "startTime": now(), "conditions": conditions, "containerStatuses": containers}
        return self._api.patch(pod, {"metadata": {"uid": uid_of(pod)}, "status": status}, "/status")

    def _start(self, pod):
        return self._set_status(pod, "Running", True, {"running": {"startedAt": now()}})

    def _report(self, pod, reason, message):
        about = {"apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "namespace": namespace_of(pod)}
        event = make("Event", f"{name_of(pod)}.{uid_of(pod)}", namespace_of(pod), reason=reason, message=message)
        event |= {
            "involvedObject": about | {"uid": uid_of(pod)},
            "source": {"component": "attachdetach-controller" if reason == "FailedAttachVolume" else "kubelet"},
            "type": "Warning",
            "count": 1,
            "firstTimestamp": now(),
            "lastTimestamp": now(),
        }
        self._api.post(event)
        return self._set_status(pod, "Pending", False, {"waiting": {"reason": "ContainerCreating"}})

    def _provision(self, claim, storage_class, nodes):
        node = nodes.get(claim["metadata"]["annotations"].get(SELECTED_NODE))
        if node:
            zone = node["metadata"]["labels"][ZONE]
        elif "allowedTopologies" in storage_class:
            zone = storage_class["allowedTopologies"][0]["matchLabelExpressions"][0]["values"][0]
        else:
            zone = nodes[min(nodes)]["metadata"]["labels"][ZONE]
        spec = {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": claim["spec"]["resources"]["requests"],
            "storageClassName": name_of(storage_class),
            "claimRef": {"name": name_of(claim), "namespace": namespace_of(claim), "uid": uid_of(claim)},
            "csi": {"driver": DRIVER, "volumeHandle": uid_of(claim)},
            "nodeAffinity": only_on(ZONE, zone),
        }
        metadata = {"annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}}
        return self._api.post(make("PersistentVolume", f"pvc-{uid_of(claim)}", metadata=metadata, spec=spec))
