"""Events as exporters keep them, the scheduler's log as shippers do, and more of what people paste."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import logmine
from tests.helpers import Reading, explain, facts, run
from tests.kubernetes.objects import node
from tests.simulator.shippers import json_lines

START = datetime(2025, 3, 1, tzinfo=UTC)
SAID = "0/3 nodes are available: 3 Insufficient cpu."


def event(day, minute, reason, message, count=1):
    name, time = f"web-5f6d7c8b9-x2x{'bcdfghjklm'[day % 10]}{'bcd'[day // 10]}", START + timedelta(day, minute * 60)
    return {
        "metadata": {"name": f"{name}.{reason}", "uid": f"{name}-{reason}"},
        "involvedObject": {"kind": "Pod", "namespace": "shop", "name": name, "uid": f"uid-{name}"},
        "reason": reason,
        "message": message.format(name),
        "count": count,
        "lastTimestamp": f"{time:%Y-%m-%dT%H:%M:%SZ}",
    }


# On each of 30 days, a pod waits for ten minutes.
MONTH = [
    each
    for day in range(30)
    for each in (
        event(day, 0, "FailedScheduling", SAID),
        event(day, 5, "FailedScheduling", SAID, 2),
        event(day, 10, "Scheduled", "Successfully assigned shop/{} to n1"),
    )
]


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def attributes(keys):
    return [{"key": key, "value": typed(value)} for key, value in keys.items()]


def nanoseconds(each):
    return f"{datetime.fromisoformat(each['lastTimestamp']).timestamp():.0f}000000000"


def otlp(each, body, resource=(), own=()):
    record = {"timeUnixNano": nanoseconds(each), "body": typed(body), "attributes": attributes(dict(own))}
    scopes = [{"logRecords": [record]}]
    return {"resourceLogs": [{"resource": {"attributes": attributes(dict(resource))}, "scopeLogs": scopes}]}


def k8s_events(each):
    resource = {f"k8s.object.{key}": value for key, value in each["involvedObject"].items()}
    own = {"k8s.event.reason": each["reason"], "k8s.event.uid": each["metadata"]["uid"], "k8s.namespace.name": "shop"}
    return otlp(each, each["message"], resource, own | {"k8s.event.count": each["count"]})


def alloy(each):
    keys = {"name": each["involvedObject"]["name"], "kind": "Pod", "objectRV": "7", "reason": each["reason"]}
    return keys | {"count": each["count"], "msg": each["message"]}


def logfmt(keys):
    return " ".join(f"{key}={json.dumps(value) if key == 'msg' else value}" for key, value in keys.items())


def in_loki(line):
    labels = {"namespace": "shop", "job": "events"}
    return json_lines({"labels": labels, "line": line(e), "timestamp": e["lastTimestamp"]} for e in MONTH[::-1])


FORMS = {
    "exporter": json_lines([{"level": "info", "time": "2025-03-01T00:00:00Z", "message": "Starting"}, *MONTH]),
    "exporter in Loki": in_loki(json.dumps),
    "exporter in Elasticsearch": json.dumps({"hits": {"hits": [{"_source": each} for each in MONTH[::-1]]}}),
    "eventrouter": json_lines({"verb": "ADDED", "event": each} for each in MONTH),
    "eventrouter's glog": "".join(
        f"I0301 00:00:00.000001 1 glogsink.go:42] {json.dumps({'verb': 'ADDED', 'event': each})}\n" for each in MONTH
    ),
    "Alloy": in_loki(lambda each: logfmt(alloy(each))),
    "Alloy's JSON": in_loki(lambda each: json.dumps(alloy(each))),
    "Alloy through logcli": "".join(
        f'{each["lastTimestamp"]} {{namespace="shop"}} {logfmt(alloy(each))}\n' for each in MONTH[::-1]
    ),
    "k8s_events": json_lines(map(k8s_events, MONTH)),
    "k8sobjects": json_lines(otlp(each, {"type": "ADDED", "object": each}) for each in MONTH),
    "Cloud Logging": json.dumps([{"jsonPayload": each, "timestamp": each["lastTimestamp"]} for each in MONTH[::-1]]),
}


def told(text):
    reading = Reading(text)
    assert reading.warnings == []
    return [(each["type"], each["time"], each["app_id"], each["pod"], each.get("count")) for each in reading.events]


@pytest.mark.parametrize("form", FORMS)
def test_a_month_of_stored_events(form):
    expected = [
        (
            kind,
            each["lastTimestamp"].replace("Z", ".000Z"),
            "shop/deployment/web",
            each["involvedObject"]["name"],
            count,
        )
        for each in MONTH
        for kind, count in [("placed", None) if each["reason"] == "Scheduled" else ("rejection", 1)]
    ]
    assert told(FORMS[form]) == expected
    waits = logmine.report(FORMS[form].encode(), timezone="UTC").to_dict()["waits"]
    assert [(each["seconds"], each["cause"]) for each in waits] == [(600, "resources")] * 30


def test_a_watch_that_begins_with_an_event_is_no_shipped_log():
    changes = [{"type": "ADDED", "object": each} for each in (MONTH[0] | {"kind": "Event"}, node("n1"))]
    assert [each["type"] for each in Reading(json_lines(changes)).events] == ["rejection", "capacity"]


KLOG = f'I0301 10:00:00.250000 1 schedule_one.go:9] "Unable to schedule pod; no fit; waiting" pod="a/b" err="{SAID}"'


def test_a_late_shipper_gives_the_schedulers_log_only_its_year():
    (found,) = Reading(json_lines([{"@timestamp": "2021-03-01T13:00:00Z", "message": KLOG}])).events
    assert (found["time"], found["id"]) == ("2021-03-01T10:00:00.250Z", Reading(f"{KLOG}\n").events[0]["id"])


def test_the_schedulers_configuration_is_no_document():
    block = 'I0301 09:00:00.000001 1 configfile.go:94] "Using component config" config=<\n\tapiVersion: a/v1\n >\n'
    reading = Reading(f"{block}{KLOG}\n")
    assert (len(reading.of("rejection")), reading.warnings) == (1, [])


ROW = f"Events:\n  Warning  FailedScheduling  8m  default-scheduler  {SAID}\n"


def test_the_command_above_a_paste_names_its_pod():
    commands = ("describe pod a-0 -n shop | tail -4", "-n blog describe po/b-0", "describe pods -l app=c")
    apps = explain("".join(f"$ kubectl {each}\n{ROW}\n" for each in commands).encode())
    assert apps.keys() == {"shop/pod/a-0", "blog/pod/b-0", None}
    assert apps[None]["causes"][0]["pod"] is None


@pytest.mark.parametrize(
    ("said", "cause"),
    [("does not fit in queue 'root.a'", "queue_quota"), ("exceeds the available user quota", "user_quota")],
)
def test_yunikorns_events_on_a_pod(said, cause):
    row = f"  Normal  Informational  11m  yunikorn  Request 'u' {said} (requested map[pods:1], available map[pods:0])\n"
    assert explain(f"$ kubectl describe pod a\nEvents:\n{row}".encode())["default/pod/a"]["cause"] == cause


def test_kyaml():
    one = '---\n{\n  apiVersion: "v1",\n  kind: "Node",\n  metadata: {\n    name: "%s",\n  },\n}\n'
    reading = Reading(one % "n1" + one % "n2")
    assert ([each["hostname"] for each in reading.of("capacity")], reading.warnings) == (["n1", "n2"], [])


def test_a_list_whose_items_start_their_lines():
    items = [json.dumps(node(name)) for name in ("n1", "n2")]
    flat, broken_up = (f'{{"apiVersion":"v1","kind":"List","items":[{gap}{f",{gap}".join(items)}]}}' for gap in " \n")
    assert facts(Reading(broken_up).events) == facts(Reading(flat).events) != []


@pytest.mark.parametrize("kind", ["Nod", "", None, 7])
def test_an_object_with_a_damaged_kind_is_counted(kind):
    items = [node("n1"), node("n2") | {"kind": kind}, {"apiVersion": "v1", "kind": "Service", "spec": {"ports": []}}]
    assert Reading(json.dumps({"apiVersion": "v1", "kind": "List", "items": items})).report.totals.unreadable == 1


def test_a_kubelets_statistics_are_passed_over(tmp_path):
    (tmp_path / "stats.json").write_text(json.dumps({"node": {"nodeName": "n1"}, "pods": [{"podRef": {"name": "a"}}]}))
    done = run(tmp_path)
    assert (done.returncode, "0 unreadable" in done.stderr) == (0, True)
