"""The real scheduler is the judge. LOGMINE_TEST_CASES=300 runs more."""

import json
import os
import random
import re
import shlex
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

import logmine
from tests.helpers import wait_until
from tests.kubernetes.objects import REQUIRED, ZONE, deployment, node, random_case, spec_of
from tests.kubernetes.plane import bound, needs_a_plane

pytestmark = needs_a_plane
CASES = int(os.environ.get("LOGMINE_TEST_CASES", 12))
WEB = "default/deployment/web"


def first_failures(agent):
    """As the scheduler counts a node: under its first filter that fails, and there under each resource."""
    operators = {each["operator"] for each in agent["constraints"]}
    checks = (
        ["cordon"] * ("AgentMaintenance" in agent["reasons"]),
        ["taint"] * ("TAINT" in operators),
        ["selector"] * bool(operators - {"TAINT", "SPREAD", "NEAR", "APART", "SHUNNED"}),
        ["ports"] * bool(agent["missing_ports"]),
        [each["resource"] for each in agent["shortfalls"]],
        ["spread"] * ("SPREAD" in operators),
        *([name] * (name in operators) for name in ("NEAR", "APART", "SHUNNED")),
    )
    return next(filter(None, checks), ["fits"])


WORDS = {
    "unschedulable": "cordon",
    "taint": "taint",
    "node affinity": "selector",
    "free ports": "ports",
    "Insufficient cpu": "cpus",
    "Insufficient memory": "mem",
    "nvidia.com/gpu": "gpus",
    "Too many pods": "pods",
    "topology spread": "spread",
    "match pod affinity": "NEAR",
    "match pod anti": "APART",
    "existing pods": "SHUNNED",
}


def counts_in(message):
    """Read here with no code of logmine's."""
    found = Counter()
    for count, said in re.findall(r"(\d+) ([^,]+)", message.partition("available: ")[2].partition(". ")[0]):
        found[next(name for words, name in WORDS.items() if words in said)] += int(count)
    return found


def why(plane):
    return next(
        app
        for app in logmine.explain(logmine.parse(plane.dump(), types="all")).to_dict()["apps"]
        if app["app_id"] == WEB
    )


def note(**figures):
    if path := os.environ.get("LOGMINE_TEST_FIGURES"):
        with Path(path).open("a") as file:
            print(json.dumps(figures), file=file)


@pytest.mark.parametrize("seed", range(CASES))
def test_counts_reasons_and_a_fix(plane, seed):
    nodes, running, workload = random_case(seed)
    plane.create(*nodes, *running)
    [fit] = logmine.fit(plane.dump(), definition=workload).apps
    plane.create(workload)
    replicas = workload["spec"]["replicas"]
    pods = plane.settle("web", lambda pods: len(bound(pods)) == replicas)
    started, by_order = len(bound(pods)), "OfferOrder" in fit.unchecked
    note(seed=seed, step="fit", said=fit.places, real=started, by_order=by_order)
    assert fit.places == started or (by_order and fit.places < started)
    if started == replicas:
        return

    # A pod's message is as old as its last try, so have a new one tried.
    for pod in (pod for pod in pods if not pod["spec"].get("nodeName")):
        plane.delete(pod)
    names = {pod["metadata"]["name"] for pod in pods}
    pods = plane.settle(
        "web", lambda pods: len(pods) == replicas and all(each["status"].get("conditions") for each in pods)
    )
    [said] = next(pod for pod in pods if pod["metadata"]["name"] not in names)["status"]["conditions"]
    app = why(plane)
    note(seed=seed, step="reasons")
    assert Counter(name for agent in app["agents"] for name in first_failures(agent)) == counts_in(said["message"])

    fixes = [fix for fix in app["fixes"] if fix["command"]]
    if not fixes:
        return
    fix = fixes[0] if seed % 2 else random.Random(seed).choice(fixes)
    if fix["patch"]:
        plane.patch(fix["patch"])
    else:
        plane.kubectl(*shlex.split(fix["command"])[1:])
    old = {pod["metadata"]["name"] for pod in pods} if "template" in str(fix["patch"]) else set()

    def new_ones(pods):
        return len([pod for pod in bound(pods) if pod["metadata"]["name"] not in old])

    def enough(pods):
        return new_ones(pods) >= started + fix["places"]

    if not enough(pods := plane.settle("web", enough, quiet=12)) and "anti-affinity" in fix["how"]:
        # A pod that an old pod's anti-affinity refused is tried again only after five minutes, so have new ones made.
        for pod in (pod for pod in pods if not pod["spec"].get("nodeName")):
            plane.delete(pod)
        pods = plane.settle("web", enough, quiet=12)
    note(
        seed=seed,
        step="fix",
        said=started + fix["places"],
        real=new_ones(pods),
        how=fix["how"],
        unchecked=fix["unchecked"],
    )
    assert new_ones(pods) >= started + fix["places"], fix


