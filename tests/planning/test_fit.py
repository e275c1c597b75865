"""`logmine fit`, against the simulator's matcher and from the command line."""

import json
import random

import pytest

import logmine
from tests.helpers import SAMPLES, Reading, run
from tests.replies import agent, dump, offer, queue
from tests.servers import serving
from tests.simulator import api
from tests.simulator.api import saved
from tests.simulator.envelopes import render
from tests.simulator.marathon import SECRET
from tests.simulator.stuck import added, applied, outcomes, random_app, stuck

TWO = {"slaves": [agent("a"), agent("b")]}


@pytest.mark.parametrize("source", ["agent list", "queue", "log"])
@pytest.mark.parametrize("release", ["1.6.590", "1.11.23"])
def test_fit_agrees_with_the_simulator(release, source):
    compared = 0
    for seed in range(40):
        marathon = stuck(release if source != "log" else "1.6.590", seed)
        app = random_app(random.Random(seed), marathon.v, "/new")
        data = {
            "agent list": saved(api.agent_list(marathon.agents, marathon.totals)),
            "queue": saved(api.queue(marathon)),
            "log": render(marathon.entries),
        }[source]
        answer = logmine.fit(data, definition=api.definition(app), release=release, timezone="UTC").to_dict()
        # A log shows an agent only if it shows a refusal there.
        agents = [each for each in marathon.agents if source != "log" or each.host in {t.host for t in marathon.truth}]
        if not agents:
            continue
        [found] = answer["apps"]
        assert sum(host["instances"] for host in found["hosts"]) == found["places"]
        for fix in ({"changes": [], **found}, *found["fixes"]):
            # GPU agents are kept by default only from 1.8, and the simulator keeps them from 1.5.7.
            fixed = applied(fix, app)
            fixed.gpu_policy = fixed.gpu_policy if release == "1.11.23" else "unrestricted"
            assert fix["places"] == min(outcomes(release, fixed, agents + added(fix, marathon))), (seed, fix)
            compared += 1
    assert compared > 100


def test_the_sample_says_how_many_fit_where_and_what_stops_the_next():
    done = run("fit", "--definition", SAMPLES / "app.json", SAMPLES / "agents.json")
    assert done.returncode == 3
    assert b"7 of 10 instances fit" in done.stdout and b"What stops instance 8" in done.stdout
    assert (
        run("fit", "--definition", SAMPLES / "app.json", "--set", "instances=7", SAMPLES / "agents.json").returncode
        == 0
    )


def test_an_app_of_a_log_with_changes():
    flags = (
        "fit",
        "--json",
        "--app",
        "shop/api",
        SAMPLES / "stuck-app.log",
        "--set",
        "cpus=0.5",
        "--set",
        "instances=10",
    )
    [kept], [cleared] = (json.loads(run(*flags, *more).stdout)["apps"] for more in ((), ("--set", "constraint=")))
    assert {host["hostname"] for host in kept["hosts"]} == {"b1.example", "b2.example"}
    assert "UnfulfilledConstraint" in kept["unchecked"]
    assert (cleared["places"], cleared["unchecked"]) == (10, ["InsufficientPorts"])


def test_a_group_is_placed_together_with_marathons_defaults():
    pod = {"id": "pod", "containers": [{"resources": {"cpus": 0.9, "mem": 32}}], "scaling": {"instances": 3}}
    group = {
        "id": "/shop",
        "apps": [{"id": "web", "cmd": "x", "instances": 6}],
        "groups": [{"id": "jobs", "pods": [pod]}],
    }
    answer = logmine.fit(TWO, definition=group)
    assert [
        (app.app_id, app.needs.cpus, app.needs.mem, app.needs.dynamic_ports, app.places) for app in answer.apps
    ] == [
        ("/shop/web", 1, 128, 1, 6),
        ("/shop/jobs/pod", 1, 64, 0, 2),
    ]
    assert not answer.all_fit and answer.apps[0].unchecked == ("OfferOrder",)


