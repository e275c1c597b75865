"""Kubernetes' words and objects, with no cluster."""

import json
import textwrap

import pytest
import yaml

import logmine
from tests.helpers import SAMPLES, Reading, explain, facts, run
from tests.kubernetes.objects import SECRET, deployment, node, pod, spec_of
from tests.replies import dump
from tests.simulator.api import saved

SAID = "0/3 nodes are available: 1 node(s) had untolerated taint {pool: gpu}, 2 Insufficient cpu. preemption: 0/3 nodes are available: 3 No preemption victims found for incoming pod."  # noqa: E501
POD, WEB = "web-5f6d7c8b9-x2x2x", "default/deployment/web"
ROW = f"  Warning  FailedScheduling  5m (x12 over 1h)  default-scheduler  {SAID}"
DESCRIBED = f"""Name:         {POD}
Namespace:    default
Controlled By:  ReplicaSet/web-5f6d7c8b9
Containers:
  main:
    Args:
      {SECRET}
    Requests:
      cpu:  1500m
    Environment:
      KEY:  {SECRET}
Node-Selectors:  pool=general
Events:
  Type     Reason            Age               From               Message
  ----     ------            ----              ----               -------
{ROW}
"""


def happened(message=SAID, uid="e1", name=POD, **keys):
    about = {"kind": "Pod", "name": name, "namespace": "default", "uid": "u1"}
    own = {"metadata": {"uid": uid}, "reason": "FailedScheduling", "eventTime": "2024-06-01T10:00:00.000001Z"}
    return {"apiVersion": "v1", "kind": "Event", "involvedObject": about, "message": message, **own, **keys}


def live(spec, name=POD, uid="u1", owner=("ReplicaSet", "web-5f6d7c8b9"), **status):
    made = pod(name, spec, app="web")
    made["metadata"] |= {
        "uid": uid,
        "creationTimestamp": "2024-06-01T09:00:00Z",
        "ownerReferences": [{"kind": owner[0], "name": owner[1]}],
    }
    return made | {"status": {"phase": "Pending", **status}}


