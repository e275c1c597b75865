"""The report of snapshots, and of the schedulers of pods."""

import pytest

import logmine
from tests.helpers import SAMPLES, run
from tests.kubernetes.objects import pod, spec_of
from tests.replies import T, dump
from tests.simulator.api import saved

MINUTE = 60 * 10**9


def waits(*documents):
    return [(each.app_id, each.seconds, each.outcome, each.cause) for each in logmine.report(saved(*documents)).waits]


@pytest.mark.parametrize(
    "path",
    [SAMPLES / "queue.json", SAMPLES / "stuck-app.log", *(SAMPLES / "yunikorn").iterdir()],
    ids=lambda path: path.name,
)
def test_a_wait_that_goes_on_is_as_why_has_it(path):
    stuck = {
        a.app_id: (a.waited_seconds, a.cause)
        for a in logmine.explain(logmine.parse(path, types="all")).apps
        if a.is_stuck
    }
    assert {each.app_id: (each.seconds, each.cause) for each in logmine.report(path).waits if not each.end} == stuck


@pytest.mark.parametrize(
    ("keys", "cause"), [({"nodes": (1, 1), "queue": (99, 0)}, "cluster_full"), ({}, "queue_quota")]
)
def test_a_yunikorn_wait_that_has_ended_keeps_the_cause_of_its_time(keys, cause):
    later = dump(at=T + 31 * MINUTE, nodes=(12, 16), queue=(99, 4))
    [application] = later["applications"]
    placed = {"allocationTime": T + 30 * MINUTE, "allocationDelay": 30 * MINUTE, "nodeId": "w1", "allocationLog": []}
    application["allocations"], application["requests"] = [application["requests"][0] | placed], []
    assert waits(dump(message="", at=T + MINUTE, **keys), later) == [("etl", 1800, "placed", cause)]


def test_the_pods_of_a_workload_are_one_wait_with_what_the_scheduler_said():
    def replica(name, made, bound):
        made_pod = pod(name, spec_of(nodeName="n1"))
        owner = {"kind": "StatefulSet", "name": "db", "controller": True}
        made_pod["metadata"] |= {"uid": name, "creationTimestamp": f"2024-06-01T{made}:00Z", "ownerReferences": [owner]}
        condition = {"type": "PodScheduled", "status": "True", "lastTransitionTime": f"2024-06-01T{bound}:00Z"}
        return made_pod | {"status": {"phase": "Running", "conditions": [condition]}}

    def refusal(name, at, said):
        return {
            "kind": "Event",
            "apiVersion": "v1",
            "metadata": {"name": f"{name}.1", "namespace": "default", "uid": f"e-{name}"},
            "involvedObject": {"kind": "Pod", "name": name, "namespace": "default", "uid": name},
            "reason": "FailedScheduling",
            "message": f"0/1 nodes are available: 1 {said}.",
            **dict.fromkeys(("firstTimestamp", "lastTimestamp"), f"2024-06-01T{at}:00Z"),
        }

    items = [replica("db-0", "10:00", "10:20"), replica("db-1", "10:10", "10:30"), replica("db-2", "12:00", "12:05")]
    items += [refusal("db-0", "10:01", "Insufficient cpu"), refusal("db-2", "12:01", "node(s) were unschedulable")]
    assert waits({"apiVersion": "v1", "kind": "List", "items": items}) == [
        ("default/statefulset/db", 1800, "placed", "resources"),
        ("default/statefulset/db", 300, "placed", "cordoned"),
    ]


def test_a_topic_gives_the_report_of_its_log(broker, topic):
    log = SAMPLES / "stuck-app.log"
    run(log, "--type", "all", "--kafka", broker, "--topic", topic)
    assert run("report", "--json", f"kafka://{broker}/{topic}").stdout == run("report", "--json", log).stdout


def test_an_input_with_nothing_in_it_is_no_quiet_period():
    assert "Cannot tell: nothing in the input" in run("report", stdin=b"hello\n").stdout.decode()
