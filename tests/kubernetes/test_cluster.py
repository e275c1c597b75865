"""`kube://`, kubectl's own output and the scheduler's log, from a real control plane."""

import json
import os
import re
import subprocess

import yaml

from tests.helpers import SAMPLES, ids, json_lines, logmine_with, run, wait_until, whole_lines
from tests.kubernetes.objects import SECRET, deployment, node, spec_of
from tests.kubernetes.plane import bound, needs_a_plane

pytestmark = needs_a_plane
WEB = "default/deployment/web"


def stuck(plane):
    """The name of the pod that waits. The events of earlier tests stay, as they would in a real cluster."""
    plane.create(
        node("a"), node("g", "16", taints=[{"key": "gpu", "effect": "NoSchedule"}]), deployment(spec_of("3"), 2)
    )
    pods = plane.settle("web", lambda pods: len(pods) == 2 and len(bound(pods)) == 1, quiet=60)
    [name] = [pod["metadata"]["name"] for pod in pods if pod not in bound(pods)]
    wait_until(lambda: b"0/2 nodes" in plane.kubectl("get", "events", f"--field-selector=involvedObject.name={name}"))
    wait_until(lambda: "0/2 nodes" in str(plane.pods("web")))
    return name


def why(*args, **options):
    done = run("why", "--json", *args, **options)
    assert SECRET.encode() not in done.stdout
    return {app["app_id"]: app for app in json.loads(done.stdout)["apps"]}


def test_every_form_that_kubectl_prints(plane):
    waiting = stuck(plane)
    everything = ("get", "nodes,pods,deployments,events", "-A", "-o")
    described = plane.kubectl("describe", "nodes") + plane.kubectl("describe", "pods")
    for data in (
        plane.kubectl(*everything, "json"),
        plane.kubectl(*everything, "yaml"),
        plane.kubectl("cluster-info", "dump", "-A"),
        described,
    ):
        app = why(stdin=data)[WEB]
        assert (app["instances_waiting"], "g has the taint gpu:NoSchedule" in app["verdict"]) == (1, True)
        assert "toleration" in [fix["changes"][0]["what"] for fix in app["fixes"]]
    tables = [plane.kubectl(*each) for each in (("get", "events", "-A"), ("get", "events", "-o", "wide"), ("events",))]
    for data in (
        *tables,
        plane.kubectl("get", "events.events.k8s.io", "-o", "json"),
        (plane.directory / "kube-scheduler.log").read_bytes(),
    ):
        own = [each for each in json_lines(run(stdin=data).stdout) if each["pod"] == waiting]
        assert {each["app_id"] for each in own} == {WEB}
        counts = [{count["reason"]: count["nodes"] for count in each["node_counts"]} for each in own]
        assert {"InsufficientCpus": 1, "UnfulfilledConstraint": 1} in counts
        assert not [each["message"] for each in own if "Other" in each["reasons"]]
    assert why("kube://", env=plane.env)[WEB]["cause"] == "resources"


def test_the_command_of_a_fix_starts_it_and_fit_is_a_gate(plane):
    stuck(plane)
    manifest = yaml.safe_dump_all(
        [deployment(spec_of("1"), 1, "small"), {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}}]
    )
    assert run("fit", "--definition", "-", "kube://admin", stdin=manifest.encode(), env=plane.env).returncode == 0
    assert (
        run(
            "fit",
            "--definition",
            "-",
            "kube://",
            stdin=manifest.replace("replicas: 1", "replicas: 2").encode(),
            env=plane.env,
        ).returncode
        == 3
    )
    fix = next(fix for fix in why("kube://", env=plane.env)[WEB]["fixes"] if fix["changes"][0]["what"] == "toleration")
    subprocess.run(
        fix["command"], shell=True, check=True, env={**os.environ, **plane.env, "HOME": str(plane.directory)}
    )
    assert len(bound(plane.settle("web", lambda pods: len(pods) == 2 == len(bound(pods))))) == 2


def test_the_shipped_role_is_enough_and_a_missing_permission_is_named(plane):
    stuck(plane)
    plane.kubectl("apply", "-f", SAMPLES / "kubernetes" / "cluster-role.yaml")
    plane.kubectl("create", "clusterrolebinding", "reader", "--clusterrole=logmine", "--user=reader")
    plane.kubectl("create", "rolebinding", "narrow", "--clusterrole=logmine", "--user=narrow")
    wait_until(lambda: "may not" not in run("why", "kube://reader", env=plane.env).stderr)
    narrow = run("why", "--json", "--fail-after", "1h", "kube://narrow", env=plane.env)
    assert (narrow.returncode, json.loads(narrow.stdout)["apps"][0]["app_id"]) == (4, WEB)
    assert re.search("may not list .* nodes, .* objects outside the namespace default", narrow.stderr)
    refused, unknown = (run("why", f"kube://{name}", env=plane.env) for name in ("nobody", "typo"))
    assert (refused.returncode, "credentials were refused" in refused.stderr, unknown.returncode) == (1, True, 2)


