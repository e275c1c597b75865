import json
import signal

import pytest

import logmine
from tests.helpers import SAMPLES, Reading, explain, ids, json_lines, run, wait_until, whole_lines
from tests.servers import Yunikorn, serving

T = 1_717_236_000_123_456_789
SECOND = 10**9


def sample(name):
    return json.loads((SAMPLES / "yunikorn" / f"{name}.json").read_text())


def read(*documents):
    reading = Reading("\n".join(map(json.dumps, documents)))
    reading.events = [event for event in reading.events if event.get("what") != "listing"]
    return reading


def allocation(key="k1", **fields):
    resource = {"memory": 2**30, "vcore": 500, "nvidia.com/gpu": 1}
    return {"allocationKey": key, "applicationId": "etl", "nodeId": "w1", "resource": resource, **fields}


def application(*allocations, **fields):
    return {"applicationID": "etl", "partition": "default", "queueName": "root.a", "allocations": allocations, **fields}


def waited(nanoseconds, key="k1", **fields):
    return allocation(key, requestTime=T, allocationTime=T + nanoseconds, allocationDelay=nanoseconds, **fields)


def request_event(number, message="Application etl does not fit into root.a queue"):
    return {"type": 1, "objectID": f"k{number}", "referenceID": "etl", "timestampNano": T + number, "message": message}


def test_an_allocation_is_placed_with_its_exact_wait():
    [placed] = read([application(waited(1_875_070_459))]).events
    assert (placed["requested_at"], placed["time"]) == (
        "2024-06-01T10:00:00.123456789Z",
        "2024-06-01T10:00:01.998527248Z",
    )
    assert (placed["wait_seconds"], placed["hostname"], placed["queue"]) == (1.875070459, "w1", "root.a")
    assert [placed["needs"][name] for name in ("cpus", "mem", "gpus")] == [0.5, 1024, 1]


def test_the_delay_after_a_placeholder_is_no_wait():
    [placed] = read(application(waited(7 * SECOND, placeholderUsed=True, uuid="u1"))).events
    assert (placed["wait_seconds"], placed["placeholder_held_seconds"], placed["placeholder_used"]) == (None, 7, True)


def test_from_1_6_only_events_give_the_wait():
    reply = application(allocation(requestTime=T, allocationTime=T))
    assert read(reply).events[0]["wait_seconds"] is None
    change = {"type": 2, "objectID": "etl", "referenceID": "k1", "eventChangeType": 2}
    asked, placed = (
        {**change, "eventChangeDetail": detail, "timestampNano": T + after * SECOND}
        for detail, after in ((201, 0), (200, 9))
    )
    records = {"InstanceUUID": "x", "EventRecords": [asked, placed]}
    assert [event["wait_seconds"] for event in read(records, reply).of("placed")] == [9]
    both = read(reply, records).of("placed")
    assert [event["wait_seconds"] for event in both] == [None, 9]
    assert len(set(ids(both))) == 1


def test_an_allocation_has_one_id_under_its_application_and_its_node():
    node = {"nodeID": "w1", "capacity": {"vcore": 4000}, "available": {"vcore": 3500}, "allocations": [waited(5)]}
    assert ids(read([node]).of("placed")) == ids(read(application(waited(5))).of("placed"))
    assert len(read([node], application(waited(5))).of("placed")) == 1
    assert len(read(application(waited(5)), [node]).of("placed")) == 1
    assert read([node]).of("capacity")[0]["free"] == {"cpus": 3.5}


def test_the_resources_of_0_12_are_strings_in_megabytes():
    [placed] = read([application(allocation(resource="[memory:2000 vcore:250]"))]).events
    assert (placed["needs"]["cpus"], round(placed["needs"]["mem"], 2)) == (0.25, 1907.35)


def test_an_impossible_time_is_null_with_a_warning():
    reading = read(application(allocation(allocationTime=T * 100)))
    assert reading.events[0]["time"] is None
    assert "no possible time" in reading.warnings[0]


def test_a_rejected_application():
    said = "application rejected by placement rules: etl"
    reply = application(applicationState="Rejected", rejectedMessage=said, submissionTime=T)
    [event] = read(reply).events
    assert (event["reasons"], event["categories"], event["message"]) == (["ApplicationRejected"], ["role"], said)
    assert explain(json.dumps(reply).encode())["etl"]["cause"] == "rejected"