@pytest.mark.parametrize("seed", range(CASES // 2))
def test_a_drain_ends_as_fit_says(plane, seed):
    rng = random.Random(seed)
    nodes, _, workload = random_case(seed)
    other = deployment(spec_of(rng.choice(("500m", "1", "2"))), rng.choice((1, 2, 4)), "api")
    plane.create(*nodes, node("spare", rng.choice(("1", "4")), labels={ZONE: "a", "pool": "general"}))
    # Each keeps only the instances that got room, so that nothing else is pending.
    wanted = {}
    for each in (workload, other):
        name, replicas = each["metadata"]["name"], each["spec"]["replicas"]
        plane.create(each)
        wanted[name] = len(bound(plane.settle(name, lambda pods: len(bound(pods)) == replicas)))  # noqa: B023
        plane.patch(
            {"target": f"deployment/{name}", "namespace": "default", "body": {"spec": {"replicas": wanted[name]}}}
        )
        wait_until(lambda: len(pods := plane.pods(name)) == len(bound(pods)) == wanted[name])  # noqa: B023
    busy = sorted({pod["spec"]["nodeName"] for pod in plane.pods()}) or ["spare"]
    lost = rng.sample(busy, min(rng.choice((1, 1, 2)), len(busy)))
    answer = logmine.fit(plane.dump(), without=lost)
    named = {each.name for each in logmine.capacity(plane.dump()).clusters[0].losses or ()}
    evicted = [pod for pod in plane.pods() if pod["spec"]["nodeName"] in lost]
    for name in lost:
        plane.kubectl("cordon", name)
    # All pods go before any is made anew.
    plane.end("kube-controller-manager")
    for pod in evicted:
        plane.delete(pod)
    plane.run("kube-controller-manager")
    wait_until(lambda: len(plane.pods()) == sum(wanted.values()))
    pods = plane.settle(None, lambda pods: len(bound(pods)) == len(pods)) if evicted else []
    short = Counter(pod["metadata"]["labels"]["app"] for pod in pods if not pod["spec"].get("nodeName"))
    moving = Counter(pod["metadata"]["labels"]["app"] for pod in evicted)
    assert {app.app_id.rpartition("/")[2]: app.instances for app in answer.apps} == moving
    by_order = any("OfferOrder" in app.unchecked for app in answer.apps)
    said = +Counter({app.app_id.rpartition("/")[2]: app.instances - app.places for app in answer.apps})
    note(seed=seed, step="drain", said=said, real=short, by_order=by_order, moving=moving)
    assert by_order or said == short
    assert by_order or len(lost) > 1 or (lost[0] in named) == bool(short)


@pytest.fixture
def daemon_plane(plane):
    """The control plane, with the controller of daemon sets."""
    name, usual = "kube-controller-manager", dict(plane._commands)
    plane.end(name)
    plane._commands[name] = (*usual[name], "--controllers=daemonset")
    plane.run(name)
    yield plane
    plane.kubectl("delete", "daemonsets", "--all")
    plane.end(name)
    plane._commands = usual
    plane.run(name)


def test_a_daemons_fix_starts_its_pod_and_no_other(daemon_plane):
    plane = daemon_plane
    term = {"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}
    spec = spec_of("2", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})
    daemons = deployment(spec, kind="DaemonSet")
    del daemons["spec"]["replicas"]
    plane.create(node("small", "1", labels={"gpu": "yes"}), node("large", labels={"gpu": "yes"}), node("plain"))
    plane.kubectl("create", "-f", "-", stdin=json.dumps(daemons).encode())
    plane.settle("web", lambda pods: len(pods) == 2 and all(each["status"].get("conditions") for each in pods))

    def template():
        return json.loads(plane.kubectl("get", "daemonset/web", "-o", "json"))["spec"]["template"]

    expected = template()
    expected["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "1"
    [app] = logmine.explain(logmine.parse(plane.kubectl("get", "nodes,pods,ds", "-o", "json"), types="all")).apps
    [fix] = app.fixes
    plane.kubectl(*shlex.split(fix.command)[1:])
    pods = plane.settle("web", lambda pods: len(bound(pods)) == len(pods) == 2, quiet=12)
    assert sorted(each["spec"].get("nodeName", "") for each in pods) == ["large", "small"]
    assert template() == expected


def test_every_message_is_read(plane):
    """It also runs on older releases, whose rules and wordings differ."""
    for seed in range(min(CASES // 3, 30)):
        plane.clear()
        nodes, running, workload = random_case(seed)
        # An older release refuses some newer fields.
        with suppress(AssertionError):
            plane.create(*nodes, *running, workload)
            plane.settle("web", lambda pods: pods and all(each["status"].get("conditions") for each in pods), quiet=1)
    log = (plane.directory / "kube-scheduler.log").read_bytes()
    for name, data in (("events", plane.api.get("/api/v1/events").content), ("log", log)):
        read = [each for each in logmine.parse(data) if "nodes are available" in (each.message or "")]
        note(step=name, messages=len(read), wordings=sorted({c.detail for each in read for c in each.node_counts}))
        assert read and not [each.message for each in read if "Other" in each.reasons]
        for each in read:
            listed = re.findall(r"(?:: |, )(\d+) ", each.message.partition(". ")[0])
            assert [count.nodes for count in each.node_counts] == list(map(int, listed)), each.message
