"""Exit 0 means that it was shown to be fine."""

import json
import subprocess
from urllib.parse import unquote

import pytest

import logmine
from tests.helpers import explain, run
from tests.replies import agent, dump, offer, queue
from tests.servers import serving
from tests.simulator.api import saved

ROOMY = {"slaves": [agent("a", cpus=8, attributes={"rack": "r1"})]}
APP = {"id": "/a", "cpus": 3, "mem": 128}


def domain(region):
    return {"fault_domain": {"region": {"name": region}}}


def ask(tmp_path, definition, *inputs, flags=()):
    (tmp_path / "app.json").write_text(json.dumps(definition))
    done = run("fit", "--json", "--definition", tmp_path / "app.json", *flags, stdin=saved(*inputs))
    return done.returncode, json.loads(done.stdout)["apps"][0] if done.stdout else None, done.stderr


def without_use(host):
    return {key: value for key, value in agent(host).items() if key != "used_resources"}


HALF_RESERVED = {"slaves": [agent("a", cpus=8, used=(2, 0), reserved_resources={"db": {"cpus": 4}})]}
REGIONS = {"slaves": [agent("a", domain=domain("eu")), agent("b", cpus=1, domain=domain("us"))]}
RESERVED = {"slaves": [agent("a", cpus=8, reserved_resources={"edge": {"cpus": 8}})]}
VOLUME = {"container": {"volumes": [{"persistent": {"size": 100, "type": "mount"}}]}}


@pytest.mark.parametrize(
    ("keys", "agents", "flags", "status", "unchecked", "advice"),
    [
        ({}, ROOMY, (), 0, [], ""),
        ({}, {"slaves": [without_use("a")]}, (), 4, ["ResourcesInUse"], "/master/slaves"),
        ({}, HALF_RESERVED, ("--set", "roles=*"), 3, ["ResourcesInUse"], ""),
        ({}, REGIONS, (), 3, ["RemoteRegion"], ""),
        ({}, REGIONS, ("--set", "region=eu"), 0, [], ""),
        ({"cpus": 1}, REGIONS, (), 0, [], ""),
        ({"acceptedResourceRoles": ["*", "edge"]}, RESERVED, (), 4, ["UnfulfilledRole"], "--set role="),
        ({"acceptedResourceRoles": ["*", "edge"]}, RESERVED, ("--set", "role=edge"), 0, [], ""),
        ({"acceptedResourceRoles": ["*", "edge"], "role": "shop"}, RESERVED, (), 3, ["UnfulfilledRole"], ""),
        (VOLUME, ROOMY, (), 4, ["VolumeUnavailable"], "tells the disks apart"),
        ({"constraints": [["rack", "GROUP_BY"]]}, ROOMY, (), 4, ["UnfulfilledConstraint"], "--set release="),
        ({"constraints": [["rack", "GROUP_BY"]]}, ROOMY, ("--set", "release=1.11"), 3, [], ""),
    ],
)
def test_a_count_that_rests_on_something_unchecked(tmp_path, keys, agents, flags, status, unchecked, advice):
    code, app, said = ask(tmp_path, APP | keys, agents, flags=flags)
    assert (code, app["unchecked"], advice in said) == (status, unchecked, True)


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"constraints": [["rack", "LIKE", "r(1"]]}, "no regular expression"), ({"instance": 9}, "is it instances?")],
)
def test_a_slip_in_the_definition_is_an_error(tmp_path, keys, said):
    code, _, stderr = ask(tmp_path, APP | keys, ROOMY)
    assert (code, said in stderr) == (1, True)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({}, 0),
        ({"env": {"KEY": "new"}}, 3),
        ({"cmd": "other"}, 3),
        ({"cmd": "other", "upgradeStrategy": {"minimumHealthCapacity": 0}}, 0),
    ],
)
def test_any_restart_needs_room(tmp_path, change, status):
    written = APP | {"cmd": "run", "env": {"KEY": "hunter2"}, "healthChecks": [{"protocol": "HTTP"}]}
    filled_in = {"backoffSeconds": 1, "healthChecks": [{"protocol": "HTTP", "path": "/", "intervalSeconds": 60}]}
    live = written | filled_in | {"tasks": [{"host": "a"}], "upgradeStrategy": {"minimumHealthCapacity": 1.0}}
    assert ask(tmp_path, written | change, {"apps": [live]}, {"slaves": [agent("a", used=(3, 128))]})[0] == status


def test_a_task_on_a_host_that_is_not_listed_needs_room_again(tmp_path):
    live = {"apps": [APP | {"tasks": [{"host": "gone"}]}]}
    code, app, _ = ask(tmp_path, APP, live, {"slaves": [agent("a", cpus=1)]})
    assert (code, app["running"], app["instances"]) == (3, 0, 1)


