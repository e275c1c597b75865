"""`logmine capacity`."""

import copy
import json
import random

import pytest

import logmine
from tests.helpers import SAMPLES, run
from tests.replies import agent, dump, queue
from tests.simulator import api
from tests.simulator.api import saved
from tests.simulator.cluster import Agent, settle
from tests.simulator.marathon import Marathon
from tests.simulator.stuck import random_app

AGENTS = {
    "slaves": [
        agent("a", used=(4, 1000), attributes={"rack": "r10"}),
        agent("b", used=(1, 8192), attributes={"rack": "r9"}),
        agent("c", used=(2, 192), attributes={"rack": "r9"}),
        agent("d", cpus=8, mem=2048, used=(1, 0), reserved_resources={"edge": {"cpus": 2, "mem": 1024}}),
        agent("e", active=False),
    ]
}


def test_free_total_largest_and_stranded():
    [room] = json.loads(run("capacity", "--json", "--by", "rack", stdin=saved(AGENTS)).stdout)["clusters"]
    assert (room["overall"]["free"], room["overall"]["total"]) == (
        {"cpus": 12, "mem": 17240, "disk": 40000},
        {"cpus": 20, "mem": 26624, "disk": 40000},
    )
    assert [(each["name"], each["free"]["cpus"], each["total"]["cpus"]) for each in room["roles"] + room["groups"]] == [
        *(("*", 10, 18), ("edge", 2, 2)),
        *(("r9", 5, 8), ("r10", 0, 4), (None, 7, 8)),
    ]
    assert [(each["most"], each["hostname"]) for each in room["largest"]] == [("cpus", "d"), ("mem", "c")]
    assert [tuple(each.values()) for each in room["stranded"]] == [
        ("mem", 7192, 1, "cpus", ["a"]),
        ("cpus", 3, 1, "mem", ["b"]),
    ]


def test_what_waits_how_many_agents_it_needs_and_whom_none_would_help():
    waiting = {"queue": queue(count=7, cpus=2)["queue"] + queue(id="/huge", cpus=32)["queue"]}
    [room] = logmine.capacity(saved(AGENTS, waiting)).clusters
    assert (room.wanted, room.runs_out_first) == ({"cpus": 46, "mem": 4096}, "cpus")
    assert (room.more_agents.count, room.more_agents.size["cpus"]) == (2, 4)
    assert [(each.app_id, each.reasons) for each in room.more_agents.would_not_help] == [
        ("/huge", ("InsufficientCpus",))
    ]
    text = " ".join(run("capacity", stdin=saved(AGENTS, waiting)).stdout.decode().split())
    assert "2 more hosts like" in text and "(4 cpus" in text and "would not help /huge, because of: cpus" in text
    assert "████████░░░░░░░░░░░░ 40%" in text


@pytest.mark.parametrize("seed", range(60))
def test_the_agents_that_it_asks_for_start_the_apps(seed):
    rng = random.Random(seed)
    totals = [
        Agent(f"n{n}", ports=[(8080, 8080), (31000, 31100)], attributes={"rack": f"r{n % 3}", "storage": "nvme"})
        for n in range(6)
    ]
    marathon = Marathon("1.11.23", copy.deepcopy(totals))
    for each in marathon.agents:
        each.cpus, each.mem = rng.choice((0.0, 0.3, 1.5)), float(rng.randrange(100, 5000))
    marathon.waiting = [random_app(rng, marathon.v, f"/app{n}") for n in range(rng.randrange(1, 5))]
    reply = api.queue(marathon)
    for item in reply["queue"]:
        del item["lastUnusedOffers"]
    more = logmine.capacity(saved(api.agent_list(marathon.agents, totals), reply)).clusters[0].more_agents
    like = [each for name in more.like for each in totals if each.host == name]
    new = [copy.deepcopy(like[n % len(like)]) for n in range(more.count)]
    for number, each in enumerate(new):
        each.host = f"new{number}"
    helped = [app for app in marathon.waiting if app.id not in [each.app_id for each in more.would_not_help]]
    assert settle("1.11.23", helped, marathon.agents + new) == [app.missing for app in helped]
    # Where the order of the offers matters, a lucky one can do with fewer.
    if len(helped) == 1 and new and "GROUP_BY" not in str(helped) and ("rack", "CLUSTER") not in helped[0].constraints:
        assert settle("1.11.23", helped, marathon.agents + new[:-1]) < [helped[0].missing]


def test_from_a_log_totals_are_unknown():
    [room] = logmine.capacity(SAMPLES / "stuck-app.log").clusters
    assert (room.overall.total, room.more_agents, room.overall.hosts) == (None, None, 4)
    assert b"Totals are unknown" in run("capacity", SAMPLES / "stuck-app.log").stdout


def test_yunikorns_nodes_and_queues():
    [room] = logmine.capacity(dump(pods=9, message="", queue=(99, 11))).clusters
    assert (room.overall.free, room.queues[1].free, room.more_agents.count) == ({"cpus": 18}, {"cpus": 88}, 2)
    assert logmine.capacity(dump(pods=9)).clusters[0].more_agents.would_not_help[0].reasons == ("QueueQuota",)


def test_no_agent_and_no_such_attribute():
    assert run("capacity", stdin=saved({"queue": []})).returncode == 4
    done = run("capacity", "--by", "row", stdin=saved(AGENTS))
    assert (done.returncode, "there are hostname and rack" in done.stderr) == (2, True)
