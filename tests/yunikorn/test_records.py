"""YuniKorn's event records about nodes, queues and the ends of asks."""

import json

import pytest

from tests.helpers import Reading, explain

T = 1_717_236_000_000_000_000
APPLICATION, NODE, QUEUE = 2, 3, 4
SET, ADD, REMOVE = 1, 2, 3


def batch(*records):
    listed = []
    for number, (kind, change, detail, subject, reference, *rest) in enumerate(records):
        record = {"type": kind, "eventChangeType": change, "eventChangeDetail": detail, "timestampNano": T + number}
        record |= {"objectID": subject, "referenceID": reference}
        for each in rest:
            record |= (
                {"message": each} if isinstance(each, str) else {"resource": {"resources": {"vcore": {"value": each}}}}
            )
        listed.append(record)
    return json.dumps({"InstanceUUID": "x", "EventRecords": listed})


ASK = (APPLICATION, ADD, 201, "etl", "k1", 2000)


def test_a_nodes_room_follows_its_records():
    text = batch(
        (NODE, ADD, 0, "w1", "", 8000),
        (NODE, ADD, 303, "w1", "k1", 3000),
        (NODE, SET, 305, "w1", "", 1000),
        (NODE, SET, 304, "w1", "", 16000),
        (NODE, ADD, 306, "w1", "k2", 500),
        (NODE, REMOVE, 303, "w1", "k1", 3000),
        (NODE, SET, 302, "w1", "", "schedulable: false"),
        (NODE, REMOVE, 300, "w1", ""),
    )
    seen = [(event["free"].get("cpus"), event["schedulable"]) for event in Reading(text).of("capacity")]
    assert seen == [(8, True), (5, True), (4, True), (12, True), (15, True), (15, False), (None, False)]


def test_a_node_whose_start_is_not_in_the_records_has_no_capacity_but_names_the_host():
    text = batch(ASK, (NODE, ADD, 303, "w1", "k1-0", 2000), (APPLICATION, ADD, 200, "etl", "k1-0", 2000))
    assert [(event["type"], event.get("hostname"), event["ask"]) for event in Reading(text).events] == [
        ("queued", None, "k1"),
        ("placed", "w1", "k1"),
    ]


def test_a_queues_record_names_the_queue_of_later_events():
    assert Reading(batch((QUEUE, ADD, 405, "root.a", "etl"), ASK)).events[0]["queue"] == "root.a"


@pytest.mark.parametrize(
    ("ending", "cause", "reasons"),
    [
        ((APPLICATION, REMOVE, 100, "etl", "k1"), "stopped", []),
        ((APPLICATION, REMOVE, 102, "etl", "k1"), "timed_out", [["PlaceholderTimeout"]]),
        ((APPLICATION, SET, 210, "etl", ""), "stopped", []),
        ((APPLICATION, REMOVE, 0, "etl", ""), "stopped", []),
    ],
)
def test_an_ask_ends_once(ending, cause, reasons):
    reading = Reading(batch(ASK, ending, (APPLICATION, REMOVE, 0, "etl", "")))
    assert [event["cause"] for event in reading.of("dequeued")] == [cause]
    assert [event["reasons"] for event in reading.of("rejection")] == reasons


def test_a_limit_on_running_applications_from_a_record_or_from_the_queue():
    assert explain(batch(ASK, (APPLICATION, SET, 213, "etl", "")).encode())["etl"]["cause"] == "application_limit"
    queue = json.dumps({"queuename": "root.a", "maxRunningApps": 2, "runningApps": 2})
    found = explain((batch((QUEUE, ADD, 405, "root.a", "etl"), ASK) + queue).encode())["etl"]
    assert found["verdict"] == "Too many applications run: the limit on running applications of queue root.a is 2."
