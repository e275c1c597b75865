"""Real kubectl runs the plugin, and the real API server knows the fields and the kinds that logmine does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from logmine.schedulers.kubernetes.kinds import DUMP_COMMAND, LISTED
from logmine.schedulers.kubernetes.read.fields import FIELDS
from tests.helpers import ROOT, SAMPLES
from tests.kubernetes.objects import deployment, spec_of
from tests.kubernetes.plane import needs_a_plane
from tests.kubernetes.test_cluster import WEB, stuck

ROLE = SAMPLES / "kubernetes" / "cluster-role.yaml"


def plugin(plane, *args, stdin=""):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, **plane.env, "PATH": path, "COLUMNS": "200"}
    return subprocess.run(
        ["kubectl", "logmine", *map(str, args)], env=environment, input=stdin, capture_output=True, text=True
    )


@needs_a_plane
def test_an_administrator_asks_as_they_would_ask_kubectl(plane):
    pod = stuck(plane)
    for args in ((), ("why", pod), ("-n", "default", "why", "deploy/web"), ("why", "-A")):
        done = plugin(plane, *args)
        assert (
            done.returncode == 0 and f"{WEB}  waiting" in done.stdout and "kubectl patch deployment/web" in done.stdout
        )
    assert WEB not in plugin(plane, "why", "-n", "kube-system").stdout.splitlines()[0].split()
    manifest = json.dumps(deployment(spec_of("500m"), name="small"))
    done = plugin(plane, "fit", "--json", "--definition", "-", "-n", "kube-public", stdin=manifest)
    assert (done.returncode, json.loads(done.stdout)["apps"][0]["app_id"]) == (0, "kube-public/deployment/small")
    assert plugin(plane, "fit", "--without", "a").returncode == 3


@needs_a_plane
def test_a_user_of_one_namespace_gets_its_answer_and_no_false_all_clear(plane, tmp_path):
    pod = stuck(plane)
    role = yaml.safe_load(ROLE.read_text()) | {"kind": "Role", "metadata": {"name": "tenant", "namespace": "default"}}
    plane.kubectl("apply", "-f", "-", stdin=json.dumps(role).encode())
    binding = plane.kubectl(
        "create", "rolebinding", "tenant", "--role=tenant", "--user=tenant", "--dry-run=client", "-o", "json"
    )
    plane.kubectl("apply", "-f", "-", stdin=binding)
    config = yaml.safe_load(Path(plane.env["KUBECONFIG"]).read_text())
    for user in config["users"]:
        user["user"]["as"] = "tenant"
    (own := tmp_path / "config").write_text(json.dumps(config))
    done = plugin(plane, "why", pod, "--kubeconfig", own, "--fail-after", "0")
    assert (done.returncode, "insufficient cpu" in done.stdout, done.stderr.count("may not list")) == (3, True, 1)
    manifest = json.dumps(deployment(spec_of("500m"), name="small"))
    assert plugin(plane, "fit", "--definition", "-", "--kubeconfig", own, stdin=manifest).returncode == 4


@needs_a_plane
def test_the_table_of_fields_is_the_api_servers(plane):
    known = {}
    for group in ("api/v1", "apis/apps/v1", "apis/batch/v1"):
        schemas = json.loads(plane.kubectl("get", "--raw", f"/openapi/v3/{group}"))["components"]["schemas"]
        known |= {name.rpartition(".")[2]: set(each.get("properties", ())) for name, each in schemas.items()}
    assert {name: fields.names() for name, fields in FIELDS.items()} == {name: known[name] for name in FIELDS}


@needs_a_plane
def test_kubectl_takes_the_suggested_command(plane):
    stuck(plane)
    kinds = {item["kind"] for item in json.loads(plane.kubectl(*DUMP_COMMAND.split()[1:]))["items"]}
    assert {"Node", "Namespace", "PriorityClass", "ReplicaSet", "Pod", "Event"} <= kinds <= LISTED.keys()


def test_the_sample_role_and_the_manual_have_every_kind():
    granted = {
        (rule["apiGroups"][0], name) for rule in yaml.safe_load(ROLE.read_text())["rules"] for name in rule["resources"]
    }
    assert granted == {("".join(kind.api.split("/")[2:-1]), kind.resource) for kind in LISTED.values()}
    assert DUMP_COMMAND in (ROOT / "docs/kubernetes.md").read_text()
