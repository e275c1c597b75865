"""Verdicts, fixes and counts, against what the simulator knows."""

import copy
import json
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import logmine
from tests.helpers import SAMPLES, explain, record, rejections, run
from tests.simulator import Agent, App, Marathon, check, render, simulate
from tests.simulator.stuck import applied

UNIQUE = (("hostname", "UNIQUE"),)


def cluster(release, apps, rounds=2, count=3, **amounts):
    marathon = Marathon(release, [Agent(f"n{number}", **copy.deepcopy(amounts)) for number in range(count)])
    marathon.start()
    for app in apps:
        marathon.deploy(app)
    marathon.run(rounds)
    return marathon


def diagnosis(marathon, app="/a"):
    return explain(render(marathon.entries))[app]


def changes(fix):
    return [tuple(change.values()) for change in fix["changes"]]


SCENARIOS = {
    "resources": ({"cpus": 16.0}, {}, "cpus (needs 16, at most 8 free", "cpus"),
    "constraint": (
        {"constraints": (("rack", "CLUSTER", "r9"),)},
        {},
        "rack CLUSTER r9 rules out n0, n1 and n2",
        "constraint",
    ),
    "role": ({}, {"role": "edge"}, "Wrong role: n0, n1 and n2", "roles"),
    "fixed_port": ({"fixed_ports": (80,)}, {}, "port 80 is not free on n0, n1 and n2", "ports"),
    "own_tasks": ({"instances": 4, "constraints": UNIQUE}, {}, "own running instances", "constraint"),
    "gpu_policy": ({}, {"gpus": 2.0}, "GPU agents are held back", "gpu_policy"),
    "maintenance": ({}, {"maintenance": True}, "maintenance: n0, n1 and n2", None),
    "none": ({}, {}, "It does not wait: it was placed", None),
}
FIRST_RELEASE = {"role": (1, 1), "gpu_policy": (1, 9), "maintenance": (1, 6)}


@pytest.mark.parametrize(
    ("cause", "release"),
    [
        (cause, release)
        for cause in SCENARIOS
        for release in ("0.8.2", "0.10.1", "1.1.7", "1.3.14", "1.6.590", "1.8.244", "1.9.109")
        if tuple(map(int, release.split("."))) >= FIRST_RELEASE.get(cause, ())
    ],
)
def test_each_cause_has_its_verdict_and_fix(cause, release):
    wants, has, words, fix = SCENARIOS[cause]
    app = diagnosis(cluster(release, [App("/a", **wants)], **has))
    assert app["cause"] == cause
    assert words in app["verdict"]
    # MAX_PER, which relaxes UNIQUE, is offered only where the log shows a release that has it.
    ways = 2 if cause == "own_tasks" and release >= "1.3" else bool(fix)
    assert [each["changes"][0]["what"] for each in app["fixes"]] == [fix] * ways


def test_the_readmes_sample_has_two_causes_and_fits_with_two_cpus():
    app = explain((SAMPLES / "stuck-app.log").read_bytes())["/shop/api"]
    assert app["cause"] == "resources_and_constraint"
    assert "rack_id GROUP_BY 2" in app["verdict"] and "cpus" in app["verdict"]
    assert (changes(app["fixes"][0]), app["fixes"][0]["hosts"]) == ([("cpus", 4, 2)], ["b1.example"])
    assert app["fixes"][0]["more"][0]["hosts"] == ["b1.example", "b2.example"]


@pytest.mark.parametrize("release", ["1.1.7", "1.6.590", "1.9.109"])
def test_a_fixed_port_during_a_restart_is_its_own_task(release):
    marathon = cluster(release, [app := App("/a", instances=3, fixed_ports=(31000,))])
    app.instances += 1
    marathon.deploy(app, restart=True)
    marathon.run()
    found = diagnosis(marathon)
    assert (found["cause"], "port 31000 is not free on n0, n1 and n2" in found["verdict"]) == ("own_tasks", True)


