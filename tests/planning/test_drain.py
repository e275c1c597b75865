"""`--without`, and the losses that `capacity` names."""

import copy
import json
import random

import pytest

import logmine
from tests.helpers import run
from tests.replies import agent, dump
from tests.simulator import api
from tests.simulator.api import saved
from tests.simulator.cluster import Agent, App, check, launch, settle


def running(name, cpus, *hosts, **keys):
    tasks = [{"host": host, "state": "TASK_RUNNING"} for host in hosts]
    return {"id": name, "cpus": cpus, "mem": 64, "instances": len(hosts), "tasks": tasks, **keys}


def cluster(*apps, racks=("r1", "r1", "r2"), more=0):
    """Hosts a, b and c, of 4 cpus."""

    def used(host):
        own = [app for app in apps for task in app["tasks"] if task["host"] == host]
        return sum(app["cpus"] for app in own) + more * (host == "a"), 64 * len(own)

    hosts = [agent(host, used=used(host), attributes={"rack": rack}) for host, rack in zip("abc", racks, strict=True)]
    return saved({"slaves": hosts}, *[{"apps": list(apps)}] * bool(apps))


def drained(data, *flags):
    done = run("fit", "--json", *flags, stdin=data)
    return done.returncode, {each["app_id"]: each for each in json.loads(done.stdout)["apps"]}


def counts(apps):
    return {name: (each["instances"], each["places"]) for name, each in apps.items()}


def test_the_apps_are_those_that_run_there_and_the_instances_those_that_must_move():
    data = cluster(running("/web", 1, "a", "a", "b"), running("/db", 3, "c"))
    status, apps = drained(data, "--without", "a")
    assert (status, counts(apps), apps["/web"]["running"]) == (0, {"/web": (2, 2)}, 1)
    status, apps = drained(data, "--without", "rack=r1")
    assert (status, counts(apps)) == (3, {"/web": (3, 1)})
    assert [fix["changes"][0]["what"] for fix in apps["/web"]["fixes"]] == ["hosts"]
    assert (
        "Yes: nothing has to move from c"
        in run("fit", "--without", "c", stdin=cluster(running("/web", 1, "a"))).stdout.decode()
    )


def test_constraints_count_the_instances_that_stay_and_not_those_that_go():
    app = running("/web", 1, "a", "c", constraints=[["rack", "UNIQUE"]])
    assert drained(cluster(app), "--without", "a")[1]["/web"]["hosts"] == [{"hostname": "b", "instances": 1}]
    status, apps = drained(cluster(app), "--without", "c")
    assert (status, counts(apps)) == (3, {"/web": (1, 0)})
    assert {each["reasons"][0] for each in apps["/web"]["blockers"]} == {"UnfulfilledConstraint"}


def test_what_cannot_move_is_named():
    volume = {"volumes": [{"containerPath": "d", "persistent": {"size": 10}}]}
    data = cluster(
        running("/db", 1, "a", container=volume), running("/pin", 1, "a", constraints=[["hostname", "CLUSTER", "a"]])
    )
    status, apps = drained(data, "--without", "a")
    assert (status, counts(apps)) == (3, {"/db": (1, 0), "/pin": (1, 0)})
    assert "volume" in apps["/db"]["immovable"] and "hostname CLUSTER a pins" in apps["/pin"]["immovable"]


def test_a_drain_passes_only_when_all_that_runs_there_is_known():
    for data in (cluster(more=1), cluster(running("/web", 1, "a"), more=2)):
        done = run("fit", "--without", "a", stdin=data)
        assert done.returncode == 4 and "does not show what uses" in done.stdout.decode()
    for pattern in ("z", "rack=r9", "rakc=r1"):
        assert run("fit", "--without", pattern, stdin=cluster()).returncode == 2


