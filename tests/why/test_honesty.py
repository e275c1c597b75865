"""No false all-clear, and no wrong app."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

import logmine
from logmine.cli.stderr import status_line
from tests.helpers import SAMPLES, Reading, explain, record, run
from tests.replies import T, agent, dump, offer, queue
from tests.servers import serving
from tests.simulator import Agent, App, Marathon, render, simulate
from tests.simulator.api import saved

LIMITER = "mesosphere.marathon.core.launchqueue.impl.RateLimiter"
UNOFFERED = queue(summary={"processedOffersCount": 0})


def stuck(release="1.9.109"):
    marathon = Marathon(release, [Agent("n1", cpus=2.0)])
    marathon.start()
    marathon.deploy(App("/a", cpus=4.0))
    marathon.run()
    return marathon


def delay(seconds, at):
    said = f"Increasing delay. Task launch delay for [/a - 2016-05-02T08:00:00.000Z] is set to {seconds} seconds"
    return record(said, LIMITER, stamp=f"2016-05-02 {at},000")


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "nothing in the input is from Marathon, YuniKorn or Kubernetes"),
        (b"May  2 10:15:05 m0 mesos-master[7]: I0502 10:15:05.1 Sending 3 offers\n", "nothing in the input is from"),
        (b"HOSTNAME  ROLE  CONSTRAINTS  CPUS  MEM\nh1  ok  ok  -  ok\n", "add --json"),
        (b"RESOURCE  REQUESTED  MATCHED  PERCENTAGE\n", "add --json"),
        (record("Proxying request", "mesosphere.marathon.api.LeaderProxyFilter$").encode(), "standby"),
        (saved({"slaves": [agent("a")]}), "nothing in the input lists what waits"),
        (saved(UNOFFERED), "does not show how long /a waited"),
        (saved({"queue": [{"app": {"id": "/a"}, "count": 1}]}), "does not show how long /a waited"),
        (render(stuck().entries[-4:]), "does not show how long /a waited"),
        (saved({"queue": []}) + b"\n" + record("Offer [m-O1]. In a new wording").encode(), "could not be read"),
    ],
)
def test_what_cannot_be_told_is_exit_4(data, said):
    done = run("why", "--fail-after", "10m", stdin=data)
    assert (done.returncode, said in done.stderr) == (4, True), done.stderr
    assert b"No app waits" not in done.stdout


@pytest.mark.parametrize("reply", [{"queue": []}, [], dump(pods=0)])
def test_an_empty_queue_is_a_true_all_clear(reply):
    done = run("why", "--fail-after", "10m", stdin=saved(reply))
    assert (done.returncode, done.stdout) == (0, b"No app waits, and none was rejected, in this input.\n")


def test_from_a_url_a_wait_counts_to_the_present():
    with serving(lambda path, *_: (200, UNOFFERED) if path == "/v2/queue" else None) as url:
        assert run("why", url, "--fail-after", "10m").returncode == 3


def test_a_followed_source_that_fails_for_longer_than_the_span_is_exit_4():
    replies = iter([(200, {"queue": []})])
    with serving(lambda *_: next(replies, (503, b"down"))) as url:
        done = run("why", "-f", url, "--interval", "0.1", "--fail-after", "1s")
    assert done.returncode == 4
    assert "has been failing since" in done.stderr and b"has been failing since" in b" ".join(done.stdout.split())


def test_the_status_line_shows_no_lag_while_a_source_fails():
    report = Reading("").report
    assert status_line(report, 0, caught_up=True).startswith("lag 0s")
    report.lost("http://m", "refused")
    assert status_line(report, 0, caught_up=True).startswith("lag unknown (http://m has been failing since 20")


@pytest.mark.parametrize("seed", range(3))
def test_a_log_that_starts_anywhere_lays_no_shortage_on_a_wrong_app(seed):
    marathon = simulate("1.6.590", seed, rounds=4, agents=8, apps=8)
    true_mem = {truth.app: truth.outcome.compared["mem"][0] for truth in marathon.truth}
    lines = render(marathon.entries).splitlines(keepends=True)
    groups = 0
    for start in random.Random(seed).sample(range(len(lines)), 45):
        apps = logmine.explain(logmine.parse(lines[start:], types="all", timezone="UTC")).apps
        known = {app.app_id: app.needs.mem for app in apps if app.app_id and app.needs.mem}
        assert known == {app: true_mem[app] for app in known}
        for group in (app for app in apps if app.app_id is None and app.needs.mem):
            groups += 1
            assert all(known.get(app, group.needs.mem) == group.needs.mem for app in group.app_candidates)
            if "They are from" in group.notes[-1]:
                assert group.needs.mem in map(true_mem.get, group.app_candidates)
            else:
                assert not group.app_candidates or ("may be" in group.notes[-1] and "may be" in group.name)
                assert group.state == "waiting"
    assert groups


@pytest.mark.parametrize(("late", "state"), [(0.005, "placed"), (30, "waiting")])
def test_a_rejection_just_after_the_last_launch_opens_no_wait(late, state):
    marathon = stuck()
    straggler = marathon.entries[-4:]
    marathon.agents[0].cpus = 8.0
    marathon.run()
    marathon.wait(late)
    for entry in straggler:
        marathon.log(entry.level, entry.message.replace("-O1", "-O9"), entry.logger, entry.thread)
    assert len(Reading(render(marathon.entries)).of("rejection")) == 2
    assert explain(render(marathon.entries))["/a"]["state"] == state


def test_each_new_back_off_is_an_event_and_one_that_is_long_over_is_no_wait():
    log = delay(2, "10:00:00") + delay(2, "10:00:01") + delay(8, "10:00:05") + delay(32, "10:00:15")
    assert [event["delay_seconds"] for event in Reading(log).of("backoff")] == [2, 8, 32]
    assert "does not try to place it for 32s" in explain(log.encode())["/a"]["verdict"]
    after_a_gap = log + record("Proxying request", LIMITER, stamp="2016-05-02 12:00:00,000")
    assert run("why", "--fail-after", "10m", stdin=after_a_gap.encode()).returncode == 4
    later = log + "".join(record("Proxying request", LIMITER, stamp=f"2016-05-02 10:{n}0:00,000") for n in (1, 2))
    assert explain(later.encode())["/a"]["state"] == "gone"
    assert run("why", "--fail-after", "10m", stdin=later.encode()).returncode == 0


def test_an_app_that_was_placed_after_days_says_how_long_and_why_and_at_looks_back():
    marathon = stuck()
    began = marathon.now
    for _ in range(3):
        marathon.idle(86395)
        marathon.run()
    marathon.agents[0].cpus = 8.0
    marathon.run()
    log = render(marathon.entries)
    assert explain(log)["/a"]["verdict"].startswith(
        "It does not wait: it was placed after waiting 3d. Until then: n1 has"
    )
    at = began + timedelta(days=2, minutes=1)
    then = run("why", "--json", "--at", at.isoformat(), "--fail-after", "1d", stdin=log)
    [app] = json.loads(then.stdout)["apps"]
    assert (then.returncode, app["cause"], app["rejections"], app["fixes"][0]["how"]) == (
        3,
        "resources",
        3,
        "cpus 4 → 2",
    )
    assert logmine.explain(logmine.parse(log, types="all", timezone="UTC"), at=at).to_dict() == json.loads(then.stdout)
    for time, said in (("2016-01-01", "begins after"), ("2017-01-01", "ends at")):
        done = run("why", "--at", time, "--fail-after", "1d", stdin=log)
        assert (done.returncode, said in done.stderr) == (4, True)


def test_unrelated_dumps_of_one_instant_do_not_supersede_each_other():
    def verdicts(path):
        return {app.app_id: (app.state, app.verdict) for app in logmine.explain(logmine.parse(path, types="all")).apps}

    apart = {app: said for path in (SAMPLES / "yunikorn").iterdir() for app, said in verdicts(path).items()}
    assert verdicts(SAMPLES / "yunikorn") == apart
    assert [state for state, _ in apart.values()].count("waiting") == 4


@pytest.mark.parametrize(
    ("keys", "state"),
    [({"at": T + 10**13}, "gone"), ({"at": T + 10**11}, "waiting"), ({"at": T + 10**13, "prefix": "other"}, "waiting")],
)
def test_only_a_later_snapshot_of_the_same_cluster_ends_a_wait(keys, state):
    assert explain(saved(dump(), dump(pods=0, **keys)))["etl"]["state"] == state


def test_an_application_with_only_a_pending_sum_waits_until_that_is_gone():
    app = {"applicationID": "etl", "applicationState": "Accepted", "submissionTime": T}
    first, second = ([{**app, "pendingResource": {"vcore": vcore, "memory": 2**30}}] for vcore in (3000, 2000))
    found = explain(saved(first, second))["etl"]
    assert (found["state"], found["cause"], found["fixes"]) == ("waiting", "unknown", [])
    assert "2 cpus and 1024 MiB mem in all" in found["verdict"]
    assert explain(saved(first, second, [app]))["etl"]["state"] == "gone"


def test_yunikorns_own_words_are_never_dropped():
    reply = dump()
    log = reply["applications"][0]["requests"][0]["allocationLog"]
    log += [{"message": f"{what} is in the wrong phase", "lastOccurrence": T + 5} for what in ("The moon", "Venus")]
    text = run("why", stdin=saved(reply)).stdout.decode()
    assert "The moon is in the wrong phase" in text and "Venus is in" in text
    assert "not today" in explain(saved([{"applicationID": "x", "rejectionMessage": "not today"}]))["x"]["verdict"]


def test_one_odd_value_costs_only_its_entry():
    reply = queue(offer("a", "InsufficientCpus", cpus=1, mem="lots"), offer("b", "InsufficientCpus", cpus=1), count=4.0)
    reply["queue"][0]["lastUnusedOffers"][1]["offer"]["attributes"] = None
    reading = Reading(saved(reply))
    assert ([event["hostname"] for event in reading.of("rejection")], reading.of("queued")[0]["count"]) == (["b"], 4)
    assert "$.queue[0].lastUnusedOffers[0].offer.resources[1].scalar" in reading.unparsed[0]
    reply = dump(pods=2)
    reply["applications"][0]["requests"][0] |= {"requestTime": "soon"}
    reply["applications"][0]["requests"][1] |= {"placeholder": None}
    reading = Reading(saved(reply))
    assert [event["ask"] for event in reading.of("queued")] == ["etl-1"]
    assert "$.applications[0].requests[0].requestTime" in reading.unparsed[0]


def test_an_app_whose_entry_is_unreadable_has_not_left_the_queue():
    both = {"queue": queue()["queue"] + queue(id="/b")["queue"]}
    odd = {"queue": queue(cpus="many")["queue"] + queue(id="/b")["queue"]}
    assert explain(saved(both, odd))["/a"]["state"] == "waiting"


@pytest.mark.parametrize("broken", ['"count" 1', '"count": 1 ~'])
def test_broken_json_is_named_by_the_line_on_which_it_breaks(broken):
    lines = ["$ cat queue", *json.dumps(queue(), indent=1).replace('"count": 1', broken).split("\n")]
    number = next(number for number, line in enumerate(lines, 1) if broken in line)
    assert f"-:{number}: the JSON is broken" in run(stdin="\n".join(lines).encode()).stderr


def test_an_offer_without_ports_in_any_role_lacks_ports():
    amounts = " ".join(
        f'resources {{ name: "{n}" type: SCALAR scalar {{ value: 900.0 }} role: "x" }}' for n in ("cpus", "mem")
    )
    said = "Offer [m-O1]. Insufficient resources for [/a] (need cpus=1.0, mem=64.0, disk=0.0, ports=(1 dynamic), "
    said += f'available in offer: [id {{ value: "m-O1" }} hostname: "h" {amounts}]'
    [event] = Reading(record(said, "mesosphere.mesos.TaskBuilder")).of("rejection")
    assert event["reasons"] == event["inferred"] == ["InsufficientPorts"]


@pytest.mark.parametrize("release", ["0.8.1", "1.1.7", "1.9.109"])
@pytest.mark.parametrize(("change", "said"), [("lose_leadership", "lost its leadership"), ("start", "restarted")])
def test_a_wait_that_ends_with_its_leader_is_no_all_clear(release, change, said):
    marathon = Marathon(release, [Agent("a", cpus=1, mem=1000)], seed=1)
    marathon.start()
    marathon.deploy(App("/big", cpus=4, mem=100))
    marathon.run(rounds=20, pause=120)
    getattr(marathon, change)()
    done = run("why", "--fail-after", "10m", stdin=render(marathon.entries))
    assert (done.returncode, "the leader changed while /big waited" in done.stderr) == (4, True)
    assert f"when Marathon {said}" in explain(render(marathon.entries))["/big"]["verdict"]
    marathon.waiting.clear()
    marathon.start()
    marathon.wait(3600)
    marathon.deploy(App("/other", cpus=4, mem=100))
    marathon.run()
    assert explain(render(marathon.entries))["/big"]["cause"] == "gone"


def test_a_pod_that_was_missing_while_yunikorn_restarted_waits_again():
    dumps = [dump(pods=pods, at=T + minute * 6 * 10**10) for minute, pods in enumerate((1, 0, 1, 0), 20)]
    states = [explain(saved(*dumps[:count]))["etl"]["state"] for count in (1, 2, 3, 4)]
    assert states == ["waiting", "gone", "waiting", "gone"]


@pytest.mark.parametrize(("zone", "status"), [("UTC", 3), ("-05:00", 4)])
def test_a_log_in_the_wrong_zone_does_not_overrule_a_live_queue(zone, status, tmp_path):
    now = datetime.now(UTC)
    marathon = Marathon("1.1.7", [Agent("a", cpus=8, mem=1000)], start=(now - timedelta(hours=3)).replace(tzinfo=None))
    marathon.start()
    marathon.deploy(App("/a", cpus=1, mem=100))
    marathon.run()
    (tmp_path / "log").write_bytes(render(marathon.entries))
    reply = queue(summary={"processedOffersCount": 0})
    reply["queue"][0]["since"] = (now - timedelta(hours=1)).isoformat()
    with serving(lambda path, *_: (200, reply if path == "/v2/queue" else {"apps": []})) as url:
        done = run("why", "--fail-after", "10m", f"--timezone={zone}", url, tmp_path / "log")
    assert (done.returncode, "into the future" in done.stderr) == (status, status == 4)