def listing(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List"}


@pytest.mark.parametrize(
    ("message", "counts"),
    [
        (SAID, [("UnfulfilledConstraint", 1), ("InsufficientCpus", 2)]),
        (
            "0/2 nodes are available: 1 Insufficient nvidia.com/gpu, "
            "1 node(s) had taints that the pod didn't tolerate.",
            [("InsufficientGpus", 1), ("UnfulfilledConstraint", 1)],
        ),
        (
            "0/2 nodes are available: 2 node(s) had taint {a.b/c: }, that the pod didn't tolerate, 1 Too many pods.",
            [("UnfulfilledConstraint", 2), ("InsufficientResources", 1)],
        ),
        (
            "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims. "
            "preemption: 0/2 nodes are available: 2 x..",
            [("VolumeUnavailable", None)],
        ),
        ("no nodes available to schedule pods", [("NoNodes", None)]),
        (
            "0/5 nodes are available: 3 node(s) were too warm, 2 Insufficient memory.",
            [("Other", 3), ("InsufficientMemory", 2)],
        ),
    ],
)
def test_each_wording(message, counts):
    [event] = logmine.parse(happened(message))
    assert ([(each.reason, each.nodes) for each in event.node_counts], event.message, event.hostname) == (
        counts,
        message,
        None,
    )


BINDING = f'running Bind plugin "DefaultBinder": Operation cannot be fulfilled on pods/binding "{POD}"'


@pytest.mark.parametrize(
    "message",
    [
        f"skip schedule deleting pod: default/{POD}",
        f"{BINDING}: pod {POD} is being deleted, cannot be assigned to a host",
        f'binding rejected: {BINDING}: pod {POD} is already assigned to node "a"',
        f"{BINDING}: StorageError: invalid object, Code: 4, Precondition failed: UID in precondition: u1",
        f'running Bind plugin "DefaultBinder": pods "{POD}" not found',
        f'Binding rejected: pods "{POD}" not found',
    ],
)
def test_a_failure_to_bind_a_pod_that_is_gone_or_bound_is_no_wait(message):
    assert explain(saved(happened(message))) == explain(ROW.replace(SAID, message).encode()) == {}


def test_any_other_failure_to_bind_is_a_wait():
    said = 'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'
    assert explain(saved(happened(said)))[WEB]["state"] == "waiting"


PASTES = {
    "as it is": lambda text: text,
    "crlf in a fence": lambda text: f"It is stuck:\n```\n$ kubectl describe pod $POD\n{text}```\nWhy?".replace(
        "\n", "\r\n"
    ),
    "indented": lambda text: textwrap.indent(text, "    "),
    "quoted": lambda text: textwrap.indent(text, "> "),
    "wrapped at words": lambda text: text.replace(ROW, textwrap.fill(ROW, 60)),
    "wrapped at a column": lambda text: text.replace(
        ROW, "\n".join(ROW[at : at + 71] for at in range(0, len(ROW), 71))
    ),
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize(
    ("text", "name", "cpus"), [(DESCRIBED, WEB, 1.5), (f"{ROW}\n", None, None)], ids=["whole", "row"]
)
def test_a_paste_gives_the_causes_and_the_length_of_the_wait(paste, text, name, cpus):
    data = PASTES[paste](text).encode()
    app = explain(data)[name]
    assert (app["cause"], app["waited_seconds"], app["waiting_since"], app["times_refused"]) == (
        "resources",
        3600,
        None,
        12,
    )
    assert (app["needs"]["cpus"], app["causes"][0]["message"], "kubectl get" in app["notes"][0]) == (cpus, SAID, True)
    assert SECRET.encode() not in run("--type", "all", stdin=data).stdout


def test_folded_repeats_are_neither_lost_nor_doubled():
    condition = [{"type": "PodScheduled", "status": "False", "message": SAID}]
    replies = live(spec_of(), conditions=condition), *(happened(series={"count": count}) for count in (3, 3, 12))
    events = list(logmine.parse(saved(*replies)))
    assert [each.count for each in events] == [1, 2, 9]
    assert events[-1].id == next(logmine.parse(replies[-1])).id


@pytest.mark.parametrize(
    "line",
    [
        f'I0601 10:00:00.000123 7 s.go:1] "Unable to schedule pod; no fit; waiting" pod="default/{POD}" err="{SAID}"',
        f"I0601 10:00:00.000123 7 factory.go:1] Unable to schedule default/{POD}: no fit: {SAID}; waiting",
        json.dumps(
            {
                "ts": 1717236000000.123,
                "msg": "Unable to schedule pod; no fit; waiting",
                "pod": {"name": POD, "namespace": "default"},
                "err": SAID,
            }
        ),
    ],
    ids=["klog", "1.17", "json"],
)
@pytest.mark.parametrize("prefix", ["", "2024-06-01T10:00:00.000123456Z stderr F "])
def test_the_schedulers_log(line, prefix):
    [event] = logmine.parse(f"{prefix}{line}\n".encode())
    assert (event.app_id, event.message, event.time[4:]) == (WEB, SAID, "-06-01T10:00:00.000Z")
    assert event.time.startswith("2024") or "time" in event.inferred


def test_what_waits_for_something_other_than_room():
    pulling = [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]
    pods = {
        "image_pull": live(spec_of(nodeName="a"), containerStatuses=pulling),
        "none": live(spec_of(nodeName="a")),
        "gated": live(spec_of(schedulingGates=[{"name": "approval"}])),
        "too_big": live(spec_of("64")),
    }
    assert {cause: explain(saved(listing(node("a"), each)))[WEB]["cause"] for cause, each in pods.items()} == {
        each: each for each in pods
    }


def test_an_event_that_outlives_its_pod_is_no_wait_and_finds_its_owner():
    assert (
        explain(
            saved(listing(node("a"), live(spec_of(nodeName="a"), "db-0", "u2", ("StatefulSet", "db")), happened()))
        )[WEB]["state"]
        == "gone"
    )
    assert list(explain(saved(happened(name="db-0"), live(spec_of(), "db-0", owner=("StatefulSet", "db"))))) == [
        "default/statefulset/db"
    ]


def test_with_yunikorn_it_is_one_app_with_the_quota_and_the_taint():
    own = live(spec_of("4", schedulerName="yunikorn"), uid="etl-0")
    cluster = listing(node("w1", "16", taints=[{"key": "spot", "effect": "NoSchedule"}]), own)
    [(name, app)] = explain(saved(dump(), cluster)).items()
    assert (name, app["queue"], app["cause"], "w1 has the taint spot" in app["verdict"]) == (
        WEB,
        "root.batch",
        "queue_quota",
        True,
    )
    assert [change["what"] for change in app["fixes"][0]["changes"]] == ["quota", "toleration"]


def test_fit_counts_manifests_together_and_doubts_what_it_cannot_judge():
    cluster = listing(
        node("a"), node("b", unschedulable=True), node("c", labels={"x": "y"}), live(spec_of(nodeName="a"))
    )
    daemons = deployment(spec_of("3500m"), name="logs", kind="DaemonSet")
    claims = deployment(
        spec_of("100m", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]), name="db"
    )
    answer = logmine.fit(cluster, definition=yaml.safe_dump_all([daemons, claims]))
    assert [(app.instances, app.places, app.unchecked) for app in answer.apps] == [
        (3, 2, ("Admission",)),
        (1, 1, ("VolumeUnavailable", "Admission")),
    ]
    assert logmine.fit(listing(node("a")), definition=deployment(spec_of())).apps[0].unchecked == (
        "Admission",
        "ResourcesInUse",
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)),
            "aliases expand",
        ),
        ("spec: !!python/object/apply:os.getcwd []\n", "YAML is broken"),
        ("spec: " + "[" * 500 + "]" * 500, "nested past"),
        (f"spec:\n  key: '{SECRET}\n", "YAML is broken"),
    ],
    ids=["bomb", "code", "depth", "unclosed"],
)
def test_bad_yaml_is_refused(text, said):
    done = run(stdin=f"apiVersion: v1\nkind: Pod\n{text}".encode())
    assert (done.returncode, said in done.stderr, SECRET in done.stderr) == (1, True, False)


