"""The cause comes from the present state."""

import re

import pytest

import logmine
from tests.helpers import SAMPLES, explain, run
from tests.replies import T, dump
from tests.simulator.api import saved


def state(nodes=(10, 8), pods=1, **keys):
    reply = dump(pods, nodes=nodes, queue=(99, 0), **keys)
    total = {"vcore": 16000 * len(nodes)} if nodes else {}
    reply["queues"][0] |= {"maxResource": total, "allocatedResource": {"vcore": 16000 * len(nodes) - 1000 * sum(nodes)}}
    for app in reply["applications"]:
        app |= {"user": "ann", "groups": ["ops"]}
    return reply


def of_nodes(reply, **keys):
    for node in reply["nodes"][0]["nodesInfo"]:
        node |= keys
    return reply


def why(*replies):
    return explain(saved(*replies))["etl"]


@pytest.mark.parametrize(
    ("reply", "cause", "changes", "more"),
    [
        (state((1, 1), pods=5), "cluster_full", ["hosts", "cpus"], 2),
        (state((3, 3)), "fragmented", ["cpus", "hosts"], 1),
        (of_nodes(state((2, 2)), capacity={"vcore": 2000}), "too_big", ["cpus"], 0),
        (of_nodes(state(), schedulable=False), "cordoned", ["uncordon", "hosts"], 1),
        (of_nodes(state(), reservations=["another"]), "node_reserved", ["hosts"], 1),
        (state(()), "no_nodes", [], None),
    ],
)
def test_each_lack_of_room_and_the_nodes_to_add(reply, cause, changes, more):
    app = why(reply)
    assert (app["cause"], list(dict.fromkeys(fix["changes"][0]["what"] for fix in app["fixes"]))) == (cause, changes)
    assert [each.more_agents.count for each in logmine.capacity(reply).clusters] == [more] * (more is not None)


def test_a_required_node_and_a_back_off():
    pinned, held = state((0, 16)), state()
    pinned["applications"][0]["requests"][0]["requiredNodeId"] = "w1"
    held["applications"][0]["backoffDeadline"] = "2024-06-01T10:17:10Z"
    assert [(why(each)["cause"], why(each)["fixes"]) for each in (pinned, held)] == [("resources", []), ("backoff", [])]


@pytest.mark.parametrize("kind", ["user", "group"])
def test_a_limit_from_the_usage_reply_or_the_configuration(kind):
    name, reply = {"user": "ann", "group": "ops"}[kind], state(message="Not enough user quota")
    leaf = {"queuePath": "root.batch", "maxResources": {"vcore": 6000}, "resourceUsage": {"vcore": 4000}}
    usage = [{f"{kind}Name": name, "queues": {"queuePath": "root", "children": [leaf]}}]
    replies = why(reply, [{"userName": "ann", "queues": {"queuePath": "root"}}], usage)
    reply["applications"][0] |= {"usedResource": {"vcore": 4000}, "partition": "default"}
    limit = {f"{kind.title()}s": [name], "MaxResources": {"vcore": "6"}}
    reply["config"] = {
        "Partitions": [
            {"Name": "default", "Queues": [{"Name": "root", "Queues": [{"Name": "batch", "Limits": [limit]}]}]}
        ]
    }
    for app in (replies, why(reply)):
        assert (app["cause"], f"{kind} {name}" in app["verdict"], "4 of 6 in use" in app["verdict"]) == (
            f"{kind}_quota",
            True,
            True,
        )
        assert "set limits.maxresources.vcore to 8 in queues.yaml" in app["fixes"][0]["how"]


def test_a_lifted_limit_is_history_and_two_causes_are_both_given():
    assert why(state((3, 3)))["cause"] == "fragmented"
    both = why(dump(nodes=(1, 1)))
    assert (both["cause"], "that, the cluster is full" in both["verdict"]) == ("queue_quota", True)


@pytest.mark.parametrize("step", [1, -1])
def test_a_restart_keeps_no_gone_node_and_the_wait_goes_on(step, tmp_path):
    before, after = state((1, 1, 16), pods=2), state((1, 1), at=T + 2 * 10**12)
    after["applications"][0]["requests"][0]["requestTime"] = T + 15 * 10**11
    paths = [tmp_path / "before", tmp_path / "after"]
    for path, reply in zip(paths, (before, after), strict=True):
        path.write_bytes(saved(reply))
    [app] = logmine.explain(logmine.parse(paths[::step], types="all")).apps
    assert (app.cause, len(app.agents), app.instances_waiting, app.waited_seconds) == ("cluster_full", 2, 1, 2000)


def test_a_gang_member_and_its_placeholder_are_one():
    reply = state((1, 1), pods=4)
    for number, ask in enumerate(reply["applications"][0]["requests"]):
        ask |= {"taskGroupName": "g", "placeholder": number < 2}
    assert why(reply)["instances_waiting"] == 2


def test_an_application_that_was_submitted_again_or_preempted():
    [active] = state()["applications"]
    active["stateLog"] = [{"time": T + 9, "applicationState": "Accepted"}]
    rejected = {
        "applicationID": "etl",
        "applicationState": "Rejected",
        "stateLog": [{"time": T, "applicationState": "Rejected"}],
    }
    assert why([active], [rejected])["state"] == why([rejected], [active])["state"] == "waiting"
    lost = [{"applicationID": "etl", "resourceHistory": {"preemptedResource": {"UNKNOWN": {}}}}]
    assert (why(lost)["cause"], run("why", "--fail-after", "1m", stdin=saved(lost)).returncode) == ("preempted", 4)


def test_a_message_that_a_web_page_has_typeset_means_the_same():
    plain = (SAMPLES / "yunikorn" / "queue-quota.json").read_bytes()
    typeset = re.sub(rb'"message": ?"[^"]*', lambda said: said[0].replace(b" ", "\u00a0".encode()), plain)
    reasons = [[each.reasons for each in logmine.parse(data)] for data in (plain, typeset)]
    assert typeset != plain and ("QueueQuota",) in reasons[0] == reasons[1]