def test_a_drain_that_only_a_lucky_order_survives_is_not_shown_to_be_fine():
    data = cluster(running("/big", 3, "a"), running("/small", 1, "a"), running("/x", 1, "b"), running("/y", 3, "c"))
    status, apps = drained(data, "--without", "a")
    assert (status, apps["/big"]["unchecked"], apps["/small"]["unchecked"]) == (4, ["OfferOrder"], [])


def test_a_definition_gets_what_the_displaced_leave(tmp_path):
    data = cluster(running("/web", 2, "a", "a"))
    assert counts(drained(data, "--set=cpus=2", "--set=instances=4", "--without", "a")[1]) == {None: (4, 2)}
    (file := tmp_path / "web.json").write_text(json.dumps({"id": "/web", "cpus": 2, "mem": 64, "instances": 3}))
    assert counts(drained(data, "--definition", file, "--without", "a")[1]) == {"/web": (3, 3)}
    assert counts(drained(data, "--app", "/web", "--without", "a")[1]) == {"/web": (2, 2)}
    status, apps = drained(data, "--set=cpus=1", "--without", "*")
    assert (status, counts(apps)) == (3, {None: (1, 0)})


def test_capacity_names_each_loss_that_would_leave_something_without_room():
    data = cluster(running("/web", 1, "a", "a", "b"), running("/db", 4, "c"))
    [room] = logmine.capacity(data, by="rack").clusters
    assert [(each.by, each.name, each.apps[0].app_id) for each in room.losses] == [
        ("rack", "r1", "/web"),
        ("rack", "r2", "/db"),
        ("hostname", "c", "/db"),
    ]
    [room] = logmine.capacity(data, without="a").clusters
    assert (room.overall.hosts, room.overall.free["cpus"], room.without) == (2, 1, ["a"])
    [room] = logmine.capacity(data, without="c").clusters
    assert (room.wanted["cpus"], room.more_agents.count) == (4, 1)
    assert logmine.capacity(cluster(running("/web", 1, "a"))).clusters[0].losses == []
    assert logmine.capacity(cluster(more=1)).clusters[0].losses is None


def test_yunikorn_shows_no_selectors_so_its_drain_is_never_shown_to_be_fine():
    state = dump(pods=0, nodes=(12, 16))
    pod = {"allocationKey": "p", "applicationId": "etl", "nodeId": "w1", "resource": {"vcore": 4000}}
    state["nodes"][0]["nodesInfo"][0]["allocations"] = [pod]
    status, apps = drained(saved(state), "--without", "w1")
    assert (status, counts(apps)) == (4, {"etl": (1, 1)})


@pytest.mark.parametrize("seed", range(40))
def test_a_drain_that_is_shown_to_be_fine_is_so_in_every_order_tried(seed):
    rng = random.Random(seed)
    agents = [Agent(f"n{n}", cpus=rng.choice((4.0, 6.0, 8.0)), attributes={"rack": f"r{n % 3}"}) for n in range(5)]
    rules = ((), (), (("hostname", "UNIQUE"),), (("rack", "MAX_PER", "2"),))
    totals, apps = copy.deepcopy(agents), []
    for number in range(4):
        apps.append(app := App(f"/a{number}", cpus=rng.choice((0.5, 1.0, 2.0, 3.0)), constraints=rng.choice(rules)))
        for host in rng.choices(agents, k=4):
            if not check("1.9.109", app, host).reasons:
                app.running_on.append(host)
                launch(app, host)
        app.instances = len(app.running_on)
    data = saved(api.agent_list(agents, totals), {"apps": [api.definition(each, with_tasks=True) for each in apps]})
    answer = logmine.fit(data, without="n0")
    for app in apps:
        app.running_on = [each for each in app.running_on if each.host != "n0"]
    assert {each.app_id: each.instances for each in answer.apps} == {a.id: a.missing for a in apps if a.missing}
    started = {sum(settle("1.9.109", apps, agents[1:], order, 1)) for order in range(12)}
    wanted = sum(app.missing for app in apps)
    if answer.all_fit:
        assert started == {wanted}
    elif not any(each.unchecked for each in answer.apps):
        assert wanted not in started