@pytest.mark.parametrize("indent", [None, 4])
def test_a_large_list_gives_what_a_small_one_does(indent):
    pods = [live(spec_of(nodeName="a"), f"p{n}", f"u{n}") for n in range(400)]
    for each in pods:
        each["metadata"]["annotations"] = {"a": '}]"\\' * 3000}
    large = json.dumps(listing(node("a"), *pods), indent=indent).encode() + b"\n" + saved(happened())
    assert len(large) > 5 << 20
    assert facts(Reading(large).events) == facts(
        Reading(
            saved(listing(node("a"), *(live(spec_of(nodeName="a"), f"p{n}", f"u{n}") for n in range(400))), happened())
        ).events
    )


def test_colours_are_passed_over_and_tabs_in_yaml_are_named():
    paste, dump = ((SAMPLES / "kubernetes" / name).read_bytes() for name in ("pending-pod.txt", "cluster.yaml"))
    coloured = paste.replace(b"Insufficient", b"\x1b[31mInsufficient\x1b[0m")
    assert run(stdin=coloured).stdout == run(stdin=paste).stdout != b""
    assert "indented with tabs" in run(stdin=dump.replace(b"\n  ", b"\n\t")).stderr


def test_the_binding_of_a_pod_that_is_gone_is_told_once():
    about = {"kind": "Pod", "name": "p", "namespace": "default", "uid": "u"}
    said = {"reason": "Scheduled", "message": "Successfully assigned default/p to n1", "involvedObject": about}
    listed = json.dumps({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "p.1"}, **said})
    assert run("--type", "placed", stdin=f"{listed}\n{listed}\n".encode()).stdout.count(b"\n") == 1


@pytest.mark.parametrize("name", ["/api", "/shop/api", "/shop/deployment/api"])
def test_a_marathon_app_can_be_fitted_on_nodes_and_gets_no_patch(name):
    cluster = listing(node("a"), live(spec_of(nodeName="a")))
    [app] = logmine.fit(cluster, definition={"id": name, "cpus": 4, "mem": 128}).apps
    assert (app.places, app.fixes[0].changes[0].what, {fix.patch for fix in app.fixes}) == (0, "cpus", {None})


def test_a_marathon_apps_fixed_port_counts_on_nodes():
    app = {"id": "/edge", "cpus": 0.1, "mem": 64, "instances": 3, "requirePorts": True, "ports": [80]}
    assert logmine.fit(listing(node("a"), live(spec_of(nodeName="a"))), definition=app).apps[0].places == 1


def test_a_manifest_is_not_said_to_fit_on_mesos_agents_that_cannot_judge_its_selector():
    answer = logmine.fit(SAMPLES / "agents.json", definition=deployment(spec_of("100m", nodeSelector={"a": "b"})))
    assert (answer.apps[0].places, answer.apps[0].unchecked, answer.all_fit) == (1, ("UnfulfilledConstraint",), False)


@pytest.mark.parametrize("pace", ["abc%", -1, "1.5", 10**9])
def test_a_pace_that_is_no_number_or_percentage_is_refused(pace):
    written = deployment(spec_of(), strategy={"rollingUpdate": {"maxSurge": pace}})
    event = next(logmine.parse(deployment(spec_of()), types="all")).to_dict()
    event["manifest"]["surge"] = pace
    for document in (written, event):
        done = run("--strict", "--type", "all", stdin=json.dumps(document).encode())
        assert (done.returncode, b'"definition"' in done.stdout, "surge`" in done.stderr.lower()) == (1, False, True)


def test_a_kind_in_another_case_is_not_passed_over_as_foreign():
    manifests = yaml.safe_dump_all([deployment(spec_of()), deployment(spec_of("64"), name="big", kind="deployment")])
    with pytest.raises(logmine.InputError, match="the kind deployment is spelt Deployment"):
        logmine.fit(listing(node("a")), definition=manifests)
