"""A command changes what its fix names, and nothing else; and a fix says what it costs."""

import json
import math
import os
import shlex
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec.structs import replace

import logmine
from logmine.views.widgets import command_lines
from tests.helpers import SAMPLES, explain, run
from tests.kubernetes.objects import REQUIRED, deployment, node, pod, spec_of
from tests.replies import offer, queue
from tests.simulator.api import saved

CPUS = "InsufficientCpus"
LIMITS = {"resourceLimits": {"cpus": "unlimited", "mem": 4096}, "executorResources": {"cpus": 0.2, "mem": 64}}
VOLUME = {"volumes": [{"containerPath": "data", "persistent": {"size": 100}}]}
needs_jq = pytest.mark.skipif(not (shutil.which("jq") and shutil.which("curl")), reason="it needs curl and jq")


@contextmanager
def marathon(app):
    """Its URL, and the bodies that it is sent. Like a release before 1.4, it has no PATCH."""
    updates = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if app else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"app": app} if app else {"message": "App does not exist"}).encode())

        def do_PUT(self):
            updates.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", updates
        finally:
            server.shutdown()


def sent_by(fix, live):
    """The status and the updates of the command, as pasted from a terminal."""
    with marathon(live) as (url, updates):
        environment = {"PATH": os.environ["PATH"], "MARATHON_URL": url}
        script = "\n".join(command_lines(fix["command"]))
        return subprocess.run(["sh", "-c", script], env=environment, capture_output=True).returncode, updates


def fixes_of(data):
    [app] = (app for app in explain(data).values() if app["state"] == "waiting")
    return app["fixes"]


def fix_that_changes(what, fixes):
    return next(fix for fix in fixes if [change["what"] for change in fix["changes"]] == [what])


@needs_jq
@pytest.mark.parametrize("kept", [LIMITS, {"executorResources": {"cpus": 0.2}}, {}])
def test_marathons_command_sends_back_what_an_update_would_clear(kept):
    reply = saved(queue(offer("a", CPUS, cpus=2), **kept))
    for data in (reply, (SAMPLES / "stuck-app.log").read_bytes()):
        fix = fixes_of(data)[0]
        assert sent_by(fix, {"id": "/a", "cpus": 4, "env": {"A": "b"}, **kept}) == (0, [{"cpus": 2, **kept}])
        assert fix["patch"].get("keep", []) == ([] if data is reply and not kept else list(LIMITS))


@needs_jq
def test_nothing_is_sent_if_the_app_cannot_be_read():
    status, updates = sent_by(fixes_of((SAMPLES / "stuck-app.log").read_bytes())[0], None)
    assert status and updates == []


def test_events_that_were_saved_without_the_limits_get_the_careful_command():
    events = b"".join(
        each.to_json() + b"\n" for each in logmine.parse(saved(queue(offer("a", CPUS, cpus=2))), types="all")
    )
    assert "resourceLimits" not in fixes_of(events)[0]["command"]
    assert "resourceLimits" in fixes_of(events.replace(b',"has_limits":false', b""))[0]["command"]


def test_a_definition_keeps_the_id_that_earlier_releases_gave_it():
    [event] = logmine.parse({"id": "/a", "cpus": 1, "cmd": "x", **LIMITS}, types="all")
    assert event.id == "3b8b7bd820af9c7f61def760c5075a02"


def test_there_is_no_command_for_what_a_resident_app_refuses():
    ports = {"requirePorts": True, "portDefinitions": [{"port": 5432}]}
    for reply in (
        queue(offer("a", "InsufficientPorts", cpus=8), container=VOLUME, **ports),
        queue(offer("a", CPUS, cpus=2), container=VOLUME),
    ):
        [fix] = fixes_of(saved(reply))
        assert (fix["patch"], fix["command"], "empty volumes" in fix["caution"]) == (None, None, True)


@pytest.mark.parametrize("count", [1, 2, 3, 11, 20, 25, 100, 150])
def test_minimum_health_lets_exactly_one_task_go(count):
    hosts = [f"h{number}" for number in range(count)]
    strategy = {"minimumHealthCapacity": 1, "maximumOverCapacity": 0.25}
    reply = queue(*(offer(host, CPUS, cpus=1) for host in hosts), count=count, upgradeStrategy=strategy)
    tasks = [{"host": host, "version": "2021-01-01T00:00:00Z"} for host in hosts]
    app = {**reply["queue"][0]["app"], "versionInfo": {"lastConfigChangeAt": "2021-05-01T08:00:00Z"}, "tasks": tasks}
    fix = fix_that_changes("upgrade_strategy", fixes_of(saved(reply, {"apps": [app]})))
    health, over_capacity = fix["patch"]["body"]["upgradeStrategy"].values()
    assert (math.ceil(count * health), over_capacity) == (count - 1, 0.25)
    assert f"to {health:g}," in fix["how"]
    assert ("is down" if count == 1 else f"runs {count - 1} of its {count} tasks") in fix["caution"]