@pytest.mark.parametrize(
    ("message", "reasons", "categories"),
    [
        ("Not enough user quota", ["UserQuota"], ["quota"]),
        (
            "Request 'k1' does not fit in queue 'root.a' (requested map[vcore:4000], available map[])",
            ["QueueQuota"],
            ["quota"],
        ),
        ("Preemption does not help", ["PreemptionFailed"], ["other"]),
        ("node(s) had taint {a: b}, that the pod didn't tolerate", ["UnfulfilledConstraint"], ["constraint"]),
        ("node(s) had untolerated taint {node.kubernetes.io/unschedulable: }", ["AgentMaintenance"], ["maintenance"]),
        (
            "Predicate failed for request 'k1' with message: 'Insufficient memory'",
            ["InsufficientMemory"],
            ["resources"],
        ),
        (
            "Unschedulable request 'k1': node(s) didn't have free ports for the requested pod ports (2x); "
            "node(s) didn't match Pod's node affinity/selector (1x); ",
            ["UnfulfilledConstraint", "InsufficientPorts"],
            ["constraint", "resources"],
        ),
        ("node(s) had volume node affinity conflict", ["VolumeUnavailable"], ["reservation"]),
        ("node(s) didn't match PersistentVolume's node affinity", ["VolumeUnavailable"], ["reservation"]),
        ("node(s) had untolerated taint(s)", ["UnfulfilledConstraint"], ["constraint"]),
        ("The moon is in the wrong phase", ["Other"], ["other"]),
    ],
)
def test_messages_keep_their_words_and_get_reasons(message, reasons, categories):
    [event] = read(request_event(1, message)).events
    assert (event["message"], event["reasons"], event["categories"]) == (message, reasons, categories)


@pytest.mark.parametrize(
    ("name", "cause", "words", "best_fix"),
    [
        ("taint", "taint", "the taint dedicated", ("constraint", "dedicated TAINT gpu", None)),
        (
            "queue-quota",
            "queue_quota",
            "root.batch leaves too little cpus (needs 4, 11 of 12 in use)",
            ("quota", {"cpus": 12}, {"cpus": 15}),
        ),
        ("user-quota", "user_quota", "its user's or group's limit", ("quota", None, None)),
        ("full-cluster", "fragmented", "at most 3 free on worker-1", ("cpus", 4, 3)),
        ("gang-timeout", "gang_timeout", "gang timed out", None),
    ],
)
def test_each_sample_has_its_verdict(name, cause, words, best_fix):
    [app] = explain(json.dumps(sample(name)).encode()).values()
    assert app["cause"] == cause
    assert words in app["verdict"]
    assert [tuple(fix["changes"][0].values()) for fix in app["fixes"][:1]] == [best_fix] * bool(best_fix)


def test_queue_quota_on_a_full_cluster_is_a_lack_of_room_and_inferred():
    dump = sample("full-cluster")
    dump["applications"] = sample("queue-quota")["applications"]
    app = explain(json.dumps(dump).encode())["etl"]
    assert (app["cause"], app["inferred"]) == ("fragmented", ["agents", "verdict"])


def test_waits_are_summed_up_per_app_and_queue(tmp_path):
    reply = json.dumps(application(*(waited(n * SECOND, f"k{n}") for n in range(1, 101)))).encode()
    report = json.loads(run("why", "--json", "--html", tmp_path / "page", stdin=reply).stdout)
    expected = {"count": 100, "median": 50.5, "p95": 95, "longest": 100}
    assert report["apps"][0]["wait_stats"] == report["queues"][0]["wait_stats"] == expected
    assert b"p95 1m 35s" in run("why", stdin=reply).stdout
    assert "p95 1m 35s" in (tmp_path / "page").read_text()


@pytest.mark.parametrize("old", [False, True], ids=["1.5", "1.3"])
def test_a_base_url_gives_all_that_why_needs(old):
    with serving(Yunikorn(sample("queue-quota"), old=old)) as url:
        done = run("why", "--json", url)
    assert (done.returncode, json.loads(done.stdout)["apps"][0]["cause"]) == (0, "queue_quota")


def test_the_event_stream():
    server = Yunikorn()
    server.records = [request_event(number) for number in range(4)]
    with serving(server) as url:
        assert len(json_lines(run(f"{url}/ws/v1/events/stream").stdout)) == 4
        assert [event["ask"] for event in json_lines(run(f"{url}/ws/v1/events/stream?count=1").stdout)] == ["k3"]


def test_a_servers_own_words_for_a_failure_are_kept():
    with serving(lambda *_: (503, {"status_code": 503, "message": "Too many streaming connections"})) as url:
        assert "503 Service Unavailable: Too many streaming connections" in run(f"{url}/ws/v1/events/stream").stderr


