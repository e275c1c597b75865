"""The Kustomize folder on a real API server, and logmine as its service account."""

import json
import signal
import subprocess

import httpx
import pytest
import yaml

from tests.helpers import ROOT, listening, wait_until
from tests.kubernetes.plane import needs_a_plane
from tests.kubernetes.test_cluster import WEB, stuck
from tests.service.alertmanager import needs_alertmanager
from tests.service.test_alerts import has_answered_again

FOLDER = ROOT / "deploy"


@pytest.fixture
def applied(plane):
    command = ["kubectl", f"--kubeconfig={plane.kubeconfig}", "apply", "-k", FOLDER, "--warnings-as-errors"]
    subprocess.run(command, check=True, capture_output=True)
    yield {each["kind"]: each for each in yaml.safe_load_all(plane.kubectl("kustomize", FOLDER))}
    plane.kubectl("delete", "deployment", "logmine", "-n", "logmine", "--wait=false")
    plane.kubectl("delete", "clusterrolebinding", "logmine")
    wait_until(lambda: not plane.kubectl("get", "replicasets", "-n", "logmine", "-o", "name") or _clear(plane))


def _clear(plane):
    """No garbage collector runs."""
    plane.kubectl("delete", "replicasets,pods", "--all", "--force", "-n", "logmine")


@needs_a_plane
@needs_alertmanager
def test_the_deployment_alerts_with_its_role_alone(plane, applied, alertmanager, start, tmp_path):
    # Its pod gets past the namespace's Pod Security.
    wait_until(lambda: plane.kubectl("get", "pods", "-n", "logmine", "-o", "name"))
    plane.kubectl("scale", "deployment/logmine", "--replicas=0", "-n", "logmine")
    _clear(plane)
    waiting_pod = stuck(plane)
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = plane.kubectl("create", "token", "logmine", "-n", "logmine").decode().strip()
    (own := tmp_path / "config").write_text(json.dumps(config))
    settings = {"KUBECONFIG": str(own), "LOGMINE_ALERTMANAGER": alertmanager.url, "LOGMINE_ALERT_AFTER": "1s"}
    [container] = applied["Deployment"]["spec"]["template"]["spec"]["containers"]
    args = [each.replace("0.0.0.0", "127.0.0.1") for each in container["args"]]
    process, url = listening(start, *args, env=applied["ConfigMap"]["data"] | settings)

    [alert] = wait_until(lambda: alertmanager.heard("firing", app=WEB))
    assert (alert["labels"]["namespace"], alert["labels"]["cluster"]) == ("default", "production")
    assert "unchecked" not in alert["annotations"]["fix"]
    for probe in ("livenessProbe", "readinessProbe"):
        assert httpx.get(url + container[probe]["httpGet"]["path"]).status_code == 200
    assert httpx.get(f"{url}/why.json").json()["cannot_tell"] == []

    plane.signal("kube-apiserver", signal.SIGSTOP)
    try:
        wait_until(lambda: alertmanager.heard("firing", alertname="LogmineBlind"))
    finally:
        plane.signal("kube-apiserver", signal.SIGCONT)
    wait_until(lambda: alertmanager.heard("resolved", alertname="LogmineBlind"))
    assert not alertmanager.heard("resolved", app=WEB)

    # With no controller to replace it, the pod that waits is gone, and the workload is not well.
    plane.end("kube-controller-manager")
    try:
        plane.kubectl("delete", "pod", waiting_pod, "--force")
        wait_until(lambda: "more pods" in httpx.get(f"{url}/why.json").text)
        has_answered_again(url)
        assert not alertmanager.heard("resolved", app=WEB)
    finally:
        plane.run("kube-controller-manager")

    plane.kubectl("scale", "deployment/web", "--replicas=1")
    wait_until(lambda: alertmanager.heard("resolved", app=WEB))
    process.terminate()
    assert "may not list" not in process.stderr.read().decode()


@needs_a_plane
@needs_alertmanager
def test_a_user_who_may_not_list_pods_is_blind(plane, alertmanager, start):
    flags = "--follow", "kube://narrow", "--alertmanager", alertmanager.url, "--alert-after", "1s"
    config = json.loads(plane.kubeconfig.read_text())
    config["contexts"][2]["context"]["namespace"] = "kube-public"
    (own := plane.directory / "stranger").write_text(json.dumps(config))
    _, url = listening(start, "why", *flags, env={"KUBECONFIG": str(own)})
    assert len(wait_until(lambda: alertmanager.heard("firing"))) == 1
    # On a busy machine it fires before the server's first answer, which then gives it its cause.
    wait_until(lambda: "may not list pods" in alertmanager.firing()[0]["annotations"]["description"])
    assert "may not" in httpx.get(f"{url}/healthz").text