def test_running_tasks_count_for_constraints_and_a_change_restarts_them():
    app = {"id": "/a", "cpus": 3, "instances": 1, "constraints": [["hostname", "UNIQUE"]], "tasks": [{"host": "a"}]}
    cluster = {"slaves": [agent("a", cpus=8, used=(3, 0)), agent("b", used=(1, 0))]}
    [scaled] = logmine.fit(saved(cluster, {"apps": [app]}), app="/a", instances=3).apps
    assert (scaled.running, scaled.instances, [host.hostname for host in scaled.hosts]) == (1, 2, ["b"])
    [grown] = logmine.fit(saved(cluster, {"apps": [app]}), app="/a", cpus=7).apps
    assert (grown.places, grown.running) == (0, 0)
    assert ("upgrade_strategy", 1) in [(fix.changes[0].what, fix.places) for fix in grown.fixes]


@pytest.mark.parametrize(
    ("change", "instances"),
    [
        ({"mem": 128}, 2),
        ({"mem": 128, "ports": [0]}, 2),
        ({"mem": 128, "constraint": ["", "hostname:MAX_PER:9"]}, 2),
        ({"mem": 128, "roles": "*,edge"}, 2),
        ({"mem": 128, "cpus": 4}, 10),
        ({"mem": 128, "ports": [31001]}, 10),
        ({"mem": 128, "ports": [31000, 0]}, 10),
        ({"mem": 128, "constraint": "hostname:UNIQUE"}, 10),
        ({"mem": 128, "roles": "edge"}, 10),
    ],
)
def test_without_its_tasks_a_change_that_asks_more_needs_room_for_the_running_too(change, instances):
    keys = {"cpus": 1, "ports": [31000], "requirePorts": True, "constraints": [["hostname", "MAX_PER", "8"]]}
    reply = queue(offer("a", "InsufficientMemory", mem=400), count=2, instances=10, **keys)
    [app] = logmine.fit(reply, app="/a", **change).apps
    assert (app.instances, app.running) == (instances, 10 - instances)
    assert any("does not show where they run" in note for note in app.notes) == (instances == 10)


def test_it_says_when_it_cannot_see_how_many_run():
    def is_said(**keys):
        [app] = logmine.fit(saved(TWO, {"apps": [{"id": "/a", "instances": 4, **keys}]}), app="/a").apps
        return any("does not show how many instances run" in note for note in app.notes)

    assert is_said() and not is_said(tasks=[])


def test_apps_of_one_queue_compete_for_its_quota_in_blockers_and_fixes_too():
    first, second = (dump(pods=2, message=None, app=app, nodes=(16, 16), queue=(12, 0)) for app in ("one", "two"))
    first["applications"] += second["applications"]
    one, two = logmine.fit(first, app=["one", "two"]).apps
    assert (one.places, two.places) == (2, 1)
    assert {each.reasons for each in two.blockers} == {("QueueQuota",)}
    assert (two.fixes[0].how, two.fixes[0].places) == (
        "raise the maximum of queue root.batch: set resources.max.vcore to 16 in queues.yaml",
        2,
    )


def test_one_misspelt_app_among_several_is_an_error():
    with pytest.raises(logmine.SettingError, match="no app matches --app /typo; there are /a"):
        logmine.fit(queue(offer("a")), app=["/a", "/typo"])


