"""A large dump is read as it streams in, and must give what it gives when it is loaded whole."""

import copy
import json
import random
import tracemalloc

import pytest

from logmine.decoding import scanner, splitter
from logmine.schedulers.kubernetes.read.pages import LargeList
from logmine.schedulers.kubernetes.read.reader_state import in_utc
from tests.helpers import Reading
from tests.kubernetes.objects import deployment, node, pod, spec_of

MADE = "2024-06-01T10:00:00Z"
LAYOUTS = {
    "kubectl": {"indent": 4},
    "tabs": {"indent": "\t"},
    "compact": {"separators": (",", ":")},
    "spaces": {},
}


def replica(number):
    made = pod(f"web-{number}", spec_of(nodeName=f"n{number % 2}"), app="web")
    # In compact JSON the second owner begins as an item does.
    owners = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name} for name in ("web-1", "other")]
    made["metadata"] |= {"uid": f"u{number}", "creationTimestamp": MADE, "ownerReferences": owners[: 1 + number % 2]}
    made["spec"]["volumes"] = [{"name": f"kube-api-access-{number}", "projected": {}}]
    conditions = [{"type": each, "status": "True", "lastTransitionTime": MADE} for each in ("Ready", "PodScheduled")]
    container = {"name": made["spec"]["containers"][0]["name"], "ready": True, "resources": {"requests": {"cpu": "1m"}}}
    return made | {"status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}}


CRASHING = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}
DIFFERENCES = {
    "label": lambda each: each["metadata"]["labels"].update(tier="a"),
    "namespace": lambda each: each["metadata"].update(namespace="shop"),
    "owner": lambda each: each["metadata"]["ownerReferences"][0].update(name="api-1"),
    "no owner": lambda each: each["metadata"].pop("ownerReferences"),
    "deleted": lambda each: each["metadata"].update(deletionTimestamp=MADE),
    "priority": lambda each: each["spec"].update(priority=7),
    "claim": lambda each: each["spec"]["volumes"].append({"name": "a", "persistentVolumeClaim": {"claimName": "a"}}),
    "no node": lambda each: each["spec"].pop("nodeName"),
    "starting": lambda each: each["status"].update(phase="Pending"),
    "nominated": lambda each: each["status"].update(nominatedNodeName="n0"),
    "unready": lambda each: each["status"]["conditions"][0].update(status="False"),
    "crashing": lambda each: each["status"]["containerStatuses"][0].update(CRASHING),
    "crashing in init": lambda each: each["status"].update(initContainerStatuses=[CRASHING]),
    "resized": lambda each: each["status"]["containerStatuses"][0].update(allocatedResources={"cpu": "64"}),
    "cannot be resized": lambda each: each["status"]["conditions"].append(
        {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
    ),
}
ODDITIES = (
    lambda each: each["status"].update(phase="Succeeded"),
    lambda each: each["status"].update(conditions="odd"),
    lambda each: each["spec"].update(overhead={"cpu": "much"}),
    lambda each: each["metadata"].update(annotations={"a": '},{"apiVersion"]\\'}),
    lambda each: each.pop("kind"),
)


def mixed_items(seed):
    rng, items = random.Random(seed), [node("n0"), node("n1"), *map(replica, range(300))]
    for each in rng.sample(items[2:], 60):
        rng.choice([*DIFFERENCES.values(), *ODDITIES])(each)
    # A pod's owner can come after it.
    owned = deployment(spec_of(), 3, "web-1") | {"kind": "ReplicaSet"}
    owned["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "site"}]
    items.insert(rng.randrange(100, 300), owned)
    return items


def dump(items, layout="kubectl"):
    return json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}, **LAYOUTS[layout]).encode() + b"\n"


@pytest.fixture
def stream(monkeypatch):
    """Return a function that makes a small dump count as large, and returns the texts that are then taken."""

    def begin():
        taken, take_items = [], LargeList.take_items

        def noting(self, text):
            is_taken = take_items(self, text)
            if is_taken:
                taken.append(len(text))
            return is_taken

        monkeypatch.setattr(scanner, "_LARGE", 10_000)
        monkeypatch.setattr(splitter, "BLOCK", 7_001)
        monkeypatch.setattr(LargeList, "take_items", noting)
        return taken

    return begin