def test_backing_off():
    marathon = cluster("1.6.590", [app := App("/a")])
    marathon.crash(app)
    found = diagnosis(marathon)
    assert (found["state"], found["cause"], found["fixes"]) == ("backoff", "backoff", [])


@pytest.mark.parametrize("rounds", [0, 2])
def test_no_offers_at_all(rounds):
    marathon = cluster("1.9.109", [App("/a", cpus=16.0)], rounds)
    marathon.idle(900)
    assert "It gets no offers: it has had none at all for 15m" in diagnosis(marathon)["verdict"]


@pytest.mark.parametrize(("rounds", "cause"), [(0, "unknown"), (2, "resources")])
def test_a_silent_log_does_not_show_that_no_offers_came(rounds, cause):
    marathon = cluster("1.9.109", [App("/a", cpus=16.0)], rounds)
    marathon.wait(900)
    marathon.request()
    found = diagnosis(marathon)
    assert (found["cause"], found["is_confirmed"], found["waited_seconds"] < 15) == (cause, False, True)


def test_ordinary_rejections_before_a_launch_are_nothing_wrong():
    marathon = cluster("1.9.109", [App("/a", cpus=16.0)])
    marathon.agents[0].cpus = 32.0
    marathon.run()
    app = diagnosis(marathon)
    assert (app["state"], round(app["waits"][0]["seconds"]), app["wait_stats"]["count"]) == ("placed", 15, 1)
    assert "having turned down 6 offers, which is normal" in app["verdict"]


def test_fixes_rest_on_the_current_needs_and_never_propose_zero():
    marathon = cluster("1.1.7", [app := App("/a", cpus=16.0, mem=20000.0)])
    app.mem, marathon.agents[0].cpus, marathon.agents[1].cpus = 512.0, 0.0, 3.0
    marathon.run()
    [fix] = diagnosis(marathon)["fixes"]
    assert (changes(fix), fix["hosts"]) == ([("cpus", 16, 8)], ["n2"])
    assert [(changes(step), step["hosts"]) for step in fix["more"]] == [([("cpus", 16, 3)], ["n1", "n2"])]


def test_a_wait_is_joined_across_a_change_of_leader():
    old = cluster("1.9.109", [app := App("/a", cpus=16.0)])
    old.lose_leadership()
    new = Marathon("1.9.109", old.agents, seed=2, start=old.now + timedelta(seconds=20), host="master2")
    new.start()
    new.deploy(app)
    new.run(2)
    found = explain(render(old.entries + new.entries))["/a"]
    assert (len(found["waits"]), round(found["waited_seconds"]), found["rejections"]) == (1, 40, 12)


def test_only_the_last_twenty_waits_are_kept():
    marathon = cluster("1.1.7", [])
    app = App("/a", cpus=0.1, instances=0)
    for _ in range(25):
        app.instances += 1
        marathon.deploy(app)
        marathon.run()
    found = diagnosis(marathon)
    assert (len(found["waits"]), found["wait_stats"]["count"]) == (20, 25)


@settings(max_examples=80)
@example("1.4.13", 22)
@example("1.6.590", 927)
@given(
    st.sampled_from(["0.8.2", "0.10.1", "1.1.7", "1.3.14", "1.4.13", "1.6.590", "1.8.244", "1.9.109"]),
    st.integers(0, 999),
)
def test_an_applied_fix_makes_the_app_fit_on_its_hosts(release, seed):
    marathon = simulate(release, seed, agents=8)
    launches = None
    while launches != (launches := len(marathon.launches)):
        marathon.run()
    found, agents = explain(render(marathon.entries)), {agent.host: agent for agent in marathon.agents}
    for app in marathon.waiting:
        for fix in found[app.id]["fixes"]:
            for host in fix["hosts"]:
                assert set(check(release, applied(fix, app), agents[host]).reasons) <= set(fix["unchecked"]), fix


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("release", ["1.4.13", "1.6.590"])
def test_unnamed_shortages_of_eight_apps_are_assigned(release, seed):
    agents = [Agent(f"n{number}", cpus=2.0, attributes={"rack": f"r{number % 3}"}) for number in range(12)]
    marathon = Marathon(release, agents, seed)
    marathon.start()
    for number in range(8):
        constraints = (("rack", "CLUSTER", "r1"),) * (number % 3 == 1)
        marathon.deploy(App(f"/app{number}", cpus=4.0 + number, mem=256.0, constraints=constraints))
        marathon.run(2, churn=0.2)
    found = explain(render(marathon.entries))
    for app, count in Counter(truth.app for truth in marathon.truth).items():
        assert found[app]["rejections"] == pytest.approx(count, rel=0.05)
    assert None not in found
    assert "app_id" in found["/app5"]["inferred"]