def test_a_cluster_without_agents_is_not_hidden_by_one_with_them():
    events = [
        *logmine.parse(queue(offer("a", "InsufficientCpus", cpus=2)), types="all", cluster="staging"),
        *logmine.parse(queue(), types="all", cluster="production"),
    ]
    answer = logmine.fit(events, app="/a", cpus=1)
    assert [(app.cluster, app.places) for app in answer.apps] == [("staging", 1)]
    assert not answer.all_fit and answer.cannot_tell[0].startswith("for production, the input shows no agent")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"cpus": -1}, "/b: cpus cannot be negative"),
        ({"instances": -3}, "/b: instances cannot be negative"),
        ({"constraints": [["hostname", "UNIQE"]]}, "/b: the constraint hostname UNIQE must be"),
        ({"constraints": [["hostname:UNIQUE"]]}, "/b: the constraint hostname:UNIQUE must be"),
        ({"id": "/a", "cpus": 2}, "/a is defined twice, and differently"),
        ({"cpus": "lots"}, "at `$.apps[1].cpus`"),
    ],
)
def test_a_definition_that_marathon_would_refuse_is_one_line_of_error(keys, said, tmp_path):
    (tmp_path / "apps.json").write_bytes(saved({"apps": [{"id": "a"}, {"id": "b", **keys}]}))
    done = run("fit", "--definition", tmp_path / "apps.json", stdin=saved(TWO))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, b"", 1)
    assert said in done.stderr


def test_a_pod_in_a_yunikorn_queue():
    [app] = logmine.fit(dump(queue=(20, 11)), cpus=3, instances=20, queue="root.batch").apps
    assert (app.places, app.blockers[0].reasons[-1]) == (3, "QueueQuota")
    assert logmine.fit(dump(), cpus=3, instances=20).apps[0].places == 5
    with pytest.raises(logmine.SettingError, match=r"no such queue; there are root and root\.batch"):
        logmine.fit(dump(), cpus=1, queue="root.bacth")


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (("--set", "cpu=2"), 2, "did you mean cpus? The keys are cpus, mem, disk"),
        (("--set", "cpus=-1"), 2, "a number of cores"),
        (("--set", "mem=nan"), 2, "a number of MiB"),
        (("--set", "instances=1e9"), 2, "a whole number up to 100,000"),
        (("--set", "ports=70000"), 2, "from 0 to 65535"),
        (("--set", "constraint=rack:NEAR:a"), 2, "the operators are UNIQUE, CLUSTER"),
        (("--set", "constraint=rack:IS:a", "--set", "release=1.4"), 2, "IS needs Marathon 1.6"),
        (("--set", "queue=root.a"), 2, "for YuniKorn"),
        (("--app", "/nobody"), 2, "no app matches"),
        ((), 2, "say which app"),
        (("--definition", SAMPLES / "queue.json"), 1, "holds no Marathon app"),
        (("--definition", "absent.json"), 1, "No such file"),
    ],
)
def test_a_mistake_names_what_is_right(flags, status, said):
    done = run("fit", *flags, stdin=saved(TWO))
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr


def test_without_agents_or_needs_it_cannot_tell():
    assert run("fit", "--set", "cpus=1", stdin=saved({"queue": []})).returncode == 4
    done = run("fit", "--app", "/shop/proxy", SAMPLES / "eras" / "marathon-1.6.590.log")
    assert (done.returncode, b"does not show what /shop/proxy needs" in done.stdout) == (4, True)


def test_use_is_split_by_role_where_the_list_allows_and_marked_where_not():
    def cpus(name, value, **keys):
        return {"name": name, "scalar": {"value": value}, **keys}

    plain = agent("a", cpus=10, used=(3, 0), reserved_resources={"shop": {"cpus": 6}})
    resident = cpus("cpus", 1, reservations=[{"role": "shop", "labels": {"labels": [{"key": "task"}]}}])
    full = {
        **plain,
        "used_resources_full": [cpus("cpus", 2, role="shop"), resident],
        "reserved_resources_full": {"shop": [resident]},
    }
    guessed, known = (Reading(saved({"slaves": [each]})).events[0] for each in (plain, full))
    free = [
        [(r["role"], r["scalar"]) for r in each["offer"]["resources"] if r["name"] == "cpus"]
        for each in (guessed, known)
    ]
    assert free == [[("*", 1), ("shop", 6)], [("*", 4), ("shop", 3)]]
    assert (guessed["inferred"], known["inferred"], known["free"]["cpus"]) == (["offer"], [], 7)