def test_a_follow_pages_and_outlives_the_api_server_and_its_own_restart(plane, start, tmp_path):
    stuck(plane)
    flags = ("--follow", "--type", "all", "--state", tmp_path / "state", "-o", output := tmp_path / "events", "kube://")
    small_pages = logmine_with("logmine.schedulers.kubernetes.read.cluster", "_PAGE", 1)

    def has(kind, **keys):
        return lambda: any(each["type"] == kind and keys.items() <= each.items() for each in whole_lines(output))

    first = start(*flags, program=small_pages, env=plane.env)
    wait_until(has("queued", app_id=WEB))
    plane.end("kube-apiserver")
    assert b"trying again" in first.stderr.readline()
    plane.run("kube-apiserver")
    plane.create(node("b"))
    wait_until(has("placed", hostname="b"), 120)
    first.terminate()
    first.wait()
    plane.api.delete("/api/v1/nodes/g")
    start(*flags, env=plane.env)
    wait_until(has("capacity", hostname="g", total={}))
    assert len(set(ids(whole_lines(output)))) == len(whole_lines(output))


def test_a_quota_that_keeps_pods_from_being_made(plane):
    quota = {"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {"requests.cpu": "1"}}}
    plane.create(node("a"), quota)
    wait_until(lambda: b"0/1" in plane.kubectl("get", "resourcequota"))
    assert (
        run(
            "fit", "--definition", "-", "kube://", stdin=json.dumps(deployment(spec_of("2"))).encode(), env=plane.env
        ).returncode
        == 3
    )
    plane.create(deployment(spec_of("2")))
    app = wait_until(
        lambda: (
            why("kube://", env=plane.env).get(WEB, {}).get("cause") == "queue_quota"
            and why("kube://", env=plane.env)[WEB]
        )
    )
    assert app["state"] == "waiting"
    assert "the ResourceQuota default/team leaves too little requests.cpu (needs 2, 0 of 1 in use)" in app["verdict"]


def test_a_rollout_that_waits_for_its_own_old_pods(plane):
    plane.create(node("a"), deployment(spec_of("3"), strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}))
    plane.settle("web", bound)
    changed = deployment(spec_of("3"), strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})

    def gate():
        return run("fit", "--definition", "-", "kube://", stdin=json.dumps(changed).encode(), env=plane.env).returncode

    assert gate() == 0
    changed["spec"]["template"]["spec"]["containers"][0]["image"] = "example/app:2"
    assert gate() == 3
    plane.kubectl("set", "image", "deployment/web", "main=example/app:2")
    plane.settle("web", lambda pods: len(pods) == 2)
    app = why("kube://", env=plane.env)[WEB]
    fix = next(fix for fix in app["fixes"] if fix["changes"][0]["what"] == "upgrade_strategy")
    assert "its old pods keep their share" in app["verdict"]
    plane.patch(fix["patch"])
    [pod] = plane.settle("web", lambda pods: len(pods) == 1 == len(bound(pods)))
    assert pod["spec"]["containers"][0]["image"] == "example/app:2"


def test_a_kubeconfig_that_acts_as_another_user_has_only_that_users_rights(plane, tmp_path):
    plane.create(node("a"))
    plane.kubectl("create", "clusterrole", "see-nodes", "--verb=list", "--resource=nodes")
    plane.kubectl("create", "clusterrolebinding", "see-nodes", "--clusterrole=see-nodes", "--group=second")

    def read(token):
        config = json.loads(plane.kubeconfig.read_text())
        config["users"][0]["user"] = {"token": token, "as": "guest", "as-groups": ["first", "second"]}
        (tmp_path / "config").write_text(json.dumps(config))
        return run("--type", "capacity", "kube://", env={"KUBECONFIG": str(tmp_path / "config")})

    [seen] = wait_until(lambda: json_lines(read("admin-token").stdout))
    assert (seen["hostname"], seen["source"]["input"]) == ("a", "kube://admin")
    assert re.search("may not list .* pods, ", read("admin-token").stderr)
    refused = read("narrow-token")
    assert (refused.returncode, "may not act as" in refused.stderr) == (1, True)