def test_a_need_for_disk_that_is_logged_only_where_it_fails_is_one_apps():
    marathon = Marathon("1.4.13", [Agent("small", cpus=2.0, disk=100.0), Agent("large", cpus=1.0)])
    marathon.start()
    for app in (App("/a", cpus=4.0, disk=900.0), App("/b", cpus=5.0)):
        marathon.deploy(app)
        marathon.run(2)
    found = explain(render(marathon.entries))
    assert {app: each["rejections"] for app, each in found.items()} == {"/a": 8, "/b": 4}
    assert [changes(fix) for fix in found["/a"]["fixes"]] == [[("cpus", 4, 1)]]
    assert (found["/a"]["needs"]["disk"], found["/a"]["fixes"][0]["hosts"]) == (900, ["large"])


def test_apps_of_one_size_that_wait_together_stay_a_group():
    found = explain(render(cluster("1.6.590", [App("/a", cpus=16.0), App("/b", cpus=16.0)]).entries))
    assert (found[None]["app_candidates"], found[None]["rejections"]) == (["/a", "/b"], 12)
    assert found["/a"]["rejections"] == found["/b"]["rejections"] == 0


def test_a_log_its_events_and_their_repeats_give_one_diagnosis():
    log = render(simulate("1.6.590").entries)
    events = run("--type", "all", stdin=log).stdout
    expected = run("why", "--json", stdin=log).stdout
    assert run("why", "--json", stdin=events).stdout == run("why", "--json", stdin=events * 2).stdout == expected
    assert (
        json.loads(expected) == logmine.explain(logmine.parse(log.splitlines(), types="all", timezone="UTC")).to_dict()
    )


def test_rejections_alone_say_what_they_cannot_show():
    report = logmine.explain(logmine.parse(SAMPLES / "stuck-app.log"))
    assert "--type all" in report.notes[0]
    assert (report.apps[0].cause, report.apps[0].waiting_since_known) == ("resources_and_constraint", False)


def test_an_agent_that_has_since_offered_enough_to_another_app_fits_now():
    marathon = cluster("1.1.7", [small := App("/a", cpus=16.0), App("/b", cpus=64.0)])
    marathon.waiting.remove(small)
    marathon.agents[1].cpus = 32.0
    marathon.run()
    found = diagnosis(marathon)
    assert (found["cause"], found["fixes"]) == ("fits_now", [])
    assert "n1 has room" in found["verdict"]


def test_an_app_whose_rejections_cannot_be_told_from_anothers_is_unattributed():
    assert diagnosis(cluster("1.6.590", [App("/a", cpus=16.0), App("/b", cpus=16.0)]))["cause"] == "unattributed"


def test_a_resident_app_waits_for_its_reservation():
    said = "No need to reserve or launch -> no match on offer for resident app /a and 1 scheduled instances"
    log = record(said, logger="mesosphere.marathon.core.launcher.impl.InstanceOpFactoryImpl")
    assert [event["reasons"] for event in rejections(log)] == [["NoCorrespondingReservationFound"]]
    assert (explain(log.encode())["/a"]["cause"], explain(log.encode())["/a"]["fixes"]) == ("reservation", [])