def test_an_agent_that_a_later_list_lacks_is_gone():
    assert [host.hostname for host in logmine.fit(saved(TWO, {"slaves": [agent("b")]}), instances=8).apps[0].hosts] == [
        "b"
    ]


@pytest.mark.parametrize("route", ["/master/slaves", "/mesos/master/slaves"])
def test_a_masters_base_url_and_marathons_tasks_with_a_token_that_stays_secret(route, tmp_path):
    marathon = stuck("1.9.109", 1)
    asked = []

    def mesos(path, query, headers):
        if headers["X-Token"] != SECRET:
            return 401, b"Unauthorized"
        return (200, api.agent_list(marathon.agents)) if path == route else None

    def scheduler(path, query, headers):
        asked.append((path, query))
        replies = {"/v2/queue": api.queue(marathon), "/v2/apps": {"apps": [api.definition(marathon.waiting[0], True)]}}
        return (200, replies[path]) if path in replies else None

    (tmp_path / "header").write_text(f"X-Token: {SECRET}\r\n")
    with serving(mesos) as first, serving(scheduler) as second:
        flags = (first, second, "--header-file", tmp_path / "header")
        runs = [
            run(*command, *flags)
            for command in (("fit", "--app", "/a"), ("why", "--json"), ("capacity",), ("--type", "all"))
        ]
        assert run("capacity", first, env={"LOGMINE_HTTP_HEADER": f"X-Token: {SECRET}"}).returncode == 0
    assert [done.returncode for done in runs] == [3, 0, 0, 0]
    assert asked.count(("/v2/apps", {"embed": "apps.tasks", "id": "/a"})) == 3
    assert SECRET not in str([(done.stdout, done.stderr) for done in runs])


@pytest.mark.parametrize("typed", ["/shop/api", "shop/api", "/shop/a*", "*/ap?"])
def test_a_running_app_is_fetched_however_it_is_typed(typed, tmp_path):
    apps = [{"id": name, "instances": 1, "tasks": [{"host": "a"}]} for name in ("/shop/api", "/other")]

    def marathon(path, query, headers):
        return 200, {"queue": []} if path == "/v2/queue" else {
            "apps": [a for a in apps if query.get("id", "") in a["id"]]
        }

    (tmp_path / "agents.json").write_bytes(saved(TWO))
    with serving(marathon) as url:
        done = run("fit", "--json", "--app", typed, "--set", "instances=3", url, tmp_path / "agents.json")
        from_python = logmine.fit([url, tmp_path / "agents.json"], app=typed, instances=3).to_dict()
    for answer in (json.loads(done.stdout), from_python):
        assert [(app["app_id"], app["running"], app["places"]) for app in answer["apps"]] == [("/shop/api", 1, 2)]


def test_a_header_does_not_follow_a_redirect_to_another_server():
    seen = []

    def other(path, query, headers):
        seen.append(headers["X-Token"])
        return 200, TWO

    with serving(other) as elsewhere, serving(lambda path, *_: (307, b"", {"Location": elsewhere + path})) as url:
        assert run("capacity", f"{url}/master/slaves", env={"LOGMINE_HTTP_HEADER": "X-Token: t0"}).returncode == 0
    assert set(seen) == {None}


def test_the_matcher_gives_marathons_reasons_for_each_offer_of_a_queue():
    hosts = [
        offer("gpu", "DeclinedScarceResources", gpus=1),
        offer("edge", "UnfulfilledRole", "InsufficientCpus", "InsufficientMemory", role="edge"),
        offer("busy", "InsufficientCpus", cpus=0),
    ]
    [app] = logmine.fit(queue(*hosts), definition={"id": "/b", "cpus": 4, "acceptedResourceRoles": ["*"]}).apps
    assert {each.hostname: list(each.reasons) for each in app.blockers} == {
        h["offer"]["hostname"]: h["reason"] for h in hosts
    }