@pytest.mark.parametrize(
    ("keys", "fixed", "dynamic"),
    [
        ({"networks": [{"mode": "container/bridge"}], "container": {"portMappings": [{"containerPort": 80}]}}, [], 1),
        ({"container": {"docker": {"network": "BRIDGE", "portMappings": [{"hostPort": 81}, {}]}}}, [81], 1),
        ({"networks": [{"mode": "container"}], "container": {"portMappings": [{"containerPort": 80}]}}, [], 0),
        ({"container": {"portMappings": [{"hostPort": 80}]}}, [], 1),
        ({"containers": [{"endpoints": [{"name": "web"}]}]}, [], 1),
        ({"containers": [{"endpoints": [{"name": "web"}]}], "networks": [{"mode": "container"}]}, [], 0),
    ],
)
def test_the_ports_of_each_network_mode(keys, fixed, dynamic):
    [found] = logmine.parse({"id": "/a", **keys}, types="definition")
    assert (list(found.needs.ports), found.needs.dynamic_ports) == (fixed, dynamic)


def test_what_mesos_leaves_out_or_spells_its_own_way():
    hidden = agent(
        "a", cpus=8, unreserved_resources={"cpus": 2, "mem": 8192, "ports": "[1-9]"}, attributes={"v": "[1-3, 7-9]"}
    )
    [app] = logmine.fit(
        {"slaves": [hidden], "recovered_slaves": [{"id": {"value": "b"}, "hostname": "b"}]},
        instances=5,
        constraint="v:CLUSTER:[1-3,7-9]",
    ).apps
    assert (app.places, "Not known yet, since a failover: b." in app.notes) == (2, True)
    nodes = [agent("a", type="agent", region="eu"), {"type": "master (leader)", "host": "m"}]
    assert logmine.capacity(nodes).clusters[0].overall.hosts == 1


def test_a_master_is_asked_for_its_region_and_its_maintenance_and_marathon_for_pods():
    pod = {"id": "/p", "containers": [{"resources": {"cpus": 1, "mem": 64}}], "scaling": {"instances": 2}}
    replies = {
        "/master/slaves": {"slaves": [*REGIONS["slaves"], agent("c", domain=domain("eu"))]},
        "/master/flags": {"flags": {"domain": json.dumps(domain("eu"))}},
        "/master/maintenance/schedule": {
            "windows": [{"machine_ids": [{"hostname": "c"}], "unavailability": {"start": {"nanoseconds": 10**18}}}]
        },
    }
    pods = {"/v2/queue": {"queue": []}, "/v2/apps": {"apps": []}}
    pods["/v2/pods/::status"] = [{"id": "/p", "spec": pod, "instances": [{"agentHostname": "a"}]}]

    def answering(routes):
        return serving(lambda path, *_: (200, routes[unquote(path)]) if unquote(path) in routes else (404, b""))

    with answering(replies) as mesos, answering(pods) as marathon:
        [app] = logmine.fit([mesos, marathon], app="/p", instances=9).apps
    assert (app.running, app.places) == (1, 3)
    assert [each.reasons[0] for each in app.blockers] == ["InsufficientCpus", "InsufficientCpus", "AgentMaintenance"]
    assert "RemoteRegion" in app.blockers[1].reasons


def test_a_command_applies_its_patch_and_runs_no_text_of_the_input():
    value = "$(touch x)'\u202e"
    reply = queue(
        offer("a", "UnfulfilledConstraint", attributes={"k": value}),
        constraints=[["k", "CLUSTER", value], ["r", "LIKE", "1"]],
    )
    [fix] = explain(saved(reply))["/a"]["fixes"]
    assert fix["patch"] == {"target": "/v2/apps/a", "type": "merge", "body": {"constraints": [["k", "CLUSTER", value]]}}
    script = f'curl() {{ printf "%s\\n" "$@"; }}; MARATHON_URL=http://m; {fix["command"]}'
    words = subprocess.check_output(["sh", "-c", script], text=True).splitlines()
    assert (words[2], json.loads(words[-1])) == ("http://m/v2/apps/a?force=true", fix["patch"]["body"])


def test_capacity_promises_hosts_only_where_they_help():
    def growth(*constraint):
        reply = queue(count=2, instances=5, cpus=1, constraints=[list(constraint)], summary={"processedOffersCount": 3})
        return logmine.capacity(saved(reply, {"slaves": [agent(name) for name in "abc"]})).clusters[0].more_agents

    assert growth("hostname", "UNIQUE").count == 2
    assert (growth("hostname", "CLUSTER").count, growth("hostname", "CLUSTER").would_not_help[0].app_id) == (0, "/a")


def test_host_ports_on_yunikorn_are_unchecked():
    assert run("fit", "--set", "cpus=1", "--set", "ports=80", stdin=saved(dump())).returncode == 4
