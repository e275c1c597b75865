"""A real control plane on loopback, with no kubelets. This file acts as those: it calls each bound pod ready."""

import json
import re
import shutil
import subprocess
import time
from contextlib import suppress

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.brokers import free_port
from tests.helpers import wait_until

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")
MISSING = [name for name in PROGRAMS if not shutil.which(name)]
needs_a_plane = pytest.mark.skipif(
    bool(MISSING), reason=f"no real control plane here; {', '.join(MISSING)} not on the PATH"
)
ROUTES = {
    "Node": "/api/v1/nodes",
    "Pod": "/api/v1/namespaces/{}/pods",
    "ResourceQuota": "/api/v1/namespaces/{}/resourcequotas",
}
ROUTES["Deployment"] = "/apis/apps/v1/namespaces/{}/deployments"
NAMESPACES = ("default", "other")


class Plane:
    def __init__(self, directory):
        self.directory, self._processes, self._commands = directory, {}, {}
        etcd, peer, port = (free_port() for _ in range(3))
        self.url, key = f"https://127.0.0.1:{port}", directory / "key"
        pair = rsa.generate_private_key(65537, 2048)
        key.write_bytes(
            pair.private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            )
        )
        (directory / "tokens").write_text(
            "admin-token,admin,1,system:masters\nreader-token,reader,2\nnarrow-token,narrow,3\n"
        )
        self.kubeconfig = directory / "kubeconfig"
        users = ("admin", "reader", "narrow", "nobody")
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "admin",
            "clusters": [{"name": "c", "cluster": {"server": self.url, "insecure-skip-tls-verify": True}}],
            "users": [{"name": name, "user": {"token": f"{name}-token"}} for name in users],
            "contexts": [{"name": name, "context": {"cluster": "c", "user": name}} for name in users],
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.env = {"KUBECONFIG": str(self.kubeconfig)}
        self.api = httpx.Client(
            base_url=self.url,
            verify=False,
            headers={"Authorization": "Bearer admin-token"},
            trust_env=False,
            timeout=30,
        )
        store, local = (
            f"http://127.0.0.1:{etcd}",
            (f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false"),
        )
        minor = int(re.search(r"v1\.(\d+)", subprocess.check_output(["kube-scheduler", "--version"], text=True))[1])
        # Older releases also serve plain HTTP, on every address, unless they are told not to.
        local += ("--port=0",) * (minor < 23)
        self._commands = {
            "etcd": (
                f"--data-dir={directory / 'etcd'}",
                "--unsafe-no-fsync",
                f"--listen-client-urls={store}",
                f"--advertise-client-urls={store}",
                f"--listen-peer-urls=http://127.0.0.1:{peer}",
            ),
            "kube-apiserver": (
                *(
                    f"--etcd-servers={store}",
                    "--bind-address=127.0.0.1",
                    "--advertise-address=127.0.0.1",
                    f"--secure-port={port}",
                ),
                *(
                    "--endpoint-reconciler-type=none",
                    f"--cert-dir={directory / 'certs'}",
                    f"--token-auth-file={directory / 'tokens'}",
                ),
                *(
                    "--authorization-mode=RBAC",
                    f"--service-account-key-file={key}",
                    f"--service-account-signing-key-file={key}",
                ),
                *("--service-account-issuer=https://test", "--service-cluster-ip-range=10.0.0.0/24"),
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
                *("--insecure-port=0",) * (minor < 20),
            ),
            "kube-scheduler": (*local, "-v=2"),
            "kube-controller-manager": (
                *local,
                "--controllers=deployment,replicaset,resourcequota",
                "--kube-api-qps=200",
                "--kube-api-burst=200",
            ),
        }

    def start(self):
        for name in self._commands:
            self.run(name)
        wait_until(lambda: self.api.get("/api/v1/namespaces/default").is_success)
        self.api.post("/api/v1/namespaces", json={"metadata": {"name": "other"}})

    def run(self, name):
        with (self.directory / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen([name, *self._commands[name]], stdout=log, stderr=log)
        if name == "kube-apiserver":
            wait_until(self._is_up, 120)

    def _is_up(self):
        assert self._processes["kube-apiserver"].poll() is None, (self.directory / "kube-apiserver.log").read_text()[
            -2000:
        ]
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success

    def signal(self, name, number):
        self._processes[name].send_signal(number)

    def end(self, name):
        self._processes[name].kill()
        self._processes.pop(name).wait()

    def close(self):
        for name in list(self._processes):
            self.end(name)
        self.api.close()

    def kubectl(self, *args, stdin=None):
        command = [
            "kubectl",
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.directory / 'cache'}",
            *map(str, args),
        ]
        return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout

    def create(self, *objects):
        for each in objects:
            reply = self.api.post(ROUTES[each["kind"]].format(each["metadata"].get("namespace", "default")), json=each)
            assert reply.is_success, reply.text

    def patch(self, patch):
        name, kind = patch["target"].removeprefix("deployment/"), "application/strategic-merge-patch+json"
        route = f"{ROUTES['Deployment'].format(patch['namespace'])}/{name}"
        reply = self.api.patch(route, content=json.dumps(patch["body"]), headers={"Content-Type": kind})
        assert reply.is_success, (reply.text, patch)

    def dump(self):
        """As `kubectl cluster-info dump` gives it: one list after another."""
        routes = ("/api/v1/nodes", "/apis/apps/v1/deployments", "/api/v1/pods")
        return b"".join(self.api.get(route).content for route in routes)

    def pods(self, app=None):
        return self.api.get("/api/v1/pods", params={"labelSelector": f"app={app}"} if app else {}).json()["items"]

    def delete(self, pod):
        self.api.delete(f"{ROUTES['Pod'].format(pod['metadata']['namespace'])}/{pod['metadata']['name']}")

    def clear(self):
        for namespace in NAMESPACES:
            for kind in ("deployments", "replicasets"):
                self.api.delete(f"/apis/apps/v1/namespaces/{namespace}/{kind}")
            self.api.delete(ROUTES["ResourceQuota"].format(namespace))

        def is_empty():
            for namespace in NAMESPACES:
                self.api.delete(f"/apis/apps/v1/namespaces/{namespace}/replicasets")
                self.api.delete(ROUTES["Pod"].format(namespace))
            return not self.pods()

        wait_until(is_empty)
        self.api.delete(ROUTES["Node"])

    def settle(self, app, enough=None, quiet=2.5, patience=60):
        """Its pods, once `enough` of them holds, or once each has been tried and nothing has changed for a while."""
        last, changed_at, deadline = None, time.monotonic(), time.monotonic() + patience

        def is_settled():
            nonlocal last, changed_at
            pods = self.pods(app)
            for pod in (pod for pod in pods if pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending"):
                status = {
                    "phase": "Running",
                    "conditions": [*pod["status"].get("conditions", ()), {"type": "Ready", "status": "True"}],
                }
                route = f"{ROUTES['Pod'].format(pod['metadata']['namespace'])}/{pod['metadata']['name']}/status"
                self.api.patch(route, json={"status": status}, headers={"Content-Type": "application/merge-patch+json"})
            state = {(pod["metadata"]["name"], pod["spec"].get("nodeName")) for pod in pods}
            if state != last or not pods or not all(pod["status"].get("conditions") for pod in pods):
                last, changed_at = state, time.monotonic()
            is_quiet = time.monotonic() - changed_at > quiet or time.monotonic() > deadline
            return [pods] if is_quiet or (enough and enough(pods)) else None

        return wait_until(is_settled, patience + 10)[0]


class FullPlane(Plane):
    """A plane that also has the controllers of workloads, volumes and budgets, and checks service accounts."""

    def __init__(self, directory):
        super().__init__(directory)
        # A flag that takes a list adds to its earlier use, so those are taken out first.
        replaced = ("--disable-admission-plugins", "--controllers", "--kube-api-", "-v=")
        controllers = "deployment,replicaset,statefulset,daemonset,job,resourcequota,disruption,persistentvolume-binder"
        scheduler = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 2000, "burst": 2000},
            "leaderElection": {"leaderElect": False},
            "podInitialBackoffSeconds": 1,
            "podMaxBackoffSeconds": 1,
        }
        (directory / "scheduler.json").write_text(json.dumps(scheduler))
        added = {
            "kube-apiserver": (
                "--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection",
                "--enable-priority-and-fairness=false",
                "--allow-privileged",
            ),
            "kube-scheduler": (f"--config={directory / 'scheduler.json'}",),
            "kube-controller-manager": (
                f"--controllers={controllers}",
                "--kube-api-qps=2000",
                "--kube-api-burst=2000",
                "--pvclaimbinder-sync-period=1s",
            ),
        }
        for name, flags in added.items():
            self._commands[name] = (*(flag for flag in self._commands[name] if not flag.startswith(replaced)), *flags)


def bound(pods):
    return [pod for pod in pods if pod["spec"].get("nodeName")]