def made(name, spec, owner=("ReplicaSet", "web-new"), **more):
    """A pod as the API server has it. It is pending unless `more` names its node."""
    kind, owner_name = owner
    labels = {"pod-template-hash": owner_name.removeprefix("web-")} if kind == "ReplicaSet" else {}
    each = pod(name, {**spec, **more}, app="web", **labels)
    each["metadata"] |= {"uid": name, "ownerReferences": [{"kind": kind, "name": owner_name, "controller": True}]}
    return each | {"status": {"phase": "Running" if "nodeName" in more else "Pending"}}


def dump(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode()


def test_max_unavailable_is_the_least_that_works():
    """Each new pod needs the room of three old ones, and there is one node."""
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    old = [made(f"old{n}", spec_of("1", "1Mi"), ("ReplicaSet", "web-old"), nodeName="a") for n in range(6)]
    spec = spec_of("100m", "3Mi")
    data = dump(node("a", "8", "6Mi"), deployment(spec, 6, strategy=strategy), *old, made("new", spec))
    fixes = [fix for fix in fixes_of(data) if [change["what"] for change in fix["changes"]] == ["upgrade_strategy"]]
    # Six cannot start. The first needs three old pods gone. The second needs all six, while one new pod runs.
    assert {(fix["changes"][0]["to"]["maxUnavailable"], fix["places"]) for fix in fixes} == {(3, 1), (5, 2)}
    assert "5 of its 6 pods can be down" in fixes[0]["caution"] and "back to 0" in fixes[0]["caution"]


PIN = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]}
TAINT = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


def test_no_fix_moves_a_daemon_to_other_nodes():
    spec = spec_of("2", nodeSelector={"gpu": "yes"})
    nodes = node("a", "1", labels={"gpu": "yes"}), node("b")
    daemons = deployment(spec, kind="DaemonSet")
    pending = made("web-a", spec, ("DaemonSet", "web"), affinity={"nodeAffinity": {REQUIRED: PIN}})
    [proposed] = logmine.fit(dump(*nodes), definition=daemons).to_dict()["apps"]
    for fixes in (fixes_of(dump(*nodes, daemons, pending)), fixes_of(dump(*nodes, pending)), proposed["fixes"]):
        assert [[change["what"] for change in fix["changes"]] for fix in fixes] == [["cpus"]]
        assert "every node" in fixes[0]["caution"]


@pytest.mark.parametrize("with_template", [True, False])
def test_a_patch_leaves_out_the_tolerations_that_admission_added(with_template):
    own = {"key": "spot", "operator": "Exists"}
    added = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    pending = made("new", spec_of(tolerations=[own, added | {"tolerationSeconds": 300}]))
    templates = [deployment(spec_of(tolerations=[own]))] if with_template else []
    fix = fix_that_changes("toleration", fixes_of(dump(node("a", taints=[TAINT]), pending, *templates)))
    assert fix["patch"]["body"]["spec"]["template"]["spec"] == {"tolerations": [own, {**TAINT, "operator": "Equal"}]}


def test_there_is_no_patch_for_a_rule_that_the_template_lacks():
    def affinity(*keys):
        term = {"matchExpressions": [{"key": key, "operator": "Exists"} for key in keys]}
        return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}

    def fixes(written, injected):
        objects = node("a", labels={"own": "1"}), deployment(spec_of(**written)), made("new", spec_of(**injected))
        return fixes_of(dump(*objects))

    found = fixes({"affinity": affinity("own")}, {"affinity": affinity("own", "injected")})
    assert fix_that_changes("constraint", found)["patch"] is None
    assert fixes({}, {"nodeSelector": {"injected": "yes"}}) == []


@pytest.mark.parametrize("context", ["staging", "it's $(a) b@c/d", ""])
def test_each_command_for_a_live_cluster_names_its_context(context):
    def live(*objects):
        events = logmine.parse(dump(*objects), types="all")
        events = [replace(each, source=replace(each.source, input=f"kube://{context}")) for each in events]
        return logmine.explain(events).apps[0]

    pending, option = made("new", spec_of("2")), ["--context", context] if context else []
    fixes = live(node("a", "1"), node("b", unschedulable=True), pending).fixes
    patch, uncordon = (shlex.split(fix.command) for fix in fixes if fix.command)
    assert patch[:-2] == ["kubectl", "patch", "deployment/web", "-n", "default", *option]
    assert uncordon == ["kubectl", "uncordon", "b", *option]
    assert shlex.split(live(pending).notes[0].partition("-o json")[2]) == [*option, "|", "logmine", "why"]


def test_a_caution_is_shown_in_every_view(tmp_path):
    data, page = dump(node("a", taints=[TAINT]), made("new", spec_of())), tmp_path / "page.html"
    other = made("other", spec_of(), ("StatefulSet", "db"))
    caution = fixes_of(data)[0]["caution"]
    table = run("why", "--html", page, stdin=data + dump(other)).stdout
    for shown in (run("why", stdin=data).stdout, table, page.read_bytes()):
        assert f"Caution: {caution}" in " ".join(shown.decode().split())