@pytest.mark.parametrize(("seed", "layout"), list(enumerate(LAYOUTS)))
def test_a_streamed_dump_gives_the_events_of_a_loaded_one(stream, seed, layout):
    text = dump(mixed_items(seed), layout) + dump([node("n2")])
    loaded = Reading(text)
    taken = stream()
    streamed = Reading(text)
    assert sum(taken) > 0.8 * len(text)
    assert (streamed.events, streamed.warnings) == (loaded.events, loaded.warnings)
    assert "default/deployment/site" in {event["app_id"] for event in streamed.events}


@pytest.mark.parametrize("is_kind_first", [True, False])
def test_items_take_their_kind_from_the_list(stream, is_kind_first):
    items = [{key: value for key, value in replica(2 * n).items() if key != "kind"} for n in range(100)]
    text = json.dumps({"kind": "PodList", "apiVersion": "v1", "items": items}, sort_keys=not is_kind_first).encode()
    loaded = Reading(text)
    taken = stream()
    assert Reading(text).events == loaded.events
    assert (len(loaded.of("placed")), bool(taken)) == (100, True)


@pytest.mark.parametrize("what", DIFFERENCES)
def test_a_pod_takes_nothing_from_a_sibling_that_differs(what):
    usual, other = replica(0), replica(2)
    DIFFERENCES[what](other)

    def event_of(*pods):
        [found] = [each for each in Reading(dump(copy.deepcopy(pods))).events if each.get("ask") == "u2"]
        return {key: value for key, value in found.items() if key != "source"}

    assert event_of(usual, other) == event_of(other) != event_of(replica(2))


@pytest.mark.parametrize("layout", ["kubectl", "compact"])
def test_damage_in_a_streamed_dump_is_named_by_its_byte(stream, layout):
    text = dump([replica(2 * n) for n in range(200)], layout)
    at = text.index(b'"u200"')
    taken = stream()
    reading = Reading(text[:at] + b"?" + text[at:])
    assert (reading.events, bool(taken)) == ([], True)
    assert reading.report.failures == [f"test:1: the JSON is broken (JSON is malformed: invalid character (byte {at}))"]


def test_a_streamed_dump_that_is_cut_is_named_wherever_that_is(stream):
    text, rng = dump([replica(n) for n in range(60)]), random.Random(1)
    stream()
    for end in [text.rindex(b"\n        {"), text.rindex(b"]"), *rng.sample(range(20_000, len(text) - 2), 8)]:
        reading = Reading(text[:end])
        assert (reading.events, reading.report.failures) == ([], ["test:1: the JSON is broken: it is cut off"])


def test_the_rest_of_a_broken_dump_is_not_read_as_a_paste():
    event = {"apiVersion": "v1", "kind": "Event", "message": "0/3 nodes are available: 3 Insufficient cpu."}
    text = dump([replica(0), replica(1), event]).replace(b'"u0"', b'"u0')
    reading, line = Reading(text), text.count(b"\n", 0, text.index(b'"u0')) + 1
    assert reading.events == []
    assert reading.report.failures == [f"test:{line}: the JSON is broken: it is cut off, or has other text inside"]


def test_the_pods_of_a_streamed_dump_are_not_held_whole():
    reader, text = LargeList(dump([])), json.dumps([replica(2 * n) for n in range(1_000)]).encode()[1:-1]
    tracemalloc.start()
    try:
        assert reader.take_items(text)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 1_000 * 1_200


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2024-02-29T23:59:59Z", "2024-02-29T23:59:59.000Z"),
        ("2023-02-29T10:00:00Z", None),
        ("2024-06-01T10:00:61Z", None),
        ("2024-06-01T12:00:00.5+02:00", "2024-06-01T10:00:00.500Z"),
        ("1970-01-01T00:00:00Z", None),
    ],
)
def test_times_are_spelt_as_events_spell_them(text, time):
    assert in_utc(text) == time