@pytest.mark.parametrize(("page", "written"), [(1, 130), (7, 130), (10, 199), (33, 250), (10_000, 130), (1, 100)])
def test_any_cap_on_a_page_gives_each_record_once(page, written):
    server = Yunikorn(room=100, page=page)
    server.records = [request_event(number) for number in range(written)]
    with serving(server) as url:
        found = [event.ask for event in logmine.parse(f"{url}/ws/v1/events/batch")]
    assert found == [f"k{number}" for number in range(written - 100, written)]


def test_a_gang_that_has_failed_is_found_among_the_completed():
    dump = sample("gang-timeout")
    dump["applications"][0]["applicationState"] = "Failed"
    with serving(Yunikorn(dump)) as url:
        assert [app["cause"] for app in json.loads(run("why", "--json", url).stdout)["apps"]] == ["gang_timeout"]


def app_event(detail, seconds=0, **fields):
    when = T + seconds * SECOND + 900
    return {
        "type": 2,
        "objectID": "etl",
        "eventChangeType": 1,
        "eventChangeDetail": detail,
        "timestampNano": when,
        **fields,
    }


def test_a_setback_that_a_record_and_a_list_both_tell_of_is_one_event():
    said, failing = "failed to find queue root.x for application etl", [{"time": T, "applicationState": "Failing"}]
    rejected = app_event(202, message=said), application(rejectedMessage=said, submissionTime=T)
    gang = [{"taskGroupName": "g", "timedout": 2, "minResource": {"vcore": 1000}}]
    timed_out = (
        app_event(209, message="ResourceReservationTimeout"),
        application(stateLog=failing, placeholderData=gang),
    )
    for accounts in (rejected, timed_out):
        assert len(read(*accounts).events) == len(read(*reversed(accounts)).events) == 1
    assert len(read(rejected[1], app_event(202, 3600, message=said)).events) == 2


@pytest.mark.parametrize(
    ("details", "held"), [((213, 215, 214), True), ((215, 213, 216), True), ((213, 215, 214, 216), False)]
)
def test_the_queues_and_the_users_limits_on_applications_are_independent(details, held):
    app = explain(json.dumps([app_event(detail, number) for number, detail in enumerate(details)]).encode())["etl"]
    assert (app["cause"] == "application_limit") == held


def test_a_taint_without_a_name_gets_none():
    app = explain(json.dumps(request_event(1, "node(s) had untolerated taint(s)")).encode())["etl"]
    assert "have a taint that it does not tolerate" in app["verdict"]


def test_paging_a_wrapped_buffer_and_a_restart(start, tmp_path):
    server, output = Yunikorn(room=10), tmp_path / "events"
    server.records = [request_event(number) for number in range(14)]

    def until_written(number):
        wait_until(lambda: f"k{number}" in [event["ask"] for event in whole_lines(output)])

    with serving(server) as url:
        flags = (url, "--follow", "--interval", "0.05", "--state", tmp_path / "state", "-o", output)
        process = start(*flags)
        until_written(13)
        server.records = server.records + [request_event(number) for number in range(14, 18)]
        until_written(17)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        assert b"lost" not in process.stderr.read()

        server.records = server.records + [request_event(number) for number in range(18, 31)]
        process = start(*flags)
        until_written(30)
        server.restart()
        server.records = [request_event(number) for number in range(100, 105)]
        until_written(104)
        process.terminate()
    said = process.stderr.read().decode()
    assert "3 events were lost" in said and "has restarted" in said
    expected = [*range(4, 18), *range(21, 31), *range(100, 105)]
    assert [event["ask"] for event in whole_lines(output)] == [f"k{number}" for number in expected]


def test_a_recurring_entry_is_written_at_most_once_a_minute(start, tmp_path):
    server = Yunikorn(sample("user-quota"))
    [entry] = server.dump["applications"][0]["requests"][0]["allocationLog"]

    def answer(*request):
        entry.update(lastOccurrence=T + min(server.polls, 7) * 25 * SECOND, count=min(server.polls, 7) + 1)
        return server(*request)

    with serving(answer) as url:
        start(url, "--follow", "--interval", "0.05", "-o", tmp_path / "events")
        wait_until(lambda: server.polls > 9)
    assert [event["count"] for event in whole_lines(tmp_path / "events")] == [1, 4, 7]


def test_a_saved_queue_that_lacks_its_total_still_gets_a_fix():
    events = read(sample("queue-quota")).events
    for event in events:
        if event["type"] == "capacity" and event["queue"]:
            event["total"].pop("cpus", None)
    [fix, *_] = explain(json.dumps(events).encode())["etl"]["fixes"]
    assert (fix["how"], fix["changes"][0]["to"]) == ("raise the maximum of queue root.batch by 3 cpus", None)
